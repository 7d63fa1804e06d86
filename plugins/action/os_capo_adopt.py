# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from ..module_utils._files import write_privately
from ..module_utils._jobs.adopt import ADOPT
from ..plugin_utils._action import EngineAction
from ..plugin_utils._arguments import PREFIX
from ..plugin_utils._importers.render import commented


class ActionModule(EngineAction):
    MODULE = ADOPT

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = super().run(tmp, task_vars)
        if "definition" not in result or self._task.check_mode:
            return result
        found, path = json.loads(json.dumps(result)), Path(self._arguments()["dest"].strip()).expanduser()
        heading = [
            "Written by capo.infra.adopt, to match a running cluster.",
            "",
            "Check before you add or replace a machine:",
        ]
        text = commented(heading, found["notes"], {PREFIX + name: value for name, value in found["definition"].items()})
        try:
            if not path.exists():
                write_privately(path, text)
            elif path.read_bytes() != text.encode():
                Display().warning(
                    f"{path} differs from what runs, and is left as it is. For a fresh one, name another file."
                )
        except OSError as error:
            return result | {
                "failed": True,
                "msg": f"dest: cannot write {path}: {error.strerror}. Run again with another.",
            }
        return result
