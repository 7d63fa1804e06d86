#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: os_capo_plan
short_description: Check a cluster definition and say what it would change
version_added: 0.1.0
description:
  - Validates a whole cluster definition, resolves its references, checks the quota, and lists the steps that would make
    the cloud match it. It writes nothing.
  - The options are the variables of the cluster role without the prefix C(capo_cluster_).
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._cluster
attributes:
  check_mode:
    support: full
    details:
      - The module never writes, and never reports a change.
  diff_mode:
    support: full
    details:
      - One line for each write of the plan.
options:
  machine_defaults:
    description:
      - A mapping of machine options, as M(capo.infra.os_capo_instance) describes them, that lie under each pool's
        C(template). C(metadata), C(root_volume) and C(scheduler_hints) merge by key; any other option is taken whole.
      - Its keys are C(image), C(flavor), C(server_group), C(key_name), C(ssh_public_key), C(user_data),
        C(user_data_placeholders), C(metadata), C(tags), C(config_drive), C(availability_zone), C(scheduler_hints),
        C(root_volume), C(data_volumes), C(networks), C(ports), C(security_groups), C(trunk), C(pod_cidrs),
        C(access_subnet), C(floating_ip), C(floating_network), C(provider_id_style) and C(ignore_drift).
      - The bastion inherits only C(image), C(flavor), C(key_name), C(ssh_public_key), C(root_volume), C(config_drive),
        C(metadata), C(tags), C(availability_zone), C(provider_id_style) and C(ignore_drift).
    type: raw
  ssh_public_key:
    description: One OpenSSH public key, for machines that are given no other key.
    type: raw
  image:
    description: A reference that overrides C(image) in O(machine_defaults), but not in a pool's template.
    type: raw
  flavor:
    description: A reference that overrides C(flavor) in O(machine_defaults), but not in a pool's template.
    type: raw
  bastion:
    description:
      - A mapping of machine options with C(allowed_cidrs), C(ssh_user) and C(generation), as in
        M(capo.infra.os_bastion).
      - An empty mapping makes a bastion from the defaults, and C(enabled=false) removes it. If omitted, any bastion is
        left alone.
    type: raw
  pools:
    description:
      - A list of mappings with C(name), C(state), C(role), C(size), C(min_size), C(max_size), C(policy),
        C(max_server_per_host), C(availability_zones), C(template), C(generation), C(max_unavailable) and C(max_surge),
        as in M(capo.infra.os_server_group).
      - C(role) is V(worker) by default. A pool that has left the list is only reported; C(state=absent) removes it.
    type: raw
  pool_sizes:
    description: A mapping from a pool's name to a size that overrides the one in O(pools).
    type: raw
  generation:
    description: Integer, V(0) by default. Raise it to outdate every machine.
    type: raw
  parts:
    description:
      - A list of what to plan, out of V(cluster), V(bastion) and V(pools). By default all three. V(bastion) alone plans
        one even if O(bastion) is omitted.
    type: raw
  only_pools:
    description: A list of the pools to plan, in which V(bastion) names the bastion. By default all.
    type: raw
  replace:
    description:
      - Boolean, V(false) by default. Plan a roll, which replaces outdated machines, the control plane included. Pools
        and a bastion that are marked absent are then left alone.
    type: raw
  replace_machines:
    description: A list of machines' names. With O(replace=true), just these are replaced, outdated or not.
    type: raw
  kubeconfig:
    description:
      - Path of the kubeconfig with which the roles drain and check nodes. The module does not read it.
      - A plan that takes down a live node is refused unless this, O(before_delete), O(after_create) or O(cloud_only) is
        given.
    type: raw
  before_delete:
    description:
      - Path of the task file that the roles run before they take nodes down. The module only notes that it is given.
    type: raw
  after_create:
    description:
      - Path of the task file that the roles run after new nodes are up. The module only notes that it is given.
    type: raw
  cloud_only:
    description: Boolean, V(false) by default. Accept that nodes are taken down with nothing drained or checked.
    type: raw
  force:
    description:
      - Boolean, V(false) by default. Allow removing control-plane machines, or a replacement during which etcd loses
        its quorum.
    type: raw
  reuse_volumes:
    description:
      - Boolean, V(false) by default. Let machines take the data volumes kept from an earlier cluster of the same name.
    type: raw
  purge_volumes:
    description: Boolean, V(false) by default. Also delete the kept volumes of machines that are removed.
    type: raw
  on_problem:
    description:
      - V(fail), the default, or V(warn), which skips the quota check and turns conflicts with the cloud into warnings.
        Faults in the options always fail.
    type: raw
  timeout:
    description: Integer, 1 to 86400. Seconds for the whole call, V(1800) by default.
    type: raw
  concurrency:
    description: Integer, 1 to 64. The most requests in flight at once, V(10) by default.
    type: raw
  run_id:
    description: Text. The run that this call belongs to, as in M(capo.infra.os_capo_lease).
    type: raw
