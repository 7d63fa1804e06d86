#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: os_bastion
short_description: Manage a cluster's SSH bastion on OpenStack
version_added: 0.1.0
description:
  - Keeps the machine C(<cluster>-bastion) with its security group and floating IP, and the rules that let it reach the
    nodes over SSH and the API.
  - With O(networks) or O(ports) it can stand on your own network, with no cluster around it.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._options.os_bastion
  - capo.infra._run
  - capo.infra._machine
seealso:
  - module: capo.infra.os_capo_cluster
  - module: capo.infra.os_capo_instance
"""

EXAMPLES = r"""
- name: Give the cluster demo a bastion
  capo.infra.os_bastion:
    cloud: mycloud
    cluster: demo
    image: ubuntu-24.04
    flavor: m1.small
    ssh_public_key: "{{ lookup('ansible.builtin.file', '~/.ssh/id_ed25519.pub') }}"
    ssh_user: ubuntu
    allowed_cidrs: [203.0.113.0/24]
  register: jump

- name: Save a config for ssh -F
  ansible.builtin.copy:
    content: "{{ jump.bastion.ssh_config }}"
    dest: "{{ playbook_dir }}/demo.ssh_config"
    mode: "0600"

- name: Remove the bastion
  capo.infra.os_bastion:
    cloud: mycloud
    cluster: demo
    state: absent
"""

RETURN = r"""
bastion:
  description:
    - The bastion, with the keys of RV(capo.infra.os_capo_instance#module:machine) and one more. Null with
      O(state=absent).
  type: dict
  returned: success
  contains:
    ssh_config:
      description: An OpenSSH config for the bastion, and for the nodes through it.
      type: str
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
from ..module_utils._jobs.machines import BASTION_MODULE


def main() -> None:
    run_module(BASTION_MODULE)


if __name__ == "__main__":
    main()
