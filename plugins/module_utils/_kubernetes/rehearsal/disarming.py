# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What keeps a copy from acting as the real cluster would, beside the fence around it."""

from __future__ import annotations

import json
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..._model.observation import Fault
from ..._model.snapshot import Record
from ..._node import snapshots
from ..._node.containers import COMPONENTS
from ..._spec.kubernetes import KubernetesSpec
from ..cluster import Machine
from ..components import SYSTEM
from ..control import Control
from ..kubeadm.config import extra_flags, shared_settings
from ..session import Session

_WEBHOOK_PLUGINS = ("MutatingAdmissionWebhook", "ValidatingAdmissionWebhook")
_POLICY = "capo-rehearsal"
# These are set anew for the copy. The last is the kubelet's, and names an authority that only the restore brings.
_ITS_OWN = ("clusterName", "controlPlaneEndpoint", "kubernetesVersion", "authentication")


def with_settings(spec: KubernetesSpec, held: Sequence[Record] = ()) -> KubernetesSpec:
    """`held` are a backup's documents, which then stand in for the definition's. No webhook is called."""
    kinds = {each["kind"] for each in held}
    documents = [each for each in spec.kubeadm_config if each["kind"] not in kinds]
    documents += [{key: value for key, value in each.items() if key not in _ITS_OWN} for each in held]
    flags: dict[str, str] = {}
    for document in (each for each in documents if each["kind"] == "ClusterConfiguration"):
        flags |= extra_flags(document, "kube-apiserver")
    enabled, disabled = (str(flags.get(f"{each}-admission-plugins", "")).split(",") for each in ("enable", "disable"))
    ours = {"disable-admission-plugins": ",".join(dict.fromkeys(filter(None, (*disabled, *_WEBHOOK_PLUGINS))))}
    if any(enabled):
        ours["enable-admission-plugins"] = ",".join(each for each in enabled if each not in _WEBHOOK_PLUGINS)
    return replace(
        spec, kubeadm_config=(*documents, {"kind": "ClusterConfiguration", "apiServer": {"extraArgs": ours}})
    )


def disarm_snapshot(session: Session, machine: Machine) -> None:
    """Before any API server has read it: the credential and the nodes go, and no pod can be given a node."""
    prefix = extra_flags(shared_settings(session.cluster), "kube-apiserver").get("etcd-prefix", "/registry")
    binding = {"apiGroups": [""], "apiVersions": ["*"], "operations": ["*"], "resources": ["pods/binding", "bindings"]}
    policy = {
        "matchConstraints": {"resourceRules": [binding]},
        "validations": [{"expression": "false", "message": "A rehearsal runs no workload."}],
    }
    put = {
        f"validatingadmissionpolicies/{_POLICY}": _stored("ValidatingAdmissionPolicy", policy),
        f"validatingadmissionpolicybindings/{_POLICY}": _stored(
            "ValidatingAdmissionPolicyBinding", {"policyName": _POLICY, "validationActions": ["Deny"]}
        ),
    }
    deleted = [f"secrets/{SYSTEM}/cloud-config", "minions/"]
    edits: Record = {"prefix": f"/{prefix.strip('/')}", "deleted": deleted, "put": put}
    session.run(machine, "disarming the snapshot", snapshots.edit_snapshot, **edits)


def _stored(kind: str, spec: Record) -> str:
    metadata = {"name": _POLICY, "uid": str(uuid.uuid4()), "generation": 1}
    return json.dumps(
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}
    )


def webhooks_of(control: Control) -> list[str]:
    kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations"
    names = control.patiently(partial(control.kubectl, "get", kinds, "--output=name")).split()
    return sorted({each.partition("/")[2] for each in names})


def running_workloads(control: Control, machine: Machine) -> list[Fault]:
    pods = control.patiently(partial(control.api.pods, machine.node_name))
    own = {f"{name}-{machine.node_name}" for name in COMPONENTS}
    return [Fault(f"{pod.namespace}/{pod.name}", "runs on the copy") for pod in pods if pod.name not in own]
