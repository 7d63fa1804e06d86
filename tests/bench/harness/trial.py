"""Takes one contender through its works in a fresh project."""

import json
import re
import shutil
import subprocess
import time
import uuid
from collections import Counter

from labcloud.client import Project

from . import load, process, results
from .contenders import OTHER_SERVERS, RECIPES
from .layout import ROOT, RUNS
from .process import Failed

TIMINGS = {
    "real": {"boot": 15, "volume": 5, "latency": 0.05},
    "quick": {"boot": 1, "volume": 0.5, "latency": 0},
}
PATIENCE = {"real": 20, "quick": 0}
LATER_PAGE = re.compile(r"[?&](marker=|offset=[1-9])")


def run(contender, servers, pace):
    """Yields each measurement once it is checked and stored."""
    name = f"bench-{contender}-{uuid.uuid4().hex[:8]}"
    directory = RUNS / name
    directory.mkdir(parents=True)
    try:
        recipe = RECIPES[contender](directory, servers - OTHER_SERVERS)
    except Exception:
        shutil.rmtree(directory)
        raise
    if recipe.prepare:
        process.run(recipe.prepare, directory, "prepare", recipe.env)
    project = Project.create(name)
    project.timing(**TIMINGS[pace])
    env = recipe.env | {"OS_CLIENT_CONFIG_FILE": project.clouds_file, "OS_CLOUD": project.cloud}
    labels = {"contender": contender, "servers": servers, "pace": pace, "run": name, "commit": commit()}
    empty, built = False, None
    try:
        for work, command in recipe.works.items():
            cost = measure(project, command, directory, work, env, PATIENCE[pace])
            if work == "destroy":
                check_empty(project)
                empty = True
            else:
                built = check_servers(project, servers, built)
            yield results.append({**labels, "work": work, **cost})
    finally:
        if not empty:
            project.timing(boot=0, volume=0, latency=0)
            project.purge(timeout=900)


def measure(project, command, directory, work, env, patience):
    idle = load.settle(patience)
    started, before = time.time(), load.sandbox_cpu()
    cost = process.run(command, directory, work, env)
    cloud_cpu = load.sandbox_cpu() - before
    requests = project.requests()
    (directory / f"{work}.requests.json").write_text(json.dumps(requests))
    pages = sum(bool(LATER_PAGE.search(request["path"])) for request in requests)
    return cost | {"requests": len(requests), "pages": pages, "cloud_cpu": cloud_cpu, "idle": idle, "started": started}


def check_servers(project, expected, earlier):
    """Returns the servers' ids."""
    servers = project.census("servers").get("servers", [])
    statuses = Counter(server["status"] for server in servers)
    if statuses != {"ACTIVE": expected}:
        raise Failed(f"expected {expected} ACTIVE servers, found {dict(statuses)}")
    ids = {server["id"] for server in servers}
    if earlier and ids != earlier:
        raise Failed("an unchanged run replaced servers")
    return ids


def check_empty(project):
    # Cinder removes a deleted server's volumes on its own time, and not every contender waits for that.
    deadline = time.monotonic() + 30
    left = project.census()
    while set(left) == {"volumes"} and time.monotonic() < deadline:
        time.sleep(0.5)
        left = project.census("volumes")
    if left:
        raise Failed(f"destroy left {', '.join(f'{len(items)} {kind}' for kind, items in left.items())}")


def commit():
    command = ["git", "rev-parse", "--short", "HEAD"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip() or "unknown"
