# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.plugins.action.add_host import ActionModule as AddHost


class ActionModule(AddHost):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        hosts, results = self._task.args["hosts"], []
        for name, arguments in hosts.items():
            self._task.args = dict(arguments)
            results.append(super().run(tmp, task_vars) | {"item": name, "ansible_loop_var": "item"})
        if hasattr(ActionBase, "add_host"):  # since ansible-core 2.21, they are in the inventory by now
            return {"changed": False}
        # Before, Ansible takes hosts from a task's result: one, or one for each item of a loop.
        self._task.loop, self._task.changed_when = list(hosts), [False]
        return {"changed": False, "results": results}
