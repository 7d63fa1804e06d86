# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What can go wrong between us and Kubernetes, sorted by what the caller should do about it."""

from __future__ import annotations


class KubeError(Exception):
    """A failure whose text is fit to show to the user."""


class Unavailable(KubeError):
    """The API server gave no answer, so trying again may help."""


class Rejected(KubeError):
    """The API server answered with an error; `reason` is its name for it, such as NotFound."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason

    @property
    def denied(self) -> bool:
        """Whether the credentials are at fault."""
        # A namespace that is being deleted forbids evictions to everyone, and removes its pods itself.
        return self.reason in ("Forbidden", "Unauthorized") and "is being terminated" not in str(self)
