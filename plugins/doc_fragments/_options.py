# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options of each plugin, written out from their declarations in module_utils/_spec."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ..module_utils._spec import modules
from ..module_utils._spec.connection import CONNECTION_OPTIONS
from ..module_utils._spec.options import Option, argument_spec


def _fragment(options: Mapping[str, Option]) -> str:
    return json.dumps({"options": argument_spec(options, documented=True)})


def _for_templates(options: Mapping[str, Option]) -> str:
    """Ansible converts an inventory plugin's options before their templates are filled in."""
    documented = argument_spec(options, documented=True)
    for entry in documented.values():
        entry["type"] = "str" if entry["type"] == "str" else "raw"
        if choices := entry.pop("choices", None):
            entry["description"].append(f"It is one of {', '.join(f'V({each})' for each in choices)}.")
    return json.dumps({"options": documented})


class ModuleDocFragment:
    """Gets its fragments below, since ansible-test takes each assignment in here for literal YAML."""


_FRAGMENTS = {name: _fragment(options) for name, options in vars(modules).items() if name.startswith("OS_")}
for _name, _text in (_FRAGMENTS | {"INVENTORY": _for_templates(CONNECTION_OPTIONS)}).items():
    setattr(ModuleDocFragment, _name, _text)
