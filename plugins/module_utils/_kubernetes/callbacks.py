# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What work on the nodes needs from whoever runs it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from .._model.cloud_access import CloudFacts, Credential
from .._model.snapshot import Record


class CloudAccess(Protocol):
    """For the cloud controller."""

    def facts(self) -> CloudFacts:
        """What goes into its settings."""

    def accepts(self, credential: Credential) -> bool:
        """False only if Keystone itself refuses it."""

    def make_credential(self) -> Credential:
        """A restricted one."""

    def own_credentials(self) -> list[str]:
        """The ids of those that this user made for the cluster."""

    def delete_credential(self, id_: str) -> None:
        """One of those."""


@dataclass(frozen=True)
class Callbacks:
    cloud: CloudAccess
    console: Callable[[str], str]  # by server id; empty where the cloud shows none
    is_gone: Callable[[str], bool]  # by server id, as Nova itself says
    status: Callable[[str], str]  # by server id, as Nova says now
    power: Callable[[str, Record], None]  # sends that action to a machine's server
    note_ports: Callable[[Mapping[str, Mapping[str, str]]], None]  # by machine, notes for its first port
    balance: Callable[[Collection[str], bool], None]  # whether the API's balancer, if any, sends to these machines
    offer: Callable[[Collection[str], bool], None]  # whether these machines are members of their pools' balancers
    note_initialised: Callable[[str], None]  # with the cluster's identity
    note_keys: Callable[[Collection[str], str], None]  # on these servers, which ssh_authorized_keys they have
    guard: Callable[[], None]  # raises once the run may do nothing more
    record: Callable[[str, str, str, str], None]  # of a change: an action, a kind, a name and what was done
    log: Callable[[str], None]
    warn: Callable[[str], None]
