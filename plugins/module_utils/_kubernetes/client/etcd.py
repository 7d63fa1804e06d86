# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The requests that we make of etcd, through the etcdctl of one member's own image."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import urlsplit

from ..._model.etcd import Etcd, EtcdMember, EtcdSize, next_leader
from .deadline import Deadline
from .errors import KubeError, Unavailable
from .objects import Json

PATIENCE = 60  # for an election, or for a member that has just restarted
_LOCAL = "https://127.0.0.1:2379"
_SLOW = "--command-timeout=600s"


class EtcdRefusal(KubeError):
    """A change would put etcd at risk."""


class EtcdClient:
    def __init__(self, etcdctl: Callable[..., tuple[int, str, str]]) -> None:
        """`etcdctl` adds the certificates, and returns the status, the output and the errors."""
        self._etcdctl = etcdctl

    def members(self) -> list[Json]:
        """Only a member that is part of a quorum answers."""
        return self._ask("member", "list")["members"]

    def look(self) -> Etcd:
        members, status = self.members(), self._ask("endpoint", "status")[0]["Status"]
        voters = [each["clientURLs"][0] for each in members if each.get("clientURLs") and not each.get("isLearner")]
        healthy = {each["endpoint"] for each in self._ask("endpoint", "health", at=",".join(voters)) if each["health"]}
        parsed = (
            EtcdMember(
                id=f"{each['ID']:x}",
                name=each.get("name", ""),
                address=urlsplit(each["peerURLs"][0]).hostname or "",
                healthy=not healthy.isdisjoint(each.get("clientURLs", ())),
                learner=each.get("isLearner", False),
                leader=each["ID"] == status.get("leader"),
            )
            for each in members
        )
        alarms = {each.partition("alarm:")[2].strip() for each in status.get("errors", ()) if "alarm:" in each}
        return Etcd(tuple(sorted(parsed, key=lambda each: each.name)), tuple(sorted(alarms)))

    def await_consent(self, objection: Callable[[Etcd], str | None], seconds: int = PATIENCE) -> Etcd:
        """Looks until there is no objection, and returns what it then saw."""
        deadline, why = Deadline(seconds, longest_pause=2), None
        for _attempt in deadline.attempts():
            etcd = deadline.retry(self.look)
            if not (why := objection(etcd)):
                return etcd
        raise EtcdRefusal(why)

    def move_leadership_from(self, etcd: Etcd, going: Collection[EtcdMember]) -> EtcdMember | None:
        """Returns the new leader, if it moved. Otherwise writes would wait for an election."""
        if successor := next_leader(etcd, going):
            host = next(each.address for each in going if each.leader)
            self._tell("move-leader", successor.id, at=_url_of(host))
        return successor

    def remove(self, choose: Callable[[Etcd], list[EtcdMember]], objection: Callable[[Etcd], str | None]) -> list[str]:
        """Each try judges afresh. Returns the names of the members that it removed."""
        removed: list[str] = []

        def attempt() -> None:
            etcd = self.await_consent(objection)
            self.move_leadership_from(etcd, choose(etcd))
            for member in choose(etcd):
                self._tell("member", "remove", member.id)
                removed.append(str(member))

        Deadline(PATIENCE, longest_pause=1).retry(attempt)
        return removed

    def value_of(self, key: str) -> bytes:
        return b"".join(base64.b64decode(each["value"]) for each in self._ask("get", key).get("kvs", ()))

    def forget_history(self) -> None:
        """Drops every earlier value from each member's database."""
        revision = self._ask("endpoint", "status")[0]["Status"]["header"]["revision"]
        status, _output, failure = self._run(("compaction", str(revision), "--physical", _SLOW), _LOCAL)
        if status and "has been compacted" not in str(failure):  # the API servers compact too
            raise failure
        self.defragment()

    def sizes(self, etcd: Etcd) -> list[EtcdSize]:
        """Of the members that answer. While it is full, none counts as healthy."""
        members = [each for each in etcd.voters if each.healthy or etcd.is_full]
        answers = self._ask("endpoint", "status", at=",".join(_url_of(each.address) for each in members) or _LOCAL)
        return [EtcdSize(each["Status"]["dbSize"], each["Status"].get("dbSizeInUse", 0)) for each in answers]

    def clear_alarms(self) -> None:
        self._tell("alarm", "disarm")

    def defragment(self) -> None:
        """A member serves nobody meanwhile, so one at a time, and the leader last."""
        for member in sorted(self.look().voters, key=lambda each: each.leader):
            self._tell("defrag", _SLOW, at=_url_of(member.address))

    def _run(self, arguments: tuple[str, ...], at: str) -> tuple[int, str, Unavailable]:
        status, output, errors = self._etcdctl(f"--endpoints={at}", "--command-timeout=4s", *arguments)
        said = [line for line in errors.splitlines() if not line.startswith("{")]  # those are its own retries
        return status, output, Unavailable(f"`etcdctl {' '.join(arguments[:2])}` failed: {' '.join(said)}")

    def _ask(self, *arguments: str, at: str = _LOCAL) -> Any:
        """It fails if one of several members is down, and still prints its answer."""
        _status, output, failure = self._run((*arguments, "--write-out=json"), at)
        try:
            answer = json.loads(output)
        except ValueError:
            raise failure from None
        if not answer:
            raise failure
        return answer

    def _tell(self, *arguments: str, at: str = _LOCAL) -> None:
        status, _output, failure = self._run(arguments, at)
        if status:
            raise failure


def _url_of(host: str) -> str:
    return f"https://{f'[{host}]' if ':' in host else host}:2379"
