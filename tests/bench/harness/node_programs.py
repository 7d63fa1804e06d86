"""Watches what our program costs on the nodes. The guests' processes show on this machine."""

import re
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from .load import TICKS


@contextmanager
def node_programs():
    """Yields their peak `memory` in MB, and their `cpu` seconds by process. Neither counts what they start."""
    cost, done = SimpleNamespace(memory=0, cpu={}), threading.Event()

    def weigh(folder):
        cost.memory = max(cost.memory, int(re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[1]) / 1000)
        cost.cpu[folder] = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:13])) / TICKS

    def watch():
        while not done.wait(0.5):
            for folder in Path("/proc").glob("[0-9]*"):
                with suppress(OSError, TypeError):  # it has ended
                    if (folder / "cmdline").read_bytes().startswith(b"python3\0-I\0-c\0"):
                        weigh(folder)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield cost
    finally:
        done.set()
