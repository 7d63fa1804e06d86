# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A short, renewed claim in the cloud, so that only one run writes to a cluster at a time.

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
from urllib.parse import quote

from .._model.kinds import NETWORK
from .._model.marks import LEASE, Mark, Note, Slot
from .._model.snapshot import Record
from .._spec.problems import Failure
from .claims import Claim, anchor_among, claims_on, tag_for
from .errors import CloudError, Stopped, TimedOut
from .http import Http
from .reads import get, list_all

_PATH = "/security-groups"


class Lease:
    def __init__(self, http: Http, slot: Slot, run_id: str, seconds: float, log: Callable[[str], None]) -> None:
        self._http, self._seconds, self._log = http, seconds, log
        self._mark = Mark(slot, LEASE, run_id, {Note.HOLDER: _holder(), Note.LEASE_SECONDS: str(round(seconds))})
        self._name = f"capo-lease-{slot.cluster or slot.name}"
        self._own: Claim | None = None
        self._renewed = 0.0
        self.lost = False
        self.met_a_rival = False
        self._lock = threading.Lock()
        self._done = threading.Event()

    @property
    def held(self) -> bool:
        return self._own is not None

    def among(self, groups: list[Record]) -> tuple[list[Claim], list[Claim]]:
        """This run's claims and those of other runs, from a list of the project's groups."""
        claims, run = list(claims_on(self._mark.slot, groups, round(self._seconds))), self._mark.run
        return [each for each in claims if each.run == run], [each for each in claims if each.run != run]

    def live_rival(self, groups: list[Record]) -> str | None:
        """Who else is at work."""
        return next((each.holder + each.since for each in self.among(groups)[1] if not self._expired(each)), None)

    def resume(self, groups: list[Record], *, despite_rivals: bool = False) -> bool:
        """Go on with the lease that an earlier task of this run took, if nobody came between."""
        own, rivals = self.among(groups)
        if len(own) != 1 or (rivals and not despite_rivals):
            return False
        self._own, self._renewed = own[0], time.monotonic() - self._age(own[0])
        try:
            self.check()
        except Stopped:
            self._own, self.lost = None, False
            return False
        threading.Thread(target=self._keep, daemon=True).start()
        return True

    def acquire(self, groups: list[Record], *, waits: bool = True) -> str | None:
        """Wait for any other run to end or expire. Without `waits`, return who is at work instead."""
        pauses = self._http.pauses()
        while True:
            if not waits and (holder := self.live_rival(groups)):
                return holder
            if self.among(groups)[1]:  # losing to another run is no reason to give up; only the timeout is
                pauses = self._http.pauses()
            self.outlast(groups)
            sent = time.monotonic()
            if not self.among(groups)[0]:
                self._claim()
            groups = self._list()
            own, rivals = self.among(groups)
            if len(own) == 1 and not rivals:
                self._own, self._renewed = own[0], min(sent, time.monotonic() - self._age(own[0]))
                threading.Thread(target=self._keep, daemon=True).start()
                return None
            for claim in own:
                self._remove(claim)
            self._http.sleep(random.uniform(0.1, 1.5))
            if not next(pauses, False):
                raise Failure(f"Could not take the lease {self._name}: Neutron or another run kept interfering.")
            groups = self._list()

    def outlast(self, groups: list[Record], *, only_if_dead: bool = False) -> None:
        """Wait until other runs' leases are gone, and remove those that expire.

        With `only_if_dead`, stop waiting as soon as a renewal shows that the other run is alive.
        """
        first, told = [each.version for each in self.among(groups)[1]], 0.0
        while rivals := self.among(groups)[1]:
            self.met_a_rival = True
            if only_if_dead and any(each.version not in first for each in rivals):
                return
            live = [each for each in rivals if not self._expired(each) or not self._remove(each, unless_renewed=True)]
            if not live:
                return
            who = f"{live[0].holder} has been at work on it{live[0].since}"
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
            if self._own and not self.lost and time.monotonic() - self._renewed > self._seconds * 2 / 3:
                self._http.retrying(self._renew)
            if self.lost:
                raise Stopped(f"The lease {self._name} passed to another run, so this one stopped. Run it again.")

    def stop_renewing(self) -> None:
        self._done.set()

    def release(self, groups: list[Record] | None = None) -> bool:
        """Given a list of the project's groups, also those that earlier tasks of this run took."""
        self._done.set()
        with self._lock:
            own = self.among(groups or [])[0] or ([self._own] if self._own else [])
            self._own = None
        if any(each.tags for each in own):  # another process of the run may have renewed it
            own = self.among(self._list())[0]
        for claim in own:
            self._remove(claim)
        return bool(own)

    def _claim(self) -> None:
        body = {"security_group": {"name": self._name, "description": str(self._mark)}}
        try:
            self._http.once(NETWORK, "POST", _PATH, body, guarded=False)
        except CloudError as error:
            if error.status == 409 and "quota" in str(error).lower():
                self._claim_without_quota(error)
            elif not error.transient:  # otherwise the list that follows tells
                raise

    def _claim_without_quota(self, refusal: CloudError) -> None:
        groups = self._list()
        if anchor := anchor_among(self._mark.slot, groups):
            self._http.retrying(lambda: self._add_tag(anchor))
        elif not self.among(groups)[1]:
            raise Failure(f"The lease {self._name} needs room for one security group. Nothing was changed. {refusal}")

    def _keep(self) -> None:
        while not self._done.wait(self._seconds / 12) and not self.lost:
            with self._lock, suppress(Failure):  # the next turn, or the next write, tries again
                if self._own and time.monotonic() - self._renewed > self._seconds / 3:
                    self._renew()

    def _renew(self) -> None:
        if not self._own:
            return
        sent, group = time.monotonic(), self._own.group
        # Neutron moves updated_at only when something changes.
        body = {"security_group": {"description": str(self._mark.noting({Note.BEAT: f"{time.time():.1f}"}))}}
        try:
            if self._own.tags:
                self._renew_tag(group)
            else:
                self._http.once(NETWORK, "PUT", f"{_PATH}/{group['id']}", body, guarded=False)
        except CloudError as error:
            if error.status != 404:
                raise
            self.lost = True
        self._renewed = sent

    def _renew_tag(self, anchor: Record) -> None:
        """If the new tag stands alone, another run has taken the old one for expired."""
        new = self._add_tag(anchor)
        held = [tag for each in self.among(self._list())[0] for tag in each.tags]
        self.lost = set(held) <= {new}
        for tag in held if self.lost else held[:-1]:
            self._delete(f"{_PATH}/{anchor['id']}/tags/{quote(tag, safe='')}")

    def _add_tag(self, anchor: Record) -> str:
        tag = tag_for(self._mark, self._http.cloud_time())
        self._http.once(NETWORK, "PUT", f"{_PATH}/{anchor['id']}/tags/{quote(tag, safe='')}", guarded=False)
        return tag

    def _remove(self, claim: Claim, *, unless_renewed: bool = False) -> bool:
        path, revision = f"{_PATH}/{claim.group['id']}", claim.group.get("revision_number")
        if claim.tags:  # a renewal is another tag, which stays
            for tag in claim.tags:
                self._delete(f"{path}/tags/{quote(tag, safe='')}")
            return True
        if not unless_renewed:
            return self._delete(path)
        # Not every Neutron honours If-Match on a delete.
        now = get(self._http, "security_group", claim.group["id"]) or claim.group
        return now.get("revision_number") == revision and self._delete(path, revision)

    def _delete(self, path: str, revision: int | None = None) -> bool:
        try:
            self._http.retrying(lambda: self._http.once(NETWORK, "DELETE", path, revision=revision, guarded=False))
        except CloudError as error:
            if error.status not in (404, 412):
                raise
            return error.status == 404
        return True

    def _list(self) -> list[Record]:
        return list_all(self._http, "security_group", {"project_id": self._http.login.project_id})

    def _age(self, claim: Claim) -> float:
        return max(self._http.cloud_time() - claim.renewed, 0)

    def _expired(self, claim: Claim) -> bool:
        return self._age(claim) > claim.seconds + 1  # clocks show whole seconds


def _holder() -> str:
    if job := os.environ.get("JOB_ID"):
        who = f"AWX-job-{job}"
    else:
        try:
            who = f"{getpass.getuser()}@{socket.gethostname()}"
        except (KeyError, OSError):  # a container's user may have no name
            who = socket.gethostname()
    return re.sub(r"[^\w@.-]", "_", who, flags=re.ASCII)[:60]
