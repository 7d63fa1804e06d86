"""Builds, upgrades and replaces as many real workers as the machine holds, through a bastion with a stock sshd."""

import argparse
import os
from pathlib import Path

from support.clusters import cluster_site
from support.guests import STOCK
from support.runs import ids

from . import timed
from .kubernetes import NEW, OLD


def busy_seconds():
    user, nice, system, _idle, _waiting, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + sum(interrupts)) / os.sysconf("SC_CLK_TCK")


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/on-guests workers", description=__doc__)
    parser.add_argument("--workers", type=int, default=30)
    parser.add_argument("--batch", type=int, default=10, help="the pool's max_unavailable (%(default)s)")
    options = parser.parse_args()

    def play(work, playbook):
        before = busy_seconds()
        cost = timed.play(site, playbook, wanted, "-v")
        share = (busy_seconds() - before) / cost["wall"] / os.cpu_count()
        print(f"{work}: {cost['wall']:.0f} s; ours {cost['cpu']:.0f} s of CPU and {cost['memory']:.0f} MB; ", end="")
        print(f"the machine was {share:.0%} busy", flush=True)
        site.check_whole(["k-cp-0"], sorted(f"k-w-{n}" for n in range(options.workers)))
        assert site.versions() == {wanted["kubernetes"]["version"]}

    with cluster_site() as site:
        workers = {"name": "w", "size": options.workers, "max_unavailable": options.batch}
        pools = [{"name": "cp", "role": "control_plane", "size": 1}, workers]
        wanted = site.definition(STOCK["image"], pools, {"version": OLD}, node_timeout=900)
        play("Build", "cluster")
        play("Unchanged rerun", "cluster")
        play("verify", "verify")
        before, wanted["kubernetes"]["version"] = ids(site), NEW
        play("Upgrade in place", "rolling_update")
        workers["template"] = {"user_data": "#cloud-config\n{}"}
        play("Replacement of all workers", "rolling_update")
        assert len(ids(site).items() - before.items()) == options.workers
        print(site.sh("k-bastion", "sshd -T | grep -e ^maxstartups -e ^maxsessions"))
        print("Logins that it dropped:", site.sh("k-bastion", "journalctl -u ssh | grep -c MaxStartups || true"))


if __name__ == "__main__":
    main()
