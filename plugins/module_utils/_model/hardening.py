# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How a cluster is hardened. Each control-plane node holds this as a file: see docs/stored-format.md."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

# The API server's files, each named after the key that fills it.
ENCRYPTION, AUDIT, ADMISSION, AUTHENTICATION = "encrypt_secrets", "audit", "pod_security", "oidc"
POLICY_FILES = (ENCRYPTION, AUDIT, ADMISSION, AUTHENTICATION)
# Keys of the cluster's record of its settings. A node's record has the first two.
FLAGS, RESERVE, POLICIES, ENCRYPTED = "flags", "reserve", "policies", "encrypted"
NONE = "none"  # what a record that lacks one of them stands for
PRIVILEGED = "privileged"


@dataclass(frozen=True)
class Hardening:
    """None stands for a key that nobody has set, and that is therefore off."""

    from_the_start: bool = False  # so the built-in add-ons are on unless they are turned off
    cis: bool = False  # signed kubelets, flags and modes
    own_signer: bool = False  # the controller manager signs with a file that never holds two authorities
    encrypt_secrets: bool | None = None
    audit: bool | Mapping[str, Any] | None = None  # the mapping is the user's policy
    pod_security: str | None = None
    oidc: Mapping[str, Any] | None = None  # empty for none
    block_metadata: bool | None = None
    reserve: bool | None = None

    @classmethod
    def parse(cls, text: str) -> Hardening:
        held = json.loads(text or "{}")
        return cls(**{each.name: held[each.name] for each in fields(cls) if each.name in held})

    def __str__(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    def differences(self, other: Hardening) -> list[str]:
        """In the user's words."""
        words = {"cis": "signed kubelets, flags and modes", "own_signer": "a file for the signing authority"}
        names = [each.name for each in fields(self) if getattr(self, each.name) != getattr(other, each.name)]
        return [words.get(name, name) for name in names if name != "own_signer" or "cis" not in names]

    def for_the_host(self) -> dict[str, Any]:
        return {"block_metadata": bool(self.block_metadata)}


OF_A_NEW_CLUSTER = Hardening(
    from_the_start=True,
    cis=True,
    own_signer=True,
    encrypt_secrets=True,
    audit=True,
    pod_security="baseline",
    block_metadata=True,
    reserve=True,
)
