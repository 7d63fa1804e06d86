# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A whole cluster definition, and how it splits into the arguments of the modules that build it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from .cluster import ClusterSpec
from .fields import Fields, repeated, to_choice, to_label, to_text, without_blanks
from .kubernetes import PodNetworkSpec
from .machine import MachineSpec
from .nodes import NodeSettings
from .options import AS_IT_IS, FLAG, Option, Spec, Type, any_mapping, choice, integer, option, scalar, switch_or
from .pool import BASTION_OPTIONS, LARGEST_POOL, AutoscaleSpec, PoolSpec
from .rules import NODE_ROLES

MOST_POOLS = 500
MOST_MACHINES = 5000  # as many nodes as Kubernetes supports
CLUSTER_NAME = Option(
    scalar(to_label),
    (
        "The cluster's name, of letters, digits, dots, dashes and underscores. It is the cluster's identity within "
        "the project, and starts the name of each resource.",
    ),
    required=True,
)
# The definition tells of the control plane by its pools, and says more of Kubernetes.
_DERIVED = ("control_plane_size", "control_plane_pools", "kubernetes")
CLUSTER_OPTIONS = {name: each for name, each in ClusterSpec.options().items() if name not in _DERIVED}
# A bastion is no node: it takes none of their user data, data volumes, ports or groups.
_BASTION_INHERITS = (
    *("image", "flavor", "key_name", "ssh_public_key", "root_volume", "config_drive", "metadata", "tags"),
    *("availability_zone", "provider_id_style", "ignore_drift"),
)
_MERGED = ("metadata", "root_volume", "scheduler_hints")
_KEYS = ("key_name", "ssh_public_key")
_GENERATION = replace(integer(0, 10**14 - 1), limits="")


@dataclass(frozen=True)
class _PoolEntry(Spec):
    """What a pool of a definition has beside the options of os_server_group, or in another form."""

    state: str = option(choice("present", "absent"), "V(absent) removes the pool.", default="present")
    generation: int = option(_GENERATION, "Raise it to outdate the pool's machines.", default=0)
    autoscale: AutoscaleSpec | Literal[False] | None = option(
        switch_or(AutoscaleSpec),
        "The playbook C(maintain) grows and shrinks the pool between C(min_size) and C(max_size); V(true) is enough. "
        "C(size) then holds only for a new cluster.",
    )
    template: Mapping[str, Any] | None = option(
        replace(any_mapping(), suboptions=MachineSpec.options()), "Machine options, laid over C(machine_defaults)."
    )


@dataclass(frozen=True)
class _BastionEntry(Spec):
    enabled: bool = option(FLAG, "V(false) removes the bastion.", default=True)
    generation: int = option(_GENERATION, "Raise it to outdate the bastion.", default=0)


_POOL_KEYS = PoolSpec.options() | _PoolEntry.options() | NodeSettings.options()
_POOLS = Type(
    "list",
    lambda fields, key: tuple(fields.sections(key, _POOL_KEYS, MOST_POOLS)),
    "dict",
    suboptions=_POOL_KEYS,
    limits=f"It holds at most {MOST_POOLS} pools, with {MOST_MACHINES} machines in all.",
)


@dataclass(frozen=True)
class DefinitionSpec(Spec):
    """Most values are as yet unchecked: they are read as machines' options once they are merged."""

    machine_defaults: Mapping[str, Any] | None = option(
        any_mapping(MachineSpec.options()),
        "Machine options that lie under each pool's C(template). C(metadata), C(root_volume) and C(scheduler_hints) "
        "merge by key; any other option is taken whole.",
        f"The bastion inherits only {', '.join(f'C({name})' for name in _BASTION_INHERITS)}.",
    )
    ssh_public_key: Any = option(
        replace(AS_IT_IS, name="str"), "One OpenSSH public key, for machines that are given no other key.", secret=False
    )
    image: Any = option(
        AS_IT_IS, "A reference that overrides C(image) in C(machine_defaults), but not in a pool's template."
    )
    flavor: Any = option(
        AS_IT_IS, "A reference that overrides C(flavor) in C(machine_defaults), but not in a pool's template."
    )
    bastion: Mapping[str, Any] | None = option(
        any_mapping(BASTION_OPTIONS | _BastionEntry.options()),
        "The bastion. An empty mapping makes one from the defaults. If omitted, any bastion is left alone.",
    )
    pools: tuple[Fields, ...] = option(
        _POOLS,
        "The pools. Here C(role) is V(worker) by default. A pool that has left the list is only reported; "
        "C(state=absent) removes it.",
        default=(),
    )
    pool_sizes: Mapping[str, Any] | None = option(
        any_mapping(), "Sizes by pool name, which override those in C(pools)."
    )
    generation: int | None = option(_GENERATION, "Raise it to outdate every machine. It is V(0) by default.")


