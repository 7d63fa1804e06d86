# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The parts of a kubeadm bootstrap section that hold on a machine with none of the section's files and commands."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...module_utils._spec.kubernetes import KubernetesSpec
from ...module_utils._spec.nodes import NodeSettings, to_dns_name
from .definition import Options, options
from .fields import Field
from .manifest import Manifest
from .validation import check

_OLD_ADDRESSES = re.compile(
    r"advertise|^etcd-servers|^initial-cluster|^listen-(client|peer)|^secure-port|cidr|ip-range"
)
_SECRET_NAME = re.compile(r"secret|password|credential|token$")
_URL_WITH_LOGIN = re.compile(r"//[^/]*@")


def cluster_settings(manifest: Manifest, config: Field, domain: Field) -> Options:
    given = config["clusterConfiguration"]
    given.skip("apiVersion", "kind")
    settings: Options = {}
    with manifest.optional(given["imageRepository"]):
        repository = options(image_repository=given["imageRepository"].text())
        check(given["imageRepository"], KubernetesSpec, **repository)
        settings |= repository
    api_server = _component(manifest, given["apiServer"])
    with manifest.optional(given["apiServer.certSANs"]):
        api_server |= options(certSANs=[name for name in given["apiServer.certSANs"].texts() if "{{" not in name])
    document = options(
        networking=_networking(manifest, domain),
        apiServer=api_server,
        controllerManager=_component(manifest, given["controllerManager"]),
        scheduler=_component(manifest, given["scheduler"]),
        etcd=options(local=_component(manifest, given["etcd.local"])),
    )
    return settings | ({"kubeadm_config": [{"kind": "ClusterConfiguration"} | document]} if document else {})


def _networking(manifest: Manifest, domain: Field) -> Options:
    try:
        name = to_dns_name(domain.text() or "cluster.local")
    except ValueError as error:
        manifest.warn(domain, f"{error}, so it is left out")
        return {}
    return {} if name == "cluster.local" else {"dnsDomain": name}


def _component(manifest: Manifest, component: Field) -> Options:
    arguments = []
    for name, field in _flags(manifest, component["extraArgs"]):
        with manifest.optional(field):
            value = field.verbatim() or ""
            if name == "cloud-config" or value.startswith("/"):
                raise field.refusal(f"{name} names a file of the old machines")
            if _OLD_ADDRESSES.search(name) or "{{" in value:
                raise field.refusal(f"{name} is tied to the old cluster's machines or addresses")
            if _SECRET_NAME.search(name) or _URL_WITH_LOGIN.search(value):
                raise field.refusal(f"{name} may hold a secret")
            arguments.append({"name": name, "value": value})
    return options(extraArgs=arguments)


def _flags(manifest: Manifest, field: Field) -> Iterator[tuple[str, Field]]:
    """They are a mapping before Cluster API's v1beta2, and a list since."""
    listed = [(item["name"].required(), item["value"]) for item in field.items()] if field.is_list else []
    for name, value in listed if field.is_list else field.entries().items():
        if name == "cloud-provider":
            value.skip()
            manifest.note(
                "the flag cloud-provider is left out: for OpenStack's cloud controller, set "
                "capo_cluster_kubernetes.cloud_controller"
            )
        else:
            yield name, value


def node_settings(manifest: Manifest, config: Field) -> Options:
    """A pool's labels and taints."""
    settings: Options = {}
    for section in ("initConfiguration", "joinConfiguration"):
        node = config[section]["nodeRegistration"]
        node.skip("name", "criSocket")
        for name, value in _flags(manifest, node["kubeletExtraArgs"]):
            if name in ("provider-id", "node-ip"):  # the collection sets both
                value.skip()
            elif name == "node-labels":
                with manifest.optional(value):
                    labels = dict(pair.partition("=")[::2] for pair in value.texts())
                    check(value, NodeSettings, labels=labels)
                    settings |= options(labels=labels)
            else:
                manifest.warn(value, f"the kubelet's flag {name} is left out: see kubeadm_config in the manual")
        if taints := node["taints"]:
            with manifest.optional(taints):
                texts = [_taint(item) for item in taints.items()]
                check(taints, NodeSettings, taints=texts)
                settings["taints"] = texts
    return settings


def _taint(field: Field) -> str:
    pair = "=".join(filter(None, (field["key"].required(), field["value"].text())))
    return f"{pair}:{field['effect'].required()}"
