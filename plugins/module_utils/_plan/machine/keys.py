# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Key pairs for `ssh_public_key`. They belong to the user, not the project, and only their name can be a mark."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection

from ..._model.host_settings import AUTHORIZED_KEYS
from ..._model.resources import CurrentMachine
from ..._model.snapshot import Query
from ..._model.steps import Create, Delete, Send, later
from ..._spec.machine import MachineSpec
from ..._spec.references import Ref
from ..common.context import Context


def _hex(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def key_prefix(ctx: Context) -> str:
    owner = ctx.owned.owner.owner
    return f"capo-{re.sub('[^A-Za-z0-9_-]', '_', owner.lstrip('/'))}-{_hex(f'{ctx.snapshot.project_id} {owner}')}-"


def key_pair_name(ctx: Context, public_key: str) -> str:
    return key_prefix(ctx) + _hex(public_key.split()[1])


def plan_key(ctx: Context, spec: MachineSpec) -> str | None:
    """The name to boot with."""
    if spec.key_name:
        ctx.lookup.one("keypair", Ref(spec.at("key_name"), spec.key_name))
    if not spec.ssh_public_key:
        return spec.key_name
    name = key_pair_name(ctx, spec.ssh_public_key)
    if name not in ctx.keys:
        ctx.keys[name] = name
        if not any(key["name"] == name for key in ctx.snapshot.all("keypair")):
            with ctx.plan.about(None):
                create = Create({"name": name, "public_key": spec.ssh_public_key})
                ctx.keys[name] = later(ctx.plan.add("create", "keypair", name, create))
    return ctx.keys[name]


def sweep_keys(ctx: Context, leaving: Collection[str]) -> None:
    """Delete our key pairs that no server will use once these servers are gone."""
    ours = [key["name"] for key in ctx.snapshot.all("keypair") if key["name"].startswith(key_prefix(ctx))]
    unused = [name for name in ours if name not in ctx.keys]
    if not unused:
        return
    used = {each.get("key_name") for each in ctx.snapshot.read(Query("server")) if each["id"] not in leaving}
    with ctx.plan.about(None):
        for name in unused:
            if name not in used:
                ctx.plan.add("delete", "keypair", name, Delete(name), "no server uses it")


def keys_note(machine: CurrentMachine) -> str:
    """Which ssh_authorized_keys it has."""
    return machine.server.record["metadata"].get(AUTHORIZED_KEYS, "") if machine.server else ""


def plan_keys_note(ctx: Context, servers: Collection[str], note: str) -> None:
    for server in (each for each in ctx.owned.all("server") if each.id in servers):
        send = Send("POST", f"/servers/{server.id}/metadata", {"metadata": {AUTHORIZED_KEYS: note}})
        ctx.plan.add("update", "server", server.name, send, "which keys it has is noted")
