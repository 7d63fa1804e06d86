# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which standing nodes get other settings of their machine with no drain, and in what batches."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..._model.hardening import Hardening
from ..._model.host_settings import CHANGING, LIVE, OWN_FILES, RESTARTING, differing
from ..._model.resources import CONTROL_PLANE
from ..._spec.kubernetes import KubernetesSpec
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..machine.state import MachineDiff
from ..pool.pool import PoolPlan
from ..stages.steps import some


@dataclass(frozen=True)
class HostBatch:
    changes: dict[str, list[str]]  # the settings that differ, by machine
    restarts: bool  # containerd does


def due_on(
    ctx: Context,
    definition: Definition,
    spec: KubernetesSpec,
    machine: MachineDiff,
    among: Collection[str],
    hardening: Hardening,
) -> list[str]:
    current, pool = machine.current, machine.current.slot.pool
    node = ctx.health(current).node
    if machine.needs_server or not (current.server and node and node.joined):
        return []
    wanted = spec.host_settings(pool, definition.node_settings.get(pool), adopted=current.server.adopted)
    wanted |= hardening.for_the_host()
    if wanted.get("containerd") == node.containerd and not node.host.get("containerd", "").startswith(CHANGING):
        del wanted["containerd"]
    return list(differing(wanted, node.host, ctx.cluster, among))


def in_words(keys: Collection[str]) -> str:
    return ", ".join("the service that keeps its pod network" if key == OWN_FILES else key for key in keys)


def plan_hosts(
    ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec, hardening: Hardening
) -> list[HostBatch]:
    """They come before any drain, so that the pods which that moves can pull their images."""
    restarting: list[HostBatch] = []
    live: dict[str, list[str]] = {}
    left: dict[str, list[str]] = {}
    among = (*LIVE, *RESTARTING) if definition.roll else LIVE
    for pool in (each for each in planned.pools if each.group):
        due, targets = {}, set(pool.roll.targets)
        for machine in pool.lasting:
            keys = due_on(ctx, definition, spec, machine, (*LIVE, *RESTARTING), hardening)
            takes_pods_meanwhile = set(keys) & set(RESTARTING) and ctx.health(machine.current).is_working
            if machine in targets and not takes_pods_meanwhile:
                continue
            now = [key for key in keys if key in among and _can_be_changed(ctx, definition, machine)]
            if set(now) & set(RESTARTING):
                due[machine.name] = now
            elif now:
                live[machine.name] = now
            if later := [key for key in keys if key not in now]:
                left[machine.name] = later
        restarting += [HostBatch(each, restarts=True) for each in _batches(due, batch_size(definition, pool))]
    if left:
        ctx.plan.defer(
            f"The playbook rolling_update has other settings for {some(list(left))}, once each is Ready: "
            f"{in_words(dict.fromkeys(key for keys in left.values() for key in keys))}."
        )
    return restarting + [HostBatch(each, restarts=False) for each in _batches(live, len(live))]


def batch_size(definition: Definition, pool: PoolPlan) -> int:
    spec = next(each for each in definition.pools if each.name == pool.name)
    return 1 if pool.role == CONTROL_PLANE else max(spec.roll_limits(len(pool.machines))[0], 1)


def in_batches(names: Sequence[str], size: int) -> list[list[str]]:
    """The first goes alone, so that a bad change stops at one machine."""
    rest = (names[at : at + size] for at in range(1, len(names), size or 1))
    return [list(each) for each in (names[:1], *rest) if each]


def _batches(due: dict[str, list[str]], size: int) -> list[dict[str, list[str]]]:
    return [{name: due[name] for name in names} for names in in_batches(list(due), size)]


def _can_be_changed(ctx: Context, definition: Definition, machine: MachineDiff) -> bool:
    """One that may be dead must not hold up the repairs. In mid-run, the plan has had its say."""
    current = machine.current
    node = ctx.health(current).node
    if definition.under_way or definition.restore or not (current.running and node):
        return False
    facts = ctx.seen.machines.get(current.servers[0].id)
    return not facts.unread if facts else node.ready
