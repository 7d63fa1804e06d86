# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What can go wrong between us and a service."""

from __future__ import annotations

from .._spec.problems import Failure


class CloudError(Failure):
    """A request failed. `status` is None where no answer came."""

    def __init__(self, message: str, status: int | None = None, *, slow: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.slow = slow

    @property
    def transient(self) -> bool:
        return self.status is None or (self.status >= 500 and self.status != 501)

    @property
    def maybe_in_flight(self) -> bool:
        """A proxy gave up or the line broke, so the service may still be working on it."""
        return self.status in (None, 502, 504)


class Stopped(Failure):
    """The run may send nothing more: it was interrupted, or it lost its lease."""


class TimedOut(Failure):
    """The run's time is up. Nothing is undone for that."""
