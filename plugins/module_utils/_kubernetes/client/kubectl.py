# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Running kubectl against one cluster, with none of the kubeconfig's secrets in its errors."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .errors import KubeError, Rejected, Unavailable

RunCommand = Callable[..., tuple[int, str, str]]

# A load balancer may take a connection for an API server that is gone, and never answer.
REQUEST_TIMEOUT = "20s"
# Masking shorter values, such as "get" among a plugin's arguments, would only garble the message.
_SHORTEST_SECRET = 8
# What the user needs to see when a credential plugin or file is missing.
_PUBLIC_FIELDS = {"command", "installHint", "client-certificate", "client-key", "tokenFile"}


class Kubectl:
    def __init__(self, run_command: RunCommand, program: str | None, kubeconfig: str, context: str | None) -> None:
        found = shutil.which(program or "kubectl")
        if found is None:
            problem = f"{program} is not a program that can be run" if program else "kubectl is not on PATH"
            raise KubeError(f"{problem}. Install kubectl, or give its path in the kubectl option.")
        if not os.access(kubeconfig, os.R_OK) or Path(kubeconfig).is_dir():
            raise KubeError(f"The kubeconfig {kubeconfig} is not a file that can be read.")
        self._run_command = run_command
        self._command = [found, f"--kubeconfig={kubeconfig}", f"--request-timeout={REQUEST_TIMEOUT}"]
        if context:
            self._command.append(f"--context={context}")
        self._private = self._read_private_values(kubeconfig, context)

    def __call__(self, *arguments: str, body: object = None) -> str:
        status, output, errors = self.attempt(*arguments, body=body)
        if status:
            raise failure_of(status, errors)
        return output

    def request(self, verb: str, path: str, body: object = None) -> str:
        """--raw skips API discovery, and so costs one request, even in an outage. Only `patch` lacks it."""
        if verb == "patch":
            return self("patch", *path.split("/")[-2:], "--type=merge", f"--patch={json.dumps(body)}")
        return self(verb, "--raw", path, *([] if body is None else ["--filename=-"]), body=body)

    def attempt(self, *arguments: str, body: object = None) -> tuple[int, str, str]:
        status, output, errors = self._run(*arguments, body=body)
        for value in self._private:
            errors = errors.replace(value, "***")
        return status, output, errors

    def _run(self, *arguments: str, body: object = None) -> tuple[int, str, str]:
        data = None if body is None else json.dumps(body)
        return self._run_command([*self._command, *arguments], data=data, expand_user_and_vars=False)

    def _read_private_values(self, kubeconfig: str, context: str | None) -> list[str]:
        """Also proves that the file names a server: kubectl would otherwise fall back on one of its own choosing."""
        status, output, _errors = self._run("config", "view", "--minify", "--raw", "--output=json")
        try:
            config = json.loads(output)
            server = config["clusters"][0]["cluster"]["server"]
            password = urlsplit(server).password
        except (ValueError, LookupError, TypeError):
            server = None
        if status != 0 or not server:
            # kubectl's own words are left out, as they may quote the file.
            wanted = f"context {context}" if context else "a current context"
            raise KubeError(
                f"{kubeconfig} is not a valid kubeconfig with {wanted} that names a server. "
                "Running `kubectl config view --minify` on it shows why."
            )
        values = _strings([password, [entry.get("user") for entry in config.get("users") or []]])
        return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def is_content(kubeconfig: str) -> bool:
    """Recognise YAML, JSON, a dictionary made into text, and base64 that begins with apiVersion."""
    return "\n" in kubeconfig or kubeconfig.lstrip().startswith(("{", "YXBpVmVyc2lvb"))


def failure_of(status: int, errors: str) -> KubeError:
    # kubectl logs each of its own retries before it gives its verdict.
    lines = [line.strip() for line in errors.splitlines() if not re.match(r"[EWI]\d{4} ", line)]
    message = " ".join(lines) or f"kubectl exited with status {status}"
    if "You must be logged in" in message:
        return Rejected(f"The API server does not accept the kubeconfig's credentials: {message}", "Unauthorized")
    if answer := re.search(r"Error from server(?: \((\w+)\))?", message):
        return Rejected(message, answer[1] or "")
    return Unavailable(message)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([each for field, each in value.items() if field not in _PUBLIC_FIELDS])
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)
