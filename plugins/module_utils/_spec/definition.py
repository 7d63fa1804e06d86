# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Splits a whole cluster definition into the arguments of the modules that build it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .cluster import CLUSTER_OPTIONS
from .fields import Fields, to_choice, to_text, without_blanks
from .machine import MACHINE_OPTIONS
from .pool import BASTION_OPTIONS, LARGEST_POOL, POOL_OPTIONS
from .rules import NODE_ROLES

DEFINITION_OPTIONS = (
    *("name", "ssh_public_key", "machine_defaults", *CLUSTER_OPTIONS, "bastion", "pools", "generation"),
    *("image", "flavor", "pool_sizes"),
)
# A bastion is no node: it takes none of their user data, data volumes, ports or groups.
_BASTION_INHERITS = (
    *("image", "flavor", "key_name", "ssh_public_key", "root_volume", "config_drive", "metadata", "tags"),
    *("availability_zone", "provider_id_style", "ignore_drift"),
)
_MERGED = ("metadata", "root_volume", "scheduler_hints")
_KEYS = ("key_name", "ssh_public_key")


@dataclass(frozen=True)
class ModuleArguments:
    """Module arguments, as yet unchecked. `bastion` is None where the definition is silent on it."""

    cluster: dict[str, Any]
    bastion: dict[str, Any] | None
    pools: list[dict[str, Any]]


def split_definition(fields: Fields) -> ModuleArguments:
    name = fields.raw.get("name")
    defaults = _over(
        {"ssh_public_key": fields.raw["ssh_public_key"]} if fields.given("ssh_public_key") else {},
        fields.section("machine_defaults", MACHINE_OPTIONS).raw,
    )
    defaults = _only(defaults, MACHINE_OPTIONS) | _only(fields.raw, ("image", "flavor"))
    generation = fields.integer("generation", 0, 10**14 - 1) or 0
    sizes = fields.section("pool_sizes", None).raw
    known = ("name", "state", *POOL_OPTIONS)
    pools = list(fields.each("pools", known, lambda pool: _pool(pool, name, defaults, generation, sizes)) or ())
    names = [str(pool.get("name")) for pool in pools]
    for repeated in sorted({pool for pool in names if names.count(pool) > 1}):
        fields.refuse("pools", f"two pools have the name {repeated!r}; each needs its own")
    for unknown in sorted(set(sizes) - set(names)):
        fields.refuse("pool_sizes", f"there is no pool {unknown!r}; there are: {', '.join(names) or 'none'}")
    cluster: dict[str, Any] = {"name": name} | _only(fields.raw, CLUSTER_OPTIONS)
    cluster["control_plane_size"] = _control_plane_size(pools)
    return ModuleArguments(without_blanks(cluster), _bastion(fields, defaults, generation), pools)


def _only(raw: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in raw.items() if key in keys}


def _over(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Lay machine options over inherited ones. A few mappings merge by key; an empty one means none."""
    overrides_key = any(key in own for key in _KEYS)
    merged = {key: value for key, value in defaults.items() if not (overrides_key and key in _KEYS)} | dict(own)
    for key in _MERGED:
        if own.get(key) and isinstance(own[key], Mapping) and isinstance(defaults.get(key), Mapping):
            merged[key] = {**defaults[key], **(own[key] if key == "metadata" else without_blanks(own[key]))}
    return merged


def _pool(
    fields: Fields, cluster: Any, defaults: Mapping[str, Any], generation: int, sizes: Mapping[str, Any]
) -> dict[str, Any]:
    name = fields.raw.get("name")
    if fields.choice("state", ("present", "absent")) == "absent":
        return {"name": name, "cluster": cluster, "state": "absent"}
    pool = {"name": name, "cluster": cluster, "state": "present", "role": "worker"} | _only(fields.raw, POOL_OPTIONS)
    if str(name) in sizes:
        pool["size"] = sizes[str(name)]
    if fields.raw.get("availability_zones"):
        defaults = {key: value for key, value in defaults.items() if key != "availability_zone"}
    pool["template"] = _over(defaults, fields.section("template", None).raw)
    pool["generation"] = f"{fields.integer('generation', 0, 10**14 - 1) or 0}.{generation}"
    return pool


def _bastion(parent: Fields, defaults: Mapping[str, Any], generation: int) -> dict[str, Any] | None:
    if not parent.given("bastion"):
        return None
    cluster = parent.raw.get("name")
    fields = parent.section("bastion", ("enabled", *BASTION_OPTIONS))
    if fields.flag("enabled") is False:
        return {"cluster": cluster, "state": "absent"}
    bastion = _over(_only(defaults, _BASTION_INHERITS), _only(fields.raw, BASTION_OPTIONS))
    bastion["generation"] = f"{fields.integer('generation', 0, 10**14 - 1) or 0}.{generation}"
    network = parent.raw.get("network")
    own = without_blanks(_only(network, ("network", "subnets"))) if isinstance(network, Mapping) else {}
    if any(own.values()) and not bastion.get("networks") and not bastion.get("ports"):
        # Named outright, so that a bastion can stand on the user's network with no cluster around it.
        subnets = own.get("subnets") or []
        fixed_ips = [{"subnet": subnet} for subnet in (subnets if isinstance(subnets, list) else [subnets])[:1]]
        bastion["ports"] = [{"network": own.get("network"), "fixed_ips": fixed_ips}]
    return {"cluster": cluster, "state": "present"} | bastion


def _control_plane_size(pools: list[dict[str, Any]]) -> int | None:
    """None where a size is blank or faulty, and so cannot be known."""
    try:
        present = [pool for pool in pools if pool["state"] == "present"]
        sizes = [int(to_text(pool.get("size"))) for pool in present if to_choice(pool["role"], NODE_ROLES) != "worker"]
    except ValueError:
        return None
    return sum(sizes) if all(0 <= size <= LARGEST_POOL for size in sizes) else None
