# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Add-ons that are Helm charts. Helm runs on the controller, and reaches the API through SSH."""

from __future__ import annotations

import hashlib
import json
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..._spec.addons import HelmSpec
from ..client.errors import KubeError
from ..client.objects import Json
from ..control import Control
from ..ssh.connections import Connections
from .manifests import until_served

_DIGEST = "capo.infra/digest"  # a label on the release, and a stored format: see docs/stored-format.md


@dataclass(frozen=True)
class Release:
    name: str
    spec: HelmSpec
    digest: str
    wait: bool = True

    def workloads(self, control: Control) -> list[Json]:
        """Helm notes on each object which release it belongs to."""
        request = ("get", "deployments,statefulsets,daemonsets,pods", "--all-namespaces", "--output=json")
        listed = json.loads(control.kubectl(*request, "--selector=app.kubernetes.io/managed-by=Helm"))["items"]
        ours = {"meta.helm.sh/release-name": self.name, "meta.helm.sh/release-namespace": self.spec.namespace}
        return [each for each in listed if ours.items() <= each["metadata"].get("annotations", {}).items()]

    def _records(self, selector: str) -> list[str]:
        """Helm keeps each revision as a Secret."""
        return ["secrets", f"--namespace={self.spec.namespace}", f"--selector=owner=helm,name={self.name},{selector}"]

    def is_current(self, control: Control) -> bool:
        return bool(control.kubectl("get", *self._records(f"status=deployed,{_DIGEST}={self.digest}"), "--output=name"))

    def apply(self, control: Control, connections: Connections) -> None:
        # A killed run leaves a pending revision, which blocks every later one.
        control.kubectl("delete", *self._records(f"status in (pending-install,pending-upgrade),{_DIGEST}"))
        spec, cluster = self.spec, control.cluster
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        forward = f"127.0.0.1:{port}:{control.machine.address}:{cluster.port}"
        connections.open(control.machine.route, 0, "-oExitOnForwardFailure=yes", "-L", forward)
        flags = {
            "kubeconfig": cluster.kubeconfig_path,
            "kube-context": cluster.name,
            "kube-apiserver": f"https://127.0.0.1:{port}",
            "kube-tls-server-name": "kubernetes",
            "namespace": spec.namespace,
            "labels": f"{_DIGEST}={self.digest}",
            "values": "-",
            "repo": spec.repo,
            "version": spec.version,
        }
        command = ["helm", "upgrade", "--install", "--create-namespace", "--reset-values"]
        command += [f"--{name}={value}" for name, value in flags.items() if value]
        command += ["--", self.name, str(_local_chart(spec) or spec.chart)]
        values = json.dumps(spec.values or {}, default=str)

        def attempt() -> tuple[int, str]:
            done = subprocess.run(command, input=values, capture_output=True, text=True, check=False)
            return done.returncode, done.stderr

        status, errors = until_served(cluster, attempt)
        if status:
            raise KubeError(f"Helm ended with status {status}: {errors.strip()}")


def read_release(name: str, spec: HelmSpec) -> Release:
    """Raises ValueError with the cause."""
    if not shutil.which("helm"):
        raise ValueError("needs the program helm on the controller, and it is not on PATH")
    content = hashlib.sha256(
        json.dumps([spec.repo, spec.version, spec.values or {}], sort_keys=True, default=str).encode()
    )
    if not (chart := _local_chart(spec)):
        content.update(spec.chart.encode())
    elif chart.is_file():
        content.update(chart.read_bytes())
    elif (chart / "Chart.yaml").is_file():
        for file in sorted(each for each in chart.rglob("*") if each.is_file()):
            content.update(bytes(file.relative_to(chart)) + b"\0" + file.read_bytes())
    else:
        raise ValueError(f"there is no chart at {chart}; for one from a repository, give repo")
    return Release(name, spec, content.hexdigest()[:32])


def _local_chart(spec: HelmSpec) -> Path | None:
    return None if spec.repo or "://" in spec.chart else Path(spec.chart).expanduser().absolute()
