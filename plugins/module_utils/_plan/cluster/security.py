# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The managed security groups' rules. Rules that others added are left alone."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from ..._model.kinds import NETWORK
from ..._model.marks import Note, digest, mark_of, text_beside_mark
from ..._model.resources import CONTROL_PLANE, Resource
from ..._model.snapshot import Record
from ..._model.steps import Create, Delete, is_later, readable, steps_named_in
from ..._spec.cluster import SecuritySpec
from ..._spec.rules import NODE_ROLES, Rule, RuleSpec, ether_type_of
from ..common import marked
from ..common.context import Context
from ..common.infrastructure import VIP, Infrastructure, group_part
from ..common.ledger import Sources

# Who asks for a rule. Each call answers only for its own sources.
FOR_CLUSTER, FOR_API, FOR_BASTION, FOR_BALANCERS = "cluster", "api", "bastion", "lb"
FOR_CNI, FOR_SSH, FOR_USER = "cni", "ssh", "own"
LIMITS = {"roles": "r", "ether_type": "e"}  # as a rule's mark notes them
TCP, UDP, VRRP = "6", "17", "112"
_RULE = "security_group_rule"
_ANYWHERE = {"IPv4": "0.0.0.0/0", "IPv6": "::/0"}
EGRESS = [RuleSpec(direction="egress", ether_type=family) for family in ("IPv4", "IPv6")]


def _between_nodes(protocol: str | None, port: int | None, description: str) -> RuleSpec:
    return RuleSpec(protocol, port, port, remote_roles=NODE_ROLES, description=description)


_CNI_RULES = {
    "calico": [
        _between_nodes(TCP, 179, "Calico BGP"),
        replace(_between_nodes("4", None, "Calico IP-in-IP"), ether_type="IPv4"),
        _between_nodes(UDP, 4789, "Calico VXLAN"),
        _between_nodes(TCP, 5473, "Calico Typha"),
    ],
    "cilium": [
        _between_nodes(UDP, 8472, "Cilium VXLAN"),
        _between_nodes(TCP, 4240, "Cilium health"),
        _between_nodes("1", None, "Cilium health"),
    ],
    "flannel": [_between_nodes(UDP, 8472, "Flannel VXLAN")],
    "none": [],
}


_ALL_OUT = ("egress", None, None)
_OTHER_RULES = ("Pods", "All within the cluster", "etcd", "VRRP", "Kubelet", "Node ports")


def cluster_rules(security: SecuritySpec, infra: Infrastructure) -> dict[str, list[RuleSpec]]:
    """By source."""
    rules, cni = list(EGRESS), []
    if infra.routed_pods:  # by prefix: on OVN, a remote group does not cover its ports' address pairs
        rules.append(RuleSpec(remote_ip_prefix=infra.routed_pods, description="Pods"))
    allow_all = security.allow_all_in_cluster
    if allow_all is None:
        allow_all = _allows_all(infra) or _has_an_unknown_overlay(security, infra)
    # A rule cannot name a destination, and the API server calls pods on any port.
    if allow_all or infra.routed_pods:
        rules.append(_between_nodes(None, None, "All within the cluster"))
    else:
        control_plane = (CONTROL_PLANE,)
        rules.append(RuleSpec(TCP, 2379, 2380, control_plane, remote_roles=control_plane, description="etcd"))
        if infra.api_mode == VIP:  # without it, every keepalived believes that it is alone, and takes the address
            rules.append(RuleSpec(VRRP, None, None, control_plane, remote_roles=control_plane, description="VRRP"))
        rules.append(_between_nodes(TCP, 10250, "Kubelet"))
        cni = _CNI_RULES[security.cni or "none"]
    for protocol in (TCP, UDP):
        node_ports = RuleSpec(protocol, 30000, 32767, ("worker",), description="Node ports")
        rules.append(replace(node_ports, remote_roles=NODE_ROLES))
        rules += [replace(node_ports, remote_ip_prefix=subnet["cidr"]) for subnet in infra.subnets]
    ssh = [RuleSpec(TCP, 22, 22, remote_ip_prefix=cidr, description="SSH") for cidr in security.ssh_cidrs or ()]
    return {FOR_CLUSTER: rules, FOR_CNI: cni, FOR_SSH: ssh, FOR_USER: list(security.rules or ())}


