# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Stages and their steps. A step is one thing that the role runs, and holds the lines that the plan shows for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._model.care import Notes
from ..._model.phases import Phase
from ..._model.snapshot import Record
from ..._model.steps import Change
from ..._spec.stage import StageScope
from ..definition import CLUSTER, ORPHANS, pool_subject

_NAMED_IN_A_TITLE = 8


def some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_NAMED_IN_A_TITLE])
    if len(names) > _NAMED_IN_A_TITLE:
        return f"{shown} and {len(names) - _NAMED_IN_A_TITLE} more"
    return shown


class StageStep:
    def as_record(self, run_id: str) -> Record:
        """In the form that the role reads."""
        raise NotImplementedError

    def subjects(self) -> set[str]:
        """The machines and parts whose requests to the cloud it sends. The plan shows those under its stage."""
        return set()

    def shown(self) -> Sequence[Change]:
        """Its other changes."""
        return ()


def _call(module: str, run_id: str, scope: StageScope, **arguments: Any) -> Record:
    return {"do": module, "arguments": {"run_id": run_id, "stage": scope.as_option(), **arguments}}


@dataclass(frozen=True)
class ClusterStep(StageStep):
    """Calls os_capo_cluster."""

    wait: bool = True
    prune: bool = False

    def as_record(self, run_id: str) -> Record:
        return _call("cluster", run_id, StageScope(), wait=self.wait, prune=self.prune)

    def subjects(self) -> set[str]:
        return {ORPHANS if self.prune else CLUSTER}


@dataclass(frozen=True)
class BastionStep(StageStep):
    """Calls os_bastion."""

    name: str
    scope: StageScope
    wait: bool = True
    replace: bool = False

    def as_record(self, run_id: str) -> Record:
        return _call("bastion", run_id, self.scope, wait=self.wait, replace=self.replace, force=self.replace)

    def subjects(self) -> set[str]:
        return {self.name}


@dataclass(frozen=True)
class PoolCall:
    """One call of os_server_group."""

    pool: str
    scope: StageScope
    surge: int = 0
    replaced: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # in place of the definition's, such as `wait`

    def as_record(self, run_id: str) -> Record:
        arguments = {"run_id": run_id, "stage": self.scope.as_option(), "members": list(self.replaced)}
        return {"pool": self.pool, "arguments": {**arguments, "surge": self.surge, **self.options}}


@dataclass(frozen=True)
class PoolsStep(StageStep):
    title: str
    calls: Sequence[PoolCall]

    def as_record(self, run_id: str) -> Record:
        return {"do": "pools", "title": self.title, "calls": [each.as_record(run_id) for each in self.calls]}

    def subjects(self) -> set[str]:
        return {subject for call in self.calls for subject in (pool_subject(call.pool), *call.scope.machines)}


@dataclass(frozen=True)
class KubernetesStep(StageStep):
    """Runs phases on machines, through os_capo_kubernetes."""

    title: str
    phases: Sequence[Phase]
    machines: Sequence[str]
    pools: Sequence[str]  # those of the run, whose nodes' labels and taints it may set
    changes: Sequence[Change] = ()
    notes: Notes = field(default_factory=Notes)
    restore_from: str = ""  # so that `latest` stays what the plan showed, and a handover never reads the store

    def as_record(self, run_id: str) -> Record:
        arguments: Record = {"machines": list(self.machines), "actions": list(map(str, self.phases))}
        if Phase.RESTORE in self.phases:
            arguments["restore_from"] = self.restore_from
        call = _call("kubernetes", run_id, StageScope(notes=self.notes), only_pools=list(self.pools), **arguments)
        return call | {"title": self.title}

    def shown(self) -> Sequence[Change]:
        return self.changes


@dataclass(frozen=True)
class KubeNodeStep(StageStep):
    """Calls kube_node, with the user's kubeconfig."""

    title: str
    machines: Sequence[str]
    arguments: Mapping[str, Any]
    are_gone: bool = False  # they have no servers, and the run can do without this step

    def as_record(self, run_id: str) -> Record:
        record = {
            "do": "nodes",
            "title": self.title,
            "machines": list(self.machines),
            "arguments": dict(self.arguments),
        }
        if not self.are_gone:
            return record
        return record | {"optional": True, "without_servers": [{"name": name, "id": None} for name in self.machines]}


@dataclass(frozen=True)
class HookStep(StageStep):
    hook: str
    machines: Sequence[str]

    def as_record(self, run_id: str) -> Record:
        return {"do": "hook", "hook": self.hook, "machines": list(self.machines)}


class LeaseStep(StageStep):
    """Checks that the run still holds its lease."""

    def as_record(self, run_id: str) -> Record:
        return _call("lease", run_id, StageScope())


class ReadStep(StageStep):
    """Reads the ids of new servers, for the hooks and for kube_node."""

    def as_record(self, run_id: str) -> Record:
        return {"do": "read"}


@dataclass(frozen=True)
class Stage:
    name: str
    steps: list[StageStep]
    leaving: Sequence[str] = ()  # the machines whose booted servers it deletes
    arriving: Sequence[str] = ()  # those that it makes, or puts through their gate

    @property
    def changes(self) -> list[Change]:
        return [change for step in self.steps for change in step.shown()]

    @property
    def proven(self) -> set[str]:
        """The machines that have passed a gate when it ends."""
        calls = (call for step in self.steps if isinstance(step, PoolsStep) for call in step.calls)
        return {name for call in calls if call.scope.passed for name in call.scope.machines}

    def as_record(self, run_id: str) -> Record:
        # The run's id also keeps Ansible from taking two clusters' stages for one, and then changing their order.
        return {
            "name": self.name,
            "run_id": run_id,
            "leaving": list(self.leaving),
            "arriving": list(self.arriving),
            "steps": [step.as_record(run_id) for step in self.steps],
        }
