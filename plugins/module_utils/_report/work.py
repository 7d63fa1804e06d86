# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The `work` of os_capo_plan: the module calls for a playbook that carries a plan out by itself, as 0.1.0 gave them."""

from __future__ import annotations

from .._model.snapshot import Record
from .._plan.definition import DefinitionPlan
from .._plan.pool.pool import PoolPlan


def describe_work(planned: DefinitionPlan, *, rolling: bool) -> Record:
    return {
        "cluster": planned.cluster_has_work or planned.prunes,
        "bastion": planned.bastion_has_work,
        "replace_bastion": planned.replace_bastion,
        "pools": [_describe_pool(planned, pool, rolling=rolling) for pool in planned.pools if pool.has_work],
    }


def _describe_pool(planned: DefinitionPlan, pool: PoolPlan, *, rolling: bool) -> Record:
    def call(members: list[str], surge: int, leaving: list[str], arriving: list[str]) -> Record:
        names = {"members": members, "leaving": leaving, "arriving": arriving}
        return names | {"surge": surge, "peers": [], "spare_peers": 0}

    targets = set(pool.roll.targets)
    staying = [each for each in pool.machines + pool.extras if each not in targets]
    unchecked = [each.name for each in staying if each.current.being_replaced]
    arriving = [
        each.name for each in staying if each.needs_server or not each.current.launched or each.current.being_replaced
    ]
    leaving = [each.slot.name for each in pool.leaving if each.launched]
    extras = [each.name for each in pool.extras]
    calls = [call(unchecked, pool.roll.surge, leaving, sorted({*arriving, *extras}))]
    for batch in pool.roll.replacements:
        names = [machine.name for machine in batch]
        calls.append(call(names, pool.roll.surge, names, names))
        if quorum := planned.quorums.get(batch[0].current.slot):
            calls[-1] |= {"peers": quorum.peers, "spare_peers": quorum.spare}
    calls.append(call([], 0, extras, []))
    entry = {"name": pool.name, "role": pool.role, "leaving": leaving, "arriving": arriving}
    return entry | {"stages": calls if rolling else calls[:1]}
