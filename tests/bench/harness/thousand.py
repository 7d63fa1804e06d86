"""Times what only reads, at 1,000 servers and nodes. All workers but one are copies in the services' databases."""

import argparse
from contextlib import contextmanager

from support.clusters import cluster_site
from support.driver import SMALL, changed_count
from support.guests import KUBE

from . import copies, timed, turns
from .crowd import ORIGINAL, PODS_OF_A_NODE, Crowd
from .node_programs import node_programs

NETWORK, MOST_MB, MOST_MB_WITH_PODS, MOST_CPU = {"cidr": "10.6.0.0/21"}, 150, 300, 10


@contextmanager
def site_with_copies():
    with cluster_site() as site:
        try:
            yield site
        finally:
            copies.remove()


def unchanged(site, playbook, wanted):
    """Returns its cost, with its requests."""
    site.project.requests()
    with node_programs() as on_the_node:
        cost = timed.play(site, playbook, wanted)
    requests = site.project.requests()
    assert changed_count(cost["output"]) == 0, cost["output"]
    assert all(each["method"] == "GET" or each["service"] == "keystone" for each in requests)
    return cost | {"requests": requests, "node_cpu": sum(on_the_node.cpu.values())}


def servers(count):
    with site_with_copies() as site:
        pools = [{"name": "cp", "role": "control_plane", "size": 3}, {"name": "w", "size": 1}]
        wanted = site.definition(SMALL["image"], pools, network=NETWORK, api={"load_balancer": True})
        wanted |= {"kubernetes": None, "bastion": {"ssh_user": "ubuntu"}, "security": {"cni": "calico"}}
        timed.play(site, "cluster", wanted)
        copies.add(site.project, ORIGINAL, range(1, 996))
        pools[1]["size"] = 996
        site.project.timing(latency=0.05)
        for _turn in range(count):
            cost = unchanged(site, "cluster", wanted)
            bare = timed.script(site, "floor_lists", site.desk.write("requests.json", cost["requests"]))
            seconds = float(bare["output"].split()[-1])
            turns.note("Unchanged rerun of 1,000 servers; its bare lists", cost["wall"], seconds, 1.5)
            turns.note("Its memory; the limit", cost["memory"], MOST_MB, 1, "MB")


def nodes(count):
    """The pool scales by itself, and all its nodes are little used, so a pass tries each pod on the other nodes."""
    with site_with_copies() as site:
        workers = {"name": "w", "min_size": 1, "max_size": 1000}
        workers["autoscale"] = {"utilization": "60%", "idle_after": 86400}
        pools = [{"name": "cp", "role": "control_plane", "size": 1, "template": {"flavor": "m1.large"}}, workers]
        wanted = site.definition(KUBE["image"], pools, {"pod_cidr": "10.128.0.0/13"}, network=NETWORK)
        timed.play(site, "cluster", wanted)
        site.look()
        crowd, costs = Crowd(site), {}
        for first, size in ((1, 100), (100, 1000)):
            copies.add(site.project, ORIGINAL, range(first, size))
            crowd.grow_to(size)
            timed.play(site, "maintain", wanted)  # it notes since when the nodes are idle
            for playbook, proof in (("status", "All is healthy"), ("maintain", "Nothing to do.")):
                costs[playbook, size] = [unchanged(site, playbook, wanted) for _turn in range(count)]
                assert all(proof in each["output"] for each in costs[playbook, size])
        for playbook in ("status", "maintain"):
            work = f"`{playbook}` at 1,000 nodes and {1000 * PODS_OF_A_NODE:,} pods"
            for small, large in zip(costs[playbook, 100], costs[playbook, 1000], strict=True):
                turns.note(f"{work}; at 100 nodes", large["wall"], small["wall"], 10)
                turns.note(f"`{playbook}`: our CPU on the controller; the limit", large["cpu"], MOST_CPU, 1)
                turns.note(f"`{playbook}`: with that on the node", large["cpu"] + large["node_cpu"], MOST_CPU, 1)
                turns.note(f"`{playbook}`: our memory; the limit", large["memory"], MOST_MB_WITH_PODS, 1, "MB")


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/on-guests thousand", description=__doc__)
    parser.add_argument("--only", choices=("servers", "nodes"))
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    for work in (servers, nodes):
        if options.only in (None, work.__name__):
            work(options.turns)
    print(turns.report())


if __name__ == "__main__":
    main()
