# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The Secret that OpenStack's cloud controller and Cinder CSI read."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Mapping
from typing import Any

from ...._model.cloud_access import CloudFacts, Credential
from ...._model.snapshot import Record
from ...._spec.cloud_controller import Sections
from ...cluster import Cluster
from ...components import SYSTEM
from ...control import Control
from ...kubeadm.config import own_destinations
from ..objects import MANAGER, Ref, read_live

SECRET, FOLDER = "cloud-config", "/etc/config"  # as upstream's charts have them
_REF = Ref("v1", "Secret", SYSTEM, SECRET)
_OVN = {"lb-method": "SOURCE_IP_PORT", "manage-security-groups": True}


def standing_secret(control: Control) -> Record | None:
    return read_live(control, [_REF]).get(_REF)


def is_anothers(secret: Record | None) -> bool:
    return bool(secret and all(each["manager"] != MANAGER for each in secret["metadata"].get("managedFields", ())))


def _text_of(secret: Record | None) -> str:
    return base64.b64decode((secret or {}).get("data", {}).get("cloud.conf", "")).decode(errors="replace")


def setting_in(secret: Record | None, key: str) -> str:
    """In one that we wrote."""
    text = "" if is_anothers(secret) else _text_of(secret)
    return json.loads(found[1]) if (found := re.search(rf'(?m)^{key} = (".*")$', text)) else ""


def has_balancers(secret: Record | None) -> bool:
    return bool(secret) and not re.search(r'(?im)^\s*enabled\s*=\s*"?false', _text_of(secret))


def credential_in(secret: Record | None) -> Credential | None:
    id_, word = (setting_in(secret, f"application-credential-{each}") for each in ("id", "secret"))
    return Credential(id_, word) if id_ and not is_anothers(secret) else None


def credential_in_use(control: Control) -> Credential | None:
    return credential_in(control.patiently(lambda: standing_secret(control)))


def sections_for(cloud: CloudFacts, credential: Credential, given: Sections) -> dict[str, dict[str, Any]]:
    login = {
        "auth-url": cloud.auth_url,
        "region": cloud.region,
        "os-endpoint-type": cloud.interface,
        "ca-file": cloud.authority and f"{FOLDER}/ca.crt",
        "tls-insecure": cloud.insecure or None,
        "application-credential-id": credential.id,
        "application-credential-secret": credential.secret,
    }
    provider = next(iter(given.get("LoadBalancer", {}).get("lb-provider") or ()), cloud.provider)
    balancers: dict[str, Any] = {"enabled": False}  # or it exits
    if provider:
        balancers = {"lb-provider": provider, "subnet-id": cloud.subnet_id, "create-monitor": True}
        balancers |= {"floating-network-id": cloud.floating_network_id, "internal-lb": cloud.is_closed or None}
        balancers |= _OVN if provider == "ovn" else {}
    ours = {"Global": login, "LoadBalancer": balancers}
    return {title: {**ours.get(title, {}), **given.get(title, {})} for title in (*ours, *given)}


def as_text(sections: Mapping[str, Mapping[str, Any]]) -> str:
    lines = []
    for title, settings in sections.items():
        lines.append(f"[{title}]")
        for key, value in settings.items():
            values = (each for each in (value if isinstance(value, list) else [value]) if each not in (None, ""))
            lines += [f"{key} = {json.dumps(each, ensure_ascii=False)}" for each in values]
    return "\n".join([*lines, ""])


def text_for_nodes(cloud: CloudFacts, given: Sections) -> str:
    """It holds no credential."""
    return as_text(
        {"Global": {"region": cloud.region}} | {key: given.get(key, {}) for key in ("Metadata", "BlockStorage")}
    )


def secret_for(cluster: Cluster, cloud: CloudFacts, credential: Credential, given: Sections) -> Record:
    files = {"cloud.conf": as_text(sections_for(cloud, credential, given)), "ca.crt": cloud.authority}
    if proxy := cluster.spec.proxy:
        files |= {"https_proxy": proxy.url, "no_proxy": ",".join([*proxy.no_proxy, *own_destinations(cluster)])}
    data = {name: base64.b64encode(text.encode()).decode() for name, text in files.items() if text}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET, "namespace": SYSTEM}, "data": data}
