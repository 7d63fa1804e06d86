# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives standing nodes the settings that need no drain. Their pods run on."""

from __future__ import annotations

from collections.abc import Collection

from ..._model.health import health_of
from ..._model.host_settings import LIVE, OWN_FILES, RESTARTING, differing, while_changing
from ..._model.observation import NodeState, Observation
from ..._node import host
from ..cluster import Machine
from ..kubeadm.host_files import for_the_node, preparation
from ..node_state import host_annotations, noting
from ..pausing import annotate, node_states
from ..session import on_each
from .call import PhaseCall
from .gate import see_working


def write_files(call: PhaseCall) -> None:
    _set_up(call, LIVE)


def set_up_runtime(call: PhaseCall) -> None:
    _set_up(call, (*LIVE, *RESTARTING))


def _set_up(call: PhaseCall, among: Collection[str]) -> None:
    """A node that worked before gets its note only at its gate. One that did not is left to the run's repairs."""
    states = node_states(call.control)
    machines = [each for each in call.machines if each.id in states]
    done = on_each(machines, lambda machine: change_host(call, machine, states[machine.id], among))
    notes = {machine.id: each for machine, each in zip(machines, done, strict=True) if each}
    working = [each for each in machines if each.id in notes and _takes_pods(each, states[each.id])]
    see_working(call, working, annotations=notes)
    for machine in (each for each in machines if each.id in notes and each not in working):
        annotate(call.control, machine, notes[machine.id])


def _takes_pods(machine: Machine, node: NodeState) -> bool:
    health = health_of(machine.server, Observation({machine.id: node}, has_nodes=True))
    return not (health.is_sick or health.is_paused)


def change_host(call: PhaseCall, machine: Machine, node: NodeState, among: Collection[str]) -> dict[str, str | None]:
    """Returns the annotations that say so."""
    session, cluster = call.session, call.cluster
    if not (due := differing(cluster.host_settings(machine), node.host, cluster.name, among)):
        return {}
    annotate(call.control, machine, host_annotations(while_changing(node.host, due)))
    if OWN_FILES in due:
        own = preparation(cluster, machine, node.version, session.connect(machine).facts.interface or "")
        session.run(machine, "writing our own files", host.refresh_files, files=own["files"], services=own["services"])
    if given := [key for key in due if key != OWN_FILES]:
        session.run(machine, f"changing its {', '.join(given)}", host.change, settings=for_the_node(cluster, due))
    session.record("update", "node", machine.name, ", ".join(due))
    return noting(due, cluster.name)
