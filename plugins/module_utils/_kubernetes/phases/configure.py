# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives the cluster the definition's settings or version, which kubeadm then passes on to each node."""

from __future__ import annotations

import json
from functools import partial

from ..._model.resources import CONTROL_PLANE
from ..._model.versions import oldest
from ..._node import kubeadm
from ..._spec.kubernetes import KUBELET, OWN_ADDONS
from ..._spec.problems import Failure
from ..control import Control
from ..kubeadm.config import against_moving_data, init_config, shared_settings
from ..kubeadm.recorded_settings import (
    addons_were_given,
    check_upgrade,
    control_plane_versions,
    recorded,
    to_record,
    version_in,
    write_record,
)
from ..kubeadm.trial import try_settings
from ..node_state import SETTINGS
from ..session import Session, doing
from ..yaml_text import dump
from .call import PhaseCall

_SYSTEM = "--namespace=kube-system"
_OWN_ADDONS = {"coredns": "deployment", "kube-proxy": "daemonset"}


def configure(call: PhaseCall) -> None:
    session, control, cluster = call.session, call.control, call.cluster
    with doing(control.machine, "reading the cluster"):
        held, before = control.configuration(), recorded(control)
    if why := against_moving_data(cluster, held) or cluster.spec.against_losing_the_key(before, cluster.hardening):
        raise Failure(f"kubernetes.kubeadm_config: {why}")
    # An upgrade that was announced and never begun can be called off.
    version = oldest([version_in(held), cluster.spec.version])
    is_new = any(before.get(key) != cluster.spec.settings[key] for key in (CONTROL_PLANE, KUBELET))
    if is_new and version == cluster.spec.version:  # those for another version are tried by its own programs
        with doing(control.machine, "checking the settings"):
            control.remote.call(kubeadm.configure, config=init_config(cluster, control.machine, version))
        kubelet = json.dumps(shared_settings(cluster, "KubeletConfiguration"), default=str)
        try_settings(session, control.machine, version, kubelet, [])
    upload_settings(session, control, version)


def upload_settings(session: Session, control: Control, version: str) -> None:
    """Changes no node. CoreDNS and kube-proxy follow only a version that the whole control plane runs."""
    cluster, machine, addons = session.cluster, control.machine, []
    with doing(machine, "reading the cluster"):
        before, after = recorded(control), to_record(cluster, version)
        if set(control_plane_versions(cluster, control.nodes())) != {version}:
            after[OWN_ADDONS] = before.get(OWN_ADDONS, "")
        if before.get(OWN_ADDONS, "") != after[OWN_ADDONS]:
            addons = _own_addons_in_use(control)
    phases = [["bootstrap-token", "--skip-token-print"], ["upload-config", "all"]]
    phases += [["addon", name] for name in addons]
    config = init_config(cluster, machine, version)
    session.run(machine, "uploading the cluster's settings", kubeadm.run_phases, config=config, phases=phases)
    with doing(machine, "noting the cluster's settings"):
        # It reads its settings only as it starts. A new version alone has rolled it already.
        if "kube-proxy" in addons and not addons_were_given(cluster.spec, cluster.endpoint, before, version):
            restart = {"spec": {"template": {"metadata": {"annotations": {SETTINGS: after[OWN_ADDONS]}}}}}
            request = ("patch", _SYSTEM, "daemonset/kube-proxy", "--type=merge", f"--patch={json.dumps(restart)}")
            control.patiently(partial(control.kubectl, *request))
        write_record(control, before | after)
    session.record("update", "kubernetes", cluster.name, ", ".join(["its settings", *addons]))


def _own_addons_in_use(control: Control) -> list[str]:
    """The user may run others in their place."""
    wanted = [f"{kind}/{name}" for name, kind in _OWN_ADDONS.items()]
    listed = control.patiently(partial(control.kubectl, "get", _SYSTEM, *wanted, "--ignore-not-found", "--output=name"))
    return [name for name in _OWN_ADDONS if f"/{name}" in listed]


def set_version(call: PhaseCall) -> None:
    """What `kubeadm upgrade apply` would note, for a control plane whose machines are replaced instead."""
    control, version = call.control, call.cluster.spec.version
    with doing(control.machine, "announcing the upgrade"):
        check_upgrade(control)
        if version_in(held := control.configuration()) == version:
            return
        call.session.log(f"new control-plane nodes get Kubernetes {version}")
        patch = {"data": {"ClusterConfiguration": dump(held | {"kubernetesVersion": f"v{version}"})}}
        request = ("patch", _SYSTEM, "configmap/kubeadm-config", "--type=merge", "--patch-file=/dev/stdin")
        control.patiently(partial(control.kubectl, *request, body=patch))
    call.session.record("update", "kubernetes", call.cluster.name, f"its version is to be {version}")
