# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

import json
import os
import uuid
from typing import Any

from ansible.utils.display import Display

from ..module_utils._jobs.plan import PLAN
from ..module_utils._report.plan_text import plan_text, total_line
from ..module_utils._spec.connection import CONNECTION_ALIASES, CONNECTION_OPTIONS
from ..module_utils._spec.definition import only
from ..plugin_utils._action import EngineAction
from ..plugin_utils._keeper import start_keeper
from ..plugin_utils._text import as_text


class ActionModule(EngineAction):
    MODULE = PLAN

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        arguments = self._task.args
        if not arguments.get("in_role"):
            return super().run(tmp, task_vars)
        arguments.setdefault("run_id", uuid.uuid4().hex)
        result = super().run(tmp, task_vars)
        result.pop("diff", None)
        if result.get("failed"):
            return result
        if arguments.get("stage") is None:
            self._show(result)
        if result["holds_lease"] and result["gated"]:  # drains and hooks can outlast a lease
            connection = only(self._arguments(), (*CONNECTION_OPTIONS, *CONNECTION_ALIASES))
            self._keep_alive(connection | {"cluster": result["cluster"]["name"], "run_id": result["run_id"]}, task_vars)
        # As text, since Ansible would walk and copy all of a large cluster at each of its steps.
        cluster = result.pop("cluster")
        del result["table"]
        result |= {"location": cluster["location"], "servers": [each["id"] for each in cluster["machines"]]}
        left = result["plan_lines"] if result["writes"] else []
        seen = only(result, ("findings", "alarms")) | {"left": left, "cluster": as_text(json.dumps(cluster))}
        # A fact, since any call of a looped task may read it anew.
        return result | {"ansible_facts": {"capo_seen": seen}}

    def _show(self, plan: dict[str, Any]) -> None:
        """A real run names its stages, and shows more only in diff mode."""
        if not plan["changes"] or self._task.no_log:
            return
        lines = plan["stage_lines"]
        if self._task.check_mode or self._task.diff:
            lines = [*plan_text(plan["changes"], lines, with_values=bool(self._task.diff)), ""]
        Display().display("\n".join([*lines, total_line(plan["changes"])]))

    def _keep_alive(self, lease: dict[str, Any], task_vars: dict[str, Any] | None) -> None:
        """`lease` has the arguments of os_capo_lease."""
        if self._is_for_the_controller(task_vars or {}):
            with self._task_environment():
                start_keeper(lease, os.getppid())
        else:
            Display().warning(
                "Nothing renews the lease, so the run stops after a task of over 45 s. It needs a task that runs on "
                "the controller with Ansible's own Python."
            )
