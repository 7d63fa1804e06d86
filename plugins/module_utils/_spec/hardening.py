# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The keys that harden a cluster. An omitted one keeps what the cluster has."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from .._model.hardening import AUDIT, ENCRYPTION, PRIVILEGED, Hardening
from .access import MOST_GRANTS, GrantSpec, OidcSpec
from .addons import LEVELS
from .fields import Fields, is_false, to_choice, to_flag
from .options import FLAG, Spec, Type, mapping, mappings, option, scalar

_AUDIT_LEVELS = ("None", "Metadata", "Request", "RequestResponse")
_OIDC = mapping(OidcSpec)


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
class HardeningSpec(Spec):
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
