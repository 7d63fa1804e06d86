# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which steps between Kubernetes releases are allowed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

_KUBELET_LAG = 3  # the minor versions by which a kubelet may be older than the API server


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def oldest(versions: Iterable[str]) -> str:
    return min(versions, key=numbers)


def against_upgrade(wanted: str, control_plane: Collection[str], workers: Collection[str] = ()) -> str | None:
    """`control_plane` has the version of each of its API servers and kubelets."""
    first, last, minor = oldest(control_plane), max(control_plane, key=numbers), numbers(wanted)[1]
    if numbers(wanted) < numbers(last):
        return f"the control plane runs {last}, and Kubernetes cannot be downgraded to {wanted}"
    if minor > numbers(first)[1] + 1:
        between = f"1.{numbers(first)[1] + 1}"
        return f"the control plane runs {first}, and cannot skip a minor version: upgrade to {between} first"
    if workers and minor > numbers(oldest(workers))[1] + _KUBELET_LAG:
        return f"a worker runs {oldest(workers)}, which is too old for {wanted}: upgrade the workers to {first} first"
    return None
