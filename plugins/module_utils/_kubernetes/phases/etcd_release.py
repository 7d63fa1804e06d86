# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives a member of etcd the patch release that all must run before any goes to the next minor version."""

from __future__ import annotations

from ..._model.etcd import against_restart
from ..._model.versions import etcd_on_the_way, tag_of
from ..._node import upgrade
from ..._spec.problems import Failure
from ..control import Control
from ..kubeadm.config import merge
from ..node_state import PAUSED
from ..pausing import await_report, pause, uncordon, withdraw
from ..session import NodeFailure, doing
from ..yaml_text import dump
from .call import PhaseCall
from .leave import await_spared


def raise_etcd(call: PhaseCall) -> None:
    session, cluster, control = call.session, call.cluster, call.control
    if len(call.machines) != 1 or not call.control_plane:
        raise Failure("etcd is raised a member at a time: name one control-plane machine in machines.")
    machine = call.machines[0]
    with doing(machine, "reading etcd's manifest"):
        old = Control(cluster, machine, session.connect(machine).remote).etcd_image
    if not (tag := etcd_on_the_way(tag_of(old), cluster.spec.etcd_version)):
        return
    repository = old.partition("@")[0].rpartition("/")[0]
    image = f"{repository}/etcd:{tag}"
    with doing(control.machine, "reading the cluster"):
        config = merge(control.configuration(), {"etcd": {"local": {"imageRepository": repository, "imageTag": tag}}})
    try:
        session.run(machine, f"pulling {image}", upgrade.pull_images_for, config=dump(config))
    except NodeFailure as failure:
        raise Failure(
            f"etcd has to run {tag} before it may go to {cluster.spec.etcd_version}, so the nodes need the image "
            f"{image}. Nothing was stopped. {failure}"
        ) from None

    await_spared(call, against_restart)
    pause(control, [machine])
    if len(session.control_plane) > 1:
        withdraw(session, machine)
    work = {"old_image": old, "image": image, "server": cluster.api_of(machine)}
    ended = session.run(machine, f"starting etcd {tag}", upgrade.replace_etcd, **work)
    session.record("update", "etcd_member", machine.name, f"etcd {tag}")
    uncordon(control, machine, await_report(session, control, machine, ended), {PAUSED: None})
