# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A node's labels and taints. An annotation records which are ours, so that those of others stay."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

from .._model.snapshot import Record
from .cluster import Member
from .control import Control
from .machines import Machines, step

OURS = "capo.infra/managed"  # a stored format: see docs/stored-format.md


@dataclass(frozen=True)
class Relabelling:
    changes: list[str]
    patch: Record | None


def is_ours(node: Record) -> bool:
    return OURS in node["metadata"].get("annotations", {})


def relabelling(member: Member, node: Record) -> Relabelling:
    metadata, taints = node["metadata"], node["spec"].get("taints", [])
    recorded = json.loads(metadata.get("annotations", {}).get(OURS, "{}"))
    held, wanted = metadata.get("labels", {}), {taint.identity: taint for taint in member.taints}

    labels: dict[str, str | None] = {key: text for key, text in member.labels.items() if held.get(key) != text}
    labels |= {key: None for key in recorded.get("labels", ()) if key in held and key not in member.labels}
    changes = [f"remove the label {key}" if text is None else f"label {key}={text}" for key, text in labels.items()]

    present = {f"{each['key']}:{each['effect']}": each for each in taints}
    gone = [each for each in recorded.get("taints", ()) if each in present and each not in wanted]
    new = {
        key: taint
        for key, taint in wanted.items()
        if key not in present or present[key].get("value", "") != taint.value
    }
    changes += [f"remove the taint {each}" for each in gone] + [f"taint {each}" for each in new.values()]

    record = {"labels": sorted(member.labels), "taints": sorted(wanted)}
    if not changes and recorded == record:
        return Relabelling([], None)
    kept = [taint for key, taint in present.items() if key not in gone and key not in new]
    patch = {
        # The taints are sent as a whole list, so nobody may have changed them meanwhile.
        "metadata": {
            "resourceVersion": metadata["resourceVersion"],
            "labels": labels,
            "annotations": {OURS: json.dumps(record)},
        },
        "spec": {"taints": [*kept, *(taint.body() for taint in new.values())]},
    }
    return Relabelling(changes or ["note which labels and taints are ours"], patch)


def relabel(machines: Machines, control: Control, member: Member, at_first: Mapping[str, str]) -> None:
    """Waits for the node to register. The first time, this notes that its join has finished, and adds `at_first`."""

    def attempt() -> None:
        node = control.get(f"/api/v1/nodes/{member.node_name}")
        if (change := relabelling(member, node)).patch:
            change.patch["metadata"]["annotations"] |= {} if is_ours(node) else at_first
            control.patch_node(member, change.patch)
            machines.around.tell("update", "node", member.name, ", ".join(change.changes))

    with step(member, "labelling its node"):
        control.patiently(attempt)
