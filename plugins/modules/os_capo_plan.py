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
  - With O(kubernetes), it also reads the cluster over SSH, through one control-plane machine, and says what each node
    would get.
  - The options are the variables of the cluster role without the prefix C(capo_cluster_).
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._options.os_capo_plan
attributes:
  check_mode:
    support: full
    details:
      - The module never writes, and never reports a change.
  diff_mode:
    support: full
    details:
      - One line for each write of the plan, with the old and new values under it.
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
stages:
  description:
    - The plan in the order in which the roles carry it out. All that adds or repairs comes first, and then one batch
      after another that removes or replaces.
  type: list
  elements: dict
  returned: success
  version_added: 0.2.0
  contains:
    name:
      description: What the stage does, with the name of every machine that it takes down.
      type: str
    run_id:
      description: As RV(run_id).
      type: str
    leaving:
      description: The machines whose booted servers it deletes.
      type: list
      elements: str
    arriving:
      description: The machines that it makes, or puts through their gate.
      type: list
      elements: str
    steps:
      description: The tasks of the stage, in the form that the roles read. Their keys may change between releases.
      type: list
      elements: dict
stage_lines:
  description: The stages as numbered lines of text.
  type: list
  elements: str
  returned: success
  version_added: 0.2.0
gated:
  description: Whether the definition has Kubernetes, a kubeconfig or a hook, so that a run may take long.
  type: bool
  returned: success
  version_added: 0.2.0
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
changes:
  description:
    - The plan as a reviewer reads it, with one entry for each resource, in the order of the stages.
    - Secrets and user data are never among the values.
  type: list
  elements: dict
  returned: success
  version_added: 0.2.0
  contains:
    action:
      description: V(create), V(update), V(attach), V(detach), V(replace) or V(delete).
      type: str
    kind:
      description: The kind of resource.
      type: str
    name:
      description: The resource's name.
      type: str
    reason:
      description: Why it changes.
      type: str
    stage:
      description: The number of its stage, from 1.
      type: int
    values:
      description: Each has C(name), C(old) and C(new), as text with names in place of ids. A missing side is null.
      type: list
      elements: dict
    risk:
      description: V(destroys data), V(changes an address), or null.
      type: str
findings:
  description: A sentence for each way in which the cluster is missing, outdated, unhealthy or not as defined.
  type: list
  elements: str
  returned: success
  version_added: 0.2.0
alarms:
  description: With O(maintain), the faults that need a person. The playbook does what it can, and then fails with them.
  type: list
  elements: str
  returned: success
  version_added: 0.2.0
busy:
  description: With O(maintain), who holds the lease if the pass has stepped aside. Otherwise null.
  type: str
  returned: success
  version_added: 0.2.0
exists:
  description: Whether the project holds anything of the cluster.
  type: bool
  returned: success
  version_added: 0.2.0
holds_lease:
  description: Whether the call took the cluster's lease, as only O(in_role) makes it do.
  type: bool
  returned: success
  version_added: 0.2.0
leased:
  description: Whether another run's lease on the cluster exists, live or expired.
  type: bool
  returned: success
cluster:
  description:
    - The cluster as it stands, with the keys of RV(capo.infra.os_capo_info#module:clusters). Drift and target sizes are
      filled in from the definition.
    - With O(kubernetes), the key C(kubernetes) also has C(version), C(kubeconfig), the times C(certificates_expire)
      and C(authorities_expire), and C(etcd) with its C(members) and C(alarms). What could not be read is null, and
      C(unreadable) then says why. C(support) is null, or says that the release has left support.
    - Each machine then has C(node), which is null or holds C(name), C(ready) and C(version).
  type: dict
  returned: success
table:
  description: The cluster as it stands, as the lines of a table.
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
from ..module_utils._jobs.plan import PLAN


def main() -> None:
    run_module(PLAN)


if __name__ == "__main__":
    main()
