# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Puts the API servers' policies in force, and encrypts or decrypts the Secrets."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping

from ..._model.hardening import ENCRYPTED, NONE, POLICIES
from ..._model.host_settings import CHANGING
from ..._node import policies
from ..._node.policies import ENCRYPTION_FILE, IDENTITY, encryption_with
from ..cluster import Machine
from ..encryption import Provider, alone, known_key, reading, writing
from ..kubeadm.hardening import PATHS, policy_texts
from ..kubeadm.recorded_settings import note, policy_notes, recorded
from ..session import NodeFailure, doing, on_each
from .call import PhaseCall
from .restart import restart_with


def apply_policies(call: PhaseCall, key_name: str | None = None) -> None:
    """With `key_name`, the Secrets move to a new key of that name. Each step can be repeated after a kill."""
    session, cluster, plane = call.session, call.cluster, call.session.control_plane
    paths = {PATHS[each] for each in cluster.spec.policy_files(cluster.hardening)}
    held = dict(zip(plane, on_each(plane, lambda each: _files_of(call, each, paths)), strict=True))
    files = {path: text for path, text in policy_texts(cluster.hardening).items() if path in paths}
    wanted = policy_notes(cluster)
    with doing(call.control.machine, "noting the cluster's settings"):
        moves = ENCRYPTION_FILE in paths and (
            key_name or recorded(call.control).get(ENCRYPTED, NONE) != wanted[ENCRYPTED]
        )
        note(call.control, {POLICIES: CHANGING} | ({ENCRYPTED: CHANGING} if moves else {}))
    if moves:
        providers = {each: json.loads(held[each][ENCRYPTION_FILE])["resources"][0]["providers"] for each in plane}
        _move_secrets(call, providers, _target(call, providers, key_name), files)
    for machine in plane:
        restart_with(call, machine, "restarting with its policies", files)
    with doing(call.control.machine, "noting the cluster's settings"):
        note(call.control, wanted)
    session.record("update", "kubernetes", cluster.name, "its policies are in force")


def _files_of(call: PhaseCall, machine: Machine, paths: set[str]) -> dict[str, str]:
    with doing(machine, "reading its policies"):
        held = call.session.connect(machine).remote.call(policies.in_use)
    if lacking := sorted(paths - held.keys()):
        raise NodeFailure(
            f"The API server of {machine.name} does not read {lacking[0]}. Replace that machine in a roll."
        )
    return held


def _target(call: PhaseCall, providers: Mapping[Machine, list[Provider]], name: str | None) -> Provider:
    if not call.cluster.hardening.encrypt_secrets:
        return IDENTITY
    if known := known_key(list(providers.values()), name):
        return known
    return call.session.run(call.control.machine, "making a key", policies.new_key, name=name or secrets.token_hex(4))


def _move_secrets(
    call: PhaseCall, providers: Mapping[Machine, list[Provider]], target: Provider, files: Mapping[str, str]
) -> None:
    session = call.session
    for machine, held in providers.items():
        readable = {ENCRYPTION_FILE: encryption_with(reading(held, target))}
        if len(providers) > 1:
            restart_with(call, machine, "restarting to read with the new key", {**files, **readable})
        else:  # no other API server writes, but the file that a failed restart goes back to must have the key
            session.run(machine, "storing the new key", policies.write_files, files=readable)
    for machine, held in providers.items():
        writable = {ENCRYPTION_FILE: encryption_with(writing(held, target))}
        restart_with(call, machine, "restarting to write with the new key", {**files, **writable})
    control = call.control
    server = call.cluster.api_of(control.machine)
    count = session.run(control.machine, "writing every Secret anew", policies.rewrite_secrets, server=server)
    session.record("update", "kubernetes", call.cluster.name, f"{count} Secrets are written anew")
    session.log("dropping etcd's earlier values")
    with doing(control.machine, "dropping etcd's earlier values"):
        control.patiently(control.etcd.forget_history)
    for machine in providers:
        session.run(machine, "deleting kubeadm's copies of etcd", policies.drop_copies_of_etcd)
        restart_with(call, machine, "restarting without the old key", {ENCRYPTION_FILE: encryption_with(alone(target))})
