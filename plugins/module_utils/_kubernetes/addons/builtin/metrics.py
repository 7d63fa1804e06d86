# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""metrics-server, for `kubectl top` and the autoscalers of pods."""

from __future__ import annotations

from ...._model.snapshot import Record
from ...components import SYSTEM
from .parts import (
    CONFINED,
    CONTROL_PLANE,
    READ,
    account,
    account_named,
    binding,
    container,
    may_read_the_authorities,
    mount,
    resource,
    role,
    rule,
    workload,
)

API_SERVICE = "v1beta1.metrics.k8s.io"
_NAME, _IMAGE, _PORT = "metrics-server", "metrics-server/metrics-server:v0.8.1", 10250


def objects(repository: str) -> list[Record]:
    reader = role(f"capo:{_NAME}:reader", [rule("metrics.k8s.io", "pods nodes", READ)])
    reader["metadata"]["labels"] |= {
        f"rbac.authorization.k8s.io/aggregate-to-{each}": "true" for each in ("view", "edit", "admin")
    }
    port = {"name": "https", "port": 443, "protocol": "TCP", "targetPort": "https", "appProtocol": "https"}
    api = {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
    api |= {"service": {"name": _NAME, "namespace": SYSTEM}, "insecureSkipTLSVerify": True}  # it signs its own
    return [
        *account(_NAME, [rule("", "nodes/metrics", "get"), rule("", "pods nodes", READ)]),
        may_read_the_authorities(_NAME),
        binding(f"capo:{_NAME}:delegator", account_named(_NAME), "ClusterRole", "system:auth-delegator"),
        reader,
        resource("v1", "Service", _NAME, SYSTEM, spec={"selector": {"k8s-app": _NAME}, "ports": [port]}),
        workload("Deployment", _NAME, _pod(repository), strategy={"rollingUpdate": {"maxUnavailable": 0}}),
        resource("apiregistration.k8s.io/v1", "APIService", API_SERVICE, spec=api),
    ]


def _pod(repository: str) -> Record:
    """With no flag for it, the kubelets' certificates are checked against the cluster's authority."""
    args = ["--cert-dir=/tmp", f"--secure-port={_PORT}", "--metric-resolution=15s", "--kubelet-use-node-status-port"]
    args.append("--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname")
    https = {"port": "https", "scheme": "HTTPS"}
    server = container(_NAME, f"{repository}/{_IMAGE}", args, "100m", "200Mi") | {
        "ports": [{"name": "https", "containerPort": _PORT, "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/readyz", **https}, "periodSeconds": 3, "failureThreshold": 10},
        "livenessProbe": {"httpGet": {"path": "/livez", **https}, "initialDelaySeconds": 30},
        "securityContext": CONFINED,
        "volumeMounts": [mount("tmp", "/tmp")],
    }
    tolerations = [{"key": CONTROL_PLANE, "effect": "NoSchedule"}]  # a cluster may have no workers
    return {"containers": [server], "tolerations": tolerations, "volumes": [{"name": "tmp", "emptyDir": {}}]}
