# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""An OpenStackCluster, from v1alpha6 to v1beta2, as network, API endpoint, security and bastion."""

from __future__ import annotations

import base64
import zlib

from .capo_machine import enabled, machine_options, read_identity
from .capo_references import reference
from .definition import Definition, Options, Reference, options
from .fields import Field, origin
from .manifest import Manifest, Resource
from .tree import MAX_BYTES

_RULE_LISTS = {
    "allNodesSecurityGroupRules": None,
    "clusterNodesSecurityGroupRules": None,
    "controlPlaneNodesSecurityGroupRules": "control_plane",
    "workerNodesSecurityGroupRules": "worker",
}
_ROLES = {"controlplane": "control_plane", "worker": "worker", "bastion": "bastion"}


def read_cluster(definition: Definition, cluster: Resource) -> None:
    spec = cluster.spec
    read_identity(definition, spec)
    definition.tags = spec["tags"].texts()
    definition.network = _network(definition.manifest, spec)
    on_by_default = cluster.version.startswith("v1beta")  # since then, a section that is there is enabled
    definition.api = _api(spec, on_by_default)
    definition.security = _security(spec)
    definition.bastion = _bastion(definition, spec["bastion"], on_by_default)
    if spec["disableFloatingIP"].boolean() and definition.bastion:  # the fork's switch is for the bastion alone
        definition.bastion["floating_ip"] = False
    on = spec["managedNetwork.enablePortSecurity"]
    off = spec.first("disablePortSecurity", "managedNetwork.disablePortSecurity")
    if enabled(on, off) is False:
        definition.manifest.warn(on or off, "has no counterpart: set port_security: false on each machine's ports")


def _network(manifest: Manifest, spec: Field) -> Options:
    external = reference(spec.first("externalNetwork", "externalNetworkId"))
    isolated = enabled(spec["enableExternalNetwork"], spec["disableExternalNetwork"]) is False
    way_out = options(external_network=False if isolated else external)
    managed = spec["managedSubnets"].items()
    cidrs = spec["nodeCidr"].texts() + [subnet["cidr"].required() for subnet in managed]
    if not cidrs:
        own = options(
            network=reference(spec["network"]),
            subnets=_own_subnets(manifest, spec),
            router=reference(spec["router"]),
        )
        return own | way_out
    # Templates put one placeholder in the list, and people fill it with several servers.
    entries = [entry for holder in (spec, *managed) for entry in holder["dnsNameservers"].texts()]
    servers = [origin(entry).sourced(server) for entry in entries for server in entry.replace(",", " ").split()]
    return options(
        cidr=cidrs[0] if len(cidrs) == 1 else cidrs,
        dns_nameservers=list(dict.fromkeys(servers)),
        mtu=spec.first("networkMTU", "networkMtu", "managedNetwork.mtu").integer() or None,
        router=reference(spec["router"]),
        **way_out,
    )


def _own_subnets(manifest: Manifest, spec: Field) -> list[Reference]:
    """One of each address family at most."""
    fields = [spec["primarySubnet"], *(spec["subnets"].items() or [spec["subnet"]])]
    given = [(field, found) for field in fields if (found := reference(field))]
    kept: list[Reference] = []
    for field, subnet in given:
        families = {_family(each) for each in (*kept, subnet)}
        # An id hides its family. A bare pair is how CAPO writes dual stack.
        may_pair = families == {4, 6} or (None in families and len(given) == 2 and not spec["primarySubnet"])
        if subnet in kept:
            continue
        if kept and (len(kept) > 1 or not may_pair):
            manifest.warn(field, "is left out: a cluster has one subnet of each address family")
            continue
        if kept and None in families:
            manifest.warn(field, "is taken to be of the other address family: remove it from the result if it is not")
        kept.append(subnet)
    return kept


def _family(subnet: Reference) -> int | None:
    if isinstance(subnet, str):
        return None
    address = subnet.get("cidr") or subnet.get("gateway_ip")
    return (6 if ":" in address else 4) if address else subnet.get("ip_version")


