# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What keeps a cluster from being whole, healthy and as its definition says. Each finding says what to do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from .._model.health import Cause
from .._model.host_keys import WITHOUT_A_KEY
from .._model.resources import CONTROL_PLANE
from .._model.snapshot import Record
from .._plan.common.context import Context
from .._plan.definition import Definition
from .._plan.stages.steps import some
from .._spec.backups import BackupsSpec
from .._spec.pool import PoolSpec

_SHOWN = 5
_OVERDUE = 1.5  # times the interval, so that one which is just due is none
_ADVICE = {
    Cause.OFF: "Start each, or name it in capo_cluster_replace_machines for a roll.",
    Cause.IN_TRANSITION: "Wait for Nova, and see `openstack server event list` if it lasts.",
    Cause.NO_NODE: "The playbook cluster joins it where it installs Kubernetes. Otherwise see its console log.",
    Cause.NO_VOTE: "See docs/recover.md.",
    Cause.NOT_READY: "See `journalctl -u kubelet -u containerd` there, or reboot it.",
    Cause.TAINTED: "See the pods of the cloud controller or the network add-on, which should remove that taint.",
    Cause.UNPROVEN: "The playbook rolling_update puts each through its gate.",
    Cause.PRESSURE: "Free some of that on the node, or give its pool a larger flavor or root volume.",
    Cause.CORDONED: "Run `kubectl uncordon` on each that should take pods.",
    Cause.PAUSED: "Run that playbook again.",
}


def findings_of(ctx: Context, cluster: Record, changes: Sequence[Record], definition: Definition) -> list[str]:
    """Rules that others added are none."""
    return [
        *_of_the_cloud(cluster, changes),
        *_of_the_machines(ctx),
        *_of_the_hosts(cluster, definition.pools),
        *_of_kubernetes(ctx),
        *_of_the_backups(ctx, definition.install.backups),
        *cluster["faults"],
    ]


def run_at_work(holder: str) -> str:
    return f"A run is at work on the cluster: {holder}. Wait until it has ended, and look again."


def left_to_cluster(steps: Sequence[Mapping[str, str]], problems: Sequence[str], addons: Sequence[str]) -> list[str]:
    """What a roll leaves undone."""
    work = [f"apply the add-on {name}" for name in addons]
    work += [f"{step['action']} the {step['kind'].replace('_', ' ')} {step['name']}" for step in steps]
    findings = [f"The playbook cluster would be refused: {each}" for each in problems]
    if work:
        findings.append(f"A roll does not do all that the definition asks. Run the playbook cluster to {some(work)}.")
    return findings


def _of_the_cloud(cluster: Record, changes: Sequence[Record]) -> Iterator[str]:
    if changes:
        count = "1 change" if len(changes) == 1 else f"{len(changes)} changes"
        yield f"The cloud differs from the definition: the playbook cluster would make {count}."
    if names := [each["name"] for each in cluster["machines"] if each["needs_update"]]:
        yield f"Outdated: {some(names)}. Run the playbook rolling_update."
    if names := [each["name"] for each in cluster["orphans"]]:
        yield f"Orphans: {some(names)}. The playbook cluster deletes them with capo_cluster_prune=true."


def _of_the_hosts(cluster: Record, specs: Sequence[PoolSpec]) -> Iterator[str]:
    accepted = {each.name for each in specs if each.template and "server_group" in each.template.ignore_drift}
    for pool in cluster["pools"]:
        if pool["role"] == CONTROL_PLANE and pool["name"] not in accepted:
            for names in pool["sharing_a_host"]:
                yield (
                    f"{' and '.join(names)} share a host, whose loss would stop each of them. Name {names[-1]} in "
                    "capo_cluster_replace_machines for a roll. If the cloud has no other host, add server_group to "
                    "the template's ignore_drift."
                )


def _of_the_machines(ctx: Context) -> Iterator[str]:
    by_cause = defaultdict(list)
    for machine in ctx.owned.machines():
        if machine.server or machine.being_replaced:
            health = ctx.health(machine)
            by_cause[health.cause].append(f"{machine.name} {health.reason}")
    for cause, advice in _ADVICE.items():  # what could not be read is told once, and not for each machine
        if found := by_cause[cause]:
            if len(found) > _SHOWN:
                found[_SHOWN:] = [f"and so on for {len(found) - _SHOWN} more"]
            yield f"{'; '.join(found)}. {advice}"


def _of_kubernetes(ctx: Context) -> Iterator[str]:
    seen = ctx.seen
    if seen.unknown:
        yield f"Kubernetes could not be read, so nothing in it counts as healthy. {seen.unknown}"
    if seen.etcd_unknown:
        yield f"etcd could not be read. {seen.etcd_unknown.rstrip('.')}. See that containerd and etcd run there."
    yield from _of_etcd(ctx)
    for machine in ctx.owned.control_plane() if not seen.unknown else ():
        facts = seen.machines.get(machine.server.id) if machine.server and machine.running else None
        if facts and facts.unread:
            why = " ".join(facts.unread.partition("Its console log")[0].split()).rstrip(".")
            yield f"The certificates of {machine.name} could not be read. {why}. Mend that, or their end goes unseen."
    if seen.keyless:
        yield f"Nothing shows the host key of {some(seen.keyless)}, so no run can connect there. {WITHOUT_A_KEY}"
    for fault in (*seen.faults, seen.crowded_dns, *seen.addon_faults):
        if fault:
            yield str(fault)
    if seen.unlisted_addons:
        names = some(seen.unlisted_addons)
        yield f"These add-ons have left the definition, and stay: {names}. List each with state: absent to remove it."
    if seen.ignored_policies:
        names = some(seen.ignored_policies)
        yield f"Nothing enforces the NetworkPolicy {names}. Set kubernetes.network_policy to true."


def _of_the_backups(ctx: Context, spec: BackupsSpec | None) -> Iterator[str]:
    held, advice = ctx.seen.backup, "Run the playbook backup, and see that maintain runs on a schedule."
    if not (spec and held.is_listed):
        return
    if held.unlisted:
        yield f"The backups could not be listed. {held.unlisted}."
    elif not held.last:
        yield f"A backup is overdue: {spec.destination} holds none of this cluster. {advice}"
    elif ctx.seen.time - held.last.created > spec.every * _OVERDUE:
        yield f"A backup is overdue: the last good one is {held.last.name}. {advice}"


def _of_etcd(ctx: Context) -> Iterator[str]:
    if not (etcd := ctx.seen.etcd):
        return
    # A running machine's own member shows in its health.
    ours = {each.name.lower() for each in ctx.owned.control_plane() if each.running}
    idle = [str(each) for each in etcd.members if (each.learner or not each.healthy) and each.name not in ours]
    if idle:
        yield f"etcd's members {some(idle)} do not vote. See docs/recover.md."
    if etcd.alarms:
        yield f"etcd has raised an alarm: {', '.join(etcd.alarms)}. See docs/recover.md."
