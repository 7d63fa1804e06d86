# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
notes:
  - An omitted machine option leaves an existing machine as it is; an empty list means none. Tags, metadata keys,
    security groups and address pairs that others added stay.
  - A change to an option that O(ignore_drift) can name needs a new server, and is only reported until you ask for the
    replacement. Other changes are made in place. A replaced machine keeps its name, its data volumes, its floating IP
    and the ports that still fit.
options:
  image:
    description: A reference to the image. Needed to make a server.
    type: raw
  flavor:
    description: A reference to the flavor. Needed to make a server.
    type: raw
  server_group:
    description: A reference to an existing Nova server group to join.
    type: raw
  key_name:
    description: The name of a key pair of yours. Cannot go with O(ssh_public_key).
    type: raw
  ssh_public_key:
    description: One OpenSSH public key. A key pair is kept for it as long as a server uses it.
    type: raw
  user_data:
    description: Plain text, not Base64, of at most 49149 bytes. It is never logged or returned.
    type: raw
  user_data_placeholders:
    description: Boolean, V(false) by default. Fill in C(@name@), C(@index@) and C(@api_address@) in O(user_data).
    type: raw
  metadata:
    description:
      - A mapping of up to 60 keys for the server's metadata. Values become text. Keys that start with C(capo:) are
        refused.
    type: raw
  tags:
    description:
      - A list of tags for the server, its ports, trunks and floating IP, beside the cluster's. Each has at most 60
        characters, and no slash or comma.
    type: raw
  config_drive:
    description: Boolean. Whether the server gets a config drive. By default the cloud decides.
    type: raw
  availability_zone:
    description: The name of the Nova zone. By default Nova chooses, and a replaced machine stays in its zone.
    type: raw
  scheduler_hints:
    description: A mapping of hints for Nova's scheduler. For C(group), use O(server_group).
    type: raw
  root_volume:
    description: A mapping. Boot from a volume named C(<machine>-root), and not from the flavor's disk.
    type: raw
    suboptions:
      size:
        description:
          - GiB. A larger size extends the volume in place; a smaller one needs a replacement. V(0) means no root
            volume.
        type: int
        required: true
      type:
        description: The volume type's name or id. By default Cinder chooses.
        type: str
      availability_zone:
        description:
          - The Cinder zone. By default the machine's zone if Cinder has one of that name, or else Cinder's choice.
            V(machine) insists on the machine's zone.
        type: str
      delete_on_termination:
        description:
          - Whether the volume goes with its server; V(true) for a new one. A kept one, or one with snapshots, is
            renamed and never booted again.
        type: bool
  data_volumes:
    description:
      - A list of up to 25 mappings, one for each volume, attached in this order. A volume dropped from the list is
        detached and kept.
    type: raw
    suboptions:
      name:
        description: The volume is named C(<machine>-<name>). V(root) is refused.
        type: str
        required: true
      size:
        description: GiB. A volume can grow but not shrink. V(0) counts as not listed.
        type: int
        required: true
      type:
        description: The volume type's name or id. An existing volume keeps its type.
        type: str
      availability_zone:
        description:
          - The Cinder zone. By default the machine's zone if Cinder has one of that name, or else Cinder's choice.
            V(machine) insists on the machine's zone.
        type: str
      delete_on_termination:
        description: Whether the volume is deleted when the machine is removed. It always outlives a replacement.
        type: bool
        default: false
  networks:
    description:
      - A list of mappings. The machine gets a port for each network that an entry matches, or for each subnet if the
        entry names subnets.
      - With neither O(networks) nor O(ports), a new machine gets one port on its cluster's network.
    type: raw
    suboptions:
      network:
        description: A reference. Needed unless C(subnets) is given.
        type: raw
      subnets:
        description: References to subnets.
        type: list
        elements: raw
      fixed_ip:
        description: The port's address. It must lie in just one of the matched subnets.
        type: str
      pod_network:
        description: Whether the port gets O(pod_cidrs).
        type: bool
        default: false
  ports:
    description: A list of mappings, one for each port. They come after the ports of O(networks).
    type: raw
    suboptions:
      network:
        description: A reference. By default the network of the port's subnets, or else the cluster's.
        type: raw
      name_suffix:
        description: The port is named C(<machine>-<name_suffix>). By default its position, from 0.
        type: str
      description:
        description: Text that stands before the collection's mark. The two share 255 characters.
        type: str
      fixed_ips:
        description: The port's addresses. Each needs at least one of the two keys.
        type: list
        elements: dict
        suboptions:
          subnet:
            description: A reference.
            type: raw
          ip_address:
            description: The address. By default Neutron chooses.
            type: str
      security_groups:
        description: References that take the place of O(security_groups) on this port.
        type: list
        elements: raw
      allowed_address_pairs:
        description: Further addresses that the port may use.
        type: list
        elements: dict
        suboptions:
          ip_address:
            description: An address or a CIDR.
            type: str
            required: true
          mac_address:
            description: By default the port's own.
            type: str
      port_security:
        description: By default as on the network. With V(false) the port has no groups and no address pairs.
        type: bool
      trunk:
        description: Takes the place of O(trunk) on this port.
        type: bool
      vnic_type:
        description: Neutron's C(binding:vnic_type), such as V(direct).
        type: str
      mac_address:
        description: The port's MAC address. By default Neutron chooses.
        type: str
      admin_state_up:
        description: Whether the port is enabled. A new one is.
        type: bool
      host_id:
        description: Neutron's C(binding:host_id). Most clouds let only an admin set it.
        type: str
      profile:
        description: Neutron's C(binding:profile). Most clouds let only an admin set it.
        type: dict
      tags:
        description: Tags beside the machine's and the cluster's.
        type: list
        elements: str
      pod_network:
        description: Whether the port gets O(pod_cidrs).
        type: bool
        default: false
  security_groups:
    description:
      - A list of references, for every port. The managed group of the machine's role is added. With neither, a port
        gets the project's default group.
    type: raw
  trunk:
    description:
      - Boolean. Whether each port is the parent of a trunk. A new machine has none by default. A change needs a new
        server, but a trunk that was deleted is put back.
    type: raw
  pod_cidrs:
    description:
      - A list of CIDRs to allow as address pairs on the ports flagged C(pod_network), or else on the first port.
    type: raw
  access_subnet:
    description: A reference to the subnet whose address becomes the server's C(accessIPv4) or C(accessIPv6).
    type: raw
  floating_ip:
    description:
      - V(true) allocates a floating IP, V(false) removes it, and an IPv4 address attaches one that the project holds.
      - By default a new machine has none, unless it is a bastion or O(floating_network) is given.
    type: raw
  floating_network:
    description:
      - A reference to the external network to allocate from. By default the one that the port's router reaches.
    type: raw
  provider_id_style:
    description:
      - How the returned provider id is spelt. V(capo), the default, gives C(openstack:///<id>); V(gardener) gives
        C(openstack:///<region>/<id>).
    type: raw
  ignore_drift:
    description:
      - A list of options whose change never outdates the machine, out of V(image), V(flavor), V(user_data),
        V(key_name), V(ssh_public_key), V(availability_zone), V(root_volume), V(networks), V(ports), V(server_group),
        V(config_drive), V(scheduler_hints) and V(trunk).
    type: raw
"""
