# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the importing filters need from Ansible: its errors, its warnings, and text that is never a template."""

from __future__ import annotations

from ansible.errors import AnsibleFilterError
from ansible.utils.display import Display

from .errors import ManifestError
from .families import Conversion, convert


def run(source: object, variables: object, family: str | None = None) -> Conversion:
    try:
        conversion = convert(source, variables, family)
    except ManifestError as error:
        problem = str(error)
    else:
        for warning in conversion.warnings:
            Display().warning(warning)
        return conversion
    # Raised out here, or Ansible would print the message a second time as its own cause.
    raise AnsibleFilterError(problem)
