# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The errors that importers raise."""

from __future__ import annotations


class ManifestError(ValueError):
    """The file cannot be converted; the message says where and why."""


class Unfilled(ManifestError):
    """A value that is needed holds a placeholder that has none."""

    def __init__(self, where: str, index: int) -> None:
        super().__init__(f"{where}: a placeholder in it has no value")
        self.index = index
