"""The report in Markdown: figures, targets and hardware."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from . import targets
from .contenders import LABELS
from .markdown import table

WORKS = {"create": "Create", "rerun": "Unchanged rerun", "check": "`--check`", "destroy": "Destroy"}
COLUMNS = ("Work", "Tool", "Servers", "Runs", "Wall time", "Range", "Requests", "Client CPU", "Cloud CPU", "Peak RSS")


def render(medians, sizes, timings):
    runs = [run for group in medians.values() for run in group["runs"]]
    parts = [
        figures(medians),
        table(("Target", "Ours", "Against", "Ratio", "Result"), "lrrrl", targets.judge(medians, sizes)),
        f"Medians. Boot {timings['boot']} s, volume {timings['volume']} s, latency {timings['latency'] * 1000:.0f} ms."
        f" Measured at {', '.join(dict.fromkeys(run['commit'] for run in runs))}.",
        hardware(),
    ]
    if busy := sum(not run["idle"] for run in runs):
        parts.append(f"**The sandbox was not idle before {busy} of {len(runs)} measurements.**")
    return "\n\n".join(parts)


def figures(medians):
    def order(key):
        contender, servers, work = key
        return contender == "scale", list(WORKS).index(work), list(LABELS).index(contender), servers

    def row(contender, servers, work):
        group = medians[contender, servers, work]
        walls = [run["wall"] for run in group["runs"]]
        return (
            *(WORKS[work], LABELS[contender], servers, len(walls), f"{group['wall']:.1f} s"),
            f"{min(walls):.1f} to {max(walls):.1f} s" if walls[1:] else "",
            *(f"{group['requests']:.0f}", f"{group['cpu']:.1f} s", f"{group['cloud_cpu']:.1f} s"),
            f"{group['memory']:.0f} MB",
        )

    return table(COLUMNS, "llrrrrrrrr", [row(*key) for key in sorted(medians, key=order)])


def hardware():
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Hardware: {len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}) and"
        f" {memory:.0f} GiB, shared by the client and the sandbox's control plane. Linux {platform.release()},"
        f" Python {platform.python_version()}, ansible-core {version('ansible-core')},"
        f" openstacksdk {version('openstacksdk')}."
    )
