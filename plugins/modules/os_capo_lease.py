#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: os_capo_lease
short_description: Hold or release a cluster's lease across tasks
version_added: 0.1.0
description:
  - Only one run writes to a cluster at a time. Its lease is a security group named C(capo-lease-<cluster>), which the
    other modules take and release by themselves.
  - Use this module to keep other runs out over several tasks, and give each task the same O(run_id).
  - A lease is renewed while a module of its run is at work, or with O(keep_alive) while the playbook runs. Another run
    may take it 45 seconds after the last renewal, so a killed run blocks nobody for long.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
attributes:
  check_mode:
    support: full
    details:
      - Says whether the lease would be taken or released, without waiting.
  diff_mode:
    support: none
options:
  cluster:
    description: Required. The cluster's name. The cluster need not exist.
    type: str
  run_id:
    description: Required. Text that is unique to this run.
    type: raw
  state:
    description:
      - V(present), the default, takes the lease, and waits while another run holds it.
      - V(absent) releases this run's lease. If the run has none, it waits out and removes a dead run's lease, and
        leaves a live one alone.
    type: raw
  keep_alive:
    description:
      - Boolean, V(false) by default. Also renew the lease during other tasks, such as a long drain.
      - A process on the controller does that until the lease is released or the playbook ends, in whatever way.
      - The task must run on the controller, with Ansible's own Python and no C(become). Otherwise it warns.
    type: raw
  timeout:
    description: Integer, 1 to 86400. Seconds to wait, V(1800) by default.
    type: raw
seealso:
  - module: capo.infra.os_capo_cluster
  - module: capo.infra.os_server_group
"""

EXAMPLES = r"""
- name: Name this run
  ansible.builtin.set_fact:
    this_run: "{{ now().isoformat() }}-{{ 1000000 | random }}"

- name: Change the cluster demo with no other run in between
  module_defaults:
    group/capo.infra.openstack:
      cloud: mycloud
  block:
    - name: Take the lease
      capo.infra.os_capo_lease:
        cluster: demo
        run_id: "{{ this_run }}"
        keep_alive: true

    - name: Protect the cluster
      capo.infra.os_capo_cluster:
        name: demo
        protected: true
        run_id: "{{ this_run }}"
  always:
    - name: Release the lease
      capo.infra.os_capo_lease:
        cluster: demo
        run_id: "{{ this_run }}"
        state: absent
"""

RETURN = r"""
waited:
  description: Whether another run's lease was met, so that the cluster may have changed meanwhile.
  type: bool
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
from ..module_utils._jobs.lease import LEASE


def main() -> None:
    run_module(LEASE)


if __name__ == "__main__":
    main()
