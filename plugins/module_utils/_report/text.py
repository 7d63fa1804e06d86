# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A cluster as tables for people to read."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from .._model.health import State
from .._model.snapshot import Record


def cluster_table(cluster: Record) -> list[str]:
    pool_keys = ("name", "role", "policy", "min_size", "target_size", "max_size", "size", "working", "outdated")
    lines = [headline(cluster)]
    lines += table("POOL ROLE POLICY MIN TARGET MAX SIZE READY OUTDATED", _rows(cluster["pools"], pool_keys))
    lines += machine_table(cluster["machines"])
    lines += _kubernetes_lines(cluster)
    lines += _balancer_tables(cluster)
    lines += table("KEPT-VOLUME GIB ID", _rows(cluster["kept_volumes"], ("name", "size", "id")))
    lines += table("ORPHAN KIND ID", _rows(cluster["orphans"], ("name", "kind", "id")))
    lines += table("GROUP RULE-ADDED-BY-OTHERS ID", _rows(cluster["foreign_rules"], ("group", "rule", "id")))
    notes = [*(f"Warning: {fault}" for fault in cluster["faults"]), *placement_notes(cluster)]
    return [*lines, "", *notes] if notes else lines


def headline(cluster: Record) -> str:
    address = cluster["api_address"]
    endpoint = f"https://{_host(address)}:{cluster['api_port']}" if address else "none"
    protected = " (protected)" if cluster["protected"] else ""
    return f"Cluster {cluster['name']}{protected}, API {endpoint}"


def address_lines(cluster: Record) -> list[str]:
    lines = []
    for balancer in (each for each in cluster["load_balancers"] if each["name"] != "api"):
        ports = ", ".join(str(each["port"]) for each in balancer["listeners"])
        lines.append(f"Load balancer {balancer['name']}, address {balancer['address']}, ports {ports}")
    return lines


def _host(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def placement_notes(cluster: Record, pools: Collection[str] | None = None) -> list[str]:
    return [
        f"Note: {sum(map(len, pool['sharing_a_host']))} machines of the pool {pool['name']} share a host with another, "
        "as soft-anti-affinity allows."
        for pool in cluster["pools"]
        if pool["sharing_a_host"] and (pools is None or pool["name"] in pools)
    ]


def machine_table(machines: Iterable[Record]) -> list[str]:
    noted = [each | {"note": _note(each)} for each in machines]
    keys = ("name", "status", "availability_zone", "image", "flavor", "private_ip", "floating_ip", "note")
    return table("MACHINE STATUS ZONE IMAGE FLAVOR PRIVATE FLOATING NOTE", _rows(noted, keys))


def _kubernetes_lines(cluster: Record) -> list[str]:
    kubernetes = cluster["kubernetes"] or {}
    lines = []
    if kubernetes.get("version"):
        etcd = kubernetes["etcd"] or {}
        members = {each["name"] or each["address"]: each for each in etcd.get("members", ())}
        rows = []
        for machine in (each for each in cluster["machines"] if each["pool"]):
            node, member = machine["node"], members.pop(machine["name"].lower(), None)
            state = ["Ready" if node["ready"] else "NotReady", node["version"]] if node else ["not joined", "-"]
            rows.append([machine["name"], *state, _member_state(member) if member else "-"])
        rows += [[name, "no machine", "-", _member_state(member)] for name, member in members.items()]
        lines += [*table("NODE STATE VERSION ETCD", rows), ""]
        lines.append(f"Kubernetes {kubernetes['version']}, kubeconfig {kubernetes['kubeconfig']}")
    if kubernetes.get("certificates_expire"):
        dates = (kubernetes[key][:10] for key in ("certificates_expire", "authorities_expire"))
        lines.append("The certificates last until {}, and their authorities until {}".format(*dates))
    return lines


def _member_state(member: Record) -> str:
    if member["learner"]:
        return "learner"
    if not member["healthy"]:
        return "down"
    return "leader" if member["leader"] else "up"


def _balancer_tables(cluster: Record) -> list[str]:
    rows = []
    for balancer in cluster["load_balancers"]:
        own = _rows([balancer], ("name", "status", "private_ip", "floating_ip"))[0]
        for listener in balancer["listeners"] or [{"port": "-", "members": []}]:
            members = (f"{each['name']}:{each['port']}{_member_note(each)}" for each in listener["members"])
            rows.append([*own, str(listener["port"]), " ".join(", ".join(members).split()) or "none"])
    return table("BALANCER STATUS PRIVATE FLOATING PORT MEMBERS", rows)


def _member_note(member: Record) -> str:
    return "" if member["status"] in ("ONLINE", "NO_MONITOR") else f" ({member['status']})"


def _note(machine: Record) -> str:
    notes = []
    if machine["needs_update"]:
        notes.append(f"needs update: {', '.join(machine['drift']) or 'ERROR'}")
    if machine["healthy"] and not machine["proven"]:
        notes.append("unproven")
    elif machine["health"] != State.WORKING:
        notes.append(machine["health"])
    return "; ".join(notes)


def _rows(records: Iterable[Record], keys: Sequence[str]) -> list[list[str]]:
    return [["-" if record[key] is None else " ".join(str(record[key]).split()) for key in keys] for record in records]


def table(heading: str, rows: list[list[str]]) -> list[str]:
    """After an empty line. A last column that no row fills is left out."""
    if not rows:
        return []
    rows = [heading.split(), *rows]
    rows = rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