DEFINITION_OPTIONS = {"name": CLUSTER_NAME} | CLUSTER_OPTIONS | DefinitionSpec.options()


@dataclass(frozen=True)
class ModuleArguments:
    """As yet unchecked. `bastion` is None where the definition is silent on it."""

    cluster: dict[str, Any]
    bastion: dict[str, Any] | None
    pools: list[dict[str, Any]]
    node_settings: dict[str, NodeSettings]  # by pool
    autoscaled: dict[str, AutoscaleSpec]


def split_definition(fields: Fields) -> ModuleArguments:
    spec, name = DefinitionSpec.read(fields), fields.raw.get("name")
    defaults = _over(without_blanks({"ssh_public_key": spec.ssh_public_key}), spec.machine_defaults or {})
    defaults = only(defaults, MachineSpec.options()) | without_blanks({"image": spec.image, "flavor": spec.flavor})
    pools = [_pool(entry, name, defaults, spec) for entry in spec.pools]
    names = [str(pool.get("name")) for pool in pools]
    _note_what_is_inherited(fields, spec, defaults)
    for twice in repeated(names):
        fields.refuse("pools", f"two pools have the name {twice!r}; each needs its own")
    for unknown in sorted(set(spec.pool_sizes or ()) - set(names)):
        fields.refuse("pool_sizes", f"there is no pool {unknown!r}; there are: {', '.join(names) or 'none'}")
    cluster: dict[str, Any] = {"name": name} | only(fields.raw, CLUSTER_OPTIONS)
    cluster["control_plane_size"] = _control_plane_size(pools)
    if fields.given("load_balancers"):
        cluster["control_plane_pools"] = [str(pool["name"]) for pool in pools if _is_control_plane(pool)]
    if installs_kubernetes(fields.raw):
        given = fields.raw.get("kubernetes")
        cluster["kubernetes"] = only(given, PodNetworkSpec.options()) if isinstance(given, Mapping) else {}
    settings = {pool: NodeSettings.read(entry) for pool, entry in zip(names, spec.pools, strict=True)}
    bastion = _bastion(fields, defaults, spec)
    return ModuleArguments(without_blanks(cluster), bastion, pools, settings, _autoscaled(fields, spec, pools))


def _autoscaled(fields: Fields, spec: DefinitionSpec, pools: list[dict[str, Any]]) -> dict[str, AutoscaleSpec]:
    found = {}
    for entry, pool in zip(spec.pools, pools, strict=True):
        if pool["state"] == "absent" or not (autoscale := _PoolEntry.read(entry).autoscale):
            continue
        found[name := str(pool.get("name"))] = autoscale
        if not installs_kubernetes(fields.raw):
            entry.refuse("autoscale", "needs capo_cluster_kubernetes")
        if _is_control_plane(pool):
            entry.refuse("autoscale", "is for workers, and not for the control plane")
        if not entry.given("max_size"):
            entry.refuse("max_size", "is required with autoscale")
        if name in (spec.pool_sizes or ()):
            fields.refuse("pool_sizes", f"the pool {name} scales by itself; change its min_size or max_size")
    return found


