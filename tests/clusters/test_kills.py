"""A run is killed after each of its steps in turn, and each time the very next run has to finish the work."""

import pytest
from support.clusters import cluster_site
from support.runs import build, eventually, ids, killed_before, roll

pytestmark = pytest.mark.variation


def built(site, control_plane, workers):
    pools = [{"name": "cp", "role": "control_plane", "size": control_plane}, {"name": "w", "size": workers}]
    given = {"api": {"load_balancer": True}, "ssh_private_key_file": str(site.key)}
    wanted = site.definition("debian-12-kube-1.33", pools, {"version": "1.33.4"}, **given)
    site.host["lease_seconds"] = 6
    build(site, wanted)
    site.look()
    return wanted


def kill_and_finish(site, wanted, tried):
    """Returns the step before which the run died, or None if it met no new one."""
    with site.writer() as writer:
        step = killed_before(site, lambda step: step not in tried, lambda: roll(site, wanted))
        if step:
            roll(site, wanted)
    site.check_whole(*([f"k-{pool['name']}-{n}" for n in range(pool["size"])] for pool in wanted["pools"]))
    assert site.lost_writes(writer) == set()
    print(f"killed before {step!r}: {len(writer.acknowledged)} writes, the longest gap {writer.longest_gap:.1f} s")
    return step


def test_a_control_plane_roll():
    tried = []
    with cluster_site() as site:
        wanted = built(site, 3, 0) | {"replace_machines": ["k-cp-0"]}
        while None not in tried:
            before = ids(site)
            tried.append(kill_and_finish(site, wanted, tried))
            assert [name for name, id_ in ids(site).items() if id_ != before[name]] == ["k-cp-0"]
    assert len(tried) > 5


def test_an_upgrade():
    """There is no way back from an upgrade, so each step needs a new cluster."""
    tried = []
    while None not in tried:
        with cluster_site() as site:
            wanted = built(site, 1, 1)
            wanted["kubernetes"]["version"] = "1.34.3"
            tried.append(kill_and_finish(site, wanted, tried))
            eventually(lambda site=site: site.versions() == {"1.34.3"})
            assert roll(site, wanted)["stages"] == []
    assert len(tried) > 10
