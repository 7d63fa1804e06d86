# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Rotates a cluster's keys: trust old and new, start every pod anew, move over, and drop the old.

The cluster's record says which step is unfinished, and each step can be repeated.
"""

from __future__ import annotations

import json
import secrets
from dataclasses import replace
from functools import partial

from ..._model.observation import Fault
from ..._model.rotation import (
    AUTHORITIES,
    CLOUD_CREDENTIAL,
    ENCRYPTION_KEY,
    ROTATION,
    SERVICE_ACCOUNT_KEY,
    Rotation,
    RotationStep,
)
from ..._node import authority, control_plane, kubeadm, policies
from ..._node.containers import COMPONENTS
from ..._node.control_plane import PKI
from ..._node.policies import ROTATION_FILE
from ..._spec.problems import Failure
from ..addons.builtin.cloud_config import credential_in_use
from ..client.objects import Pod
from ..cluster import Machine
from ..kubeadm.config import init_config
from ..kubeadm.recorded_settings import note, recorded, version_in
from ..node_state import ROTATED, signed_now
from ..pausing import annotate, await_report, follow_authorities, node_states
from ..rotation import files_at
from ..session import doing, on_each
from ..waiting import await_no_fault
from .addons import replace_credential
from .call import PhaseCall
from .drain import drain
from .gate import see_working
from .policies import apply_policies
from .restart import restart_with

_WHAT_FOR = {
    RotationStep.TRUST: "restarting to trust the new keys",
    RotationStep.SIGN: "restarting to sign with the new key",
    RotationStep.MOVE: "restarting with new certificates",
    RotationStep.DROP: "restarting without the old keys",
}
_WAVES = 10  # a kubelet that restarts may take its pods out of their Services for a moment
_NAMED = 10
_ENDING_NAMESPACES = "/api/v1/namespaces?fieldSelector=status.phase%3DTerminating"


def _standing(call: PhaseCall) -> Rotation | None:
    with doing(call.control.machine, "reading the cluster"):
        return Rotation.parse(recorded(call.control).get(ROTATION))


def _note(call: PhaseCall, rotation: Rotation | None) -> None:
    with doing(call.control.machine, "noting the rotation"):
        note(call.control, {ROTATION: str(rotation) if rotation else None})


def begin_rotation(call: PhaseCall) -> None:
    rotation = _standing(call) or _start(call)
    if not rotation.restarts_pods or rotation.is_past(RotationStep.SIGN):
        return
    if not rotation.is_past(RotationStep.TRUST):
        _restart_control_plane(call, rotation, RotationStep.TRUST)
        _note(call, replace(rotation, step=RotationStep.SIGN))
    _restart_control_plane(call, rotation, RotationStep.SIGN)
    _name_old_tokens(call, rotation)
    _note(call, replace(rotation, step=RotationStep.DRAIN))


def _start(call: PhaseCall) -> Rotation:
    """Every control-plane node has the new keys before the record speaks of them."""
    session, control, what = call.session, call.control, call.cluster.install.rotate
    if not what:
        raise Failure("rotate: is required, since no rotation is unfinished")
    new: dict[str, str] = {}
    with doing(control.machine, "making new keys"):
        if AUTHORITIES in what:
            config = init_config(call.cluster, control.machine, version_in(control.configuration()))
            new |= control.remote.ask(authority.new_authorities, config=config)
        if SERVICE_ACCOUNT_KEY in what:
            new |= control.remote.ask(authority.new_service_account_key)
        held = control.remote.ask(control_plane.read_files, names=[f"{PKI}/{name}" for name in new])
        credential = credential_in_use(control) if CLOUD_CREDENTIAL in what else None
    files = {ROTATION_FILE: json.dumps({"old": {name: held[f"{PKI}/{name}"] for name in new}, "new": new})}
    on_each(
        session.control_plane, lambda each: session.run(each, "storing the new keys", policies.write_files, files=files)
    )
    rotation = Rotation(what, secrets.token_hex(4), old_credential=credential.id if credential else "")
    _note(call, rotation)
    return rotation


def _restart_control_plane(call: PhaseCall, rotation: Rotation, step: RotationStep) -> None:
    with doing(call.control.machine, "reading the new keys"):
        keys = json.loads(call.control.remote.ask(control_plane.read_files, names=[ROTATION_FILE])[ROTATION_FILE])
    of_authorities = AUTHORITIES in rotation.what and step is not RotationStep.SIGN
    components = COMPONENTS if of_authorities else ("kube-apiserver", "kube-controller-manager")
    files, renewing = files_at(step, keys["old"], keys["new"]), step is RotationStep.MOVE
    for machine in call.session.control_plane:
        restart_with(call, machine, _WHAT_FOR[step], files, components=components, renewing=renewing)
    if of_authorities:
        _publish_authorities(call)


def _publish_authorities(call: PhaseCall) -> None:
    """To the operator, to nodes that join, and to new pods."""
    control = call.control
    with doing(control.machine, "publishing the authorities"):
        control.fetch_kubeconfig()
        config = init_config(call.cluster, control.machine, version_in(control.configuration()))
        control.remote.call(kubeadm.run_phases, config=config, phases=[["bootstrap-token", "--skip-token-print"]])
        trusted = control.remote.ask(authority.trusted)

        def lagging(_explain: bool) -> list[Fault]:
            copies = control.get("/api/v1/configmaps?fieldSelector=metadata.name%3Dkube-root-ca.crt")["items"]
            ending = {each["metadata"]["name"] for each in control.get(_ENDING_NAMESPACES)["items"]}
            stale = {each["metadata"]["namespace"] for each in copies if each["data"]["ca.crt"] != trusted}
            return [Fault(f"The namespace {each}", "has other authorities") for each in sorted(stale - ending)]

        await_no_fault(call.session, "The controller manager has not passed the authorities on", lagging)


def _name_old_tokens(call: PhaseCall, rotation: Rotation) -> None:
    if SERVICE_ACCOUNT_KEY not in rotation.what:
        return
    request = ("get", "secrets", "--all-namespaces", "--no-headers")
    with doing(call.control.machine, "listing the tokens"):
        table = call.control.patiently(
            partial(call.control.kubectl, *request, "--field-selector=type=kubernetes.io/service-account-token")
        )
    if names := ["/".join(line.split()[:2]) for line in table.splitlines()]:
        call.session.warn(f"These Secrets hold a token of the old key, and must be made anew: {', '.join(names)}.")


def restart_pods(call: PhaseCall) -> None:
    """A pod reads the authorities and its token as it starts."""
    rotation, control = _standing(call), call.control
    if not rotation or rotation.step != RotationStep.DRAIN:
        raise Failure("No rotation waits for the pods to start anew.")
    drain(call)
    _follow(call, call.machines)
    with doing(control.machine, "starting the DaemonSets' pods anew"):
        old = [pod for each in call.machines for pod in _daemons_on(call, each)]
        for pod in old:
            if pod.labels.get("k8s-app") == "kube-proxy":
                # With nftables, its successor would never fill a chain that it emptied as an API server restarted.
                control.try_kubectl("exec", f"--namespace={pod.namespace}", pod.name, "--", "kube-proxy", "--cleanup")
            control.patiently(partial(control.api.remove, pod))

        def missing(_explain: bool) -> list[Fault]:
            now = [pod for each in call.machines for pod in _daemons_on(call, each)]
            faults = [
                Fault(f"The pod {pod}", "has yet to stop") for pod in now if pod.uid in {each.uid for each in old}
            ]
            if sum(pod.ready for pod in now) < sum(pod.ready for pod in old):
                faults += [Fault(f"The pod {pod}", "is not ready") for pod in now if not pod.ready]
                faults.append(Fault("A DaemonSet", "has yet to start its pod again"))
            return faults

        await_no_fault(call.session, "The DaemonSets' pods did not come back", missing)
    see_working(call, call.machines, annotations={each.id: {ROTATED: rotation.id} for each in call.machines})


def _daemons_on(call: PhaseCall, machine: Machine) -> list[Pod]:
    return [pod for pod in call.control.patiently(partial(call.control.api.pods, machine.node_name)) if pod.is_daemon]


def _follow(call: PhaseCall, machines: list[Machine]) -> None:
    session, control = call.session, call.control

    def follow(machine: Machine) -> None:
        if ended := follow_authorities(session, control, machine, exactly=True):
            await_report(session, control, machine, ended)
            annotate(control, machine, signed_now())

    size = max(len(call.cluster.machines) // _WAVES, 1)
    for start in range(0, len(machines), size):
        on_each(machines[start : start + size], follow)


def end_rotation(call: PhaseCall) -> None:
    session = call.session
    if not (rotation := _standing(call)):
        return
    if rotation.restarts_pods and not rotation.is_past(RotationStep.DROP):
        _move_over(call, rotation)
    _note(call, replace(rotation, step=RotationStep.FINISH))
    gone = {ROTATION_FILE: None}
    on_each(
        session.control_plane, lambda each: session.run(each, "deleting the old keys", policies.write_files, files=gone)
    )
    if ENCRYPTION_KEY in rotation.what:
        apply_policies(call, key_name=rotation.id)
    if CLOUD_CREDENTIAL in rotation.what:
        replace_credential(call, rotation.old_credential)
    _note(call, None)
    session.record("update", "kubernetes", call.cluster.name, f"rotated: {', '.join(rotation.what)}")


def _move_over(call: PhaseCall, rotation: Rotation) -> None:
    states = node_states(call.control)
    nodes = [each for each in call.cluster.machines if each.id in states]
    if not rotation.is_past(RotationStep.DRAIN):
        if left := [each.name for each in nodes if states[each.id].rotated != rotation.id]:
            raise Failure(f"The pods of {', '.join(left[:_NAMED])} still have the old keys. Run rolling_update again.")
        _note(call, replace(rotation, step=RotationStep.MOVE))
    if AUTHORITIES in rotation.what and not rotation.is_past(RotationStep.MOVE):
        _restart_control_plane(call, rotation, RotationStep.MOVE)
        _follow(call, nodes)
    _note(call, replace(rotation, step=RotationStep.DROP))
    _restart_control_plane(call, rotation, RotationStep.DROP)
    if AUTHORITIES in rotation.what:
        _follow(call, nodes)
        # The API servers only ever add to it, and make it anew at once.
        stale = ("delete", "--namespace=kube-system", "configmap/extension-apiserver-authentication", "--wait=false")
        with doing(call.control.machine, "dropping the authorities that extensions trust"):
            call.control.patiently(partial(call.control.kubectl, *stale, "--ignore-not-found"))
