#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: os_capo_kubernetes
short_description: Install, upgrade, verify, back up and restore Kubernetes on a cluster's machines
version_added: 0.2.0
description:
  - Runs on the controller, and works on many machines at once over SSH, through the cluster's bastion.
  - The machines must stand, and M(capo.infra.os_capo_cluster) must have been given C(kubernetes). The playbook
    C(capo.infra.cluster) sees to both.
  - It runs C(kubeadm init) only if every control-plane machine answers and holds no Kubernetes or etcd data.
  - It takes a member out of etcd only if the others hold a quorum.
  - It takes a whole cluster definition, as M(capo.infra.os_capo_plan) does.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._options.os_capo_kubernetes
requirements:
  - OpenSSH's client
  - rclone and age, for backups in a store
  - Helm 3.13 or newer, for an add-on that is a chart
attributes:
  check_mode:
    support: partial
    details:
      - It checks its options and does nothing. M(capo.infra.os_capo_plan) says what each node would get.
  diff_mode:
    support: full
    details:
      - One line for each change to a node or an add-on.
seealso:
  - module: capo.infra.os_capo_plan
  - module: capo.infra.kube_node
"""

EXAMPLES = r"""
- name: Write the kubeconfig of a cluster
  capo.infra.os_capo_kubernetes:
    cloud: mycloud
    name: demo
    ssh_user: ubuntu
    kubernetes: {version: 1.36.4}
    kubeconfig_dest: demo.yaml
    actions: [kubeconfig]
"""

RETURN = r"""
kubeconfig:
  description: The path at which the admin's kubeconfig is kept.
  type: str
  returned: success, but not in check mode
backup:
  description:
    - The archive's C(path), and what its C(backup.json) says, such as C(version), C(created) and C(revision).
    - C(earlier) is the new name of the backup that stood at that path, or null.
    - With C(backups), C(name) is its name in the store and C(stored) its whole place. C(path) is then null, unless
      C(backup_path) was written too.
  type: dict
  returned: success, with the action V(backup) or V(store)
checks:
  description:
    - One entry for each check that passed, and one for each fault. The module succeeds either way, and the playbook
      C(capo.infra.verify) fails on any fault.
  type: list
  elements: dict
  returned: success, with the action V(verify)
  contains:
    name:
      description: The check, such as V(dns).
      type: str
    passed:
      description: Whether it holds.
      type: bool
    subject:
      description: The machine, component or add-on that is at fault, or null.
      type: str
    detail:
      description: What holds, or what is wrong.
      type: str
advice:
  description: The benchmarks' checks that do not hold and are not claimed, each with C(name), C(wants) and C(detail).
  type: list
  elements: dict
  returned: success, with the action V(verify)
login:
  description: The C(user), the C(path) of their kubeconfig, and the time C(until) which it holds.
  type: dict
  returned: success, with the action V(login)
events:
  description: What was done, each with C(action), C(kind), C(name), C(reason) and C(time).
  type: list
  elements: dict
  returned: always
pending:
  description: The requests to the cloud that a failed call did not get to.
  type: list
  elements: dict
  returned: always
api_requests:
  description: For each service that was asked, the number of requests C(made), and how many of them C(failed).
  type: dict
  returned: always
problems:
  description: Every fault that was found, each after the path of its option if it has one.
  type: list
  elements: str
  returned: when the call is refused
"""

from ..module_utils._edge.module import run_module
from ..module_utils._jobs.kubernetes import KUBERNETES


def main() -> None:
    run_module(KUBERNETES)


if __name__ == "__main__":
    main()
