# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import json
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.plugins.action.add_host import ActionModule as AddHost

from ..filter.cluster_hosts import cluster_hosts

_KEY_FILES = ("ansible_ssh_private_key_file", "ansible_private_key_file")


class ActionModule(AddHost):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        given, variables, results = self._task.args, task_vars or {}, []
        context: Any = variables | {name: self._templar.template(variables.get(name)) for name in _KEY_FILES}
        cluster, only_unknown = json.loads(given["cluster"]), given.get("only_unknown", False)
        hosts = cluster_hosts(context, cluster, given.get("ssh_user") or None, only_unknown=only_unknown, by_name=True)
        for name, arguments in hosts.items():
            self._task.args = dict(arguments)
            results.append(super().run(tmp, task_vars) | {"item": name, "ansible_loop_var": "item"})
        if hasattr(ActionBase, "add_host") or not hosts:  # since ansible-core 2.21, they are in the inventory by now
            return {"changed": False}
        # Before, Ansible takes hosts from a task's result: one, or one for each item of a loop.
        self._task.loop, self._task.changed_when = list(hosts), [False]
        return {"changed": False, "results": results}
