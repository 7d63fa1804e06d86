# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a pool says of its Kubernetes nodes: their labels, their taints and their kubelet's settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from .fields import Fields, repeated, to_choice, to_text
from .kubeadm import read_kubelet
from .options import Spec, Type, list_of, option, scalar

DNS_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = re.compile(rf"(?=.{{1,253}}$){DNS_LABEL}(\.{DNS_LABEL})*")
LABEL_WORD = re.compile("[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?")
_WORD_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at both ends"
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


@dataclass(frozen=True)
class Taint:
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{self.value and '='}{self.value}:{self.effect}"

    @property
    def identity(self) -> str:
        return f"{self.key}:{self.effect}"

    def body(self) -> dict[str, str]:
        return {"key": self.key, "effect": self.effect} | ({"value": self.value} if self.value else {})


CONTROL_PLANE_TAINT = Taint("node-role.kubernetes.io/control-plane", "", "NoSchedule")


def to_dns_name(value: Any) -> str:
    name = to_text(value).lower().removesuffix(".")
    if not DNS_NAME.fullmatch(name):
        raise ValueError(f"{value!r} is not a DNS name, such as api.example.org")
    return name


def _to_key(value: Any) -> str:
    key = to_text(value, 317)
    prefix, slash, name = key.rpartition("/")
    if not LABEL_WORD.fullmatch(name) or (slash and not DNS_NAME.fullmatch(prefix)):
        raise ValueError(f"the key {key!r} must be {_WORD_RULE}, after an optional DNS name and '/'")
    return key


def _to_value(value: Any) -> str:
    text = "" if value is None else to_text(value)
    if text and not LABEL_WORD.fullmatch(text):
        raise ValueError(f"the value {text!r} must be {_WORD_RULE}")
    return text


def _to_taint(value: Any) -> Taint:
    """Also from a mapping, as Kubernetes itself writes one."""
    if isinstance(value, Mapping) and value.keys() <= {"key", "value", "effect"}:
        key, text, effect = value.get("key", ""), value.get("value"), value.get("effect", "")
    else:
        pair, colon, effect = to_text(value, 400).rpartition(":")
        if not colon:
            raise ValueError(f"{value!r} is not a taint, such as gpu=true:NoSchedule")
        key, text = pair.partition("=")[::2]
    return Taint(_to_key(key), _to_value(text), to_choice(effect, _EFFECTS))


def _to_labels(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a mapping, not a {type(value).__name__}")
    return {_to_key(key): _to_value(text) for key, text in value.items()}


@dataclass(frozen=True)
class NodeSettings(Spec):
    labels: Mapping[str, str] | None = option(
        Type("dict", lambda fields, key: fields.value(key, _to_labels)),
        "Labels for the pool's nodes, with C(kubernetes). They change in place, and those that others set stay.",
    )
    taints: tuple[Taint, ...] | None = option(
        list_of(scalar(_to_taint, "raw")),
        "Taints for the pool's nodes, such as V(gpu=true:NoSchedule), with C(kubernetes). They change in place, and "
        "those that others set stay. An empty list also lets pods run on a control-plane pool.",
    )
    kubelet: Mapping[str, Any] | None = option(
        Type("dict", read_kubelet),
        "Settings of a KubeletConfiguration, which are merged over the cluster's, with C(kubernetes). They change in "
        "place, and an empty mapping undoes them.",
    )

    def checked(self, fields: Fields) -> Self:
        for twice in repeated(taint.identity for taint in self.taints or ()):
            fields.refuse("taints", f"has {twice} twice")
        return self
