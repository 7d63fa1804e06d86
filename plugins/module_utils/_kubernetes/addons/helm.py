# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Add-ons that are Helm charts. Helm runs on the controller, and reaches the API through SSH."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..._spec.addons import HelmSpec
from ..._spec.limits import MIB
from ..client.errors import KubeError
from ..client.objects import Json
from ..control import Control
from ..ssh.connections import Connections
from ..ssh.tunnel import tunnel
from .manifests import until_served
from .sources import LARGEST, OutOfReach, download, files_among, shown_source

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
        flags = {
            "kubeconfig": cluster.kubeconfig.path,
            "kube-context": cluster.name,
            "kube-tls-server-name": "kubernetes",
            "namespace": spec.namespace,
            "labels": f"{_DIGEST}={self.digest}",
            "values": "-",
            "version": spec.version,
        }
        command = ["helm", "upgrade", "--install", "--create-namespace", "--reset-values"]
        command += [f"--{name}={value}" for name, value in flags.items() if value]
        values = json.dumps(spec.values or {}, default=str)
        to_the_api = tunnel(connections.command(control.machine.route), control.machine.address, cluster.port)
        with tempfile.TemporaryDirectory(prefix="capo-") as folder, to_the_api as port:
            options, chart = _fetched(spec, Path(folder))
            options.append(f"--kube-apiserver=https://127.0.0.1:{port}")
            status, errors = until_served(cluster, partial(_helm, [*command, *options, "--", self.name, chart], values))
        if status:
            raise KubeError(f"Helm ended with status {status}: {errors}")


def _helm(command: list[str], text: str = "") -> tuple[int, str]:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    # It quotes URLs as they were given.
    return done.returncode, re.sub(r"https?://[^\s\"]+", lambda found: shown_source(found[0]), done.stderr.strip())


def _fetched(spec: HelmSpec, folder: Path) -> tuple[list[str], str]:
    """Helm's options and its name for the chart. A URL may hold a login, and so stays off the command line."""
    if spec.repo:
        repositories = folder / "repositories.yaml"
        repositories.write_text(json.dumps({"repositories": [{"name": folder.name, "url": spec.repo}]}))
        options = [f"--repository-config={repositories}", f"--repository-cache={folder}"]
        _helm(["helm", "repo", "update", *options])
        if not (folder / f"{folder.name}-index.yaml").exists():
            raise KubeError(f"Helm cannot read the index of {shown_source(spec.repo)}. Check its URL and its login.")
        return options, f"{folder.name}/{spec.chart}"
    if re.match("https?://", spec.chart):
        try:
            (folder / "chart.tgz").write_bytes(download(spec.chart))
        except OutOfReach as error:
            raise KubeError(str(error)) from None
        return [], str(folder / "chart.tgz")
    return [], str(_local_chart(spec) or spec.chart)


def read_release(name: str, spec: HelmSpec) -> Release:
    """Raises ValueError with the cause."""
    if not shutil.which("helm"):
        raise OutOfReach("needs the program helm on the controller, and it is not on PATH")
    content = hashlib.sha256(
        json.dumps([spec.repo, spec.version, spec.values or {}], sort_keys=True, default=str).encode()
    )
    if not (chart := _local_chart(spec)):
        content.update(spec.chart.encode())
    elif chart.is_file() or (chart / "Chart.yaml").is_file():
        files = [chart] if chart.is_file() else files_among(chart, chart.rglob("*"))
        if sum(each.stat().st_size for each in files) > LARGEST:
            raise ValueError(f"{chart} is larger than {LARGEST // MIB} MiB")
        for file in files:
            content.update((b"" if file is chart else bytes(file.relative_to(chart)) + b"\0") + file.read_bytes())
    else:
        raise ValueError(f"there is no chart at {chart}; for one from a repository, give repo")
    return Release(name, spec, content.hexdigest()[:32])


def _local_chart(spec: HelmSpec) -> Path | None:
    return None if spec.repo or "://" in spec.chart else Path(spec.chart).expanduser().absolute()
