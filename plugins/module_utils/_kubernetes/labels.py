# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A node's labels and taints. An annotation records which are ours, so that those of others stay."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

from .._model.snapshot import Record
from .._spec.nodes import CONTROL_PLANE_TAINT
from .client.objects import Json
from .cluster import Machine
from .control import Control
from .node_state import OURS, is_ours
from .session import Session, doing

_ROLE, _NOT_BALANCED = CONTROL_PLANE_TAINT.key, "node.kubernetes.io/exclude-from-external-load-balancers"


@dataclass(frozen=True)
class Relabelling:
    changes: list[str]
    patch: Record | None


def relabelling(machine: Machine, node: Json) -> Relabelling:
    metadata, taints = node["metadata"], node["spec"].get("taints", [])
    recorded = json.loads(metadata.get("annotations", {}).get(OURS, "{}"))
    held, wanted = metadata.get("labels", {}), {taint.identity: taint for taint in machine.taints}
    ours = {"labels": sorted(machine.labels), "taints": sorted(wanted)}
    # An omitted key keeps what stands.
    if recorded and machine.settings and machine.settings.labels is None:
        ours["labels"] = recorded["labels"]
    if recorded and machine.settings and machine.settings.taints is None:
        ours["taints"] = recorded["taints"]
        wanted = {key: taint for key, taint in wanted.items() if key in ours["taints"]}
    labels: dict[str, str | None] = {key: text for key, text in machine.labels.items() if held.get(key) != text}
    labels |= {key: None for key in recorded.get("labels", ()) if key in held and key not in ours["labels"]}
    earlier = recorded.get("taints", ())
    if machine.is_control_plane and not recorded and _ROLE not in held:
        # Its kubelet has registered anew, with the taint that it first had. It may not set kubeadm's labels.
        labels |= dict.fromkeys((_ROLE, _NOT_BALANCED), "")
        earlier = [CONTROL_PLANE_TAINT.identity]
    changes = [f"remove the label {key}" if text is None else f"label {key}={text}" for key, text in labels.items()]

    present = {f"{each['key']}:{each['effect']}": each for each in taints}
    gone = [each for each in earlier if each in present and each not in ours["taints"]]
    new = {
        key: taint
        for key, taint in wanted.items()
        if key not in present or present[key].get("value", "") != taint.value
    }
    changes += [f"remove the taint {each}" for each in gone] + [f"taint {each}" for each in new.values()]

    if not changes and recorded == ours:
        return Relabelling([], None)
    kept = [taint for key, taint in present.items() if key not in gone and key not in new]
    patch = {
        # The taints are sent as a whole list, so nobody may have changed them meanwhile.
        "metadata": {
            "resourceVersion": metadata["resourceVersion"],
            "labels": labels,
            "annotations": {OURS: json.dumps(ours)},
        },
        "spec": {"taints": [*kept, *(taint.body() for taint in new.values())]},
    }
    return Relabelling(changes or ["note which labels and taints are ours"], patch)


def relabel(session: Session, control: Control, machine: Machine, at_first: Mapping[str, str | None]) -> None:
    """Waits for the node to register. The first time, this notes that its join has finished, and adds `at_first`.

    The node of a pool that the run does not cover keeps what it has.
    """

    def attempt() -> None:
        node = control.get(f"/api/v1/nodes/{machine.node_name}")
        if is_ours(node) and not machine.settings:
            return
        if (change := relabelling(machine, node)).patch:
            if not is_ours(node):
                change.patch["metadata"]["annotations"] |= at_first
            control.patch_node(machine, change.patch)
            session.record("update", "node", machine.name, ", ".join(change.changes))

    with doing(machine, "labelling its node"):
        control.patiently(attempt)
