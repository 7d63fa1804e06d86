# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The from_kops filter."""

from __future__ import annotations

DOCUMENTATION = r"""
name: from_kops
short_description: Turn a kOps cluster into a cluster definition
version_added: 0.1.0
author: capo.infra contributors (@capo-infra)
description:
  - Reads Cluster, InstanceGroup and SSHCredential, version v1alpha2. Each instance group becomes a pool or the bastion.
  - The bootstrap that kOps would run on the machines is not carried out.
  - The result defines a new cluster and adopts nothing. A field with no counterpart is named in a warning.
positional: vars
options:
  _input:
    description: The text of one Cluster and its instance groups, of 4 MiB at most.
    type: str
    required: true
  vars:
    description: Values for the placeholders C(${NAME}) and C(${NAME:=default}). The error names all that are missing.
    type: dict
"""

EXAMPLES = r"""
- name: Read what kops get -o yaml wrote
  ansible.builtin.set_fact:
    definition: "{{ lookup('ansible.builtin.file', 'kops.yaml') | capo.infra.from_kops }}"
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


def from_kops(text: object, vars: object = None) -> dict[str, Any]:
    return as_text(run(text, vars, "kops").variables)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"from_kops": from_kops}
