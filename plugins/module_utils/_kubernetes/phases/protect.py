# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives standing machines what a new one gets as it joins. Nothing restarts."""

from __future__ import annotations

from ..._node import disks
from ..kubeadm.config import etcd_folder
from ..session import doing
from .call import PhaseCall


def protect(call: PhaseCall) -> None:
    session = call.session
    session.learn_host_keys()
    for control in session.holders():
        if not control.machine.adopted:
            with doing(control.machine, "making its kubelet wait for its disks"):
                places = control.remote.call(disks.guard, etcd_folder=etcd_folder(call.cluster))
            if places:
                session.record("update", "node", control.machine.name, f"its kubelet waits for {', '.join(places)}")
