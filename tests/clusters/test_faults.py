"""A cluster is broken in many ways. verify, the status and the gate must each say so, and name the cause."""

import copy
import json
import re
import shutil
import signal
import subprocess

import pytest
from support.clusters import SANDBOX, cluster_site, taints, with_programs
from support.runs import build, eventually, ids, roll, variables
from support.traffic import workload

from .breakages import BREAKAGES
from .conftest import HERE

WORKERS = ["k-t-0", "k-w-0", "k-w-1"]
# The kubelet's folder is small, and runc takes its time, as on a very slow machine.
SMALL_AND_SLOW = """#cloud-config
mounts: [[tmpfs, /var/lib/kubelet, tmpfs, size=64M]]
bootcmd: [mkdir -p /var/lib/kubelet, mountpoint /var/lib/kubelet || mount -t tmpfs -o size=64M tmpfs /var/lib/kubelet]
runcmd:
  - sed -i '2i case "$*" in *create*) sleep 4;; esac' /usr/local/sbin/runc
"""
# So that Kubernetes notices a fault, and its end, in seconds.
ALERT = [
    {"kind": "ClusterConfiguration", "controllerManager": {"extraArgs": {"node-monitor-grace-period": "20s"}}},
    {
        "kind": "KubeletConfiguration",
        "nodeLeaseDurationSeconds": 16,
        "nodeStatusUpdateFrequency": "4s",
        "evictionHard": {"nodefs.available": "8Mi"},
        "evictionPressureTransitionPeriod": "1s",
    },
]


@pytest.fixture(scope="module")
def site():
    with cluster_site() as site:
        pools = [
            {"name": "cp", "role": "control_plane", "size": 1},
            {"name": "w", "size": 2},
            {"name": "t", "size": 1, "labels": {"own": "yes"}, "taints": ["own=yes:NoExecute"]},
        ]
        pools[2]["template"] = {"user_data": SMALL_AND_SLOW}
        kubernetes = {"version": "1.33.4", "kubeadm_config": [*SANDBOX["kubeadm_config"], *ALERT]}
        more = {"api": {"vip": True}, "ssh_private_key_file": str(site.key)}
        site.wanted = site.definition("debian-12-kube-1.33", pools, kubernetes, **more)
        site.host["lease_seconds"] = 6
        site.play("cluster", site.wanted)
        site.seen = site.info()["clusters"][0]
        site.check_rolled()  # before anything else has given the slow machine time
        site.look()
        site.sh("k-t-0", "sed -i 2d /usr/local/sbin/runc")
        yield site


def reported(site, playbook, *, fails, **more):
    """The findings."""
    path = site.desk.home / "report.json"
    site.play(playbook, site.wanted | {"fail_on_drift": True, "report_path": str(path)} | more, fails=fails)
    return [" ".join(each.split()) for each in json.loads(path.read_text())["findings"]]


def with_pools(site, *pools, **more):
    return site.wanted | {"pools": [*site.wanted["pools"], *pools]} | more


def failure(work, *arguments):
    with pytest.raises(AssertionError) as raised:
        work(*arguments)
    return " ".join(str(raised.value).split())


TOGETHER = [
    ["no DNS", "no scheduler", "a cordon", "unreadable etcd", "a blocking taint"],
    [
        *("a removed route", "a closed kubelet port", "disk pressure", "a path that loses large packets"),
        *("unreadable certificates", "no controller manager"),
    ],
]


FURTHER = [TOGETHER[1], *([each] for each in BREAKAGES)]


