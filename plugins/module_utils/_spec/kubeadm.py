# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads `kubeadm_config`. A value that kubeadm takes stays as it is, since the digests of the settings are stored."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

from .fields import Fields, is_blank, is_false, to_choice, to_flag, to_text, value_at
from .kubeadm_keys import ANY, ARGUMENTS, DURATION, FLAG, KEYS, NUMBER
from .options import Spec, Type, option
from .problems import Problems, nearest

API_VERSIONS = {
    "InitConfiguration": "kubeadm.k8s.io/v1beta4",
    "JoinConfiguration": "kubeadm.k8s.io/v1beta4",
    "ClusterConfiguration": "kubeadm.k8s.io/v1beta4",
    "KubeletConfiguration": "kubelet.config.k8s.io/v1beta1",
    "KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}
_OLDER_FORMAT = "kubeadm.k8s.io/v1beta3"  # its flags are mappings, and all else that we take is the same
_OWN_TOKENS = "each join gets a token of its own"
# What the collection must know for itself, and where to set it.
_NOT_TO_BE_MERGED = {
    "kubernetesVersion": "use kubernetes.version",
    "controlPlaneEndpoint": "use api.dns_name",
    "networking.podSubnet": "use kubernetes.pod_cidr",
    "networking.serviceSubnet": "use kubernetes.service_cidr",
    "etcd.external": "etcd runs on the control plane",
    "certificatesDir": "the certificates stay where kubeadm puts them",
    "certificateKey": "the certificates cross only SSH",
    "apiServer.timeoutForControlPlane": "use timeouts.controlPlaneComponentHealthCheck in an InitConfiguration",
    "nodeRegistration.name": "a node has its machine's name",
    "nodeRegistration.taints": "use a pool's taints",
    "localAPIEndpoint": "a node has its machine's address; for the port, use api.port",
    "controlPlane": "a pool's role decides that",
    "discovery": _OWN_TOKENS,
    "bootstrapTokens": _OWN_TOKENS,
}
# These differ from machine to machine, unless they are blank or hold only addresses that any machine has.
_OF_ONE_MACHINE = re.compile(
    r"address|(b|healthzB|metricsB)indAddress|providerID|podCIDR|hostnameOverride"
    r"|nodeRegistration\.kubeletExtraArgs\.(address|node-ip|provider-id|hostname-override|pod-cidr)"
    r"|(apiServer|controllerManager|scheduler)\.extraArgs\.(advertise|bind)-address"
    r"|etcd\.local\.extraArgs\.(name|initial-cluster|.*-urls)"
)
_SHARED = "is one machine's own, and every node would get it; leave it out"
_DURATION = re.compile(r"[+-]?(0|((\d+\.?\d*|\.\d+)(ns|us|\u00b5s|ms|s|m|h))+)")


def read_documents(fields: Fields, key: str) -> tuple[dict[str, Any], ...]:
    found = (_Document(where, fields.problems).read(item) for where, item in fields.items(key))
    return tuple(filter(None, found))


@dataclass(frozen=True)
class KubeadmSpec(Spec):
    kubeadm_config: tuple[dict[str, Any], ...] = option(
        Type("list", read_documents, "dict"),
        "kubeadm, kubelet and kube-proxy documents, each merged over the collection's own of the same C(kind).",
        default=(),
    )

    def last_value(self, kind: str, path: str) -> Any:
        values = (value_at(each, path) for each in reversed(self.kubeadm_config) if each["kind"] == kind)
        return next((each for each in values if each is not None), None)

    def flag_names(self, path: str) -> set[str]:
        """Of those that any document has at that path."""
        lists = (value_at(each, path) or () for each in self.kubeadm_config)
        return {each["name"] if isinstance(each, Mapping) else each for flags in lists for each in flags}


def read_kubelet(fields: Fields, key: str) -> dict[str, Any] | None:
    """A pool's, which needs no kind."""
    if is_false(given := fields.raw[key]):
        return {}
    if not isinstance(given, Mapping) or given.get("kind", "KubeletConfiguration") != "KubeletConfiguration":
        fields.refuse(key, "must be a mapping of the kubelet's settings, such as {maxPods: 200}")
        return None
    document = _Document(fields.at(key), fields.problems).read({**given, "kind": "KubeletConfiguration"}) or {}
    return {name: value for name, value in document.items() if name != "kind" and value is not None}


class _Document:
    def __init__(self, where: str, problems: Problems) -> None:
        self._where, self._problems = where, problems

    def read(self, given: Any) -> dict[str, Any] | None:
        if not isinstance(given, Mapping) or "kind" not in given:
            hint = "; for a file's text, add the filters from_yaml_all and list" if isinstance(given, str) else ""
            self._refuse("", f"must be a mapping with a kind, which is one of {', '.join(API_VERSIONS)}{hint}")
            return None
        try:
            kind = to_choice(given["kind"], API_VERSIONS)
        except ValueError as error:
            self._refuse("", str(error))
            return None
        known = {API_VERSIONS[kind], API_VERSIONS[kind].replace(API_VERSIONS["InitConfiguration"], _OLDER_FORMAT)}
        if given.get("apiVersion") and str(given["apiVersion"]) not in known:
            self._refuse("", f"the apiVersion of a {kind} must be {API_VERSIONS[kind]}, or be left out")
        settings = {key: value for key, value in given.items() if key not in ("kind", "apiVersion")}
        return {**self._value("", settings, KEYS[kind]), "kind": kind}

    def _refuse(self, path: str, what: str) -> None:
        self._problems.add(f"{self._where}.{path}".rstrip("."), what)

    def _value(self, path: str, value: Any, kind: Any) -> Any:
        if value is None or kind == ANY:
            return value
        try:
            if isinstance(kind, dict):
                return self._mapping(path, value, kind)
            if isinstance(kind, list):
                return [self._value(f"{path}[{n}]", each, kind[0]) for n, each in enumerate(_as_list(value))]
            if kind == ARGUMENTS:
                return self._arguments(path, value)
            return _scalar(path, value, kind)
        except ValueError as error:
            self._refuse(path, str(error))
            return None

    def _mapping(self, path: str, given: Any, keys: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise ValueError("must be a mapping")
        read = {}
        for key, value in given.items():
            place = f"{path}.{key}".lstrip(".")
            if place in _NOT_TO_BE_MERGED:
                if value is not None:
                    self._refuse(place, f"cannot be set here: {_NOT_TO_BE_MERGED[place]}")
            elif kind := keys.get(key) or keys.get("*"):
                read[key] = self._value(place, value, kind)
            else:
                self._refuse(place, f"is no setting that the collection knows; {nearest(str(key), keys, 3)}")
        return read

    def _arguments(self, path: str, given: Any) -> Any:
        """They may be a mapping, kubeadm's list, or the words of a command line."""
        if isinstance(given, Mapping):
            return {self._argument(path, name, value): value for name, value in given.items()}
        read = []
        for number, entry in enumerate(given.split() if isinstance(given, str) else _as_list(given)):
            flag = entry
            if isinstance(entry, str) and (entry.startswith("-") or "=" in entry):
                name, equals, value = entry.partition("=")
                flag = {"name": name, "value": value if equals else "true"}
            if isinstance(flag, Mapping) and "name" in flag and flag.keys() <= {"name", "value"}:
                read.append({**flag, "name": self._argument(path, flag["name"], flag.get("value"))})
            else:  # not quoted: it may hold a secret
                self._refuse(f"{path}[{number}]", "must be `--name=value`, or a mapping with a name and a value")
        return read

    def _argument(self, path: str, given: Any, value: Any) -> str:
        """Returns the flag's name."""
        name = str(given).strip().lstrip("-")
        if not re.fullmatch(r"[\w.-]+", name):
            self._refuse(path, "has a name that is blank, or holds a space or `=`; give the value under `value`")
        elif isinstance(value, (Mapping, list)):
            self._refuse(f"{path}.{name}", "must be text; write a list with commas")
        elif _is_one_machines(f"{path}.{name}", value):
            self._refuse(f"{path}.{name}", _SHARED)
        return name


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [each.strip() for each in value.split(",") if each.strip()]
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _scalar(path: str, value: Any, kind: str) -> Any:
    if kind in (FLAG, NUMBER, DURATION) and is_blank(value):
        return None
    if kind == FLAG:
        return to_flag(value)
    text = value if isinstance(value, str) else to_text(value)
    if kind == NUMBER:
        if not re.fullmatch(r"-?\d+(\.\d+)?", text.strip()):
            raise ValueError(f"{value!r} is not a number")
        return float(text) if "." in text else int(text)
    if kind == DURATION and not _DURATION.fullmatch(text):
        raise ValueError(f"{value!r} is not a duration, such as 90s or 1h30m")
    if path == "nodeRegistration.criSocket" and "containerd" not in text:
        raise ValueError("is another runtime's, and the nodes run containerd; leave it out")
    if _is_one_machines(path, text):
        raise ValueError(_SHARED)
    return text


def _is_one_machines(path: str, value: Any) -> bool:
    if not _OF_ONE_MACHINE.fullmatch(path) or is_blank(value):
        return False
    return not all(_is_any_machines(each.strip()) for each in str(value).split(","))


def _is_any_machines(address: str) -> bool:
    """With or without a scheme and a port."""
    found = re.fullmatch(r"(?:\w+://)?(?:\[(.*)\]|([^:]*))(?::\d+)?/?", address)
    host = (found[1] or found[2] or "0.0.0.0") if found else address
    try:
        return ip_address(host).is_unspecified or ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or address.startswith("unix")
