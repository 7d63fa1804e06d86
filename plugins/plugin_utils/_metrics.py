# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The metrics of a pass of `maintain`, in Prometheus's text format. docs/unattended.md lists them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from ..module_utils._files import why_not_ours, write_whole

Sample = tuple[str, dict[str, str], float]

_HEADING = "# Written by capo.infra for the cluster {}. Each pass replaces this file.\n"
_HELP = {
    "capo_last_pass_timestamp_seconds": "When the last pass ended.",
    "capo_last_pass_success": "Whether it succeeded.",
    "capo_machines": "The machines of a pool.",
    "capo_sick_machines": "Those that are sick.",
    "capo_etcd_size_bytes": "The largest database among etcd's members.",
    "capo_etcd_quota_bytes": "The size at which etcd stops taking writes.",
    "capo_last_backup_timestamp_seconds": "When the last good backup was taken, or 0 if there is none.",
    "capo_backup_interval_seconds": "How often one is due.",
    "capo_certificate_days_left": "Until the first certificate of a kind ends.",
}
_CERTIFICATES = {
    "control_plane": "certificates_expire",
    "kubelet": "kubelet_certificates_expire",
    "authority": "authorities_expire",
}


def against_metrics(path: Path, name: str) -> str | None:
    return why_not_ours(path, lambda start: start.startswith(_HEADING.format(name).encode()), "this cluster's metrics")


def write_metrics(path: Path, name: str, cluster: Mapping[str, Any] | None, *, succeeded: bool, now: datetime) -> None:
    """A metric that this pass could not read keeps its last value, so that its alert neither ends nor goes missing."""
    samples: list[Sample] = [
        ("capo_last_pass_timestamp_seconds", {}, now.timestamp()),
        ("capo_last_pass_success", {}, succeeded),
    ]
    fresh: dict[str, list[str]] = {}
    for metric, labels, value in (*samples, *_samples(cluster or {}, now)):
        pairs = ",".join(f"{key}={json.dumps(text)}" for key, text in {"cluster": name, **labels}.items())
        fresh.setdefault(metric, []).append(f"{metric}{{{pairs}}} {float(value):.15g}")
    earlier, lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else [], []
    for metric, text in _HELP.items():
        if own := fresh.get(metric) or [each for each in earlier if each.startswith(f"{metric}{{")]:
            lines += [f"# HELP {metric} {text}", f"# TYPE {metric} gauge", *own]
    write_whole(path, _HEADING.format(name) + "\n".join(lines) + "\n", mode=0o644)  # the exporter is another user


def _samples(cluster: Mapping[str, Any], now: datetime) -> Iterator[Sample]:
    known = cluster.get("kubernetes") or {}
    for pool in cluster["pools"] if known.get("version") else ():
        machines = [each for each in cluster["machines"] if each["pool"] == pool["name"]]
        yield "capo_machines", {"pool": pool["name"]}, len(machines)
        yield "capo_sick_machines", {"pool": pool["name"]}, sum(each["health"] == "sick" for each in machines)
    if (etcd := known.get("etcd")) and etcd["size"]:
        yield "capo_etcd_size_bytes", {}, etcd["size"]
        yield "capo_etcd_quota_bytes", {}, etcd["quota"]
    if backups := known.get("backups"):
        taken = datetime.fromisoformat(backups["created"]).timestamp() if backups["created"] else 0
        yield "capo_last_backup_timestamp_seconds", {}, taken
        yield "capo_backup_interval_seconds", {}, backups["every"]
    for kind, key in _CERTIFICATES.items():
        if known.get(key):
            days = (datetime.fromisoformat(known[key]) - now) / timedelta(days=1)
            yield "capo_certificate_days_left", {"kind": kind}, round(days, 2)
