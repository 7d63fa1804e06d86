# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""When the playbook maintain heals a machine."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

from .options import DURATION, Spec, option, scalar
from .pool import Share, to_share


@dataclass(frozen=True)
class HealingSpec(Spec):
    after: timedelta = option(
        DURATION,
        "A machine is healed once it has been sick for this long, and as long has passed since the last try.",
        default=timedelta(minutes=5),
    )
    max_unhealthy: Share | None = option(
        scalar(to_share),
        "Nothing is healed while more machines than this are sick, in one pool or among all workers. It is a number, "
        "or a percentage which is rounded down; V(40%) by default. One is always allowed.",
    )

    @property
    def limit(self) -> Share:
        return self.max_unhealthy or Share(40, percent=True)
