# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gets a chart on the controller, and runs Helm there. It reaches the API through SSH."""

from __future__ import annotations

import base64
import hashlib
import inspect
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from ..._spec.addons import HelmSpec
from ..._spec.limits import MIB, read_at_most
from ..client.errors import KubeError
from ..control import Control
from ..session import Session
from ..ssh.tunnel import tunnel
from ..yaml_text import top_level_keys
from . import post_renderer
from .sources import LARGEST, OutOfReach, download, files_among, shown_source

NO_HELM = "needs the program helm on the controller, and it is not on PATH"
Helm = Callable[..., tuple[int, str]]


def digest_of(spec: HelmSpec) -> str:
    """Of all that goes into a release. Raises ValueError with the cause."""
    if not shutil.which("helm"):
        raise OutOfReach(NO_HELM)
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
    for name in spec.values_files:
        content.update(b"\0" + _values_in(name).encode())
    return content.hexdigest()[:32]


def _values_in(name: str) -> str:
    path = Path(name).expanduser().absolute()
    try:
        with path.open("rb") as file:
            text = read_at_most(file, LARGEST).decode("utf-8-sig")
        if None in top_level_keys(text):
            raise ValueError("must hold a mapping of values")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None
    return text.replace("\r\n", "\n")


def _local_chart(spec: HelmSpec) -> Path | None:
    return None if spec.repo or "://" in spec.chart else Path(spec.chart).expanduser().absolute()


def _run(command: list[str], text: str = "") -> tuple[int, str]:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    # It quotes URLs as they were given.
    return done.returncode, re.sub(r"https?://[^\s\"]+", lambda found: shown_source(found[0]), done.stderr.strip())


@cache
def is_helm_3() -> bool:
    return subprocess.run(["helm", "version", "--short"], capture_output=True, check=False).stdout.startswith(b"v3")


@contextmanager
def helm_for(session: Session, control: Control, namespace: str) -> Iterator[tuple[Helm, Path]]:
    """Yields a function that runs it, and a private folder for its files."""
    if not shutil.which("helm"):
        raise KubeError(f"It {NO_HELM}.")
    cluster = control.cluster
    control.fetch_kubeconfig()
    to_the_api = tunnel(session.connections.command(control.machine.route), control.machine.address, cluster.port)
    with tempfile.TemporaryDirectory(prefix="capo-") as name, to_the_api as port:
        flags = {
            "kubeconfig": cluster.kubeconfig.path,
            "kube-context": cluster.name,
            "kube-tls-server-name": "kubernetes",
            "kube-apiserver": f"https://127.0.0.1:{port}",
            "namespace": namespace,
        }

        def helm(verb: str, *arguments: str, text: str = "") -> tuple[int, str]:
            plugins = ["env", f"HELM_PLUGINS={name}/plugins"] if Path(name, "plugins").exists() else []
            return _run(
                [*plugins, "helm", verb, *(f"--{key}={value}" for key, value in flags.items()), *arguments], text
            )

        yield helm, Path(name)


def source_options(spec: HelmSpec, folder: Path) -> tuple[list[str], str]:
    """Helm's options and its name for the chart. Logins go into files, and so stay off the command line."""
    options = []
    for number, name in enumerate(spec.values_files):
        (folder / f"values-{number}.yaml").write_text(_values_in(name), encoding="utf-8")
        options.append(f"--values={folder}/values-{number}.yaml")
    if spec.repo and not spec.repo.startswith("oci://"):
        entry = {"name": folder.name, "url": spec.repo, "username": spec.username, "password": spec.password}
        (folder / "repositories.yaml").write_text(json.dumps({"repositories": [entry]}))
        of_the_repo = [f"--repository-config={folder}/repositories.yaml", f"--repository-cache={folder}"]
        _run(["helm", "repo", "update", *of_the_repo])
        if not (folder / f"{folder.name}-index.yaml").exists():
            raise KubeError(f"Helm cannot read the index of {shown_source(spec.repo)}. Check its URL and its login.")
        return options + of_the_repo, f"{folder.name}/{spec.chart}"
    if re.match("https?://", spec.chart):
        try:
            (folder / "chart.tgz").write_bytes(download(spec.chart, spec.username, spec.password))
        except OutOfReach as error:
            raise KubeError(str(error)) from None
        return options, str(folder / "chart.tgz")
    chart = f"{spec.repo.rstrip('/')}/{spec.chart}" if spec.repo else str(_local_chart(spec) or spec.chart)
    if chart.startswith("oci://") and spec.username:
        login = {"auth": base64.b64encode(f"{spec.username}:{spec.password}".encode()).decode()}
        (folder / "registries.json").write_text(json.dumps({"auths": {chart.split("/")[2]: login}}))
        options.append(f"--registry-config={folder}/registries.json")
    return options, chart


def keeping_replicas(replicas: Mapping[str, int], folder: Path) -> list[str]:
    """Helm's options for that. Helm 4 takes such a program only as a plugin."""
    if not replicas:
        return []
    (folder / "keep.py").write_text(inspect.getsource(post_renderer))
    arguments = [str(folder / "keep.py"), json.dumps(replicas)]
    if is_helm_3():
        return [f"--post-renderer={sys.executable}", *(f"--post-renderer-args={each}" for each in arguments)]
    plugin = {
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": "keep",
        "version": "1.0.0",
        "runtime": "subprocess",
    }
    command = {"platformCommand": [{"command": sys.executable, "args": arguments}]}
    (folder / "plugins/keep").mkdir(parents=True)
    (folder / "plugins/keep/plugin.yaml").write_text(json.dumps({**plugin, "runtimeConfig": command}))
    return ["--post-renderer=keep"]
