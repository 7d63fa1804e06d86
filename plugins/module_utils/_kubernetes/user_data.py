# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether a new machine's user data has done what it says. If not, data could land on the wrong disk."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._node import boot
from .cluster import Machine
from .session import NodeFailure, Session, doing
from .yaml_text import load

_ADVICE = (
    "Its /var/log/cloud-init-output.log says more. Correct the user data and run rolling_update, or mend the machine "
    "and reboot it."
)


def check_user_data(session: Session, machine: Machine) -> None:
    remote = session.connect(machine).remote
    with doing(machine, "asking cloud-init"):
        faults, mounts = remote.ask(boot.errors), remote.ask(boot.wanted_mounts)
        try:
            cloud_config = load(mounts["cloud_config"])
        except ValueError as error:
            raise NodeFailure(f"The user data of {machine.name} {error}.") from None
        if places := mount_points(mounts["fstab"], cloud_config):
            faults += [f"nothing is mounted at {each}" for each in remote.ask(boot.unmounted, places=places)]
    if faults:
        raise NodeFailure(f"{machine.name} fails its gate, since its cloud-init failed: {'; '.join(faults)}. {_ADVICE}")


def mount_points(fstab: Sequence[Sequence[Any]], cloud_config: Any) -> list[str]:
    """Both list a device, a place, a type and options. cloud-init's entries may be shorter, or hold nulls."""
    given = cloud_config.get("mounts") if isinstance(cloud_config, Mapping) else None
    entries = [*fstab, *(each for each in given or () if isinstance(each, list))]
    places = []
    for entry in entries:
        place, kind, options = (str(each or "") for each in [*entry, None, None, None][1:4])
        if place.startswith("/") and place != "/" and kind != "swap" and "noauto" not in options.split(","):
            places.append(place)
    return list(dict.fromkeys(places))
