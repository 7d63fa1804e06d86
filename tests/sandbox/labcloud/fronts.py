"""What may stand between a client and a cloud: TLS, and a forward proxy. Both reach only loopback."""

import json
import re
import select
import socket
import ssl
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from . import certificates
from .client import Project
from .layout import SERVICES, port

LOOPBACK = "127.0.0.1"
NOT_PASSED_ON = {"connection", "proxy-connection", "keep-alive", "transfer-encoding", "content-length", "host"}


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler: type[BaseHTTPRequestHandler], tls: ssl.SSLContext | None = None) -> None:
        super().__init__((LOOPBACK, 0), handler)
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.server_port}"
        self.seen: list[dict[str, str]] = []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # tests provoke failed handshakes and dropped replies
            super().handle_error(request, client_address)


@contextmanager
def serving(server: Server) -> Iterator[Server]:
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def target(self) -> tuple[int, str] | None:
        """The loopback port and the path that the request is for."""
        raise NotImplementedError

    def rewrite(self, data: bytes) -> bytes:
        return data

    def log_message(self, *args: Any) -> None:
        pass

    def relay(self) -> None:
        self.server.seen.append({"method": self.command, "url": self.path})
        if not (target := self.target()):
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        if "Transfer-Encoding" in self.headers:
            self.send_error(HTTPStatus.LENGTH_REQUIRED)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name.lower() not in NOT_PASSED_ON}
        with closing(HTTPConnection(LOOPBACK, target[0])) as upstream:
            upstream.request(self.command, target[1], body or None, headers)
            response = upstream.getresponse()
            answer = self.rewrite(response.read())
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in NOT_PASSED_ON:
                self.send_header(name, self.rewrite(value.encode()).decode())
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = relay


class Reverse(Relay):
    """Serves each service under /SERVICE, and points every URL in an answer back at itself."""

    def target(self) -> tuple[int, str] | None:
        found = re.fullmatch(r"/(\w+)(/.*)", self.path)
        return (port(found[1], "public"), found[2]) if found and found[1] in SERVICES else None

    def rewrite(self, data: bytes) -> bytes:
        for service in SERVICES:
            plain = f"http://{LOOPBACK}:{port(service, 'public')}"
            data = data.replace(plain.encode(), f"https://{self.headers['Host']}/{service}".encode())
        return data


class Forward(Relay):
    def target(self) -> tuple[int, str] | None:
        address = urlsplit(self.path)
        local = address.hostname == LOOPBACK and address.port
        return (address.port, address._replace(scheme="", netloc="").geturl()) if local else None

    def do_CONNECT(self) -> None:
        self.server.seen.append({"method": self.command, "url": self.path})
        host, _, number = self.path.rpartition(":")
        if host != LOOPBACK:
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        self.close_connection = True
        with socket.create_connection((host, int(number))) as upstream:
            self.send_response_only(HTTPStatus.OK)
            self.end_headers()
            other = {upstream: self.connection, self.connection: upstream}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)


@dataclass(frozen=True)
class TlsFront:
    url: str
    auth: dict[str, str]
    cloud: str
    clouds_file: Path  # names the CA, and the client's certificate if one is demanded
    ca_cert: str
    client_cert: str
    client_key: str
    seen: list[dict[str, str]]


@dataclass(frozen=True)
class Proxy:
    url: str
    env: dict[str, str]
    seen: list[dict[str, str]]


@contextmanager
def tls_front(project: Project, client_cert: bool = False) -> Iterator[TlsFront]:
    """Serve the project over HTTPS under a CA of its own, optionally demanding a client certificate."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        certificates.issue(folder)
        ca, cert, key = (str(folder / file) for file in ("ca.pem", "client.pem", "client.key"))
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
        tls.load_cert_chain(folder / "server.pem", folder / "server.key")
        tls.verify_mode = ssl.CERT_REQUIRED if client_cert else ssl.CERT_NONE
        with serving(Server(Reverse, tls)) as server:
            auth = project.auth | {"auth_url": f"{server.url}/keystone{urlsplit(project.auth['auth_url']).path}"}
            entry = project.profile | {"auth": auth, "cacert": ca} | ({"cert": cert, "key": key} if client_cert else {})
            (folder / "clouds.yaml").write_text(json.dumps({"clouds": {project.cloud: entry}}))
            yield TlsFront(server.url, auth, project.cloud, folder / "clouds.yaml", ca, cert, key, server.seen)


@contextmanager
def http_proxy() -> Iterator[Proxy]:
    """Run a forward proxy that records each request, or each tunnel for HTTPS."""
    with serving(Server(Forward)) as server:
        env = {"http_proxy": server.url, "https_proxy": server.url, "no_proxy": ""}
        yield Proxy(server.url, env | {name.upper(): value for name, value in env.items()}, server.seen)