@pytest.mark.parametrize(
    "names", [TOGETHER[0], *(pytest.param(each, marks=pytest.mark.variation) for each in FURTHER)], ids=", ".join
)
def test_verify_and_the_status_name_what_is_broken_and_pass_after_the_repair(site, names):
    breakages = [BREAKAGES[each] for each in names]
    try:
        for breakage in breakages:
            breakage.cause(site)
        shown = [each.status for each in breakages if each.status]
        findings = {
            "status": reported(site, "status", fails=True) if shown else [],
            "verify": reported(site, "verify", fails=True, node_timeout=6),
        }
    finally:
        for breakage in reversed(breakages):
            breakage.mend(site)
    print(json.dumps(findings, indent=1))
    for playbook, patterns in (("status", shown), ("verify", [each.verify for each in breakages])):
        assert [each for each in patterns if not any(re.search(each, line) for line in findings[playbook])] == []

    eventually(lambda: not any(node["spec"].get("taints", [])[1:] for node in site.nodes().values()))
    eventually(lambda: site.ready_nodes() == ["k-cp-0", *WORKERS])
    eventually(lambda: build(site, site.wanted)["stages"] == [])  # it waits for the components, and spreads DNS
    assert [each for each in site.kubernetes(**site.wanted, actions=["verify"])["checks"] if not each["passed"]] == []
    assert site.plan(**site.wanted, on_problem="warn")["findings"] == []
    assert site.probes() == []


def test_a_killed_verify_leaves_nothing_after_the_next(site):
    run = site.start_playbook("verify", variables(site.wanted), env=with_programs(site.desk))
    try:
        eventually(lambda: len(site.probes()) > 2)
    finally:
        subprocess.run(["kill", f"-{signal.SIGKILL}", "--", f"-{run.pid}"], check=True)
        run.communicate()
    assert site.probes()
    output = site.play("verify", site.wanted)
    print(output)
    assert site.probes() == []
    passed = re.findall(r"(?m)^(\S+) +ok ", output)
    assert {"pods", "dns", "services", "pod-network", "mtu", "logs", "exec", "scheduling", "etcd"} <= set(passed)


def test_a_mistyped_machine_and_a_refused_key_are_named(site):
    message = site.refused("kubernetes", **site.wanted, actions=["drain"], machines=["k-w-00"])
    assert "the cluster has no machine 'k-w-00'; there are: k-w-0" in message

    other = site.desk.home / "other"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", other], check=True)
    (finding,) = reported(site, "status", fails=True, ssh_private_key_file=str(other))
    assert "The key was refused by k-bastion" in finding
    assert "API server" not in finding


def test_the_gate_catches_a_kube_proxy_that_loses_its_rules_and_the_next_run_remembers(site):
    breakage = BREAKAGES["a kube-proxy that loses its rules"]
    breakage.cause(site)
    try:
        message = site.fails(
            "kubernetes", **site.wanted | {"node_timeout": 4}, actions=["components"], machines=["k-w-0"]
        )
    finally:
        breakage.mend(site)
    assert "k-w-0 has a pod that reaches no Service" in message
    assert "update node k-w-0 (unproven; to be put through its gate)" in build(site, site.wanted)["plan_lines"]
    assert build(site, site.wanted)["stages"] == []


@pytest.mark.variation
def test_machines_that_cannot_work_fail_their_gate_with_their_own_reasons(site):
    unmounted = "#cloud-config\nmounts: [[/dev/vdz, /data, ext4, 'defaults,nofail']]\n"
    foreign_pause = (
        "#!/bin/sh\nsed -i s/pause:3.10/pause:0/ /etc/containerd/config.toml; systemctl restart containerd\n"
    )
    pools = [
        {"name": "disk", "size": 1, "template": {"user_data": unmounted}},
        {"name": "mute", "size": 1, "template": {"image": "ubuntu-24.04"}},  # nothing runs behind that image
        {"name": "pause", "size": 1, "template": {"user_data": foreign_pause}},
    ]
    output = " ".join(site.play("cluster", with_pools(site, *pools, node_timeout=25), "-v", fails=True).split())
    assert "k-disk-0 fails its gate, since its cloud-init failed: nothing is mounted at /data" in output
    assert "still waiting for SSH on k-mute-0" in output
    assert "k-disk-0" not in site.nodes()

    message = failure(build, site, with_pools(site, pools[2], node_timeout=6))
    assert re.search("k-pause-0 has not started a pod.*failed to get sandbox image.*Set sandbox_image", message)
    assert [each["name"] for each in site.info()["clusters"][0]["machines"] if not each["proven"]] == [
        f"k-{pool['name']}-0" for pool in pools
    ]
    build(site, with_pools(site, *(pool | {"state": "absent"} for pool in pools)))
    assert sorted(site.nodes()) == ["k-cp-0", *WORKERS]


