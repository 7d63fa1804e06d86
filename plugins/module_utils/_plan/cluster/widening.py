# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A key that drops out of one of the user's rules must not change the rule that stands."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from ..._model.marks import Note, mark_of
from ..._model.snapshot import Record
from ..._spec.rules import NODE_ROLES, REMOTES, Rule, RuleSpec
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from .security import FOR_USER, LIMITS, expanded, rules_from


@dataclass(frozen=True)
class _Key:
    names: Collection[str]  # it is omitted if none of these is given
    fields: tuple[str, ...]  # of a rule, which follow from it
    was_given: Callable[[Rule, str], object]  # by a rule that stands, and by the limits that its mark notes
    instead: str

    def without(self, rule: Rule) -> tuple[object, ...]:
        return tuple(value for name, value in vars(rule).items() if name not in (*self.fields, "ether_type"))


_KEYS = (
    _Key(REMOTES, ("prefix", "group"), lambda rule, _: rule.prefix or rule.group, "`remote_ip_prefix: 0.0.0.0/0`"),
    _Key(["protocol"], ("protocol",), lambda rule, _: rule.protocol, "`protocol: any`"),
    _Key(["direction"], ("direction",), lambda rule, _: rule.direction == "egress", "`direction: ingress`"),
    _Key(["port_range_min", "port_range_max"], ("low", "high"), lambda rule, _: rule.low, "`port_range_min: -1`"),
    _Key(["port_range_min"], ("low",), lambda rule, _: rule.low != rule.high, "both ends"),
    _Key(["port_range_max"], ("high",), lambda rule, _: rule.low != rule.high, "both ends"),
    _Key(["roles"], (), lambda _, limits: LIMITS["roles"] in limits, "`roles: [control_plane, worker]`"),
    _Key(["ether_type"], (), lambda _, limits: LIMITS["ether_type"] in limits, "a rule for each family"),
)


def check_for_widening(ctx: Context, infra: Infrastructure, specs: Sequence[RuleSpec]) -> None:
    held = ((role, each) for role in NODE_ROLES for each in rules_from(infra.groups.get(role), FOR_USER))
    standing = {(role, Rule.of(record)): _limits_of(record) for role, record in held}
    wanted = [(spec, {(role, rule) for rule in expanded(ctx, infra, spec) for role in spec.roles}) for spec in specs]
    for key in _KEYS:
        # A rule is accounted for by an entry that asks for it, and for a limit, by one that still has that.
        entries = (rules for spec, rules in wanted if key.fields or not spec.given.isdisjoint(key.names))
        left = standing.keys() - set().union(*entries)
        former = {key.without(rule) for role, rule in left if key.was_given(rule, standing[role, rule])}
        for spec, rules in wanted:
            new = (rule for role, rule in rules if (role, rule) not in standing)
            if spec.given.isdisjoint(key.names) and not former.isdisjoint(map(key.without, new)):
                ctx.plan.refuse(
                    spec.where,
                    f"lacks {' or '.join(sorted(key.names))}, which would change the rule that stands. Give it again, "
                    f"or write {key.instead}",
                )


def _limits_of(record: Record) -> str:
    mark = mark_of("security_group_rule", record)
    return mark.note(Note.RULE_LIMITS) if mark else ""