def _is_on(section: Field, on_by_default: bool) -> bool:
    switch = section["enabled"].boolean()
    return bool(section) and on_by_default if switch is None else switch


def _api(spec: Field, on_by_default: bool) -> Options:
    balancer = spec.first("apiServer.managedLoadBalancer", "apiServerLoadBalancer")
    balanced = _is_on(balancer, on_by_default)
    floating = enabled(spec["apiServer.enableFloatingIP"], spec["disableAPIServerFloatingIP"]) is not False
    api = options(
        load_balancer=balanced,
        floating_ip=spec.first("apiServer.floatingIP", "apiServerFloatingIP").text() if floating else False,
        port=spec.first("apiServer.port", "apiServerPort").integer() or None,
    )
    if balanced or not floating:
        api |= options(fixed_ip=spec.first("apiServer.fixedIP", "apiServerFixedIP").text())
    if not balanced:
        balancer.skip()
        return api | options(vip="fixed_ip" in api or None)
    return api | options(
        additional_ports=[port.integer() for port in balancer["additionalPorts"].items()],
        allowed_cidrs=balancer.first("allowedCIDRs", "allowedCidrs").texts(),
        provider=balancer["provider"].text(),
    )


def _security(spec: Field) -> Options:
    groups = spec["managedSecurityGroups"]
    if not groups.is_mapping:
        allow_all = spec["allowAllInClusterTraffic"].boolean()
        if not groups.boolean():
            return {"managed": False}
        # Before v1beta1, Calico's rules were built in.
        return {"allow_all_in_cluster": True} if allow_all else {"cni": "calico"}
    return options(
        allow_all_in_cluster=groups["allowAllInClusterTraffic"].boolean() or None,
        rules=[_rule(item, role) for key, role in _RULE_LISTS.items() for item in groups[key].items()],
    )


def _rule(field: Field, role: str | None) -> Options:
    name, description = field["name"].text(), field["description"].text()
    rule = options(
        description=name or description,
        roles=[role] if role else None,
        direction=field["direction"].text(),
        ether_type=field["etherType"].text(),
        protocol=field["protocol"].text(),
        port_range_min=field["portRangeMin"].integer(),
        port_range_max=field["portRangeMax"].integer(),
    )
    remotes = options(
        remote_ip_prefix=field["remoteIPPrefix"].text(),
        remote_group=field["remoteGroupID"].text(),
        remote_roles=[_remote_role(item) for item in field["remoteManagedGroups"].items()],
    )
    if len(remotes) > 1:
        raise field.refusal("give only one of remoteIPPrefix, remoteGroupID and remoteManagedGroups")
    return rule | remotes


def _remote_role(field: Field) -> str:
    role = _ROLES.get(field.required().lower())
    if role is None:
        raise field.refusal(f"expected one of {', '.join(_ROLES)}")
    return role


def _bastion(definition: Definition, field: Field, on_by_default: bool) -> Options:
    if not _is_on(field, on_by_default):
        field.skip()
        return {}
    machine = machine_options(definition, field.first("spec", "instance"))
    own = options(
        availability_zone=field["availabilityZone"].text(),
        floating_ip=field["floatingIP"].text(),
        user_data=_user_data(definition.manifest, field["userData"]),
    )
    return {"enabled": True} | machine | own


def _user_data(manifest: Manifest, field: Field) -> str | None:
    """The fork's OpenStack client sends valid base64 on as it is, so the machine gets it decoded."""
    given = field.verbatim() or ""
    try:
        data = base64.b64decode(given.replace("\n", ""), validate=True)
    except ValueError:
        return given
    try:
        if data.startswith(b"\x1f\x8b"):  # cloud-init unpacks gzip; what is too long is refused later
            data = zlib.decompressobj(wbits=31).decompress(data, MAX_BYTES)
        return field.sourced(data.decode())
    except (ValueError, zlib.error):
        manifest.warn(field, "is base64 of something other than text, and is left out")
        return None
