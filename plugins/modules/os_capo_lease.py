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
  - Where the quota has no room for that group, the lease is a tag on the cluster's control-plane group.
  - Use this module to keep other runs out over several tasks, and give each task the same O(run_id).
  - A lease is renewed while a module of its run is at work. Another run may take it 45 seconds after the last
    renewal, so a killed run blocks nobody for long.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._options.os_capo_lease
attributes:
  check_mode:
    support: full
    details:
      - Says whether the lease would be taken or released, without waiting.
  diff_mode:
    support: none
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
run_id:
  description: O(run_id), for the tasks that follow.
  type: str
  returned: success
  version_added: 0.2.0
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
