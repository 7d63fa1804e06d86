# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A short, renewed claim in the cloud, so that only one run writes to a cluster at a time.

It is a security group, the one thing that every member can make, even in an empty project.
A run makes its own and then lists them all: whoever sees a rival steps back, so two never both win.
"""

from __future__ import annotations

import getpass
import os
import random
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from .._model.kinds import NETWORK
from .._model.marks import LEASE, Mark, Note, Slot, mark_of
from .._model.snapshot import Record
from .._spec.problems import Failure
from .errors import CloudError, Stopped, TimedOut
from .http import Http
from .reads import get, list_all

_PATH = "/security-groups"


class Lease:
    def __init__(self, http: Http, slot: Slot, run_id: str, seconds: float, log: Callable[[str], None]) -> None:
        self._http, self._seconds, self._log = http, seconds, log
        self._mark = Mark(slot, LEASE, run_id, {Note.HOLDER: _holder(), Note.LEASE_SECONDS: str(round(seconds))})
        self._name = f"capo-lease-{slot.cluster or slot.name}"
        self._record: Record | None = None
        self._renewed = 0.0
        self.lost = False
        self.met_a_rival = False
        self._lock = threading.Lock()
        self._done = threading.Event()

    @property
    def held(self) -> bool:
        return self._record is not None

    def among(self, groups: list[Record]) -> tuple[list[Record], list[Record]]:
        """This run's leases and those of other runs, from a list of the project's groups."""
        marked = [(group, mark_of("security_group", group)) for group in groups]
        leases = [
            (group, mark) for group, mark in marked if mark and (mark.slot, mark.part) == (self._mark.slot, LEASE)
        ]
        own = [group for group, mark in leases if mark.run == self._mark.run]
        return own, [group for group, mark in leases if mark.run != self._mark.run]

    def live_rival(self, groups: list[Record]) -> str | None:
        """Who else is at work, and since when."""
        live = (group for group in self.among(groups)[1] if not self._expired(group))
        return next((f"{_note(group, Note.HOLDER)}, since {group.get('created_at')}" for group in live), None)

    def resume(self, groups: list[Record]) -> bool:
        """Go on with the lease that an earlier task of this run took, if nobody came between."""
        own, rivals = self.among(groups)
        if len(own) != 1 or rivals:
            return False
        self._record, self._renewed = own[0], time.monotonic() - self._age(own[0])
        try:
            self.check()
        except Stopped:
            self._record, self.lost = None, False
            return False
        threading.Thread(target=self._keep, daemon=True).start()
        return True

    def acquire(self, groups: list[Record]) -> None:
        """Wait for any other run to end or expire. Raises CloudError 409 where the quota has no room."""
        pauses = self._http.pauses()
        while True:
            if self.among(groups)[1]:  # losing to another run is no reason to give up; only the timeout is
                pauses = self._http.pauses()
            self.outlast(groups)
            own = self.among(groups)[0]
            sent = time.monotonic()
            if not own:
                self._claim()
            groups = self._list()
            own, rivals = self.among(groups)
            if len(own) == 1 and not rivals:
                self._record, self._renewed = own[0], min(sent, time.monotonic() - self._age(own[0]))
                threading.Thread(target=self._keep, daemon=True).start()
                return
            for group in own:
                self._remove(group["id"])
            self._http.sleep(random.uniform(0.1, 1.5))
            if not next(pauses, False):
                raise Failure(f"Could not take the lease {self._name}: Neutron or another run kept interfering.")
            groups = self._list()

    def outlast(self, groups: list[Record], *, only_if_dead: bool = False) -> None:
        """Wait until other runs' leases are gone, and remove those that expire.

        With `only_if_dead`, stop waiting as soon as a renewal shows that the other run is alive.
        """
        first = {group["id"]: group.get("revision_number") for group in self.among(groups)[1]}
        told = 0.0
        while rivals := self.among(groups)[1]:
            self.met_a_rival = True
            if only_if_dead and any(first.get(group["id"]) != group.get("revision_number") for group in rivals):
                return
            live = [group for group in rivals if not self._expired(group) or not self._remove(group["id"], group)]
            if not live:
                return
            who = f"{_note(live[0], Note.HOLDER)} has been at work on it since {live[0].get('created_at')}"
            if time.monotonic() > self._http.deadline - 1:
                raise TimedOut(f"Another run holds the lease {self._name}: {who}. Nothing was changed.")
            if time.monotonic() - told > 12:
                self._log(f"waiting for the lease {self._name}: {who}")
                told = time.monotonic()
            self._http.sleep(min(2, self._seconds / 4))
            groups = self._list()

    def check(self) -> None:
        """Called before each write: a run that was held up must not write on an expired lease."""
        with self._lock:
            if self._record and not self.lost and time.monotonic() - self._renewed > self._seconds * 2 / 3:
                self._http.retrying(self._renew)
            if self.lost:
                raise Stopped(f"The lease {self._name} passed to another run, so this one stopped. Run it again.")

    def stop_renewing(self) -> None:
        self._done.set()

    def release(self, groups: list[Record] | None = None) -> bool:
        """Given a list of the project's groups, also those that earlier tasks of this run took."""
        self._done.set()
        with self._lock:
            own = self.among(groups or [])[0] + ([self._record] if self._record else [])
            self._record = None
        for group_id in {group["id"] for group in own}:
            self._remove(group_id)
        return bool(own)

    def _claim(self) -> None:
        body = {"security_group": {"name": self._name, "description": str(self._mark)}}
        try:
            self._http.once(NETWORK, "POST", _PATH, body, guarded=False)
        except CloudError as error:
            if not error.transient:  # otherwise the list that follows tells
                raise

    def _keep(self) -> None:
        while not self._done.wait(self._seconds / 12) and not self.lost:
            with self._lock, suppress(Failure):  # the next turn, or the next write, tries again
                if self._record and time.monotonic() - self._renewed > self._seconds / 3:
                    self._renew()

    def _renew(self) -> None:
        if not self._record:
            return
        sent = time.monotonic()
        # Neutron moves updated_at only when something changes.
        body = {"security_group": {"description": str(self._mark.noting({Note.BEAT: f"{time.time():.1f}"}))}}
        try:
            self._http.once(NETWORK, "PUT", f"{_PATH}/{self._record['id']}", body, guarded=False)
        except CloudError as error:
            if error.status != 404:
                raise
            self.lost = True
        self._renewed = sent

    def _remove(self, group_id: str, as_seen: Record | None = None) -> bool:
        """With `as_seen`, only if it has not been renewed since."""
        revision = as_seen.get("revision_number") if as_seen else None
        path = f"{_PATH}/{group_id}"
        if as_seen and (get(self._http, "security_group", group_id) or as_seen).get("revision_number") != revision:
            return False  # not every Neutron honours If-Match on a delete
        try:
            self._http.retrying(lambda: self._http.once(NETWORK, "DELETE", path, revision=revision, guarded=False))
        except CloudError as error:
            if error.status not in (404, 412):
                raise
            return error.status == 404
        return True

    def _list(self) -> list[Record]:
        return list_all(self._http, "security_group", {"project_id": self._http.login.project_id, "name": self._name})

    def _age(self, group: Record) -> float:
        updated = datetime.fromisoformat(group["updated_at"]).replace(tzinfo=UTC)
        return max(self._http.cloud_time() - updated.timestamp(), 0)

    def _expired(self, group: Record) -> bool:
        seconds = _note(group, Note.LEASE_SECONDS)
        return (
            self._age(group) > (int(seconds) if seconds.isdigit() else self._seconds) + 1
        )  # clocks show whole seconds


def _note(group: Record, key: str) -> str:
    mark = mark_of("security_group", group)
    return mark.note(key) if mark else ""


def _holder() -> str:
    if job := os.environ.get("JOB_ID"):
        who = f"AWX-job-{job}"
    else:
        try:
            who = f"{getpass.getuser()}@{socket.gethostname()}"
        except (KeyError, OSError):  # a container's user may have no name
            who = socket.gethostname()
    return re.sub(r"[^\w@.-]", "_", who, flags=re.ASCII)[:60]
