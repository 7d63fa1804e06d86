"""Runs a command and writes what it cost to a file. Usage: meter.py FILE COMMAND...

It is a small process of its own because Linux starts a child's peak memory at its parent's.
"""

import json
import os
import sys
import time
from pathlib import Path

file, *command = sys.argv[1:]
start = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
cost = {
    "wall": time.monotonic() - start,
    "cpu": usage.ru_utime + usage.ru_stime,
    "memory": usage.ru_maxrss * 1024 / 1e6,  # MB, of the largest process in the tree
}
Path(file).write_text(json.dumps(cost))
sys.exit(1 if status else 0)
