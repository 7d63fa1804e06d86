#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: os_capo_instance
short_description: Manage one OpenStack machine with its ports, volumes and floating IP
version_added: 0.1.0
description:
  - Makes, repairs, replaces or removes one machine, which is a Nova server with its ports, trunks, volumes and floating
    IP.
  - In a cluster, the machine gets the cluster's network, tags and security group, and a control-plane machine joins the
    API's endpoint.
  - A server of the same name that the collection did not make is refused, not adopted.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._options.os_capo_instance
  - capo.infra._run
  - capo.infra._machine
seealso:
  - module: capo.infra.os_server_group
  - module: capo.infra.os_capo_cluster
"""

EXAMPLES = r"""
- name: Make a worker in the cluster demo
  capo.infra.os_capo_instance:
    cloud: mycloud
    cluster: demo
    name: demo-storage
    image: ubuntu-24.04
    flavor: m1.small
    ssh_public_key: "{{ lookup('ansible.builtin.file', '~/.ssh/id_ed25519.pub') }}"
    root_volume: {size: 20}
    data_volumes:
      - {name: data, size: 10, type: ssd}
    floating_ip: true
  register: storage

- name: Show its provider id
  ansible.builtin.debug:
    msg: "{{ storage.machine.provider_id }}"

- name: Make a machine outside any cluster, on a network of your own
  capo.infra.os_capo_instance:
    cloud: mycloud
    name: gateway
    image: {name: ubuntu-24.04, newest: true}
    flavor: m1.small
    ports:
      - network: office
        fixed_ips:
          - ip_address: 10.9.0.10
        allowed_address_pairs:
          - ip_address: 192.168.0.0/16

- name: Remove the worker, and its data volume too
  capo.infra.os_capo_instance:
    cloud: mycloud
    cluster: demo
    name: demo-storage
    state: absent
    purge_volumes: true
"""

RETURN = r"""
machine:
  description: The machine as it stands, or null with O(state=absent). What does not exist yet is null or empty.
  type: dict
  returned: success
  contains:
    id:
      description: The server's id.
      type: str
    name:
      description: The machine's name.
      type: str
    status:
      description: Nova's status, or V(MISSING) if there is no server.
      type: str
    healthy:
      description: Whether the server is ACTIVE and not being deleted. It says nothing of the guest.
      type: bool
    proven:
      description:
        - Whether the server has booted and has passed its gates, which are the C(after_create) hook and the wait for a
          working node, where the run that made it had them.
      type: bool
      version_added: 0.2.0
    health:
      description:
        - V(working), V(sick), V(held) for a node that is cordoned or under pressure, or V(unknown).
        - Only M(capo.infra.os_capo_plan) looks at Kubernetes for it. The other modules go by the cloud.
      type: str
      version_added: 0.2.0
    health_reason:
      description: Why it is not working, in words that go on from its name, such as V(is SHUTOFF). Otherwise null.
      type: str
      version_added: 0.2.0
    role:
      description: V(control_plane), V(worker), V(bastion) or null.
      type: str
    pool:
      description: The machine's pool, or null.
      type: str
    index:
      description: Its number in the pool, or null.
      type: int
    provider_id:
      description: What its Kubernetes node has as C(spec.providerID).
      type: str
    availability_zone:
      description: The server's zone.
      type: str
    host_id:
      description: Nova's opaque id of the host.
      type: str
    flavor:
      description: The flavor's name.
      type: str
    slot:
      description: The name that its next server gets. It differs from the name only while an adopted server stands.
      type: str
      version_added: 0.2.0
    adopted:
      description: Whether another tool made its server.
      type: bool
      version_added: 0.2.0
    image:
      description: The name of the image that it booted from, or its id if Glance no longer shows it.
      type: str
      version_added: 0.2.0
    image_id:
      description: The id of that image.
      type: str
      version_added: 0.2.0
    key_name:
      description: The key pair's name.
      type: str
    ssh_user:
      description: A bastion's login name, or null.
      type: str
    host_key:
      description: The SSH host key that the cloud holds for it, or null. A run that installs Kubernetes stores it.
      type: str
      version_added: 0.2.0
    private_ip:
      description: The address of the first port on the cluster's network, or else of the first port. IPv4 is preferred.
      type: str
    floating_ip:
      description: The floating address, or null.
      type: str
    addresses:
      description: All addresses, the internal ones first.
      type: list
      elements: dict
      contains:
        type:
          description: V(InternalIP) or V(ExternalIP).
          type: str
        address:
          description: The address.
          type: str
    ports:
      description: The ports, in order.
      type: list
      elements: dict
      contains:
        id:
          description: The port's id.
          type: str
        name:
          description: The port's name.
          type: str
        network_id:
          description: Its network's id.
          type: str
        mac_address:
          description: Its MAC address.
          type: str
        fixed_ips:
          description: Its addresses, each with C(subnet_id) and C(ip_address).
          type: list
          elements: dict
        security_groups:
          description: The ids of its groups.
          type: list
          elements: str
        trunk_id:
          description: Its trunk's id, or null.
          type: str
    volumes:
      description: The attached volumes that the collection made, by device.
      type: list
      elements: dict
      contains:
        id:
          description: The volume's id.
          type: str
        name:
          description: The volume's name.
          type: str
        machine:
          description: The name of its machine.
          type: str
        size:
          description: GiB.
          type: int
        type:
          description: The volume type.
          type: str
        availability_zone:
          description: The Cinder zone.
          type: str
        device:
          description: The device that Nova reports, or null.
          type: str
        delete_on_termination:
          description: Whether it is deleted when the machine is removed.
          type: bool
    metadata:
      description: The server's metadata, without the collection's own keys.
      type: dict
    tags:
      description: The server's tags.
      type: list
      elements: str
    needs_update:
      description: Whether only a new server can mend it, because it has drifted, or once ran and is now in ERROR.
      type: bool
    drift:
      description: The options that differ and need a new server.
      type: list
      elements: str
kept_volumes:
  description:
    - Volumes that outlived their machine or were dropped from it, each with the keys of
      RV(capo.infra.os_capo_instance#module:machine.volumes). Empty if the call had no reason to look at volumes.
  type: list
  elements: dict
  returned: success
events:
  description: The steps that were done, in the order in which they ended.
  type: list
  elements: dict
  returned: always
  contains:
    action:
      description: V(create), V(update), V(attach), V(detach), V(delete) or V(wait).
      type: str
    kind:
      description: The kind of resource, such as V(server), V(port) or V(volume).
      type: str
    name:
      description: The resource's name.
      type: str
    reason:
      description: Why the step is needed.
      type: str
    id:
      description: The resource's id, where the step knows it.
      type: str
    time:
      description: When the step began, in ISO 8601.
      type: str
    seconds:
      description: How long it took.
      type: float
pending:
  description:
    - The steps not yet done, each with C(action), C(kind), C(name) and C(reason). In check mode, the whole plan.
  type: list
  elements: dict
  returned: always
api_requests:
  description: For each service that was asked, the number of requests C(made), and how many of them C(failed).
  type: dict
  returned: always
  sample: {compute: {made: 4, failed: 0}}
problems:
  description: Every fault that was found, each after the path of its option if it has one.
  type: list
  elements: str
  returned: when the call is refused
"""

from ..module_utils._edge.module import run_module
from ..module_utils._jobs.machines import INSTANCE


def main() -> None:
    run_module(INSTANCE)


if __name__ == "__main__":
    main()
