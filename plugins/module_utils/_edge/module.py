# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs a job as an Ansible module."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule, missing_required_lib

from .._apply.engine import Host
from .._cloud.login import OLDEST_SDK, SDK_IMPORT_ERROR, sdk_is_usable
from .._jobs.call import Module, call
from .._spec.connection import CONNECTION_ALIASES, CONNECTION_OPTIONS, masked
from .ancestors import Ancestors

# Ansible would stop at the first fault, and could not tell a blank from a bad value. So it only checks names.
_TEXTS = ("auth_type", "region_name", "ca_cert", "client_cert", "client_key", "request_log", "cluster", "name")
_NOT_SECRET = ("client_key", "ssh_public_key")


def argument_spec(module: Module) -> dict[str, dict[str, Any]]:
    spec: dict[str, dict[str, Any]] = {
        name: {"type": "str" if name in _TEXTS else "raw"} for name in (*module.options, *CONNECTION_OPTIONS)
    }
    for name, alias in CONNECTION_ALIASES.items():
        spec[name]["aliases"] = [alias]
    for name in spec.keys() & {*_NOT_SECRET, "user_data"}:
        spec[name]["no_log"] = name == "user_data"
    return spec


class _DiscreetModule(AnsibleModule):
    """`no_log` on a whole mapping would mask every value in it, such as a project's name, all over the result."""

    def log(self, msg: str, log_args: Any = None) -> None:
        """The only thing that Ansible logs by itself is the arguments, secrets in mappings included."""

    def exit_json(self, **result: Any) -> None:
        super().exit_json(**result, invocation={"module_args": masked(self.params)})

    def fail_json(self, msg: str, **result: Any) -> None:
        super().fail_json(msg=msg, **result, invocation={"module_args": masked(self.params)})


def run_module(module: Module) -> None:
    ansible = _DiscreetModule(argument_spec=argument_spec(module), supports_check_mode=True)
    if not sdk_is_usable():
        library = f"openstacksdk>={'.'.join(map(str, OLDEST_SDK))}"
        ansible.fail_json(
            missing_required_lib(library), **({"exception": SDK_IMPORT_ERROR} if SDK_IMPORT_ERROR else {})
        )
    arguments = {name: value for name, value in ansible.params.items() if name not in CONNECTION_ALIASES.values()}
    result = call(module, arguments, Host(ansible.check_mode, abandoned=Ancestors().lost))
    for warning in result.pop("warnings"):
        ansible.warn(warning)
    if not ansible._diff:
        del result["diff"]
    if result.pop("failed", False):
        ansible.fail_json(**result)
    ansible.exit_json(**result)
