# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What keeps a cluster from being whole, healthy and as its definition says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._model.snapshot import Record
from .._plan.calls import some


def findings_of(cluster: Record, changes: Sequence[Record]) -> list[str]:
    """One sentence for each, with the way out. Rules that others added are none."""
    return [*_of_the_cloud(cluster, changes), *_of_kubernetes(cluster), *cluster["faults"]]


def _of_the_cloud(cluster: Record, changes: Sequence[Record]) -> Iterator[str]:
    machines = cluster["machines"]
    if changes:
        count = f"{len(changes)} change{'s' * (len(changes) > 1)}"
        yield f"The cloud differs from the definition: the playbook cluster would make {count}."
    if names := [each["name"] for each in machines if each["needs_update"]]:
        yield f"Outdated: {some(names)}. Run the playbook rolling_update."
    if names := [f"{each['name']} ({each['status']})" for each in machines if not each["healthy"]]:
        yield f"Not running: {some(names)}. Start each, or name it in capo_cluster_replace_machines for a roll."
    if names := [each["name"] for each in machines if each["healthy"] and not each["proven"]]:
        yield f"Unproven: {some(names)}. The playbook rolling_update puts them through their gate."
    if names := [each["name"] for each in cluster["orphans"]]:
        yield f"Orphans: {some(names)}. The playbook cluster deletes them with capo_cluster_prune=true."


def _of_kubernetes(cluster: Record) -> Iterator[str]:
    etcd = (cluster["kubernetes"] or {}).get("etcd") or {}
    if names := [each["name"] for each in cluster["machines"] if each.get("node") and not each["node"]["ready"]]:
        yield f"Not Ready: {some(names)}. See `kubectl describe node`."
    faulty = (each for each in etcd.get("members", ()) if each["learner"] or not each["healthy"])
    if names := [each["name"] or each["address"] for each in faulty]:
        yield f"etcd's members {some(names)} do not vote. See the runbook on repairing the control plane."
    if alarms := etcd.get("alarms"):
        yield f"etcd has raised an alarm: {', '.join(alarms)}."
