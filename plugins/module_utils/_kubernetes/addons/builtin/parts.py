# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the built-in add-ons' objects have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...._model.snapshot import Record
from ...components import SYSTEM
from ...demand import SAFE_TO_EVICT

LABEL = "capo.infra/builtin"  # a stored format: see docs/stored-format.md
_RBAC = "rbac.authorization.k8s.io"
READ = "get list watch"
ANY_TAINT = [{"operator": "Exists"}]
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
CONFINED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def resource(api_version: str, kind: str, name: str, namespace: str = "", **body: Any) -> Record:
    metadata = {"name": name, "labels": {LABEL: "true"}} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def rule(group: str, resources: str, verbs: str) -> Record:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def role(name: str, rules: Sequence[Record], namespace: str = "") -> Record:
    return resource(f"{_RBAC}/v1", "Role" if namespace else "ClusterRole", name, namespace, rules=list(rules))


def binding(name: str, subject: Record, role_kind: str, role_name: str, namespace: str = "") -> Record:
    kind = "RoleBinding" if namespace else "ClusterRoleBinding"
    role_ref = {"apiGroup": _RBAC, "kind": role_kind, "name": role_name}
    return resource(f"{_RBAC}/v1", kind, name, namespace, roleRef=role_ref, subjects=[subject])


def person(kind: str, name: str) -> Record:
    return {"apiGroup": _RBAC, "kind": kind, "name": name}


def account_named(name: str) -> Record:
    return {"kind": "ServiceAccount", "name": name, "namespace": SYSTEM}


def account(name: str, anywhere: Sequence[Record] = (), at_home: Sequence[Record] = ()) -> list[Record]:
    """A service account with its rights in the whole cluster, and in kube-system."""
    items = [resource("v1", "ServiceAccount", name, SYSTEM)]
    for rules, kind, namespace in ((anywhere, "ClusterRole", ""), (at_home, "Role", SYSTEM)):
        if rules:
            ours = f"capo:{name}"
            items += [role(ours, rules, namespace), binding(ours, account_named(name), kind, ours, namespace)]
    return items


def may_read_the_authorities(name: str) -> Record:
    """For a program that serves HTTPS with Kubernetes' own library."""
    reader = "extension-apiserver-authentication-reader"
    return binding(f"capo:{name}:authentication", account_named(name), "Role", reader, SYSTEM)


def workload(kind: str, name: str, pod: Record, annotations: Mapping[str, str] | None = None, **spec: Any) -> Record:
    labels = {"k8s-app": name}
    priority = "system-node-critical" if kind == "DaemonSet" else "system-cluster-critical"
    usual = {"serviceAccountName": name, "priorityClassName": priority, "nodeSelector": {"kubernetes.io/os": "linux"}}
    noted = {**(annotations or {}), **({SAFE_TO_EVICT: "true"} if kind == "Deployment" else {})}
    metadata = {"labels": labels} | ({"annotations": noted} if noted else {})
    spec |= {"selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": usual | pod}}
    return resource("apps/v1", kind, name, SYSTEM, spec=spec)


def container(name: str, image: str, args: Sequence[str], cpu: str, memory: str, **more: Any) -> Record:
    return {
        "name": name,
        "image": image,
        "args": list(args),
        "resources": {"requests": {"cpu": cpu, "memory": memory}},
        **more,
    }


def mount(name: str, path: str, **more: Any) -> Record:
    return {"name": name, "mountPath": path, **more}


def host_path(name: str, path: str, kind: str = "DirectoryOrCreate") -> Record:
    return {"name": name, "hostPath": {"path": path, "type": kind}}
