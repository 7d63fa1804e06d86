# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The control plane's containers, through containerd alone: the kubelet and the API server may be down."""

from __future__ import annotations

import time

from .system import StepFailed, attempt

CTR = ("ctr", "--namespace=k8s.io")
COMPONENTS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_GRACE = {"SIGTERM": 2, "SIGKILL": 30}  # an API server would wait a minute for its watches


def running(component: str) -> list[str]:
    labels = {"pod.namespace": "==kube-system", "container.name": f"=={component}", "pod.name": f'~="^{component}-"'}
    selector = ",".join(f'labels."io.kubernetes.{key}"{test}' for key, test in labels.items())
    named = attempt(*CTR, "containers", "list", "--quiet", selector).stdout.split()
    return [each for each in _tasks() if each in named]


def process_of(containers: list[str]) -> int | None:
    """Of the first that runs."""
    tasks = _tasks()
    return next((tasks[each] for each in containers if each in tasks), None)


def _tasks() -> dict[str, int]:
    """The process of each running container."""
    rows = (line.split() for line in attempt(*CTR, "tasks", "list").stdout.splitlines())
    return {row[0]: int(row[1]) for row in rows if row[-1:] == ["RUNNING"]}


def stop(*components: str) -> None:
    """A kubelet that runs starts them again."""
    left = {each for component in components for each in running(component)}
    for signal, seconds in _GRACE.items():
        for container in left:
            attempt(*CTR, "tasks", "kill", f"--signal={signal}", container)
        deadline = time.monotonic() + seconds
        while left and time.monotonic() < deadline:
            time.sleep(0.3)
            left.intersection_update(_tasks())
    if left:
        raise StepFailed(f"{', '.join(components)} did not stop.")
