# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The from_capo filter."""

from __future__ import annotations

DOCUMENTATION = r"""
name: from_capo
short_description: Turn Cluster API manifests for OpenStack into a cluster definition
version_added: 0.1.0
author: capo.infra contributors (@capo-infra)
description:
  - Reads Cluster, OpenStackCluster, a control plane of any provider, MachineDeployment, OpenStackMachineTemplate and
    OpenStackMachine, from CAPO v1alpha6 to v1beta2 and the easystack fork.
  - A KubeadmControlPlane also gives C(capo_cluster_kubernetes). Secrets are not read.
  - A ClusterClass without the objects that were made from it is refused, with the command that exports them.
  - The result defines a new cluster and adopts nothing. A field with no counterpart is named in a warning.
positional: vars
options:
  _input:
    description: The text of the manifests of one cluster, of 4 MiB at most.
    type: str
    required: true
  vars:
    description: Values for the placeholders C(${NAME}) and C(${NAME:=default}). The error names all that are missing.
    type: dict
"""

EXAMPLES = r"""
- name: Read a clusterctl template
  ansible.builtin.set_fact:
    definition: "{{ lookup('ansible.builtin.file', 'cluster-template.yaml') | capo.infra.from_capo(vars=values) }}"
  vars:
    values:
      CLUSTER_NAME: demo
      WORKER_MACHINE_COUNT: 3
"""

RETURN = r"""
_value:
  description: Variables for C(capo.infra.capo_cluster), such as C(capo_cluster_name) and C(capo_cluster_pools).
  type: dict
"""

from collections.abc import Callable
from typing import Any

from ..plugin_utils._importers.edge import run
from ..plugin_utils._text import as_text


def from_capo(text: object, vars: object = None) -> dict[str, Any]:
    return as_text(run(text, vars, "capo").variables)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"from_capo": from_capo}
