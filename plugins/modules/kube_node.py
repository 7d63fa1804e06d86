#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: kube_node
short_description: Drain, remove or wait for the Kubernetes nodes of OpenStack machines
description:
  - Does the Kubernetes side of replacing or removing a machine, using C(kubectl).
  - A node belongs to a machine if its C(spec.providerID) names the machine's server. A name alone never makes a match.
  - Outages of the API server are ridden out until O(timeout). Refused credentials end the call early.
author:
  - capo.infra contributors (@capo-infra)
requirements:
  - kubectl
  - Kubernetes 1.22 or later
attributes:
  check_mode:
    description: Can run in check mode and say what would change.
    support: full
    details:
      - Nothing is waited for but the API server.
      - A disruption budget in the way, or a machine that is not Ready, gives a warning.
  diff_mode:
    description: Returns what has changed, or would change, when run in diff mode.
    support: none
options:
  kubeconfig:
    description: Path of the kubeconfig file.
    type: path
    required: true
  context:
    description: The context to use. By default, the kubeconfig's current one.
    type: str
  kubectl:
    description: Path of the C(kubectl) program. By default it is looked for in E(PATH).
    type: path
  machines:
    description:
      - The machines, each with C(name) and C(id), the UUID of its Nova server or V(null) if it has none.
      - Other keys are ignored, so machines can be passed as the other modules of this collection return them.
    type: list
    elements: dict
    required: true
  state:
    description:
      - V(drained) cordons all the nodes, then evicts their pods as far as disruption budgets allow, and waits for them
        to stop. Data in C(emptyDir) volumes is lost. Pods of daemon sets, static pods and finished pods stay. On a node
        that is not Ready, pods are evicted but not waited for. On failure, the nodes that this call cordoned are
        uncordoned.
      - With V(drained), a machine with no node gives a warning. It is an error if the machine has a server and either
        no node of the cluster has an OpenStack provider id, or a node with the machine's name lacks that server's.
        A stale node, as O(remove_stale) defines it, does not count.
      - V(absent) deletes the Node objects, without draining them.
      - V(ready) waits until each machine has a node that is Ready. A cordoned node counts, and stays cordoned.
      - V(etcd_removable) waits, for a minute at most, until etcd's other members would hold a quorum without those of
        the machines. V(etcd_removed) then also moves the leadership away, and removes their members.
      - Both need a kubeadm cluster with etcd on its control plane, and the right to C(kubectl exec) in its pods.
        Otherwise they fail. The member of a machine with no node is known by its name, and only if it is down.
    type: str
    choices: [absent, drained, etcd_removable, etcd_removed, ready]
    default: ready
  force:
    description:
      - With O(state=drained), also evict pods that no controller would start again. Otherwise they are refused.
      - Disruption budgets still apply.
    type: bool
    default: false
  ignore_quorum:
    description: With the two states for etcd, go on although etcd would lose its quorum, or cannot be asked.
    type: bool
    default: false
    version_added: 0.2.0
  require_etcd:
    description: With V(false), those two states do nothing in a cluster that has no pods of etcd, and do not fail.
    type: bool
    default: true
    version_added: 0.2.0
  peers:
    description:
      - With O(state=etcd_removed), other machines of the cluster, in the form of O(machines).
      - The call fails unless a node belongs to a machine of either list, which shows that the kubeconfig is right.
    type: list
    elements: dict
    default: []
    version_added: 0.2.0
  remove_stale:
    description:
      - With O(state=ready), delete a node that has exactly a machine's name and another server's provider id, and is
        not Ready. An interrupted replacement leaves one behind, and it holds the name that the new node needs.
      - A kubelet that starts in time takes such a node over, old provider id included. So where the old server's id
        is known, use O(state=absent) before creating the new server.
    type: bool
    default: false
  tolerate:
    description: With O(state=ready), how many of the machines may be without a Ready node.
    type: int
    default: 0
  timeout:
    description: Seconds to wait, for all machines together. A request under way at that time is allowed to end.
    type: int
    default: 900
