# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plain requests to the node's own API server. kubectl takes far longer to start than one of these takes."""

from __future__ import annotations

import base64
import json
import ssl
import tempfile
import time
from contextlib import closing
from functools import lru_cache
from http.client import HTTPException, HTTPSConnection
from typing import Any

from .control_plane import ADMIN_CONF
from .system import StepFailed, read, run

_METHODS = {"get": "GET", "create": "POST", "delete": "DELETE", "patch": "PATCH"}
_TRIES = 10  # as kubectl, where the server asks for another


@lru_cache(maxsize=1)
def _login(kubeconfig: str) -> ssl.SSLContext:
    """It is kept by the file's text, since a renewal changes that."""
    view = ("config", "view", "--minify", "--flatten", "--output=json")
    held = json.loads(run("kubectl", f"--kubeconfig={ADMIN_CONF}", *view))
    cluster, user = held["clusters"][0]["cluster"], held["users"][0]["user"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    with tempfile.NamedTemporaryFile(dir="/run", buffering=0) as file:
        file.write(b"\n".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
        context.load_cert_chain(file.name)
    return context


def request(server: str, verb: str, path: str, text: str = "", seconds: int = 20) -> tuple[int, str, str]:
    """Returns a status, the output and the errors, as `kubectl VERB --raw PATH` would."""
    kind = "application/merge-patch+json" if verb == "patch" else "application/json"
    headers = {"Content-Type": kind, "Accept": "application/json, */*", "User-Agent": "capo.infra"}
    for tries_left in reversed(range(_TRIES)):
        try:
            context = _login(read(ADMIN_CONF))
            with closing(HTTPSConnection(server.removeprefix("https://"), timeout=seconds, context=context)) as api:
                api.request(_METHODS[verb], path, text.encode() or None, headers)
                reply = api.getresponse()
                answer, pause = reply.read().decode(errors="replace"), reply.getheader("Retry-After", "")
        except (OSError, HTTPException, StepFailed) as error:
            return 1, "", f"Unable to connect to the server {server}: {error}"
        if not (tries_left and pause.isdigit()):
            break
        time.sleep(int(pause))
    return (0, answer, "") if reply.status < 300 else (1, "", _refusal(reply.reason, answer))


def _refusal(reason: str, answer: str) -> str:
    """Some paths, such as /readyz, answer in plain text."""
    status = json.loads(answer) if answer.startswith('{"kind":"Status"') else {}
    return f"Error from server ({status.get('reason') or reason.replace(' ', '')}): {status.get('message', answer)}"


def listing(server: str, path: str, fields: dict[str, Any]) -> tuple[int, Any, str]:
    """As `request`, with the list parsed and its items trimmed. Most of a large one need never cross the bastion."""
    status, output, errors = request(server, "get", path)
    return status, None if status else trimmed(json.loads(output), {"metadata": True, "items": fields}), errors


def trimmed(value: Any, fields: dict[str, Any]) -> Any:
    """`fields` has True for a key to keep whole, or the fields to keep of it. `*` stands for all other keys."""
    if isinstance(value, list):
        return [trimmed(each, fields) for each in value]
    if not isinstance(value, dict):
        return value
    others = fields.get("*")
    return {
        key: each if kept is True else trimmed(each, kept)
        for key, each in value.items()
        if (kept := fields.get(key, others))
    }
