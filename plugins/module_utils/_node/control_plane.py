# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a control-plane node does for the others. Each call goes to its own API server and its own etcd member."""

from __future__ import annotations

import json
import ssl
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

from .system import StepFailed, attempt

PKI = "/etc/kubernetes/pki"
ADMIN_CONF = "/etc/kubernetes/admin.conf"


def kubectl(server: str, arguments: list[str], text: str) -> tuple[int, str, str]:
    done = attempt("kubectl", f"--kubeconfig={ADMIN_CONF}", f"--server={server}", *arguments, text=text)
    return done.returncode, done.stdout, done.stderr


def read_files(names: list[str]) -> dict[str, str]:
    return {name: Path(name).read_text(encoding="utf-8") for name in names}


def etcd(path: str, body: dict[str, Any]) -> Any:
    """Through etcd's own JSON gateway, which works while the API server is down."""
    context = ssl.create_default_context(cafile=f"{PKI}/etcd/ca.crt")
    context.load_cert_chain(f"{PKI}/etcd/healthcheck-client.crt", f"{PKI}/etcd/healthcheck-client.key")
    connection = HTTPSConnection("127.0.0.1", 2379, timeout=15, context=context)
    try:
        connection.request("POST", f"/v3/{path}", json.dumps(body))
        response = connection.getresponse()
        answer = response.read().decode()
    except (OSError, HTTPException) as error:
        raise StepFailed(f"etcd gave no answer to {path}: {error}") from None
    finally:
        connection.close()
    if response.status != HTTPStatus.OK:
        raise StepFailed(f"etcd answered {response.status} to {path}: {answer}")
    return json.loads(answer)
