"""Runs in a pod: an admission webhook that refuses everything, with the certificate in /var/hook."""

import json
import ssl
from http.server import BaseHTTPRequestHandler, HTTPServer


class Refuser(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": False, "status": {"message": "heard"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/var/hook/certificate.pem", "/var/hook/key.pem")
server = HTTPServer(("", 9443), Refuser)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
