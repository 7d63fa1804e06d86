# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
name: arguments
short_description: Module arguments from the capo_cluster variables
version_added: 0.1.0
author: capo.infra contributors (@capo-infra)
description:
  - Reads the C(capo_cluster_*) variables and returns the arguments for one module call, with defaults merged.
  - This is how the roles share one definition. The result may hold secrets, so do not print or register it.
options:
  _terms:
    description:
      - What the arguments are for. One of V(plan), V(lease), V(cluster), V(bastion), V(pool), V(destroy) and
        V(kube_node).
      - V(hooks) gives the full paths of the task files C(before_delete) and C(after_create), where they are set.
    type: list
    elements: str
    required: true
  pool:
    description: The pool's name, for V(pool).
    type: str
"""

EXAMPLES = r"""
- name: Build one pool of the definition
  capo.infra.os_server_group:
  module_defaults:
    capo.infra.os_server_group: "{{ lookup('capo.infra.arguments', 'pool', pool='worker') }}"
"""

RETURN = r"""
_raw:
  description: One mapping of arguments for each term.
  type: list
  elements: dict
"""

from pathlib import Path
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase
from ansible.utils.display import Display

from ..module_utils._spec.fields import is_blank
from ..module_utils._spec.problems import Failure, nearest
from ..plugin_utils._arguments import DESTROY_VARIABLES, HOOKS, PREFIX, VARIABLES, arguments_for, is_known

_NEEDED = {
    "hooks": HOOKS,
    "lease": ("name", "connection", "timeout"),
    "destroy": DESTROY_VARIABLES,
}


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[dict[str, Any]]:
        self.set_options(direct=options)
        try:
            return [self._arguments(str(term), variables or {}) for term in terms]
        except (Failure, ValueError) as error:
            raise AnsibleLookupError(str(error)) from None

    def _arguments(self, use: str, variables: dict[str, Any]) -> dict[str, Any]:
        names = [name.removeprefix(PREFIX) for name in variables if name.startswith(PREFIX)]
        for name in (name for name in names if use == "plan" and not is_known(name)):
            Display().warning(f"{PREFIX}{name} is no variable of capo.infra; {nearest(name, VARIABLES, 3)}")
        # Only what is needed is templated: destroy must work even if the rest of the definition does not.
        wanted = (name for name in names if is_known(name) and name in _NEEDED.get(use, names))
        values = {name: self._templar.template(variables[PREFIX + name]) for name in wanted}
        hooks = {
            name: self._task_file(name, values[name], variables) for name in HOOKS if not is_blank(values.get(name))
        }
        return hooks if use == "hooks" else arguments_for(use, values, self.get_option("pool"))

    def _task_file(self, hook: str, path: Any, variables: dict[str, Any]) -> str:
        """Checked early: a faulty after_create would otherwise show only once a machine is gone."""
        places = [Path(base, Path(str(path)).expanduser()) for base in (Path.cwd(), variables.get("playbook_dir", "."))]
        found = next((place for place in places if place.is_file()), None)
        if not found:
            raise ValueError(f"{PREFIX}{hook}: there is no file {' or '.join(dict.fromkeys(map(str, places)))}")
        if not isinstance(self._loader.load_from_file(str(found), cache="none"), list):
            raise ValueError(f"{PREFIX}{hook}: {found} must hold a list of tasks")
        return str(found)
