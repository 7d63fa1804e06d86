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
  - capo.infra._options.os_server_group
  - capo.infra._run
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
