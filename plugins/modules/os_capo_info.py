#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: os_capo_info
short_description: Describe the clusters and machines in an OpenStack project
version_added: 0.1.0
description:
  - Finds what carries the collection's mark, and returns it by cluster. It needs no definition, and so cannot see
    drift; M(capo.infra.os_capo_plan) can.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._options.os_capo_info
attributes:
  check_mode:
    support: full
    details:
      - The module never writes.
  diff_mode:
    support: N/A
    details:
      - The module changes nothing.
seealso:
  - module: capo.infra.os_capo_plan
"""

EXAMPLES = r"""
- name: Describe every cluster of the project
  capo.infra.os_capo_info:
    cloud: mycloud
  register: found

- name: Show them as tables
  ansible.builtin.debug:
    msg: "{{ found.table }}"

- name: Find the workers of the cluster demo
  capo.infra.os_capo_info:
    cloud: mycloud
    cluster: demo
    role: worker
  register: workers

- name: Show their addresses
  ansible.builtin.debug:
    msg: "{{ workers.clusters[0].machines | map(attribute='private_ip') }}"
"""

RETURN = r"""
clusters:
  description:
    - The clusters by name, each with the keys of RV(capo.infra.os_capo_cluster#module:cluster) and those below.
    - Machines of no cluster come last, in one entry whose name is null.
  type: list
  elements: dict
  returned: success
  contains:
    pools:
      description: The pools.
      type: list
      elements: dict
      contains:
        name:
          description: The pool's name.
          type: str
        id:
          description: The Nova server group's id, or null.
          type: str
        policy:
          description: The group's policy, or V(none).
          type: str
        max_server_per_host:
          description: Null unless the policy is V(anti-affinity).
          type: int
        role:
          description: The members' role.
          type: str
        size:
          description: How many members have a server.
          type: int
        target_size:
          description: Null, since the cloud does not store it.
          type: int
        min_size:
          description: Null, since the cloud does not store it.
          type: int
        max_size:
          description: Null, since the cloud does not store it.
          type: int
        ready:
          description: How many members are C(healthy), which is Nova's word alone.
          type: int
        unproven:
          description: How many of the healthy members have yet to pass their gate.
          type: int
          version_added: 0.2.0
        working:
          description: How many members have the C(health) V(working).
          type: int
          version_added: 0.2.0
        outdated:
          description: How many members need a replacement.
          type: int
        sharing_a_host:
          description: Under V(soft-anti-affinity), the names of members that share a host, one list for each host.
          type: list
          elements: list
    machines:
      description:
        - The bastion, the control plane and then the rest, each with the keys of
          RV(capo.infra.os_capo_instance#module:machine).
      type: list
      elements: dict
    bastion:
      description: The bastion's machine, or null.
      type: dict
    kept_volumes:
      description:
        - Volumes that outlived their machine or were dropped from it, each with the keys of
          RV(capo.infra.os_capo_instance#module:machine.volumes).
      type: list
      elements: dict
    faults:
      description: A sentence for each failure that the cloud shows, such as a load balancer in ERROR.
      type: list
      elements: str
    foreign_rules:
      description: The rules that others added to the cluster's security groups, each with C(group), C(rule) and C(id).
      type: list
      elements: dict
      version_added: 0.2.0
    orphans:
      description: The parts of machines that have no server.
      type: list
      elements: dict
      contains:
        kind:
          description: V(port), V(floating_ip) or V(volume).
          type: str
        id:
          description: The resource's id.
          type: str
        name:
          description: The resource's name.
          type: str
        machine:
          description: The name of its machine.
          type: str
    ssh_config:
      description: An OpenSSH config for all the machines, through the bastion if there is one.
      type: str
table:
  description: The clusters as the lines of a table.
  type: list
  elements: str
  returned: success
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
from ..module_utils._jobs.info import INFO


def main() -> None:
    run_module(INFO)


if __name__ == "__main__":
    main()
