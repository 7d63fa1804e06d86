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
      - What the arguments are for. One of V(plan), V(lease), V(cluster), V(bastion), V(pool), V(kubernetes),
        V(adopt), V(destroy) and V(kube_node).
      - V(names) gives nothing, and only refuses misspelt variables, as those do that start a playbook.
      - V(tasks) gives what the role includes to carry out O(plan), and V(call) the arguments of one O(call) of those.
        Their forms may change between releases.
    type: list
    elements: str
    required: true
  pool:
    description: The pool's name, for V(pool).
    type: str
  plan:
    description: What M(capo.infra.os_capo_plan) returned, for V(tasks).
    type: dict
    version_added: 0.2.0
  call:
    description: One call of a task, for V(call).
    type: dict
    version_added: 0.2.0
  scope:
    description: What the run plans, as options of M(capo.infra.os_capo_plan), for V(call).
    type: dict
    version_added: 0.2.0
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

import json
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase
from ansible.utils.vars import load_extra_vars

from ..module_utils._kubernetes.yaml_text import check_yaml
from ..module_utils._spec.definition import installs_kubernetes
from ..module_utils._spec.fields import is_blank, is_false, to_flag, value_at, without_blanks
from ..module_utils._spec.limits import MIB, check_shape, read_at_most, shape_of
from ..module_utils._spec.problems import Failure, Refused
from ..plugin_utils._arguments import (
    ADOPT_VARIABLES,
    DESTROY_VARIABLES,
    HOOKS,
    PREFIX,
    arguments_for,
    check_role_variables,
    is_known,
)
from ..plugin_utils._hosts import configured_key_file, configured_user
from ..plugin_utils._own_files import SshConfig
from ..plugin_utils._tasks import tasks_for
from ..plugin_utils._variables import OWN, check_fleet, misspelt

_LARGEST_HOOK = MIB
_FIRST_CALLS = ("plan", "kubernetes", "destroy", "adopt", "names")
_NEEDED = {
    "tasks": (*HOOKS, "add_hosts"),
    "lease": ("name", "connection", "timeout"),
    "adopt": (*ADOPT_VARIABLES, "connection", "report_path"),
    "destroy": DESTROY_VARIABLES,
}


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[dict[str, Any]]:
        self.set_options(direct=options)
        try:
            return [self._checked(str(term), variables or {}) for term in terms]
        except (Failure, ValueError) as error:
            raise AnsibleLookupError(str(error)) from None

    def _checked(self, use: str, variables: dict[str, Any]) -> dict[str, Any]:
        faults = []
        if use in _FIRST_CALLS:
            faults = misspelt(variables, self._templar.template(variables.get(OWN)))
            self._check(use, variables)
        if faults and use != "plan":
            raise Refused(faults)
        return self._arguments(use, variables, self.get_option("pool")) | ({"misspelt": faults} if faults else {})

    def _check(self, use: str, variables: dict[str, Any]) -> None:
        def value(name: str) -> Any:
            return self._templar.template(variables.get(name))

        host = variables.get("inventory_hostname")
        if host in variables.get("groups", {}).get("capo_fleet", ()):
            keys, hosts = (f"{PREFIX}name", f"{PREFIX}connection"), variables["hostvars"]
            clusters = {each: [hosts[each].get(key) for key in keys] for each in variables["ansible_play_hosts_all"]}
            if clusters[host][0]:
                check_fleet(str(host), clusters, load_extra_vars(self._loader).get(keys[0]))
        if use == "plan" and (path := value("capo_bastion_ssh_config_path")):
            config = SshConfig(str(path), str(value(f"{PREFIX}name")))
            if why := config.obstacle():
                raise ValueError(f"capo_bastion_ssh_config_path: {why}")

    def _call(self, call: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        arguments = self._arguments(call["use"], variables, call["pool"]) | call["arguments"]
        if call["use"] == "plan":
            arguments |= self.get_option("scope")
        elif call["use"] == "kube_node":
            machines = json.loads(variables["ansible_facts"]["capo_seen"]["cluster"])["machines"]
            by_slot = {each["slot"]: each for each in machines}
            named = [by_slot.get(name, {"name": name, "id": None}) for name in call["machines"]]
            arguments["machines"] = call.get("without_servers", named)
        return arguments

    def _arguments(self, use: str, variables: dict[str, Any], pool: str | None) -> dict[str, Any]:
        if use == "names":
            return {}
        if use == "call":
            return self._call(self.get_option("call"), variables)
        names = [name.removeprefix(PREFIX) for name in variables if name.startswith(PREFIX)]
        # Only what is needed is templated: destroy must work even if the rest of the definition does not.
        wanted = (name for name in names if is_known(name) and name in _NEEDED.get(use, names))
        values = {name: self._value(PREFIX + name, variables) for name in wanted}
        given = (name for name in HOOKS if not (is_blank(values.get(name)) or is_false(values[name])))
        hooks = {name: self._task_file(name, values[name], variables) for name in given}
        if use == "tasks":
            adds_hosts = to_flag(without_blanks(values).get("add_hosts", True))
            delegating = [
                name for name, path in hooks.items() if adds_hosts and b"delegate_to" in Path(path).read_bytes()
            ]
            return {"tasks": tasks_for(self.get_option("plan"), hooks, delegating)}
        check_role_variables(values)
        uses_ssh = use == "adopt" or installs_kubernetes(without_blanks(values))
        return arguments_for(use, (self._login(values, variables) if uses_ssh else {}) | without_blanks(values), pool)

    def _value(self, name: str, variables: dict[str, Any]) -> Any:
        try:
            check_shape(shape_of(variables[name]))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return self._templar.template(variables[name])

    def _login(self, values: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        """Ansible's own user and key, as from -u and --private-key or from AWX's Machine credential."""
        key = variables.get("ansible_ssh_private_key_file") or variables.get("ansible_private_key_file")
        login = {"ssh_private_key_file": self._templar.template(key) or configured_key_file()}
        if not value_at(values, "bastion.ssh_user"):
            login["ssh_user"] = self._templar.template(variables.get("ansible_user")) or configured_user()
        return login

    def _task_file(self, hook: str, path: Any, variables: dict[str, Any]) -> str:
        """Checked early: a faulty after_create would otherwise show only once a machine is gone."""
        places = [Path(base, Path(str(path)).expanduser()) for base in (Path.cwd(), variables.get("playbook_dir", "."))]
        found = next((place for place in places if place.is_file()), None)
        if not found:
            raise ValueError(f"{PREFIX}{hook}: there is no file {' or '.join(dict.fromkeys(map(str, places)))}")
        try:
            with found.open("rb") as file:
                check_yaml(read_at_most(file, _LARGEST_HOOK))
        except ValueError as error:
            raise ValueError(f"{PREFIX}{hook}: {found} {error}") from None
        if not isinstance(self._loader.load_from_file(str(found), cache="none"), list):
            raise ValueError(f"{PREFIX}{hook}: {found} must hold a list of tasks")
        return str(found)