@pytest.mark.variation  # test_stock_addons.py has a chart that fails
def test_a_chart_whose_image_does_not_exist_fails_the_run_and_names_the_pod(site):
    chart = shutil.copytree(HERE / "addons/chart", site.desk.home / "chart")
    labels = {"app": "lost"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "registry.lab.test/no:1"}]}}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "lost"}}
    deployment["spec"] = {"selector": {"matchLabels": labels}, "template": pod}
    (chart / "templates/lost.json").write_text(json.dumps(deployment))

    def wanted(**addon):
        addons = [{"name": "lost", "helm": {"chart": str(chart)}, **addon}]
        return site.wanted | {"kubernetes": site.wanted["kubernetes"] | {"addons": addons}}

    for run in (roll, build):
        message = failure(run, site, wanted() | {"node_timeout": 4})
        assert re.search(r"The add-on lost has a pod that is not ready, default/lost-\S+ .*no:1.*not found", message)
    assert build(site, wanted(wait=False))["stages"] == []
    build(site, wanted(state="absent"))


@pytest.mark.variation
def test_the_workloads_of_manifests_are_awaited_too(site):
    def wanted(script):
        ready = {"readinessProbe": {"exec": {"command": ["/bin/busybox", "test", "-e", "/ready"]}, "periodSeconds": 1}}
        path = site.desk.write("late.json", workload("DaemonSet", "late", script, ready))
        addons = [{"name": "late", "manifests": [str(path)]}]
        return site.wanted | {"kubernetes": site.wanted["kubernetes"] | {"addons": addons}}

    message = failure(build, site, wanted("exit 3") | {"node_timeout": 8})
    assert re.search(r"The add-on late has a pod that is not ready, default/late-\S+ .*status 3", message)
    build(site, wanted("sleep 3; touch /ready; exec sleep inf"))
    assert site.get("daemonset/late")["status"]["numberReady"] == 2
    site.kubectl("delete", "daemonset/late")


@pytest.mark.variation
def test_a_node_that_is_full_of_pods_passes_and_loses_none(site):
    settings = "sed -i 's/^maxPods: .*/maxPods: {}/' /var/lib/kubelet/config.yaml; systemctl restart kubelet"

    def proxies():
        return {each["spec"]["nodeName"]: each["metadata"]["uid"] for each in site.system_pods("kube-proxy")}

    site.sh("k-t-0", settings.format(1))
    try:
        eventually(lambda: site.nodes()["k-t-0"]["status"]["allocatable"]["pods"] == "1")
        before = proxies()
        site.kubernetes(**site.wanted, actions=["ready"], machines=["k-t-0"])
        site.play("verify", site.wanted)
        assert proxies() == before
    finally:
        site.sh("k-t-0", settings.format(110))


@pytest.mark.variation
def test_a_fault_of_the_whole_cluster_holds_up_no_node_and_still_fails_the_run(site):
    breakage = BREAKAGES["no DNS"]
    breakage.cause(site)
    try:
        result = site.kubernetes(**site.wanted | {"node_timeout": 24}, actions=["ready"], machines=["k-w-0"])
        assert re.match("k-w-0 has a pod that resolves no name.* An untouched node fails alike", result["warnings"][0])
        assert "capo.infra/unchecked" in site.nodes()["k-w-0"]["metadata"]["annotations"]
        assert "CoreDNS is scaled to 0" in site.fails(
            "kubernetes", **site.wanted | {"node_timeout": 1}, actions=["components"]
        )
    finally:
        breakage.mend(site)
    build(site, site.wanted)
    assert "capo.infra/unchecked" not in site.nodes()["k-w-0"]["metadata"]["annotations"]


