# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""An OpenStackMachineSpec, from v1alpha6 to v1beta2, as machine options."""

from __future__ import annotations

from .capo_references import reference, references
from .definition import Definition, Options, metadata, options
from .fields import Field


def read_identity(definition: Definition, spec: Field) -> None:
    definition.connect(spec.first("identityRef.cloudName", "cloudName"), "cloud")
    definition.connect(spec["identityRef.region"], "region_name")
    spec.skip("identityRef")


def enabled(on: Field, off: Field) -> bool | None:
    """v1beta2 turned each disableX into enableX."""
    disabled = off.boolean()
    return on.boolean() if disabled is None else not disabled


def machine_options(definition: Definition, spec: Field) -> Options:
    manifest = definition.manifest
    read_identity(definition, spec)
    spec.skip("providerID", "instanceID")  # they name the old server
    address_pool = spec["floatingIPPoolRef"]
    if address_pool:
        manifest.warn(address_pool, "has no counterpart: each machine gets a new floating IP")
    return options(
        image=reference(spec.first("imageUUID", "image")),
        flavor=reference(spec.first("flavorID", "flavor")),
        key_name=spec["sshKeyName"].text(),
        server_group=reference(spec.first("serverGroupID", "serverGroup")),
        scheduler_hints=_scheduler_hints(spec["schedulerHintAdditionalProperties"]),
        config_drive=spec["configDrive"].boolean() or None,
        metadata=metadata(manifest, _metadata_entries(spec["serverMetadata"])),
        tags=spec["tags"].texts(),
        **_volumes(definition, spec),
        networks=[found for item in spec["networks"].items() if (found := _network(item))],
        ports=[_port(definition, item) for item in spec["ports"].items()],
        security_groups=references(spec["securityGroups"]),
        trunk=spec["trunk"].boolean() or None,
        access_subnet=spec["subnet"].text(),
        floating_ip=spec["floatingIP"].text() or bool(address_pool) or None,
    )


def _metadata_entries(field: Field) -> dict[str, Field]:
    return {item["key"].required(): item["value"] for item in field.items()} if field.is_list else field.entries()


def _scheduler_hints(field: Field) -> Options:
    hints = {}
    for item in field.items():
        value = item["value"]
        value.skip("type")
        given = options(flag=value["bool"].boolean(), number=value["number"].integer(), text=value["string"].text())
        hints[item["name"].required()] = next(iter(given.values()), "")
    return hints


def _volumes(definition: Definition, spec: Field) -> Options:
    # The easystack fork keeps every volume unless told otherwise; upstream always deletes them.
    flag = spec["deleteVolumeOnTermination"]
    delete = bool(flag.boolean()) if flag or spec["customeVolumes"] else True
    root = _volume(spec["rootVolume"], spec["rootVolume"])
    data = [
        {"name": f"custome-{index}", **volume, "delete_on_termination": delete}
        for index, item in enumerate(spec["customeVolumes"].items())
        if (volume := _volume(item, item))
    ]
    for item in spec["additionalBlockDevices"].items():
        if (item["storage.type"].text() or "").lower() == "local":
            definition.manifest.warn(item, "a local disk has no counterpart and is left out")
        elif volume := _volume(item, item["storage.volume"]):
            data.append({"name": item["name"].required(), **volume, "delete_on_termination": True})
    if root and not delete:
        root["delete_on_termination"] = False
    return {"root_volume": root, "data_volumes": data}


def _volume(sized: Field, details: Field) -> Options:
    size = sized.first("sizeGiB", "diskSize").count(0)
    if not size:
        return {}
    zone = details["availabilityZone"]
    if zone.is_mapping:
        zone_name = "machine" if (zone["from"].text() or "").lower() == "machine" else zone["name"].text()
    else:
        zone_name = zone.text()
    return options(size=size, type=details.first("type", "volumeType").text(), availability_zone=zone_name)


def _network(field: Field) -> Options:
    return options(network=reference(field), subnets=references(field["subnets"]), fixed_ip=field["fixedIP"].text())


def _port(definition: Definition, field: Field) -> Options:
    port_security = enabled(field["enablePortSecurity"], field["disablePortSecurity"])
    groups, filters, pairs = field["securityGroups"], field["securityGroupFilters"], field["allowedAddressPairs"]
    if port_security is False:
        for unused in filter(None, (groups, filters, pairs)):
            definition.manifest.warn(unused, "is left out, because the port has no port security")
        guarded = {}
    else:
        guarded = options(
            security_groups=references(groups) + references(filters),
            allowed_address_pairs=[
                options(ip_address=pair["ipAddress"].required(), mac_address=pair["macAddress"].text())
                for pair in pairs.items()
            ],
        )
    return options(
        network=reference(field["network"]),
        name_suffix=field["nameSuffix"].text(),
        description=field["description"].text(),
        fixed_ips=[
            options(subnet=reference(item["subnet"]), ip_address=item["ipAddress"].text())
            for item in field["fixedIPs"].items()
        ],
        **guarded,
        port_security=port_security,
        trunk=field["trunk"].boolean(),
        vnic_type=field["vnicType"].text(),
        mac_address=field["macAddress"].text(),
        admin_state_up=field["adminStateUp"].boolean(),
        host_id=field.first("hostID", "hostId").text(),
        profile=_profile(field["profile"]),
        tags=field["tags"].texts(),
    )


def _profile(field: Field) -> Options:
    """Free-form in v1alpha6; two switches since."""
    switches: dict[str, Options] = {"ovsHWOffload": {"capabilities": ["switchdev"]}, "trustedVF": {"trusted": True}}
    profile: Options = {}
    for key, value in field.entries().items():
        if key not in switches:
            profile[key] = value.texts() if value.is_list else value.verbatim() or ""
        elif value.boolean():
            profile |= switches[key]
    return profile
