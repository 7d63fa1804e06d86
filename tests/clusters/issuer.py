"""An OpenID Connect issuer on each control-plane machine's own loopback, and its tokens."""

import base64
import json
import tempfile
import time
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from labcloud import certificates

URL, CLIENT = "https://127.0.0.1:9444", "kubernetes"
SERVER = """
import http.server, ssl
server = http.server.ThreadingHTTPServer(("127.0.0.1", 9444), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem", "server.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


def encoded(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode().rstrip("=")


class Issuer:
    def __init__(self):
        self.key = rsa.generate_private_key(65537, 2048)
        with tempfile.TemporaryDirectory() as folder:
            certificates.issue(Path(folder))
            self.files = {each.name: each.read_text() for each in Path(folder).iterdir()}
        self.settings = {"issuer_url": URL, "client_id": CLIENT, "ca": self.files["ca.pem"]}

    def start_on(self, site, name):
        key = {
            "kty": "RSA",
            "alg": "RS256",
            "e": "AQAB",
            "n": encoded(self.key.public_key().public_numbers().n.to_bytes(256)),
        }
        files = self.files | {"serve.py": SERVER, "keys": json.dumps({"keys": [key]})}
        files[".well-known/openid-configuration"] = json.dumps({"issuer": URL, "jwks_uri": f"{URL}/keys"})
        unpack = "import json, sys; [open(name, 'w').write(text) for name, text in json.load(sys.stdin).items()]"
        script = f'mkdir -p /var/issuer/.well-known; cd /var/issuer; python3 -c "{unpack}"'
        site.sh(name, f"{script}; systemd-run --same-dir python3 serve.py", json.dumps(files))

    def token(self, email, groups=(), audience=CLIENT):
        claims = {"iss": URL, "aud": audience, "sub": "1", "exp": time.time() + 3600, "email": email, "groups": groups}
        signed = f"{encoded({'alg': 'RS256'})}.{encoded(claims)}"
        return f"{signed}.{encoded(self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"
