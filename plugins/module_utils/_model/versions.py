# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The releases of Kubernetes: what each needs, and which steps between them are allowed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from datetime import date

# By minor version, of all that the collection knows. Their kubeadm reads v1beta4.
END_OF_SUPPORT = {
    31: date(2025, 11, 11),
    32: date(2026, 2, 28),
    33: date(2026, 6, 28),
    34: date(2026, 10, 27),
    35: date(2027, 2, 28),
    36: date(2027, 6, 28),
    37: date(2027, 10, 28),
}
OLDEST_CONTAINERD, UPSTREAM_CONTAINERD = "1.6", "2.3.2"  # the latter has long-term support
LAST_ETCD_PATCH: dict[tuple[int, ...], str] = {(3, 5): "3.5.32-0", (3, 6): "3.6.11-0"}  # needed to leave that minor
# By the minor version from which the kubelet exits on them.
REMOVED_KUBELET_FLAGS = {
    35: re.compile("pod-infra-container-image"),
    37: re.compile(
        "application-metrics-count-limit|(boot|machine)-id-file|container-hints|containerd(-namespace)?"
        "|enable-load-reader|event-storage-.*|global-housekeeping-interval|log-cadvisor-usage|storage-driver-.*"
    ),
}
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


def support_note(version: str, today: date) -> str | None:
    end = END_OF_SUPPORT.get(numbers(version)[1])
    if not end or today <= end:
        return None
    return f"Kubernetes 1.{numbers(version)[1]} left support on {end}, and gets no more security fixes."


def refuses_cgroup_v1(version: str) -> bool:
    """Unless failCgroupV1 is false."""
    return numbers(version)[1] >= 35


def least_containerd(version: str) -> str:
    """The oldest that containerd's own table pairs with that Kubernetes, by minor version."""
    return _from_a_minor_on(version, {36: "2.2", 35: "1.7", 0: OLDEST_CONTAINERD})


def kubeadms_etcd(version: str) -> str:
    """The minor version of the etcd that comes with that Kubernetes."""
    return _from_a_minor_on(version, {37: "3.7", 34: "3.6", 0: "3.5"})


def _from_a_minor_on(version: str, table: dict[int, str]) -> str:
    return table[max(each for each in table if each <= numbers(version)[1])]


def tag_of(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[2]


def etcd_on_the_way(running: str, wanted: str) -> str | None:
    """The tag that a member has to run before any may go to the `wanted` minor version."""
    needed = LAST_ETCD_PATCH.get(numbers(running)[:2])
    if needed and numbers(wanted)[:2] > numbers(running)[:2] and numbers(running) < numbers(needed):
        return needed
    return None