@pytest.mark.variation
def test_dns_outlives_the_loss_of_a_node_that_it_stands_on(site):
    lost = min(site.dns_nodes() - {"k-cp-0"})
    site.sh(lost, "systemctl stop kubelet; pkill -KILL -x 'containerd-shim|coredns'")
    site.stop_by_hand(ids(site)[lost])
    eventually(lambda: lost not in site.ready_nodes())
    site.kubernetes(**site.wanted, actions=["ready"], machines=["k-t-0"])  # a pod there resolves a name
    assert "capo.infra/unchecked" not in site.nodes()["k-t-0"]["metadata"]["annotations"]
    build(site, site.wanted)
    assert len(site.dns_nodes() - {lost}) == 2
    site.sdk.compute.start_server(ids(site)[lost])
    eventually(lambda: lost in site.ready_nodes())
    eventually(lambda: build(site, site.wanted)["stages"] == [])


@pytest.mark.variation
def test_a_roll_takes_the_sick_worker_first_and_never_the_last_that_works(site):
    BREAKAGES["a stopped kubelet"].cause(site)
    before = ids(site)
    message = failure(roll, site, site.wanted | {"replace_machines": ["k-w-0"]})
    assert re.search("k-w-0 cannot be taken down, .* k-w-1 is not Ready since", message)
    assert re.search(r"(?m)^w +worker .* 2 +1 +0$", site.play("status", site.wanted))  # SIZE, READY and OUTDATED

    site.wanted = copy.deepcopy(site.wanted)
    site.wanted["pools"][1]["generation"] = 1
    site.deleted_servers()
    roll(site, site.wanted)
    assert site.deleted_servers() == [before["k-w-1"], before["k-w-0"]]
    site.check_whole(["k-cp-0"], WORKERS)


@pytest.mark.variation  # tests/compatibility restores a backup on a new machine
def test_a_lone_control_plane_is_handed_over_and_a_pool_that_is_marked_absent_is_left_as_it_is(site):
    wanted = copy.deepcopy(site.wanted) | {"force": True, "backup_path": str(site.desk.home / "k.tar.gz")}
    wanted["pools"][0]["generation"], wanted["pools"][2]["state"] = 1, "absent"
    old = ids(site)["k-cp-0"]
    site.wanted["pools"][0]["generation"] = 1
    with site.writer() as writer:
        output = site.play("rolling_update", wanted)
    assert "Next: The pool t is marked absent, and a roll leaves it alone." in output
    site.check_whole(["k-cp-0"], WORKERS)
    assert (ids(site)["k-cp-0"] != old, site.lost_writes(writer)) == (True, set())
    node = site.nodes()["k-t-0"]
    assert (node["metadata"]["labels"]["own"], taints(node)) == ("yes", {"own"})


@pytest.mark.variation
def test_an_upgrade_rolls_kube_proxy_past_a_sick_worker_and_mends_that_first(site):
    wanted = site.wanted | {"kubernetes_version": "1.34.3"}
    sick = max({"k-w-0", "k-w-1"} & site.dns_nodes())  # so that CoreDNS has to roll past it too
    site.sh(sick, "systemctl stop kubelet")
    eventually(lambda: sick not in site.ready_nodes())
    stages = [each["name"] for each in roll(site, wanted)["stages"]]
    assert next(each for each in stages if "k-w-" in each).startswith(f"Update {sick}")
    assert site.versions() == {"1.34.3"}
    site.check_whole(["k-cp-0"], WORKERS)
