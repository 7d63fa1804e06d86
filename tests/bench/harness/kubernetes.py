"""Times Kubernetes on real guests in turns with bare scripts. It goes on from the turns that this code has had."""

import argparse
from dataclasses import replace
from pathlib import Path

from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeadm import hardening
from ansible_collections.capo.infra.plugins.module_utils._model.hardening import OF_A_NEW_CLUSTER
from ansible_collections.capo.infra.plugins.module_utils._spec.kubernetes import KubernetesSpec
from support.clusters import SANDBOX, cluster_site
from support.driver import changed_count
from support.guests import STOCK
from support.runs import ids

from . import timed, turns
from .layout import ROOT

OLD, NEW = "1.33.4", "1.34.3"
BUILD, UPGRADE = "Empty project to 3 + 3 hardened nodes", "Upgrade of 3 + 3 in place"
REPLACE, RESTORE = "Replacement of three workers", "Restore of a lone control plane"
RERUN, RERUN_WITH_A_CHART = "Unchanged rerun with two add-ons; without Kubernetes", "The same with a Helm chart too"
MOST = {BUILD: 1.05, UPGRADE: 1.2, REPLACE: 1.2, RESTORE: 1.3}
ADDONS = Path(ROOT, "tests/clusters/addons")
MANIFESTS = {
    "access": [{"group": "developers", "role": "view"}],
    "addons": [{"name": "widgets", "manifests": [str(ADDONS / "widgets")]}],
}
CHART = {"name": "greeting", "helm": {"chart": str(ADDONS / "chart"), "namespace": "apps", "values": {"password": "p"}}}


def definition(site, version, plane=3, workers=3, **kubernetes):
    pools = [{"name": "cp", "role": "control_plane", "size": plane}, {"name": "w", "size": workers}]
    return site.definition(STOCK["image"], pools, {"version": version, **kubernetes}, api={"load_balancer": True})


def build_the_floor(site, version, plane, workers):
    """With the very flags and policies that we give a new cluster."""
    spec = KubernetesSpec(version=version)
    flags_of = hardening.component_flags(spec, replace(OF_A_NEW_CLUSTER, own_signer=False))  # that is for rotations
    cluster = {
        section: {"extraArgs": [{"name": name, "value": value} for name, value in flags.items()]}
        for section, flags in flags_of.items()
    }
    cluster["apiServer"]["extraVolumes"] = hardening.api_server_volumes(spec, OF_A_NEW_CLUSTER)
    documents = {"ClusterConfiguration": cluster, "KubeletConfiguration": hardening.kubelet_settings(OF_A_NEW_CLUSTER)}
    timed.tell_the_floor(site, hardening=documents, files=hardening.policy_texts(OF_A_NEW_CLUSTER))
    timed.tell_the_floor(site, key=str(site.key), cp=plane, w=workers, kubernetes=SANDBOX | {"version": version})
    return timed.script(site, "floor_build")["wall"]


def floor(works):
    with cluster_site() as site:
        if RESTORE in works:
            build_the_floor(site, NEW, 1, 1)
            timed.script(site, "floor_restore", "lose")
            return {RESTORE: timed.script(site, "floor_restore")["wall"]}
        seconds = {BUILD: build_the_floor(site, OLD, 3, 3)}
        if UPGRADE in works:
            timed.tell_the_floor(site, kubernetes=SANDBOX | {"version": NEW})
            seconds[UPGRADE] = timed.script(site, "floor_upgrade")["wall"]
            seconds[REPLACE] = timed.script(site, "floor_replace")["wall"]
        return seconds


def ours(works, flags):
    def play(playbook, wanted):
        seconds = timed.play(site, playbook, wanted, *flags)["wall"]
        site.check_whole(*([f"k-{pool['name']}-{n}" for n in range(pool["size"])] for pool in wanted["pools"]))
        assert site.versions() == {wanted["kubernetes"]["version"]}
        return seconds

    with cluster_site() as site:
        if RESTORE in works:
            wanted = definition(site, NEW, 1, 1) | {"backup_path": str(site.desk.home / "backup.tar")}
            play("cluster", wanted)
            timed.play(site, "backup", wanted)
            site.delete_by_hand(ids(site)["k-cp-0"])
            return {RESTORE: play("restore", wanted)}
        seconds = {BUILD: play("cluster", definition(site, OLD))}
        if UPGRADE in works:
            wanted, before = definition(site, NEW), ids(site)
            seconds[UPGRADE] = play("rolling_update", wanted)
            wanted["pools"][1]["template"] = {"user_data": "#cloud-config\n{}"}
            seconds[REPLACE] = play("rolling_update", wanted)
            assert len(ids(site).items() - before.items()) == 3
            time_reruns(site, wanted)
        return seconds


def time_reruns(site, wanted):
    def rerun(definition):
        cost = timed.play(site, "cluster", definition)
        assert changed_count(cost["output"]) == 0, cost["output"]
        return cost["wall"]

    with_a_chart = MANIFESTS | {"addons": [*MANIFESTS["addons"], CHART]}
    for work, addons in ((RERUN, MANIFESTS), (RERUN_WITH_A_CHART, with_a_chart)):
        with_them = wanted | {"kubernetes": wanted["kubernetes"] | addons}
        timed.play(site, "cluster", with_them)
        for _turn in range(3):  # they are short, and the idle guests disturb them
            turns.note(work, rerun(with_them), rerun(wanted | {"kubernetes": None}), 1.5)


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/on-guests kubernetes", description=__doc__)
    parser.add_argument("--builds", type=int, default=5, help="turns of the build (%(default)s)")
    parser.add_argument("--rolls", type=int, default=3, help="of the upgrade, replacement and rerun (%(default)s)")
    parser.add_argument("--restores", type=int, default=3, help="of the restore (%(default)s)")
    parser.add_argument("--verbose", action="store_true", help="have the logs in .work/bench/runs show every step")
    options = parser.parse_args()
    rounds = {(UPGRADE, REPLACE): options.rolls, (BUILD,): options.builds, (RESTORE,): options.restores}
    for works, count in rounds.items():
        while len(turns.by_work()[works[0]]) < count:
            theirs = floor(works)
            for work, seconds in ours(works, ["-v"] if options.verbose else []).items():
                turns.note(work, seconds, theirs[work], MOST[work])
    print(turns.report())


if __name__ == "__main__":
    main()
