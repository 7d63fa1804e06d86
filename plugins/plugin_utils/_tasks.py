# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns a plan's stages into the task files that the role includes. Steps share a task where they can."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..module_utils._model.snapshot import Record

_MODULES = {
    "cluster": ("os_capo_cluster", "the network, security groups and load balancers"),
    "bastion": ("os_bastion", "the bastion"),
    "lease": ("os_capo_lease", "check that the lease still holds"),
}


def tasks_for(plan: Mapping[str, Any], hooks: Mapping[str, str], delegating: Collection[str]) -> list[Record]:
    """A hook runs between two tasks. The `delegating` hooks need the machines in the inventory first."""
    tasks: list[Record] = []

    def add(name: str, file: str, **more: Any) -> None:
        # Ansible takes two includes that look alike for one, also those of two clusters, and changes their order.
        tasks.append({"name": name, "file": file, "key": f"{plan['run_id']} {len(tasks)}", **more})

    def add_steps(name: str, steps: Sequence[Record]) -> None:
        calls = tasks[-1].get("calls") if tasks and tasks[-1]["name"] == name else None
        if not calls or calls[-1]["use"] == "plan":  # Ansible shows what a call has read only to later tasks
            add(name, "calls.yml", calls=[])
        tasks[-1]["calls"] += [call for step in steps for call in _calls(step, plan["run_id"])]

    for name, stage in zip(plan["stage_lines"], plan["stages"], strict=True):
        for step in stage["steps"]:
            if step["do"] != "hook":
                add_steps(name, [step])
                continue
            if step["hook"] in delegating:
                add("the machines as hosts", "hook_hosts.yml")
            add(step["hook"], hooks[step["hook"]], machines=step["machines"])
    if tasks:
        name = tasks[-1]["name"] if "calls" in tasks[-1] else "Read the finished cluster"
        add_steps(name, [{"do": "read"}])
    return tasks


def _calls(step: Record, run_id: str) -> list[Record]:
    """Each has its `module`, the `use` that the arguments lookup takes, its own `arguments` and a `label`."""
    kind, title = step["do"], step.get("title", "")
    call = {"use": kind, "pool": None, "arguments": step.get("arguments"), "label": title[:1].lower() + title[1:]}
    if kind == "pools":
        pool = call | {"module": "os_server_group", "use": "pool"}
        if title.endswith(" pool"):
            return [pool | each | {"label": f"{call['label']} {each['pool']}"} for each in step["calls"]]
        return [pool | each for each in step["calls"]]
    if kind == "nodes":
        nodes = {key: step[key] for key in ("machines", "without_servers", "optional") if key in step}
        return [call | nodes | {"module": "kube_node", "use": "kube_node"}]
    if kind == "read":
        arguments = {"run_id": run_id, "stage": {}, "in_role": True}
        return [call | {"module": "os_capo_plan", "use": "plan", "arguments": arguments, "label": "read the cluster"}]
    if kind == "kubernetes":
        return [call | {"module": "os_capo_kubernetes"}]
    module, label = _MODULES[kind]
    return [call | {"module": module, "label": label if step["arguments"].get("wait", True) else f"start {label}"}]
