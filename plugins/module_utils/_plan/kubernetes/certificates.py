# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans the renewal of certificates."""

from __future__ import annotations

from datetime import timedelta

from ..._model.observation import MachineFacts, Observation
from ..._model.steps import Change
from ..common.context import Context
from ..definition import Definition

RENEWED_AT = timedelta(days=60)


def why_renewed(seen: Observation, *, asked: bool, by_date: bool = True) -> str | None:
    ends = [each.certificates_expire for each in seen.machines.values() if each.certificates_expire]
    if ends and min(ends) <= seen.time:
        return f"they expired on {min(ends):%Y-%m-%d}"
    if seen.moved:
        return "the API has a new address"
    if seen.uncertified_names:
        return f"the API's certificate lacks {', '.join(seen.uncertified_names)}"
    if any(each.must_renew and each.certificates_expire for each in seen.machines.values()):
        return "a control-plane node needs new ones"
    if by_date and ends and min(ends) - seen.time < RENEWED_AT:
        return f"they expire on {min(ends):%Y-%m-%d}"
    return "asked for" if asked else None


def plan_renewal(ctx: Context, definition: Definition) -> list[Change]:
    """One for each machine that gets new ones."""
    seen = ctx.seen
    # In mid-run, what was just renewed must not count again.
    asked = (
        definition.roll and definition.install.renew_certificates and bool(seen.machines) and not definition.under_way
    )
    why = why_renewed(seen, asked=asked, by_date=not definition.under_way)
    down = any(each.certificates_expire and each.certificates_expire <= seen.time for each in seen.machines.values())
    authorities = [each.authority_expires for each in seen.machines.values() if each.authority_expires]
    if authorities and min(authorities) - seen.time < RENEWED_AT:
        ctx.plan.defer(f"An authority of the cluster ends on {min(authorities):%Y-%m-%d}. Rotate the authorities.")
    if why and not (asked or definition.leads(ctx)):
        advice = f"The certificates need renewing, since {why}. The playbook rolling_update does that, on all pools."
        if down and not definition.restore:
            ctx.plan.refuse("", advice)
        else:
            ctx.plan.defer(advice)
        why = None
    renewals = []
    plane = {each.slot for each in ctx.owned.control_plane()}
    for machine in ctx.owned.machines() if definition.roll else ():
        facts = seen.machines.get(machine.server.id if machine.server else "", MachineFacts())
        if not machine.running or machine.slot.index is None or facts.silent:
            continue
        if machine.slot in plane and why:
            renewals.append(Change("update", "certificates", machine.slot.name, why))
        elif machine.slot not in plane and (facts.must_renew or (why and (down or seen.moved))):
            renewals.append(Change("update", "certificates", machine.slot.name, "its kubelet's, if it cannot log in"))
    return renewals
