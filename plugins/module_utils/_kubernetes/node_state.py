# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A Node object as the plan and the gate need it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from .._model.host_settings import ALL, note_of
from .._model.observation import NodeState
from .._model.versions import numbers
from .._node.authority import DAYS
from .._spec.fields import is_false
from .client.objects import Json, Node

# Annotations, and a stored format: see docs/stored-format.md.
OURS = "capo.infra/managed"
SETTINGS = "capo.infra/settings"
PAUSED = "capo.infra/paused"
UNCHECKED = "capo.infra/unchecked"
SIGNED_UNTIL = "capo.infra/signed-until"
ROTATED = "capo.infra/rotated"
IDLE_SINCE = "capo.infra/idle-since"
_HEAL = "capo.infra/heal"  # the user sets this one
_HOST = "capo.infra/host-"  # and a setting's name
WAS_SCHEDULABLE, WAS_CORDONED = "schedulable", "cordoned"

# With these, a controller keeps pods off a node that it has yet to set up, or that it takes for dead.
_BLOCKING = re.compile(".*/(uninitialized|agent-not-ready|network-unavailable|out-of-service|shutdown)")


def annotation_of(item: Json, name: str) -> str | None:
    return item["metadata"].get("annotations", {}).get(name)


def is_ours(item: Json) -> bool:
    return annotation_of(item, OURS) is not None


def kubelet_version(item: Json) -> str:
    return item.get("status", {}).get("nodeInfo", {}).get("kubeletVersion", "").removeprefix("v")


def state_of(item: Json) -> NodeState:
    node, paused = Node.parse(item), annotation_of(item, PAUSED)
    ours = json.loads(annotation_of(item, OURS) or "{}")
    return NodeState(
        name=node.name,
        ready=node.ready,
        version=kubelet_version(item),
        joined=is_ours(item),
        condition=node.condition,
        since=node.since,
        blocking_taints=[each["key"] for each in node.taints if _BLOCKING.fullmatch(each["key"])],
        pressure=node.pressure,
        cordoned=not node.schedulable and paused != WAS_SCHEDULABLE,
        paused=bool(paused),
        unchecked=bool(annotation_of(item, UNCHECKED)),
        own_labels=ours.get("labels", ()),
        own_taints=ours.get("taints"),
        settings=json.loads(annotation_of(item, SETTINGS) or "{}"),
        host={key: note for key in ALL if (note := annotation_of(item, _HOST + key))},
        containerd=_containerd_version(item),
        signed_until=datetime.fromisoformat(end) if (end := annotation_of(item, SIGNED_UNTIL)) else None,
        rotated=annotation_of(item, ROTATED) or "",
        may_be_healed=not is_false(annotation_of(item, _HEAL)),
    )


def _containerd_version(item: Json) -> str:
    runtime = item.get("status", {}).get("nodeInfo", {}).get("containerRuntimeVersion", "")
    return ".".join(map(str, numbers(runtime)))


def host_annotations(notes: Mapping[str, str | None]) -> dict[str, str | None]:
    return {_HOST + key: note for key, note in notes.items()}


def noting(settings: Mapping[str, Any], cluster: str) -> dict[str, str | None]:
    """The annotations of a node whose machine has been given these."""
    return host_annotations({key: note_of(key, value, cluster) for key, value in settings.items()})


def signed_now() -> dict[str, str]:
    """The annotation of a node whose kubelet has just been given its certificate."""
    return {SIGNED_UNTIL: (datetime.now(UTC) + timedelta(days=DAYS)).isoformat(timespec="seconds")}


def by_server(items: Iterable[Json]) -> dict[str, Json]:
    """A server that was renamed has registered twice, and only one of the two is alive."""
    nodes = sorted(((Node.parse(item), item) for item in items), key=lambda each: each[0].ready)
    return {node.server: item for node, item in nodes if node.server}