def omitted_sources(security: SecuritySpec) -> list[str]:
    keys = {FOR_CNI: security.cni, FOR_SSH: security.ssh_cidrs, FOR_USER: security.rules}
    return [source for source, value in keys.items() if value is None]


def source_of(record: Record) -> str | None:
    """None for a rule that others added."""
    if not (mark := mark_of(_RULE, record)):
        return None
    source, text, rule = mark.note(Note.RULE_SOURCE), text_beside_mark(record["description"]), Rule.of(record)
    if source != FOR_CLUSTER or text in _OTHER_RULES or (rule.direction, rule.protocol, rule.prefix) == _ALL_OUT:
        return source
    # Releases up to 0.2.0.dev1 noted one source for all of `security`.
    if any(text == each.description for rules in _CNI_RULES.values() for each in rules):
        return FOR_CNI
    return FOR_SSH if (text, rule.low) == ("SSH", 22) and not rule.group else FOR_USER


def rules_from(group: Resource | None, source: str) -> list[Record]:
    return [each for each in group.record.get("security_group_rules", ()) if source_of(each) == source] if group else []


def _allows_all(infra: Infrastructure) -> bool:
    return any(each["protocol"] is None and each["remote_group_id"] for each in rules_from(infra.anchor, FOR_CLUSTER))


def _has_an_unknown_overlay(security: SecuritySpec, infra: Infrastructure) -> bool:
    """An add-on brings the pod network, and nothing says which ports that needs."""
    is_known = security.cni or security.rules or any(rules_from(infra.anchor, each) for each in (FOR_CNI, FOR_USER))
    return infra.note(Note.POD_NETWORK) == "none" and not is_known and not infra.note(Note.ENDPOINT)


def api_rules(ports: Iterable[int], sources: Collection[str] | None) -> list[RuleSpec]:
    """With no sources, from anywhere."""
    rules = [RuleSpec(TCP, port, port, (CONTROL_PLANE,), description="Kubernetes API") for port in ports]
    return rules if sources is None else [replace(rule, remote_ip_prefix=cidr) for rule in rules for cidr in sources]


def api_sources(infra: Infrastructure) -> list[str]:
    """The addresses that the API's rules admit now."""
    return prefixes_of(rules_from(infra.anchor, FOR_API))


def prefixes_of(rules: Iterable[Record]) -> list[str]:
    by_address = (each for each in rules if not each["remote_group_id"])
    return sorted({each["remote_ip_prefix"] or _ANYWHERE[each["ethertype"]] for each in by_address})


def check_emptied(ctx: Context, where: str, *, is_open: bool) -> None:
    """For an empty list of sources, which admits nobody from outside. A variable that came out empty looks the same."""
    if is_open:
        ctx.plan.refuse(
            where,
            "is empty, which would shut out all who are admitted now. List the sources, or 0.0.0.0/0 for everyone",
        )


def plan_group(
    ctx: Context, role: str, current: Resource | None, notes: Mapping[str, str | None], tags: Sources
) -> Resource:
    if current:
        return marked.update(ctx, current, tags=tags, notes=notes, reason="settings")
    name, mark = f"{ctx.cluster}-{role.replace('_', '-')}", ctx.mark(group_part(role)).noting(notes)
    uses = {f"{NETWORK}:security_group_rule": len(EGRESS)}
    return marked.create(ctx, "security_group", name, mark, {}, tags=tags, uses=uses)


