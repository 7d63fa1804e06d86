"""A run is killed after each of its steps in turn, and each time the very next run has to finish the work."""

import re

import pytest
from support.clusters import cluster_site
from support.runs import build, eventually, ids, killed_before, roll

pytestmark = pytest.mark.variation
WORKER = re.compile(r"k-w\d-0")


def built(site, control_plane, workers):
    """Each worker has a pool of its own."""
    pools = [{"name": "cp", "role": "control_plane", "size": control_plane}]
    pools += [{"name": f"w{n}", "size": 1} for n in range(workers)]
    given = {"api": {"load_balancer": True}, "ssh_private_key_file": str(site.key)}
    wanted = site.definition("debian-12-kube-1.33", pools, {"version": "1.33.4"}, **given)
    site.host["lease_seconds"] = 6
    build(site, wanted)
    site.look()
    return wanted


def kill_and_finish(site, wanted, chosen):
    """Returns the step before which the run died, or None if it met no chosen one."""
    with site.writer() as writer:
        step = killed_before(site, chosen, lambda: roll(site, wanted))
        if step:
            roll(site, wanted)
    plane, *workers = ([f"k-{pool['name']}-{n}" for n in range(pool["size"])] for pool in wanted["pools"])
    site.check_whole(plane, [name for pool in workers for name in pool])
    assert site.lost_writes(writer) == set()
    print(f"killed before {step!r}: {len(writer.acknowledged)} writes, the longest gap {writer.longest_gap:.1f} s")
    return step


def test_a_control_plane_roll():
    tried = []
    with cluster_site() as site:
        wanted = built(site, 3, 0) | {"replace_machines": ["k-cp-0"]}
        while None not in tried:
            before = ids(site)
            tried.append(kill_and_finish(site, wanted, lambda step: step not in tried))
            assert [name for name, id_ in ids(site).items() if id_ != before[name]] == ["k-cp-0"]
    assert len(tried) > 5


def test_the_control_planes_upgrade():
    """There is no way back from an upgrade, so each step needs a new cluster."""
    tried = []
    while None not in tried:
        with cluster_site() as site:
            wanted = built(site, 1, 1)
            wanted["kubernetes"]["version"] = "1.34.3"
            tried.append(kill_and_finish(site, wanted, lambda step: step not in tried and not WORKER.search(step)))
            eventually(lambda site=site: site.versions() == {"1.34.3"})
            site.check_proxy_rolled_last()
            assert roll(site, wanted)["stages"] == []
    assert len(tried) > 5


def test_a_workers_upgrade():
    """Each step needs another worker, and the last worker shows that no step is left."""
    tried = []

    def is_new(step):
        return WORKER.search(step) and WORKER.sub("", step) not in [WORKER.sub("", each) for each in tried if each]

    with cluster_site() as site:
        wanted = built(site, 1, 10)
        wanted["kubernetes"]["version"] = "1.34.3"
        roll(site, wanted | {"only_pools": ["cp"]})
        for pool in (each["name"] for each in wanted["pools"][1:]):
            tried.append(kill_and_finish(site, wanted | {"only_pools": [pool]}, is_new))
            assert site.nodes()[f"k-{pool}-0"]["status"]["nodeInfo"]["kubeletVersion"] == "v1.34.3"
        eventually(lambda: site.versions() == {"1.34.3"})
        assert roll(site, wanted)["stages"] == []
    assert all(tried[:5])
    assert tried[-1] is None
