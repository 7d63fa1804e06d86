# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Has a node's programs read the definition's settings, while the ones that run go on."""

from __future__ import annotations

from typing import Any

from ..._node import prepare, trial
from ..cluster import Machine
from ..session import Session
from .config import SECTIONS, extra_flags, shared_settings


def try_settings(session: Session, machine: Machine, version: str, kubelet: str, flags: list[str]) -> None:
    """`kubelet` is its configuration. The node has the programs and kubeadm's file for `version`."""
    wanted, components = shared_settings(session.cluster), {}
    if machine.is_control_plane:
        session.run(machine, "pulling its images", prepare.pull_images, needed=True)
        components = {name: extra_flags(wanted, name) for name in SECTIONS}
    arguments: dict[str, Any] = {"version": version, "kubelet": kubelet, "flags": flags, "components": components}
    arguments["of_its_pool"] = session.cluster.host_settings(machine).get("kubelet") or {}
    session.run(machine, "trying the settings", trial.try_settings, **arguments)
