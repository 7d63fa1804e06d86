# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the cloud controller and Cinder CSI have to know of the cloud."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Credential:
    id: str
    secret: str = field(repr=False)


@dataclass(frozen=True)
class CloudFacts:
    auth_url: str = ""
    region: str = ""
    interface: str = "public"
    authority: str = ""  # in PEM, where the cloud has its own
    insecure: bool = False
    subnet_id: str = ""
    floating_network_id: str = ""
    is_closed: bool = False  # the cluster has no external network
    provider: str | None = ""  # Octavia's. Empty where there is none, and None where it does not answer
    has_cinder: bool = False
    zones_agree: bool = False  # Cinder has the zone of each machine


@dataclass(frozen=True)
class SwiftLogin:
    url: str  # empty where the catalog has none
    token: str = field(repr=False)
    verify: bool | str  # the path of the cloud's authorities, or whether the system's are checked