def _note_what_is_inherited(fields: Fields, spec: DefinitionSpec, defaults: Mapping[str, Any]) -> None:
    """So that a fault in a default is told once, under the name that was typed."""
    given = spec.machine_defaults or {}
    flat = {key for key in ("image", "flavor") if fields.given(key)} | ({"ssh_public_key"} - given.keys())
    machines = {f"pools[{each.raw.get('name') or ''}].template": each.raw.get("template") for each in spec.pools}
    for where, raw in (machines | {"bastion": spec.bastion}).items():
        own = without_blanks(raw) if isinstance(raw, Mapping) else {}
        for key, value in defaults.items():
            is_merged = key in _MERGED and isinstance(value, Mapping) and isinstance(own.get(key), Mapping)
            if is_merged:
                paths = [f"{key}.{each}" for each in value if each not in own[key]]
            else:
                paths = [] if key in own else [key]
            for each in paths:
                fields.problems.typed_as[f"{where}.{each}"] = each if key in flat else f"machine_defaults.{each}"


def installs_kubernetes(definition: Mapping[str, Any]) -> bool:
    """`definition` holds no blanks."""
    return "kubernetes" in definition or "kubernetes_version" in definition


def only(raw: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in raw.items() if key in keys}


def _over(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Lay machine options over inherited ones. A few mappings merge by key; an empty one means none."""
    overrides_key = any(key in own for key in _KEYS)
    merged = {key: value for key, value in defaults.items() if not (overrides_key and key in _KEYS)} | dict(own)
    for key in _MERGED:
        if own.get(key) and isinstance(own[key], Mapping) and isinstance(defaults.get(key), Mapping):
            merged[key] = {**defaults[key], **(own[key] if key == "metadata" else without_blanks(own[key]))}
    return merged


def _pool(fields: Fields, cluster: Any, defaults: Mapping[str, Any], definition: DefinitionSpec) -> dict[str, Any]:
    name = fields.raw.get("name")
    if _PoolEntry.options()["state"].type.read(fields, "state") == "absent":
        return {"name": name, "cluster": cluster, "state": "absent"}
    entry = _PoolEntry.read(fields)
    pool = {"name": name, "cluster": cluster, "state": "present", "role": "worker"} | only(
        fields.raw, PoolSpec.options()
    )
    if definition.pool_sizes and str(name) in definition.pool_sizes:
        pool["size"] = definition.pool_sizes[str(name)]
    if fields.raw.get("availability_zones"):
        defaults = {key: value for key, value in defaults.items() if key != "availability_zone"}
    pool["template"] = _over(defaults, entry.template or {})
    pool["generation"] = f"{entry.generation}.{definition.generation or 0}"
    return pool


def _bastion(parent: Fields, defaults: Mapping[str, Any], definition: DefinitionSpec) -> dict[str, Any] | None:
    if definition.bastion is None:
        return None
    cluster = parent.raw.get("name")
    entry = _BastionEntry.read(Fields(definition.bastion, "bastion", None, parent.problems))
    if not entry.enabled:
        return {"cluster": cluster, "state": "absent"}
    bastion = _over(only(defaults, _BASTION_INHERITS), only(definition.bastion, BASTION_OPTIONS))
    bastion["generation"] = f"{entry.generation}.{definition.generation or 0}"
    network = parent.raw.get("network")
    own = without_blanks(only(network, ("network", "subnets"))) if isinstance(network, Mapping) else {}
    if any(own.values()) and not bastion.get("networks") and not bastion.get("ports"):
        # Named outright, so that a bastion can stand on the user's network with no cluster around it.
        subnets = own.get("subnets") or []
        fixed_ips = [{"subnet": subnet} for subnet in (subnets if isinstance(subnets, list) else [subnets])[:1]]
        bastion["ports"] = [{"network": own.get("network"), "fixed_ips": fixed_ips}]
    return {"cluster": cluster, "state": "present"} | bastion


def _is_control_plane(pool: Mapping[str, Any]) -> bool:
    try:
        return to_choice(pool.get("role", "worker"), NODE_ROLES) != "worker"
    except ValueError:  # the pool's own reader says so
        return False


def _control_plane_size(pools: list[dict[str, Any]]) -> int | None:
    """None where a size is blank or faulty, and so cannot be known."""
    try:
        sizes = [int(to_text(pool.get("size"))) for pool in pools if _is_control_plane(pool)]
    except ValueError:
        return None
    return sum(sizes) if all(0 <= size <= LARGEST_POOL for size in sizes) else None
