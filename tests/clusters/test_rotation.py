"""A control plane of three that the last release built is hardened in place, and its keys are then rotated."""

import re
import shutil

import pytest
from support.clusters import OF_THE_LAST_RELEASE, cluster_site, with_programs
from support.releases import LATEST, released
from support.runs import eventually, ids, killed_before, restore, roll, variables
from support.traffic import workload
from support.watcher import repeating

pytestmark = pytest.mark.variation  # tests/compatibility does the same to a lone control plane

PLANE, WORKERS = ["k-cp-0", "k-cp-1", "k-cp-2"], ["k-w-0"]


@pytest.fixture(scope="module")
def site():
    with cluster_site() as site:
        pools = [{"name": "cp", "role": "control_plane", "size": 3}, {"name": "w", "size": 1}]
        more = {"ssh_private_key_file": str(site.key), "backup_path": str(site.desk.home / "k.tar.gz")}
        site.wanted = site.definition("debian-12-kube-1.34", pools, api={"load_balancer": True}, **more)
        site.wanted["kubernetes"], site.host["lease_seconds"] = OF_THE_LAST_RELEASE, 6
        site.playbook("cluster", variables(site.wanted), env=with_programs(site.desk) | released(LATEST))
        site.look()
        for verb in ("restart", "status"):  # that release leaves CoreDNS on one node, which verify does not pass
            site.kubectl("-n", "kube-system", "rollout", verb, "deployment/coredns")
        site.kubectl("create", "secret", "generic", "old", "--from-literal=text=readable")
        yield site


def reading_secrets(site):
    """Yields the answers of the API servers themselves. One that is restarting gives none."""

    def read(answers):
        site.try_kubectl("create", "secret", "generic", f"new-{len(answers)}", "--from-literal=text=readable")
        listed = site.try_kubectl("get", "secrets", "--output=name")
        if not listed.returncode or re.search("transform|decrypt|corrupt", listed.stderr):
            answers.append("secret/old" in listed.stdout or listed.stderr)

    return repeating(read, 0.5)


def unmet(site):
    result = site.act(site.wanted, "verify")
    assert [each for each in result["checks"] if not each["passed"]] == []
    return {each["name"].removeprefix("CIS-") for each in result["advice"]}


def test_one_rolling_update_hardens_it_and_hurts_no_workload(site):
    site.kubectl(
        "create",
        "-f-",
        body=workload("Deployment", "root", "exec /bin/busybox sleep inf", {"securityContext": {"privileged": True}}),
    )
    before, servers = unmet(site), ids(site)
    assert b"readable" in site.stored("old")
    assert "hardening: signed kubelets, flags and modes, encrypt_secrets, audit" in site.play(
        "rolling_update", site.wanted, "--check"
    )
    with site.writer() as writer, reading_secrets(site) as answers:
        output = site.play("rolling_update", site.wanted)
    print(
        f"{len(answers)} reads, {len(writer.acknowledged)} writes, and the longest gap was {writer.longest_gap:.1f} s"
    )
    assert (ids(site), site.lost_writes(writer), set(answers)) == (servers, set(), {True})
    assert "pod_security, block_metadata, reserve, network_policy, metrics" in output
    assert site.stored("old").startswith(b"k8s:enc:secretbox:")
    assert [site.sh(name, "grep -c readable /var/lib/etcd/member/snap/db || true") for name in PLANE] == ["0"] * 3
    site.kubectl("rollout", "restart", "deployment/root")
    site.kubectl("rollout", "status", "deployment/root")
    mended = "1.1.12 1.2.5 1.2.15 1.2.16 1.2.17 1.2.18 1.2.19 1.2.27 1.2.28 1.2.29 1.3.2 1.4.1 3.2.1 4.1.1 4.1.9"
    assert before - unmet(site) >= set(mended.split())
    assert roll(site, site.wanted)["stages"] == []


def test_all_keys_are_rotated_through_a_kill_at_each_step(site):
    site.act(site.wanted, "backup")
    site.admin = shutil.copy(site.kubeconfig, site.desk.home / "leaked.yaml")
    token = site.kubectl("create", "token", "default", "--duration=8h").strip()
    key, killed = site.stored("old")[:32], []

    def rotate():  # once it has begun, any roll ends it
        has_begun = any("restarting to trust" in each for each in killed)
        what = [] if has_begun else ["authorities", "service_account_key", "encryption_key"]
        roll(site, site.wanted | {"rotate": what})

    def is_new(step):  # on the second member, so that the three differ at each kill
        return "k-cp-0" not in step and "k-cp-2" not in step and step not in killed

    with site.writer() as writer, reading_secrets(site) as answers:
        while step := killed_before(site, is_new, rotate):
            killed.append(step)
    print(f"killed before {len(killed)} steps: {killed}")
    print(
        f"{len(answers)} reads, {len(writer.acknowledged)} writes, and the longest gap was {writer.longest_gap:.1f} s"
    )
    assert (site.lost_writes(writer), set(answers), len(killed) > 15) == (set(), {True}, True)
    site.check_whole(PLANE, WORKERS)
    site.check_rotated(site.admin, token, key, PLANE)
    assert unmet(site)  # which makes a Service, and sees it answer


def test_a_backup_from_before_still_restores(site):
    site.kubectl("create", "configmap", "after")
    restore(site, site.wanted | {"force": True})
    site.check_whole(PLANE, WORKERS)
    assert "NotFound" in site.try_kubectl("get", "configmap/after").stderr
    assert "secret/old" in site.try_kubectl("get", "secrets", "--output=name", kubeconfig=site.admin).stdout
    eventually(lambda: site.get("deployment/root")["status"].get("readyReplicas"))
    assert unmet(site)
