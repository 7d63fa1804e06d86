#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: os_server_group
short_description: Manage a pool of OpenStack machines and their Nova server group
version_added: 0.1.0
description:
  - Keeps a pool of like machines, named C(<cluster>-<name>-<index>), and the Nova server group C(<cluster>/<name>) that
    places them. It scales the pool, repairs its members, and replaces them in batches when asked.
  - This is not C(openstack.cloud.server_group), which manages only Nova's group and no machines. Ansible redirects the
    bare name C(os_server_group) to that collection, so always write C(capo.infra.os_server_group). To use a group made
    there, name it as C(server_group) in O(template).
  - The module drains no node. The playbooks C(capo.infra.cluster) and C(capo.infra.rolling_update) do.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._run
  - capo.infra._run.machines
options:
  name:
    description: Required. The pool's name, of letters, digits, dots, dashes and underscores. V(bastion) is refused.
    type: str
  cluster:
    description: Required. The cluster's name. The cluster need not exist if O(template) names a network.
    type: str
  role:
    description:
      - V(control_plane) or V(worker). By default the role that the members have, or else V(worker). It cannot change
        later.
    type: raw
  policy:
    description:
      - V(affinity), V(anti-affinity), V(soft-affinity), V(soft-anti-affinity), or V(none) for no Nova group.
      - If omitted, an existing pool stays as it is. A new one gets V(soft-anti-affinity), but V(none) if O(role=worker)
        is given or O(template) names a group.
      - Nova cannot change a group, so a new policy outdates the members and holds for each once it is replaced.
    type: raw
  max_server_per_host:
    description:
      - Integer, V(1) for a new group. How many members may share a host. It needs O(policy=anti-affinity), and above 1
        Nova's microversion 2.64.
    type: raw
  size:
    description:
      - Integer, 0 to 1000. The number of machines. If omitted, the pool keeps its size, and a new pool is only the Nova
        group.
      - Growing fills the lowest free indexes. Shrinking takes members with no server first, then the highest indexes.
    type: raw
  min_size:
    description: Integer. A O(size) below it is refused. Nothing scales by itself.
    type: raw
  max_size:
    description: Integer. A O(size) above it is refused.
    type: raw
  availability_zones:
    description: A list of Nova zones. A new member goes where there are fewest; a member outside the list is outdated.
    type: raw
  template:
    description:
      - A mapping of machine options for each member, as M(capo.infra.os_capo_instance) describes them.
      - Its keys are C(image), C(flavor), C(server_group), C(key_name), C(ssh_public_key), C(user_data),
        C(user_data_placeholders), C(metadata), C(tags), C(config_drive), C(availability_zone), C(scheduler_hints),
        C(root_volume), C(data_volumes), C(networks), C(ports), C(security_groups), C(trunk), C(pod_cidrs),
        C(access_subnet), C(floating_ip), C(floating_network), C(provider_id_style) and C(ignore_drift).
      - A literal fixed IP, MAC address or floating address needs a pool of one with no O(max_surge).
    type: raw
  generation:
    description:
      - Integer, V(0) by default. Raise it to outdate every member built with a lower one. Two numbers joined by a dot
        count separately.
    type: raw
  replace:
    description:
      - Boolean, V(false) by default. Replace the workers that are outdated or in ERROR. Control-plane machines are
        replaced only through O(members).
    type: raw
  members:
    description: A list of the names of machines to replace, outdated or not. Each call replaces them again.
    type: raw
  max_unavailable:
    description:
      - How many workers may be down during a roll, as a number or a percentage such as V(25%), which is rounded down
        but not below 1. By default V(1), or V(0) with O(max_surge).
      - The control plane always rolls one machine at a time.
    type: raw
  max_surge:
    description:
      - How many extra workers may stand during a roll, as a number or a percentage, which is rounded up. V(0) by
        default.
    type: raw
  surge:
    description:
      - Integer. Hold this many extra workers when the call ends; V(0) removes them. It is for a roll in several calls,
        as M(capo.infra.os_capo_plan) lays one out.
    type: raw
  force:
    description:
      - Boolean, V(false) by default. Allow removing control-plane machines, or a replacement during which etcd loses
        its quorum.
    type: raw
seealso:
  - module: capo.infra.os_capo_instance
  - module: capo.infra.os_capo_cluster
"""

EXAMPLES = r"""
- name: Keep two workers in two zones
  capo.infra.os_server_group:
    cloud: mycloud
    cluster: demo
    name: worker
    role: worker
    size: 2
    policy: soft-anti-affinity
    availability_zones: [az1, az2]
    template:
      image: ubuntu-24.04
      flavor: m1.small
      ssh_public_key: "{{ lookup('ansible.builtin.file', '~/.ssh/id_ed25519.pub') }}"

- name: Shrink the pool to one, and leave all else as it is
  capo.infra.os_server_group:
    cloud: mycloud
    cluster: demo
    name: worker
    size: 1

- name: Move the pool to a new image
  capo.infra.os_server_group:
    cloud: mycloud
    cluster: demo
    name: worker
    template:
      image: ubuntu-26.04
      flavor: m1.small
      ssh_public_key: "{{ lookup('ansible.builtin.file', '~/.ssh/id_ed25519.pub') }}"
    replace: true
    max_unavailable: 25%

- name: Remove the pool
  capo.infra.os_server_group:
    cloud: mycloud
    cluster: demo
    name: worker
    state: absent
"""

RETURN = r"""
server_group:
  description: The pool as it stands, or null with O(state=absent).
  type: dict
  returned: success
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
      description: The size that was asked for, or null.
      type: int
    min_size:
      description: As given, or null.
      type: int
    max_size:
      description: As given, or null.
      type: int
    ready:
      description: How many members are healthy.
      type: int
    outdated:
      description: How many members need a replacement.
      type: int
    sharing_a_host:
      description: Under V(soft-anti-affinity), the names of members that share a host, one list for each host.
      type: list
      elements: list
    cluster:
      description: The cluster's name.
      type: str
    members:
      description: The machines by index, each with the keys of RV(capo.infra.os_capo_instance#module:machine).
      type: list
      elements: dict
    drift:
      description: Holds V(policy) while members stand in a group of an earlier policy.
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
from ..module_utils._jobs.machines import POOL


def main() -> None:
    run_module(POOL)


if __name__ == "__main__":
    main()
