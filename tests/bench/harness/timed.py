"""Runs a playbook or a script on a site of real guests, under the meter. Its log stays, with the time of each line."""

import json
import sys
import time

from support.clusters import with_programs
from support.runs import variables

from . import process
from .layout import BIN, PEERS, ROOT, RUNS


def _run(site, name, command):
    folder = RUNS / site.project.name
    folder.mkdir(parents=True, exist_ok=True)
    env = {"OS_CLIENT_CONFIG_FILE": site.project.clouds_file, "OS_CLOUD": site.project.cloud}
    env |= with_programs(site.desk) | {"ANSIBLE_COLLECTIONS_PATH": ROOT / ".work/collections"}
    name = f"{time.strftime('%H%M%S')}-{name}"
    return process.run(command, folder, name, env) | {"output": (folder / f"{name}.log").read_text()}


def play(site, playbook, definition, *flags):
    """Returns wall, cpu, memory and output."""
    file = site.desk.write("cluster.json", variables(definition))
    command = [BIN / "ansible-playbook", f"capo.infra.{playbook}", "-e", f"@{file}", "--private-key", site.key]
    return _run(site, playbook, [*command, *flags])


def script(site, name, *arguments):
    return _run(site, name, [sys.executable, PEERS / f"{name}.py", *arguments])


def tell_the_floor(site, **settings):
    file = RUNS / site.project.name / "floor.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | settings))
