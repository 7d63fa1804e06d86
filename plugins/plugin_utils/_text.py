# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps text from the cloud, or from a user's file, from being taken for a template."""

from __future__ import annotations

from typing import Any

from ansible import template


def as_text(value: Any) -> Any:
    """Since ansible-core 2.19 a plugin's strings are not templates; before, each must be marked."""
    if hasattr(template, "trust_as_template"):
        return value
    from ansible.utils.unsafe_proxy import wrap_var

    return wrap_var(value)
