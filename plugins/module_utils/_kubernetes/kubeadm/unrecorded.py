# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What another tool added to the control plane's manifests behind kubeadm's back. kubeadm would write them without."""

from __future__ import annotations

import json

from ..._model.snapshot import Record
from ..._node import kubeadm
from ..._spec.fields import value_at
from ..control import SYSTEM_MOUNT, Control
from ..session import Connection, Session, doing
from ..yaml_text import load
from .config import SECTIONS, extra_flags, shared_settings

_ETCD = "/etc/kubernetes/manifests/etcd.yaml"
# A member that joined has its own.
_OF_A_MEMBER = ("initial-cluster", "initial-cluster-state")


def unrecorded_settings(session: Session, control: Control) -> list[str]:
    """Of the adopted machines that we have never configured, less what the definition has."""
    wanted, found = shared_settings(session.cluster), []
    if value_at(shared_settings(session.cluster, "JoinConfiguration"), "patches.directory"):
        return []
    for machine in (each for each in session.control_plane if each.adopted):
        connection = session.try_connect(machine)
        if isinstance(connection, Connection) and _ETCD in connection.facts.data:
            with doing(machine, "comparing its manifests with kubeadm's"):
                held = control.config_map("kubeadm-config")["ClusterConfiguration"]
                found += unrecorded_on(Control(session.cluster, machine, connection.remote), held, wanted)
    return list(dict.fromkeys(found))


def unrecorded_on(control: Control, configuration: str, wanted: Record) -> list[str]:
    machine = control.machine
    start: Record = {"localAPIEndpoint": {"advertiseAddress": machine.address, "bindPort": control.cluster.port}}
    start["nodeRegistration"] = {"name": machine.node_name}
    head = {"apiVersion": load(configuration)["apiVersion"], "kind": "InitConfiguration"}
    generated = control.remote.ask(kubeadm.manifests_for, config=f"{json.dumps(head | start)}\n---\n{configuration}")
    found = []
    for component, text in generated.items():
        volumes = value_at(wanted, f"{SECTIONS[component]}.extraVolumes") or ()
        covered = {f"--{name}" for name in (*extra_flags(wanted, component), *_OF_A_MEMBER)}
        covered.update(f"the mount {each.get('hostPath')}" for each in volumes)
        if added := [
            each for each in additions(control.static_pod(component), load(text)["spec"]) if each not in covered
        ]:
            found.append(f"{component} has {', '.join(added)}")
    return found


def additions(actual: Record, generated: Record) -> list[str]:
    """The names of the flags, mounts and containers that only the first pod has, or that differ."""
    theirs = _parts(generated)
    return [name for name, value in _parts(actual).items() if theirs.get(name) != value]


def _parts(pod: Record) -> dict[str, str]:
    main, *others = pod["containers"]
    flags = (each.partition("=") for each in (*main["command"][1:], *main.get("args", ())))
    parts = {name: value for name, _equals, value in flags}
    # kubeadm adds the system's certificate folders as it finds them.
    mounts = (
        each for each in pod.get("volumes", ()) if "hostPath" in each and not SYSTEM_MOUNT.fullmatch(each["name"])
    )
    parts |= {f"the mount {each['hostPath']['path']}": "" for each in mounts}
    return parts | {f"the container {each['name']}": "" for each in others}
