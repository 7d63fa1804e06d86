# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The to_variables_file filter."""

from __future__ import annotations

DOCUMENTATION = r"""
name: to_variables_file
short_description: Turn a CAPO, Gardener or kOps file into the text of a variables file
version_added: 0.1.0
author: capo.infra contributors (@capo-infra)
description:
  - Recognises the format, and converts it as P(capo.infra.from_capo#filter), P(capo.infra.from_gardener#filter) or
    P(capo.infra.from_kops#filter) does. The playbook C(capo.infra.convert) is built on it.
positional: vars
options:
  _input:
    description: The text of a file that describes one cluster, of 4 MiB at most.
    type: str
    required: true
  vars:
    description: Values for the placeholders C(${NAME}) and C(${NAME:=default}). The error names all that are missing.
    type: dict
"""

EXAMPLES = r"""
- name: Write a definition
  ansible.builtin.copy:
    content: "{{ lookup('ansible.builtin.file', 'kops.yaml') | capo.infra.to_variables_file }}"
    dest: cluster.yml
    mode: "0644"
"""

RETURN = r"""
_value:
  description: YAML, with the warnings as comments. Text that looks like a template is tagged C(!unsafe).
  type: str
"""

from collections.abc import Callable
from typing import Any

from ..plugin_utils._importers.edge import run
from ..plugin_utils._importers.render import variables_file
from ..plugin_utils._text import as_text


def to_variables_file(text: object, vars: object = None) -> str:
    return as_text(variables_file(run(text, vars)))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"to_variables_file": to_variables_file}
