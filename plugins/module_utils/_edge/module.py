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
from .._spec.connection import masked
from .._spec.options import argument_spec
from .ancestors import Ancestors


class _SelfCheckingModule(AnsibleModule):
    """Keeps the user's arguments from Ansible's validator, and masks them itself.

    The validator would stop at the first fault, and take a survey's blank answer for a bad number. Its `no_log` on a
    whole mapping would mask every value in it, such as a project's name, all over the result.
    """

    def _load_params(self) -> None:
        super()._load_params()
        given: dict[str, Any] = self.params  # type: ignore[has-type]
        self.arguments = {name: value for name, value in given.items() if not name.startswith("_ansible_")}
        self.params = {name: value for name, value in given.items() if name not in self.arguments}
        self.params |= {name: "" for name, spec in self.argument_spec.items() if spec.get("required")}

    def log(self, msg: str, log_args: Any = None) -> None:
        """The only thing that Ansible logs by itself is the arguments, and it has not seen them."""

    def exit_json(self, **result: Any) -> None:
        super().exit_json(**result, invocation={"module_args": masked(self.arguments)})

    def fail_json(self, msg: str, **result: Any) -> None:
        super().fail_json(msg=msg, **result, invocation={"module_args": masked(self.arguments)})


def run_module(module: Module) -> None:
    ansible = _SelfCheckingModule(argument_spec=argument_spec(module.options), supports_check_mode=True)
    if not sdk_is_usable():
        library = f"openstacksdk>={'.'.join(map(str, OLDEST_SDK))}"
        ansible.fail_json(
            missing_required_lib(library), **({"exception": SDK_IMPORT_ERROR} if SDK_IMPORT_ERROR else {})
        )
    result = call(module, ansible.arguments, Host(ansible.check_mode, abandoned=Ancestors().lost))
    for warning in result.pop("warnings"):
        ansible.warn(warning)
    if not ansible._diff:
        del result["diff"]
    if result.pop("failed", False):
        ansible.fail_json(**result)
    ansible.exit_json(**result)
