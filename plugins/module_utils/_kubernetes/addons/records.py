# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What each add-on has put into the cluster, in a ConfigMap of its own: see docs/stored-format.md."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from ..._model.marks import flag
from ..client.objects import Json
from ..control import Control
from .objects import MANAGER, Ref

_LABEL = "capo.infra/addon"
ALL_RECORDS = f"/api/v1/namespaces/kube-system/configmaps?labelSelector={_LABEL}"


@dataclass(frozen=True)
class AddonRecord:
    objects: frozenset[Ref] = frozenset()  # it made them, so they go when they leave it
    borrowed: frozenset[Ref] = frozenset()  # they stood before it, and it only changes them
    jobs: Mapping[str, str] = field(default_factory=dict)  # by key, a digest of each that was started
    release: str = ""  # the namespace of its Helm release

    declined: bool = False  # the user has turned this built-in one off

    @classmethod
    def parse(cls, data: Json) -> AddonRecord:
        objects, borrowed = (frozenset(Ref(*each) for each in json.loads(data[key])) for key in ("objects", "borrowed"))
        return cls(objects, borrowed, json.loads(data["jobs"]), data["release"], bool(data.get("declined")))

    def as_data(self) -> dict[str, str]:
        lists = {"objects": sorted(self.objects), "borrowed": sorted(self.borrowed), "jobs": self.jobs}
        return {key: json.dumps(each) for key, each in lists.items()} | {
            "release": self.release,
            "declined": flag(self.declined),
        }

    @property
    def is_installed(self) -> bool:
        """Not if only its data is left."""
        return bool(self.release or any(not each.holds_data for each in self.objects))


class Records:
    def __init__(self, control: Control) -> None:
        self._control = control
        items = control.patiently(partial(control.get, ALL_RECORDS))["items"]
        self.by_name = {each["data"]["name"]: AddonRecord.parse(each["data"]) for each in items}

    def of(self, name: str) -> AddonRecord:
        return self.by_name.get(name, AddonRecord())

    def write(self, name: str, record: AddonRecord) -> None:
        if self.by_name.get(name) == record:
            return
        metadata = {"name": f"capo-addon-{name}", "namespace": "kube-system", "labels": {_LABEL: "true"}}
        body = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata,
            "data": record.as_data() | {"name": name},
        }
        request = ("apply", "--server-side", "--force-conflicts", "--validate=false", f"--field-manager={MANAGER}")
        self._control.patiently(partial(self._control.kubectl, *request, "--filename=-", body=body))
        self.by_name[name] = record
