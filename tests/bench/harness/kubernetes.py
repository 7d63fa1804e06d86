"""Times Kubernetes on real guests against a bare script, and holds the results against their targets."""

import argparse
import os
import subprocess
import sys
import time
from statistics import median

from support.clusters import cluster_site
from support.driver import changed_count
from support.guests import STOCK
from support.runs import build

from .layout import PEERS, ROOT


def timed(work, *arguments):
    start = time.monotonic()
    work(*arguments)
    return time.monotonic() - start


def definition(site, workers):
    pools = [{"name": "cp", "role": "control_plane", "size": 3}, {"name": "w", "size": workers}]
    return site.definition(STOCK["image"], pools, api={"load_balancer": True}, ssh_private_key_file=str(site.key))


def floor():
    with cluster_site() as site:
        command = [sys.executable, PEERS / "kubernetes_floor.py", site.key, ROOT / "tests/sandbox/kubernetes.yml"]
        os.environ.update(OS_CLIENT_CONFIG_FILE=str(site.project.clouds_file), OS_CLOUD=site.project.cloud)
        return timed(subprocess.check_call, command)


def rerun(site, wanted):
    """Its seconds, and its SSH connections as the machines' own logs count them."""

    def logins():
        return sum(int(site.sh(name, "journalctl -u ssh | grep -c Accepted")) for name in site.machines)

    site.look()
    first, second, outputs = logins(), logins(), []
    seconds = timed(lambda: outputs.append(site.play("cluster", wanted)))
    assert changed_count(outputs[0]) == 0, outputs[0]
    return seconds, logins() - second - (second - first)


def ours(with_day_two):
    with cluster_site() as site:
        figures = {"create": timed(site.play, "cluster", definition(site, 3))}
        site.look()
        assert len(site.ready_nodes()) == 6
        if with_day_two:
            turns = [
                [rerun(site, definition(site, 3) | each)[0] for each in ({}, {"kubernetes": None})] for _ in range(3)
            ]
            figures["rerun"], figures["rerun without"] = map(median, zip(*turns, strict=True))
            for beside in (5, 1):
                build(site, definition(site, beside))
                figures[f"connections beside {beside}"] = rerun(site, definition(site, beside))[1]
                figures[f"add beside {beside}"] = timed(site.play, "cluster", definition(site, beside + 1))
        return figures


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/on-guests kubernetes", description=__doc__)
    parser.add_argument("--repeat", type=int, default=3, help="builds of each, in turns (%(default)s)")
    parser.add_argument("--builds-only", action="store_true", help="leave out the reruns and the added workers")
    options, floors, runs = parser.parse_args(), [], []
    for turn in range(options.repeat):
        floors.append(floor())
        runs.append(ours(with_day_two=not (turn or options.builds_only)))
        print(f"floor {floors[-1]:.1f} s, capo.infra {runs[-1]['create']:.1f} s", flush=True)
    day_two = runs[0]
    rows = [
        (
            "Seconds to 3 + 3 nodes that resolve a name; the floor's",
            median(each["create"] for each in runs),
            median(floors),
            1.2,
        )
    ]
    if not options.builds_only:
        connections, adding = ([day_two[f"{what} beside {n}"] for n in (5, 1)] for what in ("connections", "add"))
        rows += [
            ("Seconds for a rerun; for one without Kubernetes", day_two["rerun"], day_two["rerun without"], 3),
            ("A rerun's connections with five workers; with one", *connections, 1),
            ("Seconds to add a worker beside five; beside one", *adding, 1.2),
        ]
    for title, figure, other, most in rows:
        verdict = "met" if figure <= most * other else "MISSED"
        print(f"{title}: {figure:.1f}; {other:.1f}. Ratio {figure / other:.2f}, at most {most}: {verdict}")


main()