def plan_rules(
    ctx: Context,
    infra: Infrastructure,
    roles: Iterable[str],
    by_source: Mapping[str, list[RuleSpec]],
    spared: Collection[str] = (),
) -> None:
    """Rules of the `spared` sources are only ever added."""
    for role in roles:
        if group := infra.groups.get(role):
            desired: dict[Rule, tuple[str, RuleSpec]] = {}
            for source, specs in by_source.items():
                for spec in (spec for spec in specs if role in spec.roles):
                    for rule in expanded(ctx, infra, spec):
                        desired.setdefault(rule, (source, spec))
            _settle_group(ctx, infra, group, desired, by_source.keys() - set(spared))


def expanded(ctx: Context, infra: Infrastructure, spec: RuleSpec) -> Iterator[Rule]:
    families = sorted({f"IPv{subnet['ip_version']}" for subnet in infra.subnets}) or ["IPv4"]
    if spec.remote_ip_prefix:
        families = [_family_of(spec.remote_ip_prefix)]
    elif spec.ether_type:
        families = [spec.ether_type]
    remotes: list[str | None] = [None]
    if spec.remote_roles:  # a rule for a bastion that is not there yet comes with the next run
        remotes = [infra.groups[role].id for role in spec.remote_roles if role in infra.groups]
    elif spec.remote_group:
        remotes = [group["id"] for group in ctx.lookup.many("security_group", spec.remote_group)]
    for family in families:
        for remote in remotes:
            fields = {"direction": spec.direction, "ethertype": family, "protocol": spec.protocol}
            fields |= {"remote_ip_prefix": spec.remote_ip_prefix, "remote_group_id": remote}
            yield Rule.of({**fields, "port_range_min": spec.low, "port_range_max": spec.high})


def _family_of(prefix: str) -> str:
    return ("IPv6" if prefix.endswith("/128") else "IPv4") if is_later(prefix) else ether_type_of(prefix)


def _settle_group(
    ctx: Context,
    infra: Infrastructure,
    group: Resource,
    desired: Mapping[Rule, tuple[str, RuleSpec]],
    sources: Collection[str],
) -> None:
    if is_later(group.id):  # Neutron starts a group with these
        current = {rule: {"description": ""} for spec in EGRESS for rule in expanded(ctx, infra, spec)}
    else:
        current = {Rule.of(record): record for record in group.record["security_group_rules"]}
    # Waiting for every group lets all of one group's rules go in one request.
    groups_made = list(steps_named_in([each.id for each in infra.groups.values()]))
    names = {each["id"]: each["name"] for each in ctx.snapshot.all("security_group")}
    names |= {each.id: each.name for each in infra.groups.values()}
    made = []
    for rule, (source, spec) in desired.items():
        if rule not in current:
            name = f"{group.name}: {spelt(names, rule)}"
            mark = ctx.mark("rule").noting({Note.RULE_SOURCE: source, Note.RULE_DIGEST: digest(rule.body(), 6)})
            mark = mark.noting({Note.RULE_LIMITS: "".join(LIMITS[key] for key in LIMITS if key in spec.given)})
            text = marked.described(ctx, name, mark, spec.description)
            body = rule.body() | {"security_group_id": group.id, "description": text}
            made.append(ctx.plan.add("create", _RULE, name, Create(body), after=groups_made))
    # Old rules go only once the new ones stand. They wait on one step, or the graph would grow with the square.
    standing = [ctx.plan.barrier(made)] if made else []
    for rule, record in current.items():
        old = mark_of(_RULE, record)
        if rule not in desired and old and old.slot == group.mark.slot and source_of(record) in sources:
            name = f"{group.name}: {spelt(names, rule)}"
            ctx.plan.add("delete", _RULE, name, Delete(record["id"]), "no longer asked for", after=standing)


def spelt(names: Mapping[str, str], rule: Rule) -> str:
    """`names` are those of groups, by id."""
    ports = "" if rule.low is None else f" {rule.low}" + (f"-{rule.high}" if rule.high not in (None, rule.low) else "")
    remote = names.get(rule.group or "", rule.group) or rule.prefix or "anywhere"
    way = "from" if rule.direction == "ingress" else "to"
    return readable(f"{rule.ether_type} {rule.body().get('protocol', 'any')}{ports} {way} {remote}")
