"""Killed builds, bad settings, a late disk, lost keys and bad restores, on a lone control plane. None costs data."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.archive import read_archive, write_archive
from support.clusters import SANDBOX, cluster_site
from support.memory_cluster import contents_of
from support.runs import build, eventually, ids, killed_before, restore, roll

from .breakages import crowd_dns, fill_etcd
from .kills import kill_when

# A disk of etcd's own, which a test can take away.
DISK = "#!/bin/sh\nmkdir /srv/disk /data; echo '/srv/disk /data none bind,nofail' >>/etc/fstab; mount /data\n"
ON_THE_DISK = {"kind": "ClusterConfiguration", "etcd": {"local": {"dataDir": "/data/etcd"}}}


@pytest.fixture(scope="module")
def site():
    with cluster_site() as site:
        site.host["lease_seconds"], site.version, site.settings = 6, "1.33.4", []
        # Each run is killed inside kubeadm, and the next has to finish its work.
        alone = definition(site, pool_sizes={"w": 0})
        site.killed = [kill_when(site, alone, "k-cp-0", "/data/etcd/member/wal")]
        site.sh("k-cp-0", "pkill -KILL -x kubeadm")
        site.killed.append(kill_when(site, definition(site), "k-w-0", "/etc/kubernetes/bootstrap-kubelet.conf"))
        site.sh("k-w-0", "pkill -KILL -x kubeadm")
        build(site, definition(site))
        site.look()
        site.kubectl("create", "configmap", "precious", "--from-literal=text=kept")
        yield site


def definition(site, *documents, version=None, **more):
    pools = [
        {"name": "cp", "role": "control_plane", "size": 1, "template": {"user_data": DISK}},
        {"name": "w", "size": 1},
    ]
    config = [*SANDBOX["kubeadm_config"], ON_THE_DISK, *site.settings, *documents]
    kubernetes = {"version": version or site.version, "kubeadm_config": config}
    given = {"ssh_private_key_file": str(site.key), "backup_path": str(site.desk.home / "k.tar.gz")}
    given["load_balancers"] = [{"name": "web", "pools": ["cp"], "ports": [{"port": 80}], "floating_ip": False}]
    return site.definition("debian-12-kube-1.33", pools, kubernetes, api={"vip": True}, **given | more)


def flag(component, name, value):
    section = {"extraArgs": [{"name": name, "value": value}]}
    return {"kind": "ClusterConfiguration", component: {"local": section} if component == "etcd" else section}


def kubelet(**settings):
    return {"kind": "KubeletConfiguration", **settings}


def failure(run, site, wanted):
    with pytest.raises(AssertionError) as raised:
        run(site, wanted)
    print(raised.value)
    return str(raised.value)


def check_serving(site):
    assert site.get("configmap/precious")["data"] == {"text": "kept"}
    site.kubectl("annotate", "--overwrite", "configmap/precious", f"written={time.time()}")
    assert eventually(lambda: site.ready_nodes() == ["k-cp-0", "k-w-0"])
    assert [name for name, node in site.nodes().items() if node["spec"].get("unschedulable")] == []
    octavia = site.sdk.load_balancer
    assert [each.name for pool in octavia.pools() for each in octavia.members(pool)] == ["k-cp-0"]


def processes(site):
    return site.sh("k-cp-0", "pgrep -x 'kubelet|etcd|kube-apiserver'")


def variation(*values):
    return pytest.param(*values, marks=pytest.mark.variation)


def test_runs_that_were_killed_during_init_and_a_join_are_finished(site):
    assert site.killed == ["initialising", "joining"]
    site.check_whole(["k-cp-0"], ["k-w-0"])
    assert build(site, definition(site))["stages"] == []


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (kubelet(featureGates={"NoSuchGate": True}), "NoSuchGate"),
        (flag("etcd", "snapshot-cuont", "5"), "snapshot-cuont"),
        variation(flag("apiServer", "event-tll", "2h"), "event-tll"),
        variation(flag("scheduler", "feature-gates", "NoSuchGate=true"), "NoSuchGate"),
        ({"kind": "ClusterConfiguration", "etcd": {"local": {"dataDir": "/data/new"}}}, "/data/etcd to /data/new"),
    ],
)
def test_a_setting_that_can_be_tried_is_named_before_anything_stops(site, document, named):
    before = processes(site)
    assert named in failure(roll, site, definition(site, document))
    assert processes(site) == before
    assert named.split()[-1] not in site.kubectl("-n", "kube-system", "get", "configmaps", "--output=json")
    check_serving(site)


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (flag("apiServer", "authorization-mode", "Node,RABC"), "RABC"),
        variation(flag("etcd", "election-timeout", "1"), "election-timeout"),
        variation(flag("controllerManager", "cluster-signing-key-file", "/no/such.key"), "such.key"),
        variation(kubelet(containerRuntimeEndpoint="unix:///no/such.sock", kubeReserved={"cpu": "lots"}), "lots"),
    ],
)
def test_a_component_that_does_not_start_is_put_back(site, document, named):
    message = failure(roll, site, definition(site, document))
    assert named in message
    assert "k-cp-0 serves again" in message
    check_serving(site)


def test_the_corrected_definition_finishes(site):
    site.settings = [flag("apiServer", "event-ttl", "2h")]
    roll(site, definition(site, timeout=5))  # work on a node takes longer, and has node_timeout
    site.check_whole(["k-cp-0"], ["k-w-0"])
    assert "--event-ttl=2h" in site.sh("k-cp-0", "pgrep -ax kube-apiserver")
    assert site.sh("k-cp-0", "ls /var/lib/capo") == "kubeadm.yaml\nprogress"


def crowd_dns_on_the_worker(site):
    crowd_dns(site, ["k-cp-0"])
    eventually(lambda: "unschedulable" not in json.dumps(site.nodes()["k-cp-0"]["spec"]))
    assert site.dns_nodes() == {"k-w-0"}


def stall(site, program, seconds):
    """As after a restart of the API server, when it sees no change for a while."""
    going_on = f"systemd-run --on-active={seconds} --timer-property=AccuracySec=1 pkill -CONT -x {program}"
    site.sh("k-cp-0", f"pkill -STOP -x {program} && {going_on}")


def test_a_run_waits_for_the_dns_pod_that_it_moved_while_the_controllers_lag(site):
    crowd_dns_on_the_worker(site)
    stall(site, "kube-controller", 6)
    site.act(definition(site), "components")
    site.check_rolled()


@pytest.mark.variation
def test_dns_outlasts_a_drain_while_the_controllers_lag(site):
    crowd_dns_on_the_worker(site)
    stall(site, "kube-controller", 20)
    site.act(definition(site), "drain", machines=["k-w-0"])
    serving = site.dns_nodes()
    build(site, definition(site))
    assert serving == {"k-cp-0"}
    site.check_whole(["k-cp-0"], ["k-w-0"])


@pytest.mark.variation
def test_verify_outwaits_a_scheduler_that_lags_for_over_a_minute(site):
    stall(site, "kube-scheduler", 95)
    checks = site.act(definition(site), "verify")["checks"]
    assert [each["passed"] for each in checks if each["name"] == "scheduling"] == [True]


def test_the_kubelet_waits_for_etcds_disk(site):
    stop = "systemctl stop kubelet; pkill -KILL -x 'etcd|kube-apiserver'"
    site.sh("k-cp-0", f"{stop}; umount /data; mv /srv/disk /srv/late; systemctl start kubelet || true")
    eventually(lambda: site.sh("k-cp-0", "journalctl -u kubelet | grep -c '/data is not a mountpoint' || true") != "0")
    assert site.sh("k-cp-0", "pgrep -x 'kubelet|etcd'  || ls -A /data") == ""
    site.sh("k-cp-0", "mv /srv/late /srv/disk")
    check_serving(site)


@pytest.mark.variation
def test_a_node_with_a_local_volume_goes_only_when_asked(site):
    on_it = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["k-w-0"]}
    spec = {"local": {"path": "/srv"}, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_it]}]}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": "db"}
    for kind, body in (("PersistentVolume", spec), ("PersistentVolumeClaim", claim)):
        site.kubectl("create", "-f-", body={"apiVersion": "v1", "kind": kind, "metadata": {"name": "db"}, "spec": body})
    site.kubectl("wait", "pv/db", "--for=jsonpath={.status.phase}=Bound", "--timeout=90s")
    wanted, servers = definition(site, replace_machines=["k-w-0"]), ids(site)
    assert "k-w-0 holds the data of default/db" in failure(roll, site, wanted)
    # As if the claim had been bound after the plan was made.
    in_mid_run = {"actions": ["drain"], "machines": ["k-w-0"], "run_id": "late", "stage": {}}
    site.lease(cluster="k", run_id="late")
    assert "k-w-0 holds the data of default/db" in site.fails("kubernetes", **wanted, **in_mid_run)
    site.lease(cluster="k", run_id="late", state="absent")
    changes = site.plan(**wanted, replace=True, discard_local_volumes=True)["changes"]
    assert [each["name"] for each in changes if each["risk"]] == ["k-w-0"]
    assert ids(site) == servers
    site.kubectl("delete", "pvc/db", "pv/db")


@pytest.mark.variation
def test_host_keys_come_from_the_cloud_and_a_first_one_is_trusted_only_when_asked(site):
    def stored():
        return {name: each["metadata"].get("capo:host_key") for name, each in site.held("servers").items()}

    keys = {name: site.sh(name, "cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub") for name in site.machines}
    assert stored() == keys
    no_console = site.project.fault("nova POST /v2.1/servers/.*/action", 403, times=1000)
    site.desk.known_hosts.unlink()
    assert build(site, definition(site))["stages"] == []

    bastion = site.machines["k-bastion"]["id"]
    site.sdk.compute.set_server_metadata(bastion, **{"capo:host_key": keys["k-w-0"]})
    assert "The host key of k-bastion" in site.fails("kubernetes", **definition(site), actions=["kubeconfig"])
    for machine in site.machines.values():
        site.sdk.compute.delete_server_metadata(machine["id"], ["capo:host_key"])
    assert "capo_cluster_trust_first_host_key" in failure(build, site, definition(site))
    assert set(stored().values()) == {None}
    build(site, definition(site, trust_first_host_key=True))
    no_console.clear()
    assert stored() == keys


def expire_certificates(site):
    (login,) = yaml.safe_load(
        site.sh(
            "k-cp-0",
            """sed 's/"kind": "ClusterC/"certificateValidityPeriod": "1s", &/' /var/lib/capo/kubeadm.yaml >/run/c
            kubeadm kubeconfig user --client-name=system:node:k-w-0 --org=system:nodes --validity-period=1s
            kubeadm certs renew all --config /run/c >&2
            pkill -KILL -x 'kube-apiserver|etcd'""",
        )
    )["users"]
    pem = b"".join(base64.b64decode(login["user"][f"client-{part}-data"]) for part in ("certificate", "key"))
    site.sh("k-w-0", "cat >/var/lib/kubelet/pki/kubelet-client-current.pem; systemctl restart kubelet", pem.decode())


@pytest.mark.variation  # tests/compatibility renews them in a rotation
def test_a_roll_mends_expired_certificates(site):
    wanted, kubeconfig = definition(site), site.kubeconfig.read_text()
    expire_certificates(site)
    with pytest.raises(AssertionError, match=r"they expired on .* rolling_update"):
        build(site, wanted)
    roll(site, wanted)
    site.check_whole(["k-cp-0"], ["k-w-0"])
    assert site.kubeconfig.read_text() != kubeconfig
    for name in ("k-cp-0", "k-w-0"):
        site.sh(name, "openssl x509 -noout -checkend 30000000 -in /var/lib/kubelet/pki/kubelet-client-current.pem")
    end = site.sh("k-cp-0", "openssl x509 -noout -enddate -dateopt iso_8601 -in /etc/kubernetes/pki/apiserver.crt")
    assert f"The certificates last until {end.removeprefix('notAfter=')[:10]}" in site.play("status", wanted)


def test_an_archive_that_fails_late_leaves_the_old_data_serving(site):
    site.kubernetes(**definition(site), actions=["backup"])
    good, spoilt = read_archive(site.desk.home / "k.tar.gz"), site.desk.home / "spoilt.tar.gz"
    site.kubectl("create", "configmap", "after")
    files = good.files | {"/etc/kubernetes/pki/ca.key": [base64.b64encode(b"no key").decode(), 0o600]}
    snapshot = b"".join(good.snapshot())
    write_archive(spoilt, contents_of(good.backup, files, snapshot))
    assert "The restore is undone" in failure(restore, site, definition(site, backup_path=str(spoilt), force=True))
    check_serving(site)
    assert site.get("configmap/after")


@pytest.mark.variation
def test_an_archive_that_etcd_refuses_stops_nothing(site):
    good, spoilt = read_archive(site.desk.home / "k.tar.gz"), site.desk.home / "spoilt.tar.gz"
    snapshot, before = b"".join(good.snapshot())[:-100], processes(site)
    write_archive(spoilt, contents_of(good.backup, good.files, snapshot))
    assert "proving the snapshot failed" in failure(
        restore, site, definition(site, backup_path=str(spoilt), force=True)
    )
    wanted = definition(site, force=True)
    del wanted["kubernetes"]["kubeadm_config"]
    assert "kubeadm_config: is omitted" in failure(restore, site, wanted)
    assert processes(site) == before


@pytest.mark.variation
def test_an_etcd_that_does_not_run_is_backed_up_with_its_last_write(site):
    site.kubectl("create", "configmap", "the-last-write")
    site.sh("k-cp-0", "systemctl stop kubelet; pkill -KILL -x 'etcd|kube-apiserver'")
    wanted = definition(site, backup_path=str(site.desk.home / "last.tar.gz"))
    assert "may hold the only copy" in failure(build, site, wanted)
    site.kubernetes(**wanted, actions=["backup"], force=True)
    assert b"configmaps/default/the-last-write" in b"".join(read_archive(site.desk.home / "last.tar.gz").snapshot())
    site.sh("k-cp-0", "systemctl start kubelet")
    check_serving(site)


@pytest.mark.variation
def test_an_upgrade_names_a_gate_that_the_new_kubelet_lacks_and_finishes_without_it(site):
    gate = kubelet(featureGates={"DevicePluginCDIDevices": True})
    assert "DevicePluginCDIDevices" in failure(roll, site, definition(site, gate, version="1.34.3"))
    check_serving(site)
    assert site.versions() == {"1.33.4"}
    site.version = "1.34.3"
    roll(site, definition(site))
    assert site.versions() == {"1.34.3"}
    site.check_proxy_rolled_last()


@pytest.mark.variation
def test_the_only_api_server_keeps_its_endpoint_as_it_stops(site):
    path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices?watch=1"
    with ThreadPoolExecutor() as threads:
        watch = threads.submit(site.try_kubectl, "get", f"--raw={path}", "--request-timeout=5m")
        roll(site, definition(site) | {"renew_certificates": True})
        assert watch.done()
    seen = [json.loads(line)["object"] for line in watch.result().stdout.splitlines()]
    assert [bool(each["endpoints"]) for each in seen if each["metadata"].get("name") == "kubernetes"] == [True]
    check_serving(site)


@pytest.mark.variation
def test_a_restore_from_before_the_upgrade_outlives_a_kill_at_each_step(site):
    """Each run starts from what the one before left, and has to get one step further."""
    wanted, passed = definition(site, force=True), []
    while step := killed_before(site, lambda step: step not in passed, lambda: restore(site, wanted)):
        passed.append(step)
    print(f"killed before {len(passed)} steps: {passed}")
    assert len(passed) > 8
    check_serving(site)
    assert "NotFound" in site.try_kubectl("get", "configmap/after").stderr
    assert site.sh("k-cp-0", "grep -rl configmaps/default/after /var/lib/capo/etcd-*")
    assert "The kubelets of k-w-0 are newer than the control plane" in " ".join(site.plan(**wanted)["findings"])
    roll(site, wanted)
    assert site.versions() == {"1.34.3"}


@pytest.mark.variation
def test_a_backup_of_a_full_etcd_restores_to_one_that_takes_writes(site):
    wanted = definition(site, force=True)
    fill_etcd(site)  # which is when people take a backup
    site.kubernetes(**wanted, actions=["backup"])
    restore(site, wanted)
    check_serving(site)
