# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The from_gardener filter."""

from __future__ import annotations

DOCUMENTATION = r"""
name: from_gardener
short_description: Turn Gardener machine classes into a cluster definition
version_added: 0.1.0
author: capo.infra contributors (@capo-infra)
description:
  - Reads MachineClass, the older OpenStackMachineClass, and MachineDeployment. Each deployment becomes a pool on the
    network that its class names. Secrets are not read.
  - The result defines a new cluster and adopts nothing. A field with no counterpart is named in a warning.
positional: vars
options:
  _input:
    description: The text of the machine classes and deployments of one shoot, of 4 MiB at most.
    type: str
    required: true
  vars:
    description: Values for the placeholders C(${NAME}) and C(${NAME:=default}). The error names all that are missing.
    type: dict
"""

EXAMPLES = r"""
- name: Read a shoot's machine classes and deployments
  ansible.builtin.set_fact:
    definition: "{{ lookup('ansible.builtin.file', 'machines.yaml') | capo.infra.from_gardener }}"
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


def from_gardener(text: object, vars: object = None) -> dict[str, Any]:
    return as_text(run(text, vars, "gardener").variables)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"from_gardener": from_gardener}
