# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Notes how a standing cluster is to be hardened, and signs its kubelets. Neither touches an API server."""

from __future__ import annotations

from functools import partial

from ..._model.rotation import AUTHORITIES
from ..._node import authority, policies, serving
from ..._node.facts import HARDENING
from ..cluster import Machine
from ..kubeadm.config import etcd_folder, topology_labels
from ..kubeadm.hardening import policy_texts
from ..node_state import signed_now
from ..pausing import nodes_by_server, restart_node
from ..session import doing, on_each
from .call import PhaseCall


def harden(call: PhaseCall) -> None:
    """Every node has the files before any has the note, since the flags that read them follow from that."""
    session, cluster = call.session, call.cluster
    rotates = AUTHORITIES in cluster.install.rotate
    wanted = cluster.spec.hardening_for(cluster.hardening, adopted=cluster.was_adopted, rotates_authorities=rotates)
    files = {"files": policy_texts(wanted), "encrypting": False}
    on_each(session.control_plane, lambda each: session.run(each, "writing its policies", policies.provide, **files))
    note = {"files": {HARDENING: str(wanted)}}
    on_each(session.control_plane, lambda each: session.run(each, "noting its hardening", policies.write_files, **note))
    session.record(
        "update", "kubernetes", cluster.name, f"its hardening: {', '.join(wanted.differences(cluster.hardening))}"
    )
    session.hardening = wanted


def sign_kubelets(call: PhaseCall) -> None:
    session, cluster, control = call.session, call.cluster, call.control
    nodes = nodes_by_server(control)

    def sign(machine: Machine) -> None:
        with doing(control.machine, f"making a certificate for {machine.name}"):
            certificate = control.remote.ask(authority.issue, **machine.kubelet_names)
        folder = etcd_folder(cluster) if machine.is_control_plane and cluster.hardening.cis else None
        session.run(machine, "signing its kubelet", serving.install, certificate=certificate, etcd_folder=folder)
        with doing(machine, "asking its kubelet"):
            if certificate and not session.connect(machine).remote.ask(serving.is_served, address=machine.address):
                restart_node(session, control, machine)
            labels = topology_labels(cluster, machine) | nodes[machine.id]["metadata"].get("labels", {})
            patch = {
                "annotations": signed_now(),
                "labels": {key: labels[key] for key in topology_labels(cluster, machine)},
            }
            control.patiently(partial(control.patch_node, machine, {"metadata": patch}))
        session.record("update", "certificates", machine.name, "its kubelet's")

    on_each([each for each in call.machines if each.id in nodes], sign)
