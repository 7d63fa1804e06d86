# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Waits until nothing is at fault any more, and says meanwhile what it waits for."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from .._model.observation import Fault
from .._spec.problems import Failure
from .client.errors import KubeError, Rejected
from .session import Session

_QUIET_SECONDS = 10  # most waits end before this, and need no explanation
_LASTING_SECONDS = 90
_SHOWN = 8

FindFaults = Callable[[bool], Sequence[Fault]]  # told whether to explain them, which takes more requests


def await_no_fault(session: Session, failure: str, find: FindFaults) -> None:
    """Fails after node_timeout, or sooner for a fault that waiting is unlikely to mend.

    A rollout over many nodes has that long for each pod.
    """
    start, logged, to_roll, advanced = time.monotonic(), "", 0, 0.0
    lasting_since: dict[str, float] = {}
    while True:
        waited = time.monotonic() - start
        is_last = waited - advanced >= session.cluster.install.node_timeout
        if not (faults := _find(find, explain=is_last or waited > _QUIET_SECONDS)):
            return
        left = sum(each.to_roll for each in faults)
        if 0 < left < to_roll:
            to_roll, advanced, is_last = left, waited, False
        to_roll = to_roll or left
        lasting_since = {each.subject: lasting_since.get(each.subject, waited) for each in faults if each.lasting}
        if is_last or any(waited - since > _LASTING_SECONDS for since in lasting_since.values()):
            lines = [f"{failure}, after {waited:.0f} s.", *map(str, faults[:_SHOWN])]
            if len(faults) > _SHOWN:
                lines.append(f"{len(faults) - _SHOWN} more are at fault.")
            raise Failure("\n".join(lines))
        text = f"still waiting, since {faults[0].subject} {faults[0].text}"
        if text != logged:
            session.log(logged := text)
        time.sleep(min(0.3 + waited / 20, 5))


def _find(find: FindFaults, *, explain: bool) -> Sequence[Fault]:
    try:
        return find(explain)
    except KubeError as error:
        if isinstance(error, Rejected) and error.denied:
            raise
        return [Fault("The API", f"gives no answer ({error})")]
