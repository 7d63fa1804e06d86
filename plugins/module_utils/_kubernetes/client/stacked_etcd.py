# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The etcd of a kubeadm cluster that we did not install, reached with `kubectl exec`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..._model.etcd import Etcd, EtcdMember, against_leaving
from .errors import KubeError
from .etcd import PATIENCE, EtcdClient, EtcdRefusal
from .node_call import NodeCall
from .objects import Json, MachineRef

Attempt = Callable[..., tuple[int, str, str]]
_CERTIFICATES = {"--cacert": "--trusted-ca-file", "--cert": "--peer-cert-file", "--key": "--peer-key-file"}


class _OutOfReach(KubeError):
    """This kubeconfig does not lead to etcd."""


class _NotStacked(_OutOfReach):
    """The cluster has no pods of etcd."""


def guard_etcd(
    call: NodeCall, kubectl: Attempt, peers: list[MachineRef], *, remove: bool, ignore_quorum: bool, require_etcd: bool
) -> None:
    """Waits until the machines' members can be spared, and removes them if asked."""

    def objection(etcd: Etcd) -> str | None:
        return against_leaving(etcd, _members(call, etcd))

    names = ", ".join(each.name for each in call.machines)
    try:
        client = _connect(call, kubectl, peers)
        etcd = client.await_consent(objection, 0 if call.check_mode else min(call.deadline.seconds, PATIENCE))
        if remove and _members(call, etcd):
            call.changed = call.check_mode or bool(client.remove(partial(_members, call), objection))
    except _OutOfReach as error:
        if isinstance(error, _NotStacked) and not require_etcd:
            return
        if not ignore_quorum:
            raise KubeError(
                f"etcd's quorum cannot be checked. {error} To go on unchecked, set ignore_quorum."
            ) from None
        call.warn(f"{names} stays a member of etcd, which could not be asked. {error}")
    except EtcdRefusal as error:
        if not (ignore_quorum or call.check_mode):
            raise KubeError(f"{names} cannot leave etcd, since {error}. Mend the others first.") from None
        call.warn(f"{names} stays a member of etcd, since {error}.")


def _members(call: NodeCall, etcd: Etcd) -> list[EtcdMember]:
    """Only a provider id proves whose a member is. Without one, a namesake counts only if it is down."""
    names = {node.name for node in call.our_nodes()}
    namesakes = {each.name.lower() for each in call.machines}
    return [
        each
        for each in etcd.members
        if each.name in names or (not each.healthy and each.name.split(".")[0] in namesakes)
    ]


def _connect(call: NodeCall, kubectl: Attempt, peers: list[MachineRef]) -> EtcdClient:
    try:
        call.deadline.retry(call.look)
        pods = call.deadline.retry(partial(call.api.control_plane_pods, "etcd"))
    except KubeError as error:
        raise _OutOfReach(f"etcd's pods could not be listed. {error}") from None
    if not any(machine.owns(node) for machine in (*call.machines, *peers) for node in call.nodes):
        raise _OutOfReach("No node has the provider id of one of the machines.")
    if not pods:
        raise _NotStacked("The cluster does not run etcd as kubeadm does, so a hook in before_delete has to see to it.")
    going, ready = {node.name for node in call.our_nodes()}, {node.name for node in call.nodes if node.ready}
    failures = []
    for pod in sorted(pods, key=lambda pod: (pod["spec"]["nodeName"] in going, pod["spec"]["nodeName"] not in ready)):
        client = EtcdClient(partial(kubectl, *_command(pod)))
        try:
            client.members()
        except KubeError as error:
            failures.append(str(error))
        else:
            return client
    raise _OutOfReach(f"No pod of etcd could be asked. {failures[0]}")


def _command(pod: Json) -> list[str]:
    container = pod["spec"]["containers"][0]
    flags = dict(each.partition("=")[::2] for each in container.get("command", ()))
    certificates = [f"{ours}={flags[theirs]}" for ours, theirs in _CERTIFICATES.items() if theirs in flags]
    place = ["--namespace=kube-system", pod["metadata"]["name"], f"--container={container['name']}"]
    return ["exec", *place, "--", "etcdctl", *certificates]
