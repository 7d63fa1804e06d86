# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The keys that harden a cluster. An omitted one keeps what the cluster has."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from .._model.hardening import (
    ADMISSION,
    AUDIT,
    AUTHENTICATION,
    ENCRYPTED,
    ENCRYPTION,
    FLAGS,
    NONE,
    POLICIES,
    POLICY_FILES,
    PRIVILEGED,
    RESERVE,
    Hardening,
)
from .._model.marks import digest
from .access import MOST_GRANTS, GrantSpec, OidcSpec
from .addons import LEVELS
from .fields import Fields, is_false, to_choice, to_flag
from .kubeadm import KubeadmSpec
from .options import FLAG, Type, mapping, mappings, option, scalar

_AUDIT_LEVELS = ("None", "Metadata", "Request", "RequestResponse")
_OIDC = mapping(OidcSpec)
# The flags with which the user gives the API server a file of their own, in place of ours.
OWN_FILE_FLAGS = {
    ENCRYPTION: ("encryption-provider-config",),
    AUDIT: ("audit-policy-file",),
    ADMISSION: ("admission-control-config-file",),
    AUTHENTICATION: ("authentication-config", "oidc-issuer-url"),
}


def _read_audit(fields: Fields, key: str) -> bool | Mapping[str, Any] | None:
    if not isinstance(fields.raw[key], Mapping):
        return fields.value(key, to_flag)
    return fields.section(key, ("policy",)).value("policy", _to_policy) or True


def _to_policy(value: Any) -> dict[str, Any]:
    rules = value.get("rules") if isinstance(value, Mapping) else None
    if not (rules and isinstance(rules, list) and all(isinstance(each, Mapping) for each in rules)):
        raise ValueError("must be an audit Policy with a list of rules; for a file's text, add the filter from_yaml")
    rules = [{**each, "level": to_choice(each.get("level") or "", _AUDIT_LEVELS)} for each in rules]
    policy = {**value, "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}
    return json.loads(json.dumps(policy, default=str))


def _read_oidc(fields: Fields, key: str) -> dict[str, Any]:
    return {} if is_false(fields.raw[key]) else asdict(_OIDC.read(fields, key))


@dataclass(frozen=True)
class HardeningSpec(KubeadmSpec):
    encrypt_secrets: bool | None = option(
        FLAG, "Whether Secrets are encrypted in etcd. It is on by default.", secret=False
    )
    audit: bool | Mapping[str, Any] | None = option(
        Type("raw", _read_audit),
        "Whether the API servers keep an audit log, or a mapping with your own C(policy). It is on by default.",
    )
    pod_security: str | None = option(
        scalar(lambda value: PRIVILEGED if is_false(value) else to_choice(value, LEVELS), choices=LEVELS),
        "The Pod Security level of each namespace that names none, but for kube-system. A new cluster has V(baseline).",
    )
    block_metadata: bool | None = option(
        FLAG, "Whether pods are kept from the cloud's metadata service. It is on for a new cluster."
    )
    reserve: bool | None = option(
        FLAG, "Whether memory, CPU and process ids are reserved for the system. It is on for a new cluster."
    )
    network_policy: bool | None = option(
        FLAG, "Whether the routed pod network enforces NetworkPolicy. It is on for a new cluster."
    )
    metrics: bool | None = option(FLAG, "Whether metrics-server runs. It is on for a new cluster.")
    oidc: Mapping[str, Any] | None = option(
        replace(_OIDC, read=_read_oidc), "An OpenID Connect issuer whose tokens log people in. V(false) ends that."
    )
    access: tuple[GrantSpec, ...] | None = option(
        mappings(GrantSpec, MOST_GRANTS), "Who has which role. An entry that leaves the list loses it."
    )

    def hardening_for(self, standing: Hardening, *, adopted: bool, rotates_authorities: bool) -> Hardening:
        """What a whole rolling update leads to. Unasked, it adds only what cannot hurt a running workload."""
        if not (adopted or standing.cis):
            unset = {key: True for key in (ENCRYPTION, AUDIT) if getattr(standing, key) is None}
            standing = replace(standing, cis=True, own_signer=True, **unset)  # type: ignore[arg-type]
        return self.over(replace(standing, own_signer=standing.own_signer or rotates_authorities))

    def over(self, standing: Hardening) -> Hardening:
        keys = ("encrypt_secrets", "audit", "pod_security", "oidc", "block_metadata", "reserve")
        return replace(standing, **{key: getattr(self, key) for key in keys if getattr(self, key) is not None})

    def _own_flag(self, file: str) -> str | None:
        return next(iter(self.flag_names("apiServer.extraArgs").intersection(OWN_FILE_FLAGS[file])), None)

    def policy_files(self, hardening: Hardening) -> list[str]:
        """Ours that the API servers read. One that is off stays, so that turning it on takes only a restart."""
        decided = (each for each in POLICY_FILES if hardening.cis or getattr(hardening, each) is not None)
        return [each for each in decided if not self._own_flag(each)]

    def hardening_notes(self, hardening: Hardening) -> dict[str, str]:
        """As the cluster's record has them once all is in force. A stored format."""
        files = self.policy_files(hardening)
        flags = [*(each for each in ("cis", "own_signer") if getattr(hardening, each)), *files]
        return {
            FLAGS: ",".join(flags) or NONE,
            RESERVE: "yes" if hardening.reserve else NONE,
            POLICIES: digest({each: getattr(hardening, each) for each in files}) if files else NONE,
        }

    def against_losing_the_key(self, record: Mapping[str, str], hardening: Hardening) -> str | None:
        if record.get(ENCRYPTED, NONE) == NONE or ENCRYPTION in self.policy_files(hardening):
            return None
        return (
            "has its own encryption-provider-config, with which the Secrets that the collection encrypted could not be "
            "read. First run rolling_update with encrypt_secrets: false, and without that flag"
        )

    @property
    def has_own_kubelet_certificates(self) -> bool:
        """Then the API servers cannot check them against the cluster's authority."""
        flags = self.flag_names("nodeRegistration.kubeletExtraArgs")
        return bool(self.last_value("KubeletConfiguration", "tlsCertFile")) or "tls-cert-file" in flags

    def check_hardening(self, fields: Fields) -> None:
        for file in POLICY_FILES:
            if getattr(self, file) and (flag := self._own_flag(file)):
                fields.refuse(file, f"cannot go with the API server's flag {flag} in kubeadm_config: give only one")
