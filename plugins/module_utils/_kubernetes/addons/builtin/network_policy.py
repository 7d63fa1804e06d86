# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""kube-network-policies, which enforces NetworkPolicy on the routed pod network."""

from __future__ import annotations

from ...._model.snapshot import Record
from .parts import ANY_TAINT, account, container, host_path, mount, rule, workload

_NAME, _IMAGE = "kube-network-policies", "networking/kube-network-policies:v1.1.1"


def objects(repository: str) -> list[Record]:
    rules = [rule("", "pods namespaces", "list watch"), rule("networking.k8s.io", "networkpolicies", "list watch")]
    args = ["/bin/netpol", "--hostname-override=$(NODE)", "--nfqueue-id=98", "--metrics-bind-address=127.0.0.1:9080"]
    enforcer = container(_NAME, f"{repository}/{_IMAGE}", args, "100m", "50Mi") | {
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "spec.nodeName"}}}],
        "securityContext": {"privileged": True},
        "volumeMounts": [
            mount("nri", "/var/run/nri"),
            mount("netns", "/var/run/netns", mountPropagation="HostToContainer"),
        ],
    }
    volumes = [host_path("nri", "/var/run/nri"), host_path("netns", "/var/run/netns")]
    pod = {"hostNetwork": True, "tolerations": ANY_TAINT, "containers": [enforcer], "volumes": volumes}
    # It has no probe, so one that ends at once must not pass for ready.
    return [*account(_NAME, rules), workload("DaemonSet", _NAME, pod, minReadySeconds=5)]
