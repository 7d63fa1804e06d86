"""Three control-plane nodes, two workers and two pools that scale from zero, left to `maintain`."""

import base64
import re
import statistics
import time

import pytest
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Note, parse_mark
from support.clusters import SANDBOX, cluster_site
from support.guests import KUBE, Desk
from support.runs import build, eventually, ids, killed_before, roll
from support.stores import age_key, s3_store, unused_port

from . import nights
from .nights import (
    HASTY,
    SCALED,
    check_that_it_only_fails,
    deploy,
    nodes_of,
    one_pass,
    passes_until,
    pod_spec,
    start_pass,
)

pytestmark = pytest.mark.variation
PLANE, WORKERS = ["k-cp-0", "k-cp-1", "k-cp-2"], ["k-w-0", "k-w-1"]
SMALL_ETCD = {"kind": "ClusterConfiguration", "etcd": {"local": {"extraArgs": {"quota-backend-bytes": str(2**25)}}}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with cluster_site() as site, s3_store(tmp_path_factory.mktemp("store")) as site.store:
        site.host["lease_seconds"] = 6
        build(site, definition(site))
        site.look()
        yield site


@pytest.fixture(autouse=True)
def an_hour_later(site):
    """The tries of one test would count in the next."""
    for port in site.held("ports").values():
        if (mark := parse_mark(port["description"])) and mark.note(Note.TRIES):
            site.sdk.network.update_port(port["id"], description=str(mark.noting({Note.TRIES: ""})))


def definition(site, worker=None, **more):
    pools = [
        {"name": "cp", "role": "control_plane", "size": 3},
        {"name": "w", "size": 2} | (worker or {}),
        {"name": "small", "labels": {"batch": "yes"}, **SCALED},
        {"name": "large", "labels": {"batch": "yes"}, "template": {"flavor": "m1.large"}, **SCALED},
    ]
    kubernetes = {"kubeadm_config": [*SANDBOX["kubeadm_config"], HASTY, SMALL_ETCD]}
    given = {"api": {"load_balancer": True}, "healing": {"after": 10}, "ssh_private_key_file": str(site.key)}
    return site.definition(KUBE["image"], pools, kubernetes, **given | more)


def check_whole(site):
    site.check_whole(PLANE, WORKERS)
    assert "The cluster k works." in site.play("verify", definition(site))


def revision_of_all(site):
    """Less the leases, which change by themselves."""
    items = site.get("-A", "configmaps,secrets,deployments,daemonsets")["items"]
    return {(each["kind"], each["metadata"]["name"]): each["metadata"]["resourceVersion"] for each in items}


def test_a_pass_with_nothing_to_do_sends_no_write(site):
    wanted = definition(site, backups=site.store.backups, metrics_path=str(site.desk.home / "k.prom"))
    assert "A backup is overdue" in site.play("status", wanted)
    assert one_pass(site, wanted, "--check")["stages"] == ["Take a backup"]
    assert not site.store.objects.exists()
    assert one_pass(site, wanted)["stages"] == ["Take a backup"]
    # Kubernetes removes kubeadm's first token a minute after the start, and then its signature from cluster-info.
    eventually(lambda: list(site.get("-n", "kube-public", "configmap", "cluster-info")["data"]) == ["kubeconfig"])
    before, seconds = revision_of_all(site), {"maintain": [], "status": []}
    site.project.requests()
    for playbook in [*seconds] * 5:
        start = time.monotonic()
        assert re.search("Nothing to do|All is healthy", site.play(playbook, wanted))
        seconds[playbook].append(time.monotonic() - start)
    assert (site.project.writes(), revision_of_all(site)) == ([], before)
    print({name: f"{statistics.median(each):.2f} s" for name, each in seconds.items()})
    metrics = (site.desk.home / "k.prom").read_text()
    assert f'capo_etcd_quota_bytes{{cluster="k"}} {2**25}\n' in metrics
    assert 'capo_machines{cluster="k",pool="w"} 2\n' in metrics


@pytest.mark.parametrize("name", ["k-w-1", "k-cp-0"])
@pytest.mark.parametrize(
    ("strike", "remedies"),
    [
        (nights.stop_the_kubelet, ["Reboot"]),
        (nights.break_the_kubelet, ["Reboot", "Replace"]),
        (nights.put_in_error, ["Replace"]),
        (nights.delete_the_server, ["Replace"]),
    ],
    ids=["stopped", "broken", "error", "deleted"],
)
def test_healing(site, name, strike, remedies):
    with site.writer() as writer:
        nights.check_healing(site, definition(site), name, strike, remedies)
    print(f"{len(writer.acknowledged)} writes, and the longest gap was {writer.longest_gap:.1f} s")
    assert site.lost_writes(writer) == set()
    site.kubectl("delete", "--raw", "/api/v1/namespaces/default/configmaps?labelSelector=writer")
    check_whole(site)
    if strike is nights.break_the_kubelet:
        logs = site.get("-n", "kube-system", f"secret/capo-console-{name}")["data"]
        assert b"Cloud-init" in base64.b64decode(logs[max(logs)])


def test_a_server_that_someone_stopped_is_left_alone(site):
    site.stop_by_hand(ids(site)["k-w-0"])
    eventually(lambda: "k-w-0" not in site.ready_nodes())
    time.sleep(10)
    report = one_pass(site, definition(site))
    assert (report["stages"], report["failed"]) == ([], False)
    assert "k-w-0 is not healed, since someone has made it SHUTOFF" in report["output"]
    site.sdk.compute.start_server(ids(site)["k-w-0"])
    eventually(lambda: site.ready_nodes() == PLANE + WORKERS)


def test_with_most_workers_cut_off_it_only_fails(site):
    ports = [site.held("ports")[f"{name}-0"] for name in WORKERS]
    for name, port in zip(WORKERS, ports, strict=True):
        site.sh(name, "systemd-run --on-active=3 systemctl restart kubelet")  # a rule cuts no open connection
        site.sdk.network.update_port(port["id"], security_groups=[])
    eventually(lambda: site.ready_nodes() == PLANE)
    time.sleep(10)
    check_that_it_only_fails(site, definition(site), "2 of 2 machines are sick in the pool w")
    for port in ports:
        site.sdk.network.update_port(port["id"], security_groups=port["security_groups"])
    eventually(lambda: site.ready_nodes() == PLANE + WORKERS)


def test_with_the_api_down_it_only_fails(site):
    for name in PLANE:
        site.sh(name, "systemctl stop kubelet; pkill -KILL -x kube-apiserver")
    check_that_it_only_fails(site, definition(site), "Kubernetes cannot be read")
    for name in PLANE:
        site.sh(name, "systemctl start kubelet")
    eventually(lambda: site.ready_nodes() == PLANE + WORKERS)


def test_with_the_quota_full_it_only_fails_and_an_untried_image_is_not_used(site):
    wanted = definition(site) | {"image": "ubuntu-24.04"}  # which boots nothing
    nights.delete_the_server(site, "k-w-0")
    site.project.quota(instances=5)
    assert one_pass(site, wanted)["stages"] == ["Remove the old Node objects"]
    check_that_it_only_fails(site, wanted, "quota instances is too low")
    site.project.quota(instances=-1)
    assert passes_until(site, wanted, lambda done, report: not report["failed"]) == ["Replace k-w-0"]
    check_whole(site)


def test_with_a_template_that_never_works_it_gives_up(site):
    wanted, before = definition(site, {"template": {"user_data": "#!/bin/sh\nexit 1\n"}}), ids(site)
    nights.delete_the_server(site, "k-w-0")
    done = passes_until(site, wanted, lambda done, report: "given up" in (report["message"] or ""))
    assert [each for each in done if "Node objects" not in each] == ["Replace k-w-0", "Resume k-w-0", "Replace k-w-0"]
    check_that_it_only_fails(site, wanted, "healing has given up after 3 tries")
    assert [name for name, id_ in ids(site).items() if id_ != before[name]] == ["k-w-0"]
    roll(site, definition(site, {"template": {"user_data": False}}))
    assert not one_pass(site, definition(site))["failed"]


def test_beside_a_roll_it_steps_aside_and_after_a_stopped_one_it_only_fails(site):
    wanted, told = definition(site, replace_machines=["k-w-1"]), site.desk.home / "aside"

    def beside(step):
        if step.startswith("draining"):
            told.write_text(one_pass(site, definition(site))["output"])
        return step.startswith("calling kubernetes join")

    assert killed_before(site, beside, lambda: roll(site, wanted))
    assert "This pass steps aside" in told.read_text()
    passes_until(site, definition(site), lambda done, report: report["failed"])
    check_that_it_only_fails(site, definition(site), "An update or a restore is unfinished: k-w-1 is being replaced")
    roll(site, wanted)
    check_whole(site)


def test_two_passes_at_once_heal_once(site):
    nights.delete_the_server(site, "k-w-1")
    site.project.requests()
    outputs = [each.communicate()[0] for each in [start_pass(site, definition(site)) for _pass in range(2)]]
    assert sorted("This pass steps aside" in each for each in outputs) == [False, True], outputs
    assert sum((each["method"], each["path"]) == ("POST", "/v2.1/servers") for each in site.project.writes()) == 1
    site.check_whole(PLANE, WORKERS)


def test_a_pending_pod_grows_the_right_pool_from_zero(site):
    deploy(site, "huge", pod_spec(64))
    nights.check_growing_and_shrinking(site, definition(site), 3, "k-large-0")
    assert "No pool could hold the pod default/huge" in one_pass(site, definition(site))["output"]
    site.kubectl("delete", "deployment/huge")


def test_a_budget_a_bare_pod_and_local_storage_each_keep_their_node(site):
    wanted, small = definition(site), ["k-small-0", "k-small-1", "k-small-2"]
    deploy(site, "batch", pod_spec(1.2, nodeSelector={"batch": "yes"}), replicas=3)
    wanted["pools"].pop()
    assert passes_until(site, wanted, lambda done, report: done) == [f"Add {', '.join(small)}"]
    assert eventually(lambda: nodes_of(site, "batch") == small)
    assert "All is healthy" in site.play("status", wanted)

    def on(index):
        place = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [small[index]]}]}
        return {
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": place}]}
        }

    deploy(site, "guarded", pod_spec("10m", affinity=on(0)))
    site.kubectl("create", "poddisruptionbudget", "guard", "--selector=app=guarded", "--min-available=1")
    bare = {"metadata": {"name": "bare"}, "spec": pod_spec("10m", affinity=on(1))}
    site.kubectl("create", "-f-", body={"apiVersion": "v1", "kind": "Pod", **bare})
    deploy(site, "local", pod_spec("10m", affinity=on(2), volumes=[{"name": "scratch", "emptyDir": {}}]))
    assert eventually(lambda: nodes_of(site, "guarded") + nodes_of(site, "local") == small[::2])
    site.kubectl("delete", "deployment/batch")
    start = time.monotonic()
    assert passes_until(site, wanted, lambda done, report: time.monotonic() - start > 25) == []
    output = one_pass(site, wanted)["output"]
    for name, why in zip(
        small, ("disruption budget default/guard", "no controller", "local storage scratch"), strict=True
    ):
        assert re.search(f"{name} is little used, and stays, since .*{why}", output)
    site.kubectl("delete", "pdb/guard", "pod/bare", "deployment/local")
    passes_until(site, wanted, lambda done, report: not set(small) & set(ids(site)))
    assert eventually(lambda: nodes_of(site, "guarded"))[0] in WORKERS
    site.kubectl("delete", "deployment/guarded")
    check_whole(site)


