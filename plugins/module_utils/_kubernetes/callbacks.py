# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What work on the nodes needs from whoever runs it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Callbacks:
    console: Callable[[str], str]  # by server id; empty where the cloud shows none
    is_gone: Callable[[str], bool]  # by server id, as Nova itself says
    balance: Callable[[Collection[str], bool], None]  # whether the API's balancer, if any, sends to these machines
    offer: Callable[[Collection[str], bool], None]  # whether these machines are members of their pools' balancers
    note_initialised: Callable[[str], None]  # with the cluster's identity
    note_keys: Callable[[Collection[str], str], None]  # on these servers, which ssh_authorized_keys they have
    guard: Callable[[], None]  # raises once the run may do nothing more
    record: Callable[[str, str, str, str], None]  # of a change: an action, a kind, a name and what was done
    log: Callable[[str], None]
    warn: Callable[[str], None]
