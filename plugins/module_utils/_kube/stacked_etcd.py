# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The etcd of a kubeadm cluster that we did not install, reached with `kubectl exec`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from .._model.etcd import Etcd, EtcdMember, against_leaving
from .errors import KubeError
from .etcd import PATIENCE, EtcdClient, EtcdRefusal
from .job import Job
from .objects import Json, Machine

Attempt = Callable[..., tuple[int, str, str]]
_CERTIFICATES = {"--cacert": "--trusted-ca-file", "--cert": "--peer-cert-file", "--key": "--peer-key-file"}
_LEFT_ALONE = "So etcd's quorum is not checked, and removing a member is left to your hooks."


class _OutOfReach(KubeError):
    """There is no stacked etcd, or this kubeconfig may not reach it."""


def guard_etcd(job: Job, kubectl: Attempt, peers: list[Machine], *, remove: bool, force: bool) -> None:
    """Waits until the machines' members can be spared, and removes them if asked."""

    def objection(etcd: Etcd) -> str | None:
        return against_leaving(etcd, _members(job, etcd))

    names = ", ".join(each.name for each in job.machines)
    try:
        client = _connect(job, kubectl, peers)
        etcd = client.await_consent(objection, 0 if job.check_mode else min(job.deadline.seconds, PATIENCE))
        if remove and _members(job, etcd):
            job.changed = job.check_mode or bool(client.remove(partial(_members, job), objection))
    except _OutOfReach as error:
        job.warn(f"{error} {_LEFT_ALONE}")
    except EtcdRefusal as error:
        if not (force or job.check_mode):
            raise KubeError(f"{names} cannot leave etcd, since {error}. Mend the others first.") from None
        job.warn(f"{names} stays a member of etcd, since {error}.")


def _members(job: Job, etcd: Etcd) -> list[EtcdMember]:
    """Only a provider id proves whose a member is. Without one, a namesake counts only if it is down."""
    names = {node.name for node in job.our_nodes()}
    namesakes = {each.name.lower() for each in job.machines}
    return [
        each
        for each in etcd.members
        if each.name in names or (not each.healthy and each.name.split(".")[0] in namesakes)
    ]


def _connect(job: Job, kubectl: Attempt, peers: list[Machine]) -> EtcdClient:
    try:
        job.deadline.retry(job.look)
        pods = job.deadline.retry(partial(job.api.control_plane_pods, "etcd"))
    except KubeError as error:
        raise _OutOfReach(f"etcd's pods could not be listed. {error}") from None
    if not any(machine.owns(node) for machine in (*job.machines, *peers) for node in job.nodes):
        raise _OutOfReach("No node has the provider id of one of the machines.")
    if not pods:
        raise _OutOfReach("The cluster does not run etcd as kubeadm does, in pods on its control plane.")
    going, ready = {node.name for node in job.our_nodes()}, {node.name for node in job.nodes if node.ready}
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
