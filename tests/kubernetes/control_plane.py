"""A real etcd and kube-apiserver on loopback."""

from __future__ import annotations

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

LOOPBACK = "127.0.0.1"
BIN = Path(os.environ.get("CAPO_KUBE_BIN") or Path(__file__).parents[2] / ".work/kube/bin").absolute()
PODS = "/api/v1/namespaces/default/pods"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
NODES = "/api/v1/nodes"


def missing_programs() -> list[str]:
    return [name for name in ("etcd", "kube-apiserver", "kubectl") if not (BIN / name).exists()]


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:  # all held at once, so that they differ
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


class ControlPlane:
    """Use as a context manager. `kubeconfig` is an administrator's; `guest_token` has no rights at all."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.kubectl = BIN / "kubectl"
        self.token = secrets.token_hex(16)
        self.guest_token = secrets.token_hex(16)
        self._port, self._etcd_port, self._peer_port = _free_ports(3)
        self.url = f"https://{LOOPBACK}:{self._port}"
        self._certificate = directory / "certs/apiserver.crt"
        self._processes: dict[str, subprocess.Popen] = {}
        self.kubeconfig = self.write_kubeconfig(directory / "kubeconfig", self.token)

    def __enter__(self) -> ControlPlane:
        try:
            self._write_credentials()
            self._start_etcd()
            self.start_apiserver()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception) -> None:
        for name in reversed(list(self._processes)):
            self._kill(name)

    def write_kubeconfig(self, path: Path, token: str) -> Path:
        cluster = {"server": self.url, "certificate-authority": str(self._certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    def request(self, method: str, path: str, body: dict | None = None) -> dict:
        """Send a request as the administrator. PATCH takes a merge patch."""
        headers = {"Authorization": f"Bearer {self.token}"}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        with requests.Session() as session:
            session.trust_env = False  # no proxy
            reply = session.request(
                method, self.url + path, json=body, headers=headers, verify=str(self._certificate), timeout=10
            )
        if not reply.ok:
            raise requests.HTTPError(f"{method} {path}: {reply.status_code} {reply.text}", response=reply)
        return reply.json() if "json" in reply.headers.get("Content-Type", "") else {}

    def nodes(self) -> dict[str, dict]:
        return self._by_name(NODES)

    def pods(self) -> dict[str, dict]:
        return self._by_name(PODS)

    def cordoned(self) -> set[str]:
        return {name for name, node in self.nodes().items() if node["spec"].get("unschedulable")}

    def reset(self) -> None:
        self.request("DELETE", f"{PODS}?gracePeriodSeconds=0")
        self.request("DELETE", BUDGETS)
        self.request("DELETE", NODES)

    def stop_apiserver(self) -> None:
        self._kill("kube-apiserver")

    def start_apiserver(self) -> None:
        """Start it unless it runs, on the same port and data as before, and wait until it serves."""
        if "kube-apiserver" in self._processes:
            return
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://{LOOPBACK}:{self._etcd_port}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--external-hostname={LOOPBACK}",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",  # the others refuse to advertise loopback
            "--service-cluster-ip-range=192.0.2.0/24",  # only recorded, never dialled
            f"--cert-dir={self._certificate.parent}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--allow-privileged",  # as kubeadm has it
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self.directory / 'signing.key'}",
            f"--service-account-signing-key-file={self.directory / 'signing.key'}",
            "--disable-admission-plugins=ServiceAccount",  # no controller makes the default account
        )
        self._await_apiserver()

    def _await_apiserver(self) -> None:
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and all(each.poll() is None for each in self._processes.values()):
            try:
                self.request("GET", "/readyz")
                self.request("GET", "/api/v1/namespaces/default")
            except OSError:  # requests' errors, and the certificate that it has yet to write
                time.sleep(0.2)
            else:
                return
        logs = [f"{name}:\n{(self.directory / f'{name}.log').read_text()[-2000:]}" for name in self._processes]
        raise RuntimeError("\n".join(["The control plane did not start.", *logs]))

    def _start_etcd(self) -> None:
        client, peer = (f"http://{LOOPBACK}:{port}" for port in (self._etcd_port, self._peer_port))
        self._spawn(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )

    def _write_credentials(self) -> None:
        tokens = f"{self.token},admin,1,system:masters\n{self.guest_token},guest,2\n"
        (self.directory / "tokens.csv").write_text(tokens)
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        (self.directory / "signing.key").write_bytes(key)

    def _spawn(self, name: str, *arguments: str) -> None:
        with (self.directory / f"{name}.log").open("a") as log:
            # An empty environment keeps proxies and ETCD_* settings out.
            self._processes[name] = subprocess.Popen([BIN / name, *arguments], stdout=log, stderr=log, env={})

    def _kill(self, name: str) -> None:
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def _by_name(self, path: str) -> dict[str, dict]:
        return {item["metadata"]["name"]: item for item in self.request("GET", path)["items"]}
