#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: os_capo_cluster
short_description: Manage the network, security groups and API endpoint of a Kubernetes cluster on OpenStack
version_added: 0.1.0
description:
  - Keeps what a cluster's machines share, which is the network, subnets, router, security groups and API endpoint. It
    makes no machine.
  - With O(state=absent) it removes the whole cluster, B(machines and bastion included). Kept volumes stay unless
    O(purge_volumes=true). If something that is not the collection's is in the way, the call removes all else and then
    fails, naming it.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._options.os_capo_cluster
  - capo.infra._run
seealso:
  - module: capo.infra.os_server_group
  - module: capo.infra.os_bastion
  - module: capo.infra.os_capo_plan
"""

EXAMPLES = r"""
- name: Make a network and a load balancer for the cluster demo
  capo.infra.os_capo_cluster:
    cloud: mycloud
    name: demo
    network:
      cidr: 10.6.0.0/24
      external_network: public
    api:
      load_balancer: true
      allowed_cidrs: [203.0.113.0/24]
    security:
      cni: calico
      rules:
        - {description: Ingress, roles: [worker], protocol: tcp, port_range_min: 443}
  register: demo

- name: Show the API's address
  ansible.builtin.debug:
    msg: "https://{{ demo.cluster.api_address }}:{{ demo.cluster.api_port }}"

- name: Put a protected cluster on your own network, with an address for kube-vip
  capo.infra.os_capo_cluster:
    cloud: mycloud
    name: edge
    network: {network: office}
    api: {vip: true, fixed_ip: 10.9.0.20, floating_ip: false}
    protected: true

- name: Destroy the cluster demo with all its machines
  capo.infra.os_capo_cluster:
    cloud: mycloud
    name: demo
    state: absent
"""

RETURN = r"""
cluster:
  description: The cluster as it stands, or null with O(state=absent). What does not exist is null or empty.
  type: dict
  returned: success
  contains:
    name:
      description: The cluster's name.
      type: str
    location:
      description: Its project's id and its region, which tell two clusters of one name apart.
      type: str
      version_added: 0.2.0
    api_mode:
      description: V(load_balancer), V(vip), V(machine), or V(external) where an adopted endpoint is not ours.
      type: str
    api_address:
      description: The API's floating address, or else its private one.
      type: str
    api_private_address:
      description: The API's address on the cluster's network.
      type: str
    api_port:
      description: The API's port.
      type: int
    network_id:
      description: The network's id.
      type: str
    subnet_ids:
      description: The subnets' ids, IPv4 first.
      type: list
      elements: str
    router_id:
      description: The id of the router that was made or named.
      type: str
    security_group_ids:
      description: The managed groups' ids, under C(control_plane), C(worker) and C(bastion).
      type: dict
    load_balancer_id:
      description: The load balancer's id.
      type: str
    load_balancers:
      description: The API's load balancer, named V(api), and those in front of pools.
      type: list
      elements: dict
      version_added: 0.2.0
      contains:
        name:
          description: Its name in O(load_balancers).
          type: str
        id:
          description: Its id.
          type: str
        status:
          description: Octavia's provisioning status.
          type: str
        provider:
          description: Octavia's provider.
          type: str
        address:
          description: Its floating address, or else its private one.
          type: str
        private_ip:
          description: Its address on the cluster's network.
          type: str
        floating_ip:
          description: Its floating address, or null.
          type: str
        pools:
          description: The pools that it is in front of.
          type: list
          elements: str
        listeners:
          description: Each has C(port), and C(members) with C(name), C(address), C(port) and C(status).
          type: list
          elements: dict
    kubernetes:
      description:
        - Null unless the cluster is set up for Kubernetes. It holds C(network), C(pod_cidr) and C(service_cidr), and
          C(initialised), which is true once C(kubeadm init) has run.
      type: dict
      version_added: 0.2.0
    vip_port_id:
      description: The reserved port's id, where the endpoint is a VIP.
      type: str
    floating_ip_id:
      description: The id of the API's floating IP.
      type: str
    tags:
      description: The cluster's tags.
      type: list
      elements: str
    protected:
      description: Whether destroying it is refused.
      type: bool
kept_volumes:
  description: The volumes that stay, each with the keys of RV(capo.infra.os_capo_instance#module:machine.volumes).
  type: list
  elements: dict
  returned: success, with O(state=absent)
changes:
  description: What goes, each with the keys of RV(capo.infra.os_capo_plan#module:changes).
  type: list
  elements: dict
  returned: success, with O(state=absent)
  version_added: 0.2.0
location:
  description: As in RV(cluster).
  type: str
  returned: success, with O(state=absent)
  version_added: 0.2.0
leftovers:
  description: The lines of RV(summary) that name what stays.
  type: list
  elements: str
  returned: success, with O(state=absent)
  version_added: 0.2.0
summary:
  description: Lines of text that say what is still to delete, and which volumes are kept.
  type: list
  elements: str
  returned: success, with O(state=absent)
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
from ..module_utils._jobs.cluster import CLUSTER


def main() -> None:
    run_module(CLUSTER)


if __name__ == "__main__":
    main()
