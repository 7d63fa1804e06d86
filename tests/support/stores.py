"""A real S3 server on loopback, and real age keys."""

import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from kubernetes.control_plane import BIN

from support.runs import eventually

CREDENTIALS = {"access_key": "the-id", "secret_key": "a-secret-for-the-bucket"}


def age_key(path):
    """Returns its recipient."""
    subprocess.run([BIN / "age-keygen", "-o", path], check=True, capture_output=True)
    return subprocess.run([BIN / "age-keygen", "-y", path], check=True, capture_output=True, text=True).stdout.strip()


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def s3_store(folder):
    """`backups` is for a definition, `key` opens what that writes, and the server keeps its objects in `objects`."""
    (folder / "s3/bucket").mkdir(parents=True)
    port, key = unused_port(), folder / "age key.txt"
    command = [
        BIN / "rclone",
        "serve",
        "s3",
        folder / "s3",
        f"--addr=127.0.0.1:{port}",
        "--config=/dev/null",
        "--quiet",
    ]
    # Tests change its files behind its back. With no cache at all, its cleaner would spin on a whole core.
    command += [f"--auth-key={','.join(CREDENTIALS.values())}", "--dir-cache-time=10ms"]
    backups = {"destination": "s3://bucket/prod", "endpoint": f"http://127.0.0.1:{port}", "credentials": CREDENTIALS}
    with subprocess.Popen(command) as server:
        try:
            eventually(lambda: _listens(port))
            yield SimpleNamespace(
                backups=backups | {"recipients": [age_key(key)]},
                key=key,
                server=server,
                objects=folder / "s3/bucket/prod",
            )
        finally:
            server.terminate()