def test_a_full_etcd_takes_writes_again(site):
    def write(number):
        body = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "filler"},
            "data": {"a": f"{number:8}" * 10**5},
        }
        return site.try_kubectl("apply", "--server-side", "-f-", body=body).stderr

    assert any("database space exceeded" in write(number) for number in range(100))
    report = one_pass(site, definition(site))
    assert (report["stages"], report["failed"]) == (["Defragment etcd"], False)
    assert eventually(lambda: not write(0))
    assert report["cluster"]["kubernetes"]["etcd"]["size"] < 2**24


def test_one_restore_follows_the_loss_of_the_control_plane_and_the_controller(site):
    site.kubectl("create", "secret", "generic", "precious", "--from-literal=text=kept")
    wanted = definition(site, backups=site.store.backups, backup_identity_file=str(site.store.key))
    assert "and was read back" in site.play("backup", wanted)
    for name in PLANE:
        nights.delete_the_server(site, name)
    site.desk = Desk()  # the SSH key and the cloud's login are credentials, and come from elsewhere
    newest = max(site.store.objects.glob("*.age"))
    whole = newest.read_bytes()
    age_key(site.desk.home / "other")
    down = site.store.backups | {"endpoint": f"http://127.0.0.1:{unused_port()}"}
    site.project.requests()
    assert "holds the wrong key" in site.play("restore", wanted | {"backup_identity_file": "~/other"}, fails=True)
    assert "connection refused" in site.play("restore", wanted | {"backups": down}, fails=True)
    newest.write_bytes(whole[:-1000])
    assert "is cut off or damaged" in site.play("restore", wanted, fails=True)
    assert site.project.writes() == []
    newest.write_bytes(whole)
    assert "a-secret-for-the-bucket" not in site.play("restore", wanted, "-vvv")
    check_whole(site)
    assert site.get("secret/precious")["data"] == {"text": "a2VwdA=="}