seealso:
  - module: capo.infra.os_capo_cluster
  - module: capo.infra.os_server_group
  - module: capo.infra.os_bastion
  - module: capo.infra.os_capo_info
"""

EXAMPLES = r"""
- name: See what a cluster would take
  capo.infra.os_capo_plan:
    cloud: mycloud
    name: staging
    machine_defaults: {image: ubuntu-24.04, flavor: m1.medium}
    network: {cidr: 10.7.0.0/24, external_network: public}
    api: {load_balancer: true}
    security: {cni: cilium}
    bastion: {flavor: m1.small}
    pools:
      - name: cp
        role: control_plane
        size: 3
        availability_zones: [az1, az2, az3]
      - name: worker
        size: 2
        template:
          root_volume: {size: 20}
  register: staging

- name: Show the steps
  ansible.builtin.debug:
    msg: "{{ staging.plan_lines }}"
"""

RETURN = r"""
plan:
  description: The writes that are needed, and the waits for what is already under way.
  type: list
  elements: dict
  returned: success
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
run_id:
  description: O(run_id), or else a new id for the tasks that carry the plan out.
  type: str
  returned: success
plan_lines:
  description: The plan as lines of text.
  type: list
  elements: str
  returned: success
writes:
  description: Whether the plan holds any write.
  type: bool
  returned: success
leased:
  description: Whether another run's lease on the cluster exists, live or expired.
  type: bool
  returned: success
cluster:
  description:
    - The cluster as it stands, with the keys of RV(capo.infra.os_capo_info#module:clusters). Drift and target sizes are
      filled in from the definition.
  type: dict
  returned: success
table:
  description: The cluster as it stands, as the lines of a table.
  type: list
  elements: str
  returned: success
work:
  description: Which module calls would carry the plan out.
  type: dict
  returned: success
  contains:
    cluster:
      description: Whether M(capo.infra.os_capo_cluster) has work.
      type: bool
    bastion:
      description: Whether M(capo.infra.os_bastion) has work.
      type: bool
    replace_bastion:
      description: Whether the bastion is to be replaced.
      type: bool
    pools:
      description: The pools that have work, the control plane first and those to remove last.
      type: list
      elements: dict
      contains:
        name:
          description: The pool's name.
          type: str
        role:
          description: Its role.
          type: str
        leaving:
          description: The machines that ran and are to be removed.
          type: list
          elements: str
        arriving:
          description: The machines that are to come up, other than by this roll.
          type: list
          elements: str
        stages:
          description: One entry for each call of M(capo.infra.os_server_group). Only a roll has more than one.
          type: list
          elements: dict
          contains:
            members:
              description: The call's O(capo.infra.os_server_group#module:members).
              type: list
              elements: str
            surge:
              description: The call's O(capo.infra.os_server_group#module:surge).
              type: int
            leaving:
              description: The machines to drain before the call.
              type: list
              elements: str
            arriving:
              description: The machines to check after it.
              type: list
              elements: str
            peers:
              description: The other control-plane machines, whose health to check before a healthy one is taken down.
              type: list
              elements: str
            spare_peers:
              description: How many of the peers may be unhealthy without etcd losing its quorum.
              type: int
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
from ..module_utils._jobs.plan import PLAN


def main() -> None:
    run_module(PLAN)


if __name__ == "__main__":
    main()
