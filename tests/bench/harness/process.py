"""Runs one command under the meter, and logs each line of its output with the time."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

TIME_LIMIT = 7200
# The caller's own settings must not reach a contender.
FOREIGN = ("OS_", "ANSIBLE_", "TF_", "PYTHON", "XDG_")


class Failed(Exception):
    """A contender failed, or did not leave the cloud as it should."""


def run(command, directory, name, env):
    """Returns wall, cpu and memory. The output goes to NAME.log in the directory."""
    cost, log = directory / f"{name}.cost.json", directory / f"{name}.log"
    environment = {key: value for key, value in os.environ.items() if not key.startswith(FOREIGN)}
    # Unbuffered, a task's banner arrives when the task starts, so every run can be profiled with no plugin.
    environment |= {"HOME": directory, "PYTHONUNBUFFERED": "1", **env}
    metered = [sys.executable, "-IS", Path(__file__).with_name("meter.py"), cost, *command]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    start = time.monotonic()
    process = subprocess.Popen(metered, cwd=directory, env=environment, text=True, start_new_session=True, **streams)
    watchdog = threading.Timer(TIME_LIMIT, stop, [process])
    watchdog.start()
    try:
        with log.open("w", buffering=1) as out:
            for line in process.stdout:
                out.write(f"{time.monotonic() - start:8.3f} {line}")
        process.wait()
    finally:
        watchdog.cancel()
        stop(process)
    if process.returncode:
        tail = "\n".join(line[:500] for line in log.read_text().splitlines()[-15:])
        raise Failed(f"{name} {'was killed' if process.returncode < 0 else 'failed'}; {log} ends:\n{tail}")
    return json.loads(cost.read_text())


def stop(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)  # Ansible passes it on to its workers, which leave the group
        process.wait()
