"""Watches the CPU use of the sandbox."""

import os
import time
from pathlib import Path

from labcloud.layout import HOME

TICKS = os.sysconf("SC_CLK_TCK")
WINDOW = 0.5
IDLE_CORES = 0.2


def sandbox_cpu():
    """Seconds used so far by the services and their database."""
    stats = [Path(f"/proc/{file.read_text().split()[0]}/stat").read_text() for file in HOME.glob("*.pid")]
    return sum(int(ticks) for stat in stats for ticks in stat.rpartition(")")[2].split()[11:13]) / TICKS


def settle(patience):
    """Waits until the sandbox is idle, so that no work is billed to the next contender. Returns whether it is."""
    deadline = time.monotonic() + patience
    while True:
        before = sandbox_cpu()
        time.sleep(WINDOW)
        idle = sandbox_cpu() - before < IDLE_CORES * WINDOW
        if idle or time.monotonic() > deadline:
            return idle
