# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from typing import Any

from ..module_utils._jobs.lease import LEASE
from ..plugin_utils._action import EngineAction


class ActionModule(EngineAction):
    MODULE = LEASE

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = super().run(tmp, task_vars)
        if not result.get("kept_alive"):
            return result
        return result | {"kept_alive": self._keep_alive(self._arguments(), task_vars)}