"""

EXAMPLES = r"""
- name: Move the work off a machine
  capo.infra.kube_node:
    kubeconfig: ~/.kube/demo
    machines:
      - name: demo-worker-0
        id: 0b1f6c1e-52d4-4f0a-9a3b-7c1d2e3f4a5b
    state: drained

- name: Wait until all of a pool but one machine is Ready
  capo.infra.kube_node:
    kubeconfig: ~/.kube/demo
    machines: "{{ workers }}"
    state: ready
    tolerate: 1
    remove_stale: true
"""

RETURN = r"""
nodes:
  description: One entry for each machine, in the order given. In check mode, as they would be.
  returned: success
  type: list
  elements: dict
  contains:
    machine:
      description: The machine's name.
      type: str
      sample: demo-worker-0
    node:
      description: The name of its node, or V(null) if it has none.
      type: str
      sample: demo-worker-0
    ready:
      description: Whether it has a node that is Ready.
      type: bool
    schedulable:
      description: Whether it has a node that is not cordoned.
      type: bool
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._kubernetes.client.api import Api
from ..module_utils._kubernetes.client.deadline import Deadline
from ..module_utils._kubernetes.client.drain import drain
from ..module_utils._kubernetes.client.errors import KubeError
from ..module_utils._kubernetes.client.kubectl import Kubectl, is_content
from ..module_utils._kubernetes.client.node_call import NodeCall
from ..module_utils._kubernetes.client.objects import MachineRef
from ..module_utils._kubernetes.client.ready import await_ready
from ..module_utils._kubernetes.client.remove import remove
from ..module_utils._kubernetes.client.stacked_etcd import guard_etcd


class _Module(AnsibleModule):
    def log(self, msg: str, log_args: Any = None) -> None:
        # The constructor sends the arguments to the system log before main() can refuse them.
        if not is_content(self.params["kubeconfig"]):
            super().log(msg, log_args)


def main() -> None:
    module = _Module(
        argument_spec={
            "kubeconfig": {"type": "path", "required": True},
            "context": {"type": "str"},
            "kubectl": {"type": "path"},
            "machines": {"type": "list", "elements": "dict", "required": True},
            "state": {
                "type": "str",
                "choices": ["absent", "drained", "etcd_removable", "etcd_removed", "ready"],
                "default": "ready",
            },
            "peers": {"type": "list", "elements": "dict", "default": []},
            "force": {"type": "bool", "default": False},
            "ignore_quorum": {"type": "bool", "default": False},
            "require_etcd": {"type": "bool", "default": True},
            "remove_stale": {"type": "bool", "default": False},
            "tolerate": {"type": "int", "default": 0},
            "timeout": {"type": "int", "default": 900},
        },
        supports_check_mode=True,
    )
    params = module.params
    call = None
    try:
        if is_content(params["kubeconfig"]):
            module.no_log_values.add(params["kubeconfig"])  # or the result would echo it
            raise KubeError("kubeconfig takes the path of a file, not its content.")
        if params["tolerate"] < 0 or params["timeout"] < 1:
            raise KubeError("tolerate must be 0 or more, and timeout 1 or more.")
        machines = [MachineRef.parse(item) for item in params["machines"]]
        kubectl = Kubectl(module.run_command, params["kubectl"], params["kubeconfig"], params["context"])
        call = NodeCall(Api(kubectl.request), machines, Deadline(params["timeout"]), module.check_mode, module.warn)
        if params["state"] == "drained":
            drain(call, params["force"])
        elif params["state"] == "absent":
            remove(call)
        elif params["state"].startswith("etcd_"):
            peers = [MachineRef.parse(item) for item in params["peers"]]
            rules = {name: params[name] for name in ("ignore_quorum", "require_etcd")}
            guard_etcd(call, kubectl.attempt, peers, remove=params["state"] == "etcd_removed", **rules)
        else:
            await_ready(call, params["tolerate"], params["remove_stale"])
        module.exit_json(**call.result())
    except KubeError as error:
        module.fail_json(msg=str(error), **(call.result() if call else {}))


if __name__ == "__main__":
    main()
