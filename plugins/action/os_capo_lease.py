# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import os
from typing import Any

from ansible.utils.display import Display

from ..module_utils._jobs.lease import LEASE
from ..plugin_utils._action import EngineAction
from ..plugin_utils._keeper import start_keeper


class ActionModule(EngineAction):
    MODULE = LEASE

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = super().run(tmp, task_vars)
        if not result.get("kept_alive"):
            return result
        if self._is_for_the_controller(task_vars or {}):
            with self._task_environment():
                obstacle = start_keeper(self._arguments(), os.getppid())
        else:
            obstacle = "It needs a task that runs on the controller with Ansible's own Python."
        if obstacle:
            Display().warning(
                "keep_alive could not start, so this lease expires when no module of the run has been at work for "
                f"45 seconds. {obstacle}"
            )
        return result | {"kept_alive": not obstacle}
