# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives machines the definition's ssh_authorized_keys. New keys come first, and old ones go only if we still get in."""

from __future__ import annotations

from collections.abc import Sequence

from ..._model.host_settings import CHANGING, note_of_keys
from ..._node import authorized_keys
from ..cluster import Machine
from ..control import Control
from ..session import NodeFailure, Session, doing, on_each
from .call import PhaseCall


def authorize_keys(call: PhaseCall) -> None:
    session, given = call.session, call.cluster.install.ssh_authorized_keys
    if given is None:
        return
    keys, note = list(given), note_of_keys(given)
    machines = [each for each in (*call.bastion, *call.machines) if each.keys_note != note]
    session.callbacks.note_keys([each.id for each in machines], CHANGING)
    on_each(machines, lambda machine: _add(session, machine, keys))
    on_each(machines, lambda each: session.run(each, "removing old keys", authorized_keys.remove_other_keys, keys=keys))
    session.callbacks.note_keys([each.id for each in machines], note)


def _add(session: Session, machine: Machine, keys: list[str]) -> None:
    port = session.run(machine, "adding keys", authorized_keys.add_keys, keys=keys)
    with doing(machine, "trying the keys that stay"):
        if port and not session.connections.is_admitted(machine.route, port):
            raise NodeFailure(
                "This run logs in only with a key that has left ssh_authorized_keys, so no key was removed. The new "
                "ones are added: run again with the private key of one that stays."
            )


def useless_keys(session: Session, control: Control, keys: Sequence[str]) -> list[str]:
    """Those with which alone a server would not admit this controller."""
    machine, remote = control.machine, control.remote
    with doing(machine, "trying the key of new servers"):
        trials = ((key, remote.ask(authorized_keys.trial, lines=[key])) for key in keys)
        return [key for key, port in trials if not session.connections.is_admitted(machine.route, port)]
