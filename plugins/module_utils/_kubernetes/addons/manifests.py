# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Add-ons that are plain objects, which the API server applies."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..._model.marks import digest
from ..._model.snapshot import Record
from ..client.kubectl import failure_of
from ..client.objects import Json
from ..client.rollout import why_failed
from ..control import Control
from ..session import Session
from .addon import Addon, applying, delete, until_served
from .helm import uninstall
from .objects import MANAGER, Ref, as_list, is_only_ours, parse, read_live, without_others_fields
from .records import AddonRecord, Records

_WORKLOADS = {
    *(("apps/v1", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
    *(("batch/v1", "Job"), ("v1", "Pod")),
}


@dataclass(frozen=True, kw_only=True)
class Manifests(Addon):
    text: str = ""
    items: Sequence[Record] = ()  # beside those of the text
    manager: str = MANAGER
    _parsed: list[list[Record]] = field(default_factory=list, compare=False)
    _parsing: threading.Lock = field(default_factory=threading.Lock, compare=False)

    def objects(self, control: Control) -> list[Record]:
        with self._parsing:
            if not self._parsed:
                self._parsed.append([*parse(control, self.text), *self.items])
        return self._parsed[0]

    def refs(self, control: Control) -> list[Ref]:
        return list(map(Ref.of, self.objects(control)))

    def brings(self, chart: str, manifest: str) -> bool:
        return bool(re.search(manifest, self.text))

    def workloads(self, control: Control) -> list[Json]:
        return list(read_live(control, [each for each in self.refs(control) if each[:2] in _WORKLOADS]).values())

    def is_current(self, control: Control, records: Records) -> bool:
        record, live = records.of(self.name), read_live(control, self.refs(control))
        if (
            self.name not in records.by_name
            or self._started(control, listing(records, self.name, self.refs(control), live)) != record
        ):
            return False
        if self.leftovers(control, records) or self.unlabelled(control, self._namespaces(control)):
            return False
        due = self._due(control, record, live)
        if any(Ref.of(each).is_job for each in due):
            return False
        return not due or control.try_kubectl("diff", *applying(self.manager), text=as_list(due))[0] == 0

    def apply(self, session: Session, control: Control, records: Records) -> None:
        """The record comes first, so that what a failed or killed run has made is pruned too."""
        uninstall(self, session, control, records)
        record, live = records.of(self.name), read_live(control, self.refs(control))
        listed = listing(records, self.name, self.refs(control), live)
        records.write(self.name, listed)
        self.label(control, self._namespaces(control))
        if due := self._due(control, record, live):
            delete(control, [Ref.of(each) for each in due if self._must_start_anew(control, each, live)])
            request = ("apply", *applying(self.manager))
            status, errors = until_served(
                control.cluster, lambda: control.try_kubectl(*request, text=as_list(due))[::2]
            )
            if status:
                raise failure_of(status, errors)
        records.write(self.name, self._started(control, listed))

    def _namespaces(self, control: Control) -> set[str]:
        refs = self.refs(control)
        of_workloads = {
            each.namespace or "default" for each in refs if each[:2] in _WORKLOADS or each.kind == "CronJob"
        }
        return of_workloads | {each.name for each in refs if each[:2] == ("v1", "Namespace")}

    def _started(self, control: Control, record: AddonRecord) -> AddonRecord:
        return replace(
            record, jobs={Ref.of(each).key: digest(each) for each in self.objects(control) if Ref.of(each).is_job}
        )

    def _due(self, control: Control, record: AddonRecord, live: Mapping[Ref, Json]) -> list[Record]:
        """What is applied. A Job runs once, unless it has changed or failed."""
        known, due = {each.key for each in (*record.objects, *record.borrowed)}, []
        for item in self.objects(control):
            ref = Ref.of(item)
            if ref.is_job and record.jobs.get(ref.key) == digest(item) and not why_failed(live.get(ref, {})):
                continue
            is_new = ref.key not in known
            due.append(without_others_fields(item, live[ref], is_new_to_us=is_new) if ref in live else item)
        return due

    def _must_start_anew(self, control: Control, item: Record, live: Mapping[Ref, Json]) -> bool:
        if not (Ref.of(item).is_job and (job := live.get(Ref.of(item)))):
            return False
        errors = control.try_kubectl("apply", *applying(self.manager), "--dry-run=server", text=as_list([item]))[2]
        return bool(why_failed(job)) or "field is immutable" in errors


def listing(records: Records, name: str, wanted: Collection[Ref], live: Mapping[Ref, Json]) -> AddonRecord:
    """That add-on's record with these objects too. One that moves here from another add-on is still ours."""
    record = records.of(name)
    ours, theirs = {each.key: each for each in record.objects}, {each.key for each in record.borrowed}
    made = {ref.key for each in records.by_name.values() for ref in each.objects}
    borrowed = set()
    for ref in wanted:
        if ref.key not in made and ref in live and (ref.key in theirs or not is_only_ours(live[ref])):
            borrowed.add(ref)
        else:
            ours[ref.key] = ref
    return replace(record, objects=frozenset(ours.values()), borrowed=frozenset(borrowed), release="", declined=False)


@dataclass(frozen=True, kw_only=True)
class Absent(Addon):
    """Its sources matter only where a release installed it and kept no record."""

    text: str = ""
    namespace: str = ""  # of its Helm release

    def is_current(self, control: Control, records: Records) -> bool:
        if self.name not in records.by_name:
            return not (self.text or self.namespace)
        return not (records.of(self.name).release or self.leftovers(control, records))

    def apply(self, session: Session, control: Control, records: Records) -> None:
        if self.name not in records.by_name:
            refs = list(map(Ref.of, parse(control, self.text)))
            records.write(
                self.name, replace(listing(records, self.name, refs, read_live(control, refs)), release=self.namespace)
            )
        uninstall(self, session, control, records)
        records.write(self.name, replace(records.of(self.name), borrowed=frozenset(), jobs={}))
