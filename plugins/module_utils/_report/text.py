# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans and clusters as lines for people to read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from .._model.snapshot import Record


def step_line(step: Mapping[str, str]) -> str:
    return f"{step['action']} {step['kind']} {step['name']} ({step['reason']})"


def diff_of(steps: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """What goes stands before, and what comes or changes stands after."""
    sides = {"before": "", "after": ""}
    for step in steps:
        if step["action"] != "wait":
            sides["before" if step["action"] in ("delete", "detach") else "after"] += step_line(step) + "\n"
    return sides


def cluster_table(cluster: Record) -> list[str]:
    address = cluster["api_address"]
    endpoint = f"https://{f'[{address}]' if ':' in address else address}:{cluster['api_port']}" if address else "none"
    lines = [f"Cluster {cluster['name']}{' (protected)' * cluster['protected']}, API {endpoint}"]
    pools = [each | {"ready": each["ready"] - each["unproven"]} for each in cluster["pools"]]
    pool_keys = ("name", "role", "policy", "min_size", "target_size", "max_size", "size", "ready", "outdated")
    lines += _table("POOL ROLE POLICY MIN TARGET MAX SIZE READY OUTDATED", _rows(pools, pool_keys))
    machines = [each | {"note": _note(each)} for each in cluster["machines"]]
    machine_keys = ("name", "role", "status", "availability_zone", "flavor", "private_ip", "floating_ip", "note")
    lines += _table("MACHINE ROLE STATUS ZONE FLAVOR PRIVATE FLOATING NOTE", _rows(machines, machine_keys))
    lines += _kubernetes_lines(cluster)
    lines += _table("KEPT-VOLUME GIB ID", _rows(cluster["kept_volumes"], ("name", "size", "id")))
    lines += _table("ORPHAN KIND ID", _rows(cluster["orphans"], ("name", "kind", "id")))
    lines += [f"Warning: {fault}" for fault in cluster["faults"]]
    for pool in cluster["pools"]:
        lines += [
            f"Warning: {', '.join(names)} share a host, despite soft-anti-affinity" for names in pool["sharing_a_host"]
        ]
    return lines


def _kubernetes_lines(cluster: Record) -> list[str]:
    kubernetes = cluster["kubernetes"] or {}
    lines = []
    if kubernetes.get("version"):
        members = {each["name"]: each for each in (kubernetes["etcd"] or {}).get("members", ())}
        rows = []
        for machine in (each for each in cluster["machines"] if each["pool"]):
            node, member = machine["node"], members.get(machine["name"].lower())
            state = ["Ready" if node["ready"] else "NotReady", node["version"]] if node else ["not joined", "-"]
            rows.append([machine["name"], *state, _member_state(member) if member else "-"])
        lines += [*_table("NODE STATE VERSION ETCD", rows), ""]
        lines.append(f"Kubernetes {kubernetes['version']}, kubeconfig {kubernetes['kubeconfig']}")
    if kubernetes.get("certificates_expire"):
        dates = (kubernetes[key][:10] for key in ("certificates_expire", "authorities_expire"))
        lines.append("The certificates last until {}, and their authorities until {}".format(*dates))
    return lines


def _member_state(member: Record) -> str:
    return (
        "learner" if member["learner"] else "down" if not member["healthy"] else "leader" if member["leader"] else "up"
    )


def _note(machine: Record) -> str:
    notes = []
    if machine["needs_update"]:
        notes.append(f"needs update: {', '.join(machine['drift']) or 'ERROR'}")
    if not machine["healthy"]:
        notes.append("unhealthy")
    elif not machine["proven"]:
        notes.append("unproven")
    return "; ".join(notes)


def _rows(records: Iterable[Record], keys: Sequence[str]) -> list[list[str]]:
    return [["-" if record[key] is None else " ".join(str(record[key]).split()) for key in keys] for record in records]


def _table(heading: str, rows: list[list[str]]) -> list[str]:
    if not rows:
        return []
    rows = [heading.split(), *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
