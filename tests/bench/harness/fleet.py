"""Builds a fleet of 20 clusters as four jobs of ansible-runner at once, split as AWX's job slices split it."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from labcloud.client import Project
from support.awx import Awx, load
from support.driver import Operator

CLUSTERS, SLICES = [f"shop{n:02}" for n in range(20)], 4


def job_of(number, project, folder):
    """AWX orders the hosts by name, and gives a slice every fourth from its own number on."""
    hosts = {name: {"capo_cluster_network": {"cidr": "10.6.0.0/24"}} for name in CLUSTERS[number::SLICES]}
    fleet = {"hosts": list(hosts), "vars": load("awx/fleet.yml")["capo_fleet"]["vars"]}
    awx = Awx(Path(folder, str(number)))
    awx.openstack_credential(project)
    awx.inventory({"capo_fleet": fleet, "_meta": {"hostvars": hosts}})
    return awx


def main():
    op = Operator(Project.create())
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(SLICES) as pool:
        jobs = [job_of(number, op.project, folder) for number in range(SLICES)]
        for work in ("Build", "Unchanged rerun"):
            start = time.monotonic()
            results = [each.artifacts["capo_results"] for each in pool.map(lambda awx: awx.launch("capo fleet"), jobs)]
            seconds, writes = time.monotonic() - start, op.project.writes()
            print(f"{work}: {seconds:.0f} s, {len(writes)} writes", flush=True)
            assert [sorted(each) for each in results] == [CLUSTERS[number::SLICES] for number in range(SLICES)]
            assert set(op.held("servers")) == {f"{name}-{pool}-0" for name in CLUSTERS for pool in ("cp", "worker")}
        assert not writes
    op.project.purge()


if __name__ == "__main__":
    main()
