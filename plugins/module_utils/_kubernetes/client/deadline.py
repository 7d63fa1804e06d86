# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Polling and retrying within one time limit."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from .errors import Rejected, Unavailable

T = TypeVar("T")

_FIRST_PAUSE = 0.25


class Deadline:
    def __init__(self, seconds: int, longest_pause: float = 5) -> None:
        self.seconds, self._longest_pause = seconds, longest_pause
        self._end = time.monotonic() + seconds

    def attempts(self) -> Iterator[None]:
        """Yield at once, then after growing pauses, and a last time when the limit is reached."""
        pause = _FIRST_PAUSE
        yield
        while (left := self._end - time.monotonic()) > 0:
            time.sleep(min(pause, left))
            pause = min(pause * 2, self._longest_pause)
            yield

    def retry(self, request: Callable[[], T]) -> T:
        """Repeat a request until it succeeds, unless it is the credentials that are refused."""
        failure: Exception | None = None
        for _attempt in self.attempts():
            try:
                return request()
            except (Rejected, Unavailable) as error:
                if isinstance(error, Rejected) and error.denied:
                    raise
                failure = error
        raise Unavailable(f"Gave up on the Kubernetes API after {self.seconds} s: {failure}")
