# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A cluster definition under construction, and the rules that hold whichever format it came from."""

from __future__ import annotations

import hashlib
import operator
import re
from dataclasses import dataclass, field
from typing import Any

from .errors import ManifestError
from .fields import Field, origin
from .manifest import Manifest

Options = dict[str, Any]
Reference = str | Options

_MAX_MACHINE_NAME = 63
_SHARED_OPTIONS = ("image", "flavor", "key_name", "provider_id_style")
_NOVA_METADATA_KEY = re.compile(r"[A-Za-z0-9_:. -]{1,255}")


def options(**given: Any) -> Options:
    """Only what is set: to the role, an empty list means "none" and not "inherit"."""
    return {key: value for key, value in given.items() if value not in (None, "", [], {})}


def metadata(manifest: Manifest, entries: dict[str, Field]) -> dict[str, str]:
    kept = {}
    for key, value in entries.items():
        if _NOVA_METADATA_KEY.fullmatch(key):
            kept[key] = value.verbatim() or ""
        else:
            manifest.warn(value, f"Nova does not take {key} as a metadata key, so it is left out")
    return kept


def rollout(surge: Field, unavailable: Field) -> Options:
    limits = options(max_surge=_share(surge), max_unavailable=_share(unavailable))
    return limits if any(limits.values()) else {}  # the role refuses limits that let nothing move


def _share(limit: Field) -> int | str | None:
    percent = re.fullmatch(r"([0-9]{1,4}) ?%", limit.text() or "")
    if percent:
        return f"{min(int(percent[1]), 100)}%" if int(percent[1]) else 0
    return limit.count(0) if limit else None


@dataclass
class Definition:
    manifest: Manifest
    name: str
    connection: Options = field(default_factory=dict)
    ssh_public_key: str | None = None
    tags: list[str] = field(default_factory=list)
    network: Options = field(default_factory=dict)
    api: Options = field(default_factory=dict)
    security: Options = field(default_factory=dict)
    bastion: Options = field(default_factory=dict)
    pools: list[Options] = field(default_factory=list)
    kubernetes: Options = field(default_factory=dict)
    ssh_user: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", self.name):
            raise ManifestError(f"{self.name!r} cannot name a cluster: use letters, digits, dots, dashes, underscores")

    @property
    def control_plane_size(self) -> int:
        return sum(pool["size"] for pool in self.pools if pool["role"] == "control_plane")

    @property
    def cidrs(self) -> list[str]:
        """Of the network that is made."""
        given = self.network.get("cidr", [])
        return given if isinstance(given, list) else [given]

    @property
    def subnet_names(self) -> list[str]:
        """One for each of `cidrs`."""
        return [f"{self.name}-ipv{6 if ':' in cidr else 4}" for cidr in self.cidrs]

    @property
    def has_network(self) -> bool:
        return bool(self.network.keys() & {"cidr", "network", "subnets"})

    def add_pool(self, source: Field, name: str, role: str, size: int, template: Options, **rest: Any) -> Options:
        if "server_group" in template:
            rest["policy"] = "none"
        for key, within in (("min_size", operator.ge), ("max_size", operator.le)):
            if rest.get(key) is not None and not within(size, rest[key]):
                self.manifest.warn(origin(rest.pop(key)), f"is left out: it rules out the pool's size, {size}")
        name = self._pool_name(source, name, max(size, rest.get("max_size") or 0))
        self.pools.append(options(name=source.sourced(name), role=role, size=size, **rest, template=template))
        return self.pools[-1]

    def connect(self, source: Field, option: str) -> None:
        """One cluster has one connection, which the first object to name it decides."""
        value = source.text()
        if value and self.connection.setdefault(option, value) != value:
            self.manifest.warn(source, f"is left out: the whole cluster uses {self.connection[option]}")

    def as_options(self, machine_defaults: Options | None = None) -> Options:
        """The role's variables, without their prefix."""
        given = options(
            name=self.name,
            connection=self.connection,
            ssh_public_key=self.ssh_public_key,
            ssh_user=self.ssh_user,
            tags=self.tags,
            machine_defaults=machine_defaults,
            network=self.network,
            api=self.api,
            security=self.security,
            bastion=self.bastion,
            kubernetes=self.kubernetes,
        )
        return given | {"pools": sorted(self.pools, key=lambda pool: pool["role"] != "control_plane")}

    def variables(self) -> Options:
        """The last step: what all machines share moves to their defaults."""
        self._warn_of_gaps()
        return self.as_options(self._take_shared_options())

    def machines(self) -> dict[str, Options]:
        templates = {pool["name"]: pool.get("template", {}) for pool in self.pools}
        return templates | options(bastion=self.bastion)

    def _pool_name(self, source: Field, original: str, size: int) -> str:
        # The cluster's name is put in front again when machines are named.
        wanted = original.removeprefix(f"{self.name}-")
        name = re.sub(r"[^A-Za-z0-9._-]+", "-", wanted).lstrip("._-") or "pool"
        room = _MAX_MACHINE_NAME - len(f"{self.name}--{max(size, 99)}")
        if len(name) > room or name == "bastion" or any(pool["name"] == name for pool in self.pools):
            if room < 6:
                raise source.refusal(f"the cluster name {self.name} leaves no room for machine names: shorten it")
            name = f"{name[: room - 5].rstrip('._-')}-{hashlib.sha256(source.owner.encode()).hexdigest()[:4]}"
        if name != wanted:
            self.manifest.note(f"{source.owner}: its name is too long, taken or not allowed, so its pool is {name}")
        return name

    def _take_shared_options(self) -> Options:
        machines = list(self.machines().values())
        shared = {}
        for key in _SHARED_OPTIONS if len(machines) > 1 else ():
            value = machines[0].get(key)
            if value is not None and all(machine.get(key) == value for machine in machines):
                shared[key] = value
                for machine in machines:
                    del machine[key]
        for pool in self.pools:
            if not pool.get("template"):
                pool.pop("template", None)
        return shared

    def _warn_of_gaps(self) -> None:
        note = self.manifest.note
        if not self.pools:
            note("the file describes no machines: add pools to capo_cluster_pools")
        for name, machine in self.machines().items():
            for key in ("image", "flavor"):
                if key not in machine:
                    note(f"{name} has no {key}: set one before building")
            ports = machine.get("networks", []) + machine.get("ports", [])
            if not self.has_network and not any(port.keys() & {"network", "subnets", "fixed_ips"} for port in ports):
                note(f"{name} has no network: set cidr or network in capo_cluster_network before building")
        if not self.has_network and any(self.api.get(key) for key in ("load_balancer", "floating_ip", "fixed_ip")):
            note("the API has no network: set cidr or network in capo_cluster_network before building")
        if self.control_plane_size > 1 and not self.api.get("load_balancer") and not self.kubernetes:
            note("with no load balancer, the API gets a reserved address that the control plane must hold (kube-vip)")
