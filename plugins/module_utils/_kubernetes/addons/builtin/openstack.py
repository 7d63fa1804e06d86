# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""OpenStack's cloud controller, and Cinder CSI with a StorageClass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...._model.snapshot import Record
from ...._model.versions import numbers
from ...components import SYSTEM
from .cloud_config import FOLDER, SECRET
from .parts import (
    ANY_TAINT,
    CONFINED,
    CONTROL_PLANE,
    READ,
    account,
    container,
    host_path,
    may_read_the_authorities,
    mount,
    resource,
    rule,
    workload,
)

CONTROLLER, DRIVER, STORAGE_CLASS = "openstack-cloud-controller-manager", "cinder.csi.openstack.org", "cinder"
IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
_PLUGIN = "cinder-csi-plugin"
_SIDECARS = ("csi-attacher", "csi-provisioner", "csi-resizer", "livenessprobe", "csi-node-driver-registrar")
_NEWEST_SIDECARS = ("v4.10.0", "v5.3.0", "v1.14.0", "v2.17.0", "v2.15.0")
# By Kubernetes' minor version: the tag of OpenStack's two images, and those of the sidecars.
_TAGS = {
    31: ("v1.31.4", ("v4.4.2", "v3.6.2", "v1.9.2", "v2.11.0", "v2.9.2")),
    32: ("v1.32.1", ("v4.7.0", "v5.1.0", "v1.12.0", "v2.14.0", "v2.12.0")),
    33: ("v1.33.1", ("v4.7.0", "v5.1.0", "v1.12.0", "v2.14.0", "v2.12.0")),
    34: ("v1.34.1", _NEWEST_SIDECARS),
    35: ("v1.35.0", _NEWEST_SIDECARS),
    36: ("v1.36.0", _NEWEST_SIDECARS),
}
_LEASES = rule("coordination.k8s.io", "leases", f"{READ} create update delete")
_EVENTS = rule("", "events", "list watch create update patch")
_SOCKET = "/csi/csi.sock"
_ADDRESS = f"--csi-address={_SOCKET}"
_KUBELET = "/var/lib/kubelet"
_HEALTH = {
    "ports": [{"name": "healthz", "containerPort": 9808, "protocol": "TCP"}],
    "livenessProbe": {
        "httpGet": {"path": "/healthz", "port": "healthz"},
        **{"initialDelaySeconds": 10, "timeoutSeconds": 10, "periodSeconds": 60, "failureThreshold": 5},
    },
}


@dataclass(frozen=True)
class Setting:
    cluster: str
    version: str  # Kubernetes'
    repository: str
    digest: str  # of the Secret, which each program reads only as it starts
    taints: Sequence[str] = ()  # the keys of those that the user gives the control plane

    def image(self, name: str) -> str:
        own, sidecars = _TAGS[max(min(numbers(self.version)[1], max(_TAGS)), min(_TAGS))]
        if name in _SIDECARS:
            return f"{self.repository}/sig-storage/{name}:{sidecars[_SIDECARS.index(name)]}"
        return f"{self.repository}/provider-os/{name}:{own}"

    @property
    def annotations(self) -> dict[str, str]:
        return {"capo.infra/cloud-config": self.digest}


def _reaching_the_cloud(*mounts: Record) -> Record:
    """Of a container, which then has the credential, the machine's authorities and any proxy."""
    keys = {"HTTPS_PROXY": "https_proxy", "HTTP_PROXY": "https_proxy", "NO_PROXY": "no_proxy"}
    sources = {name: {"secretKeyRef": {"name": SECRET, "key": key, "optional": True}} for name, key in keys.items()}
    return {
        "env": [{"name": name, "valueFrom": source} for name, source in sources.items()],
        "securityContext": CONFINED,
        "volumeMounts": [
            mount("config", FOLDER, readOnly=True),
            mount("authorities", "/etc/ssl/certs", readOnly=True),
            *mounts,
        ],
    }


def _on_the_control_plane(*volumes: Record) -> Record:
    """Of a pod with such a container. No worker ever holds the credential."""
    config = {"name": "config", "secret": {"secretName": SECRET}}
    return {
        "nodeSelector": {CONTROL_PLANE: ""},
        "volumes": [config, host_path("authorities", "/etc/ssl/certs"), *volumes],
    }


def controller_objects(setting: Setting) -> list[Record]:
    anywhere = [
        rule("", "nodes", f"{READ} update patch delete"),
        rule("", "nodes/status services/status", "patch update"),
        rule("", "services", f"{READ} update patch"),
        _EVENTS,
    ]
    args = [f"/bin/{CONTROLLER}", "--cloud-provider=openstack", f"--cloud-config={FOLDER}/cloud.conf"]
    args += [f"--cluster-name={setting.cluster}", "--controllers=cloud-node,cloud-node-lifecycle,service"]
    args += ["--use-service-account-credentials=false", "--bind-address=127.0.0.1", "--profiling=false", "--v=1"]
    health = {
        "httpGet": {"host": "127.0.0.1", "port": 10258, "path": "/healthz", "scheme": "HTTPS"},
        "periodSeconds": 3,
    }
    manager = container(CONTROLLER, setting.image(CONTROLLER), args, "100m", "64Mi", readinessProbe=health)
    # It has to run before any node is ready, and so with no pod network and no cluster DNS.
    pod = {
        "hostNetwork": True,
        "dnsPolicy": "Default",
        "tolerations": ANY_TAINT,
        "containers": [manager | _reaching_the_cloud()],
    }
    return [
        *account(CONTROLLER, anywhere, [_LEASES]),
        may_read_the_authorities(CONTROLLER),
        workload("DaemonSet", CONTROLLER, pod | _on_the_control_plane(), setting.annotations),
    ]


