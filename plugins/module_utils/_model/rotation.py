# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A rotation of a cluster's keys, as its record holds one that is unfinished: see docs/stored-format.md."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum

ROTATION = "rotation"  # the key in that record
AUTHORITIES, SERVICE_ACCOUNT_KEY = "authorities", "service_account_key"
ENCRYPTION_KEY, CLOUD_CREDENTIAL = "encryption_key", "cloud_credential"
ROTATABLE = (AUTHORITIES, SERVICE_ACCOUNT_KEY, ENCRYPTION_KEY, CLOUD_CREDENTIAL)


class RotationStep(StrEnum):
    """In their order."""

    TRUST = "trust"  # the control plane accepts old and new
    SIGN = "sign"  # new tokens have the new key
    DRAIN = "drain"  # every pod starts anew
    MOVE = "move"  # every certificate is from a new authority
    DROP = "drop"  # the old ones are refused
    FINISH = "finish"  # the encryption key and the cloud's credential


@dataclass(frozen=True)
class Rotation:
    what: Sequence[str]
    id: str = ""
    step: str = RotationStep.TRUST  # the one that is unfinished
    old_credential: str = ""  # its id

    @classmethod
    def parse(cls, text: str | None) -> Rotation | None:
        return cls(**json.loads(text)) if text else None

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    @property
    def restarts_pods(self) -> bool:
        return AUTHORITIES in self.what or SERVICE_ACCOUNT_KEY in self.what

    def is_past(self, step: RotationStep) -> bool:
        order = list(map(str, RotationStep))
        return order.index(self.step) > order.index(step)
