# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What every kind of add-on can do."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from ..client.deadline import Deadline
from ..client.errors import KubeError
from ..client.kubectl import failure_of
from ..client.objects import Json
from ..cluster import Cluster
from ..control import Control
from ..session import Session
from .objects import MANAGER, Ref, as_list, read_live
from .records import Records

# A definition or a webhook that an earlier object brings takes a moment to be served.
_NOT_YET = re.compile("no matches for kind|could not find the requested resource|failed calling webhook|etcdserver:")
_MOST_SECONDS_NOT_YET = 300
_LEVEL = "pod-security.kubernetes.io/enforce"
_QUOTED_VALUE = re.compile(r"(?m)(Invalid value: ).{200,}(?=: [^:{}\n]*$)")


@dataclass(frozen=True, kw_only=True)
class Addon:
    name: str
    wait: bool = True
    purge: bool = False
    pod_security: str | None = None

    def is_current(self, control: Control, records: Records) -> bool:
        raise NotImplementedError

    def apply(self, session: Session, control: Control, records: Records) -> None:
        raise NotImplementedError

    def refs(self, control: Control) -> Collection[Ref]:
        """What its record should list."""
        return ()

    def workloads(self, control: Control) -> list[Json]:
        return []

    def brings(self, chart: str, manifest: str) -> bool:
        """Whether it is a chart with that in its name, or has manifests that match."""
        return False

    def leftovers(self, control: Control, records: Records) -> list[Ref]:
        """What has left it, and is to go."""
        wanted = {each.key for each in self.refs(control)}
        gone = (each for each in records.of(self.name).objects if each.key not in wanted)
        return sorted(each for each in gone if self.purge or not each.holds_data)

    def prune(self, session: Session, control: Control, records: Records) -> None:
        """An object that any add-on still wants stays, under whichever name that knows it."""
        if not (leftovers := self.leftovers(control, records)):
            return
        others = (each for name, each in records.by_name.items() if name != self.name)
        listed = [*self.refs(control), *(ref for each in others for ref in (*each.objects, *each.borrowed))]
        names = {each.name for each in leftovers}
        namesakes = read_live(control, [each for each in listed if each.name in names])
        wanted = {each["metadata"]["uid"] for each in namesakes.values()}
        going = [ref for ref, live in read_live(control, leftovers).items() if live["metadata"]["uid"] not in wanted]
        delete(control, going)
        for ref in going:
            session.record("delete", "addon", self.name, str(ref))
        record = records.of(self.name)
        records.write(self.name, replace(record, objects=record.objects.difference(leftovers)))

    def unlabelled(self, control: Control, namespaces: Iterable[str]) -> list[str]:
        """Those that lack its Pod Security level."""
        if not self.pod_security:
            return []
        refs = [Ref("v1", "Namespace", "", name) for name in sorted(set(namespaces))]
        labels = {ref: live["metadata"].get("labels", {}) for ref, live in read_live(control, refs).items()}
        return [ref.name for ref in refs if labels.get(ref, {}).get(_LEVEL) != self.pod_security]

    def label(self, control: Control, namespaces: Iterable[str]) -> None:
        """It makes them, since a pod may follow its namespace at once."""
        for name in self.unlabelled(control, namespaces):
            body = {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": name, "labels": {_LEVEL: self.pod_security}},
            }
            control.kubectl("apply", *applying(f"{MANAGER}/pod-security"), body=body)


@dataclass(frozen=True, kw_only=True)
class UnreadAddon(Addon):
    """One whose source is out of reach. It fails only when its turn comes."""

    problem: str
    sources: str = ""

    def is_current(self, control: Control, records: Records) -> bool:
        return False

    def apply(self, session: Session, control: Control, records: Records) -> None:
        raise KubeError(self.problem)

    def leftovers(self, control: Control, records: Records) -> list[Ref]:
        return []

    def workloads(self, control: Control) -> list[Json]:
        raise KubeError(self.problem)

    def brings(self, chart: str, manifest: str) -> bool:
        return chart in self.sources


def applying(manager: str) -> tuple[str, ...]:
    return "--server-side", "--force-conflicts", f"--field-manager={manager}", "--filename=-"


def delete(control: Control, refs: Collection[Ref]) -> None:
    """Webhooks go first, or they would refuse the rest once their pods are gone."""
    if refs:
        ordered = sorted(refs, key=lambda each: (not each.kind.endswith("WebhookConfiguration"), each.holds_data))
        request = ("delete", "--filename=-", "--ignore-not-found", "--wait=false")
        status, _output, errors = control.try_kubectl(*request, text=as_list(each.stub() for each in ordered))
        if status:
            raise failure_of(status, errors)


def until_served(cluster: Cluster, attempt: Callable[[], tuple[int, str]]) -> tuple[int, str]:
    """Returns the last attempt's status and errors, less the whole objects that those quote."""
    for _attempt in Deadline(min(cluster.install.node_timeout, _MOST_SECONDS_NOT_YET)).attempts():
        status, errors = attempt()
        if not (status and _NOT_YET.search(errors)):
            break
    return status, _QUOTED_VALUE.sub(r"\1...", errors)