def storage_objects(setting: Setting, of_nodes: str, *, by_zone: bool, is_default: bool) -> list[Record]:
    """Without `by_zone`, Cinder chooses each volume's zone, and any node may attach it."""
    anywhere = [
        rule("", "persistentvolumes", f"{READ} create delete patch"),
        rule("", "persistentvolumeclaims", f"{READ} update"),
        rule("", "persistentvolumeclaims/status", "patch"),
        rule("", "nodes pods", READ),
        rule("storage.k8s.io", "storageclasses csinodes volumeattributesclasses", READ),
        rule("storage.k8s.io", "volumeattachments", f"{READ} patch"),
        rule("storage.k8s.io", "volumeattachments/status", "patch"),
        rule("snapshot.storage.k8s.io", "volumesnapshots volumesnapshotcontents", "get list"),
        _EVENTS,
    ]
    driver = {"attachRequired": True, "podInfoOnMount": True, "volumeLifecycleModes": ["Persistent", "Ephemeral"]}
    binding: Record = {"volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": True}
    storage_class = resource("storage.k8s.io/v1", "StorageClass", STORAGE_CLASS, provisioner=DRIVER, **binding)
    storage_class["metadata"]["annotations"] = {IS_DEFAULT: str(is_default).lower()}
    return [
        *account("cinder-csi-controller", anywhere, [_LEASES]),
        *account("cinder-csi-node"),
        resource("v1", "ConfigMap", "cinder-csi-node", SYSTEM, data={"cloud.conf": of_nodes}),
        resource("storage.k8s.io/v1", "CSIDriver", DRIVER, spec=driver),
        workload("Deployment", "cinder-csi-controller", _controller_pod(setting, by_zone=by_zone), setting.annotations),
        workload("DaemonSet", "cinder-csi-node", _node_pod(setting), setting.annotations),
        storage_class,
    ]


def _sidecar(setting: Setting, name: str, *args: str) -> Record:
    return container(
        name, setting.image(name), [_ADDRESS, *args], "10m", "24Mi", volumeMounts=[mount("socket", "/csi")]
    )


def _controller_pod(setting: Setting, *, by_zone: bool) -> Record:
    args = [f"/bin/{_PLUGIN}", f"--endpoint=unix:/{_SOCKET}", f"--cloud-config={FOLDER}/cloud.conf"]
    args += [f"--cluster={setting.cluster}", f"--with-topology={str(by_zone).lower()}", "--provide-node-service=false"]
    plugin = container(_PLUGIN, setting.image(_PLUGIN), args, "10m", "32Mi", **_HEALTH)
    leading = ("--timeout=3m", "--leader-election=true")
    provisioning = ("--default-fstype=ext4", "--feature-gates=Topology=true", "--extra-create-metadata")
    sidecars = [
        _sidecar(setting, "csi-attacher", *leading, "--default-fstype=ext4"),
        _sidecar(setting, "csi-provisioner", *leading, *provisioning),
        _sidecar(setting, "csi-resizer", *leading, "--handle-volume-inuse-error=false"),
        _sidecar(setting, "livenessprobe"),
    ]
    containers = [plugin | _reaching_the_cloud(mount("socket", "/csi"))]
    containers += [each | {"securityContext": CONFINED} for each in sidecars]
    tolerations = [{"key": key, "operator": "Exists"} for key in (CONTROL_PLANE, *setting.taints)]
    return {"containers": containers, "tolerations": tolerations} | _on_the_control_plane(
        {"name": "socket", "emptyDir": {}}
    )


def _node_pod(setting: Setting) -> Record:
    """It labels each node with its zone whatever the controller does, so that a volume's affinity always holds."""
    args = [f"/bin/{_PLUGIN}", f"--endpoint=unix:/{_SOCKET}", f"--cloud-config={FOLDER}/cloud.conf"]
    args.append("--provide-controller-service=false")
    if numbers(setting.version) < (1, 32):
        args.append("--node-service-no-os-client")
    mounts = [mount("socket", "/csi"), mount("kubelet", _KUBELET, mountPropagation="Bidirectional")]
    mounts += [mount("devices", "/dev", mountPropagation="HostToContainer"), mount("config", FOLDER, readOnly=True)]
    plugin = container(_PLUGIN, setting.image(_PLUGIN), args, "10m", "32Mi", volumeMounts=mounts, **_HEALTH)
    own_folder = f"{_KUBELET}/plugins/{DRIVER}"
    registrar = _sidecar(setting, "csi-node-driver-registrar", f"--kubelet-registration-path={own_folder}/csi.sock")
    registrar["volumeMounts"].append(mount("registration", "/registration"))
    return {
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "tolerations": ANY_TAINT,
        "containers": [
            plugin | {"securityContext": {"privileged": True}},
            registrar,
            _sidecar(setting, "livenessprobe"),
        ],
        "volumes": [
            host_path("socket", own_folder),
            host_path("registration", f"{_KUBELET}/plugins_registry"),
            host_path("kubelet", _KUBELET, "Directory"),
            host_path("devices", "/dev", "Directory"),
            {"name": "config", "configMap": {"name": "cinder-csi-node"}},
        ],
    }
