# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads the nodes of a Kubernetes that others installed, with the user's kubeconfig."""

from __future__ import annotations

import subprocess
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from .._model.observation import Observation
from .client.api import Api
from .client.errors import KubeError
from .client.kubectl import Kubectl, is_content
from .node_state import by_server, state_of


def observe_external(
    kubeconfig: str, context: str | None, program: str | None, servers: Collection[str]
) -> Observation:
    if is_content(kubeconfig):  # and so must not be quoted
        return Observation(unknown="kubeconfig takes the path of a file, not its content.")
    try:
        path = str(Path(kubeconfig).expanduser())
        api = Api(Kubectl(_run, program and str(Path(program).expanduser()), path, context).request)
        items = by_server(api.node_items())
    except KubeError as error:
        return Observation(unknown=str(error))
    seen = Observation({id_: state_of(items[id_]) for id_ in servers if id_ in items}, has_nodes=True)
    if not seen.nodes:
        return Observation(
            unknown=f"No node in the cluster of {kubeconfig} has the provider id of one of the machines."
        )
    try:
        return replace(seen, local_volumes=api.local_volumes())
    except KubeError as error:
        return replace(seen, volumes_unknown=str(error))


def _run(command: list[str], data: str | None, **options: object) -> tuple[int, str, str]:
    done = subprocess.run(command, input=data or "", capture_output=True, errors="replace", check=False)
    return done.returncode, done.stdout, done.stderr
