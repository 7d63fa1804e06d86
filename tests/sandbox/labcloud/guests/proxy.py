"""A company's proxy: it wants a login, re-signs TLS with its own authority, and leads only to the lab's mirrors.

It runs in a network's namespace, on whose loopback those listen.
"""

import base64
import http.client
import shutil
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from .places import BUILT, PROXY_LOG, PROXY_LOGIN

PORTS = {"mirror.lab.test": 80, "dl.k8s.io": 80, "github.com": 80, "registry.lab.test": 5000, "private.lab.test": 5001}
LOGIN = f"Basic {base64.b64encode(':'.join(PROXY_LOGIN).encode()).decode()}"


class Proxy(BaseHTTPRequestHandler):
    def admits(self, host: str | None) -> bool:
        status = 200 if host in PORTS else 403
        if self.headers["Proxy-Authorization"] != LOGIN:
            status = 407
        with PROXY_LOG.open("a") as log:
            print(self.client_address[0], host, status, file=log)
        if status != 200:
            self.send_error(status)
        return status == 200

    def do_CONNECT(self) -> None:
        if self.admits(host := self.path.rpartition(":")[0]):
            self.send_response(200)
            self.end_headers()
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(BUILT / "proxy/certificate.pem", BUILT / "proxy/key.pem")
            with context.wrap_socket(self.connection, server_side=True) as inside:
                Tunnel(inside, (host, 0), self.server)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if self.admits(url.hostname):
            self.forward(str(url.hostname), url.path)

    do_HEAD = do_GET

    def forward(self, host: str, path: str) -> None:
        upstream = http.client.HTTPConnection("127.0.0.1", PORTS[host])
        upstream.request(self.command, path, headers=dict(self.headers))
        answer = upstream.getresponse()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        shutil.copyfileobj(answer, self.wfile)

    def log_message(self, *arguments: object) -> None:
        """`admits` keeps the log."""


class Tunnel(Proxy):
    """Its client's address is the host that was asked for."""

    def do_GET(self) -> None:
        self.forward(self.client_address[0], self.path)

    do_HEAD = do_GET


if __name__ == "__main__":
    ThreadingHTTPServer(("", 3128), Proxy).serve_forever()
