"""A new cluster is hardened with no option set, and people get the logins that its definition gives them."""

import json
import stat
import uuid

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.demand import amounts
from support.awx import BIN, Awx
from support.guests import Desk
from support.runs import build, eventually, roll, variables
from support.traffic import BUSYBOX

PLANE = ["k-cp-0", "k-cp-1", "k-cp-2"]
# Of the benchmark's scored checks, those that kubeadm's defaults fail, less the one that would break clients.
BEYOND_KUBEADM = "1.1.12 1.2.5 1.2.15 1.2.16 1.2.17 1.2.18 1.2.19 1.3.2 1.4.1 4.1.1 4.1.9"


def with_kubernetes(site, **keys):
    return site.wanted | {"ssh_private_key_file": str(site.key), "kubernetes": site.wanted["kubernetes"] | keys}


def refuses_a_privileged_pod(site):
    done = site.try_kubectl(
        "-n", "kube-public", "run", "root", f"--image={BUSYBOX}", "--privileged", "--dry-run=server"
    )
    return "violates PodSecurity" in done.stderr


def test_a_secret_is_on_no_disk_a_privileged_pod_is_refused_and_an_exec_is_logged(site):
    value, plain = uuid.uuid4().hex, uuid.uuid4().hex
    site.kubectl("create", "secret", "generic", "hidden", f"--from-literal=text={value}")
    site.kubectl("create", "configmap", "shown", f"--from-literal=text={plain}")
    search = "sync; grep -rlaF -f - /volumes /etc /var/log /var/lib/kubelet /var/lib/capo /root /tmp || true"
    assert "/volumes/vdb/etcd/member/wal/" in site.sh("k-cp-1", search, plain)
    assert [site.sh(name, search, value) for name in PLANE] == ["", "", ""]
    assert site.stored("hidden").startswith(b"k8s:enc:secretbox:")
    assert refuses_a_privileged_pod(site)
    logs = (site.sh(name, "grep '/exec' /var/log/kubernetes/audit/audit.log || true") for name in PLANE)
    events = [json.loads(line) for log in logs for line in log.splitlines()]
    assert ("kubernetes-admin", "etcd-k-cp-0") in {
        (each["user"]["username"], each["objectRef"]["name"]) for each in events
    }


def test_nodes_keep_room_for_the_system_and_pods_from_the_metadata_service(site):
    node = site.nodes()["k-w-0"]
    room = [amounts(node["status"][key])["memory"] for key in ("capacity", "allocatable")]
    assert room[0] - room[1] >= 512 * 2**20
    assert node["metadata"]["labels"]["topology.kubernetes.io/region"] == "RegionOne"
    site.sh("k-w-0", "iptables -t raw -F")  # as a firewall's reload does
    eventually(lambda: "-A PREROUTING -d 169.254.169.254/32 -j DROP" in site.sh("k-w-0", "iptables -t raw -S"))


def test_verify_holds_it_against_the_benchmark_and_sees_a_check_fail(site):
    site.sh("k-w-1", "chmod 644 /var/lib/kubelet/config.yaml")
    result = site.act(site.wanted, "verify")
    site.sh("k-w-1", "chmod 600 /var/lib/kubelet/config.yaml")
    assert [(each["name"], each["subject"]) for each in result["checks"] if not each["passed"]] == [
        ("CIS-4.1.9", "k-w-1")
    ]
    assert {each["name"] for each in result["checks"]} > {f"CIS-{each}" for each in BEYOND_KUBEADM.split()}
    unmet = {"CIS-1.2.1", "CIS-1.2.30", "SCS-0210", "SCS-0211", "network-policy"}
    assert {each["name"] for each in result["advice"]} == unmet


def may(site, kubeconfig, *what):
    return site.try_kubectl("auth", "can-i", *what, kubeconfig=kubeconfig).stdout.split()[:1] == ["yes"]


def test_people_get_exactly_what_access_grants_until_their_entry_goes(site, tmp_path):
    team = {"group": "shop", "role": "edit", "namespaces": ["shop"]}
    access = [{"user": "reader@example.org", "role": "view"}, {"user": "on call", "role": "view"}, team]
    build(site, with_kubernetes(site, access=access))
    reader, member = (
        site.login_with(site.issuer.token("reader@example.org")),
        site.login_with(site.issuer.token("dev@example.org", ["shop"])),
    )
    eventually(lambda: may(site, reader, "list", "pods", "-A"))
    eventually(lambda: may(site, member, "create", "deployments", "-n", "shop"))
    assert not (
        may(site, reader, "get", "secrets") or may(site, reader, "create", "pods") or may(site, member, "list", "pods")
    )
    for token in (
        site.issuer.token("dev@example.org", ["system:masters"]),
        site.issuer.token("dev@example.org", ["shop", "kubeadm:cluster-admins"]),
        site.issuer.token("system:kube-scheduler"),
        site.issuer.token("reader@example.org", audience="another"),
    ):
        assert "Unauthorized" in site.try_kubectl("get", "--raw=/api", kubeconfig=site.login_with(token)).stderr

    awx, desk, login = Awx(tmp_path), Desk(), tmp_path / "on call.yaml"
    awx.openstack_credential(site.project)
    awx.machine_credential("debian", site.key)
    awx.environment["PATH"] = f"{desk.env['PATH']}:{BIN}"
    awx.inventory({"all": {"hosts": ["localhost"], "vars": variables(site.wanted)}, "_meta": {"hostvars": {}}})
    answers = variables({"name": "k", "image": "debian-12", "flavor": "m1.medium", "kubernetes_version": "1.33.4"})
    job = awx.launch("capo kubeconfig", **answers, capo_login_user="on call", capo_login_dest=str(login))
    key = yaml.safe_load(login.read_text())["users"][0]["user"]["client-key-data"]
    assert (key[40:90] in job.events, stat.S_IMODE(login.stat().st_mode)) == (False, 0o600)
    who = json.loads(site.try_kubectl("auth", "whoami", "-o=json", kubeconfig=login).stdout)["status"]["userInfo"]
    assert (who["username"], who["groups"]) == ("on call", ["system:authenticated"])
    assert (may(site, login, "list", "pods"), may(site, login, "get", "secrets")) == (True, False)
    for user, dest, cause in (("a", site.kubeconfig, "the admin's kubeconfig"), ("a", login, "would be lost")):
        assert cause in site.act(site.wanted, "login", login_user=user, login_dest=str(dest))["msg"]

    site.act(with_kubernetes(site, access=[team]), "builtins")
    eventually(lambda: not (may(site, reader, "list", "pods") or may(site, login, "list", "pods")))
    assert may(site, member, "create", "deployments", "-n", "shop")


def test_a_policy_that_nothing_enforces_is_a_finding(site):
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny"}}
    site.kubectl("create", "-f-", body=policy | {"spec": {"podSelector": {}}})
    findings = site.plan(**with_kubernetes(site), on_problem="warn")["findings"]
    site.kubectl("delete", "networkpolicy", "deny")
    assert findings == ["Nothing enforces the NetworkPolicy default/deny. Set kubernetes.network_policy to true."]


@pytest.mark.variation
def test_a_bad_policy_stops_at_one_machine_and_hardening_can_be_turned_off_and_on(site):
    site.kubectl("create", "secret", "generic", "toggled", "--from-literal=text=readable")
    bad = {"policy": {"rules": [{"level": "Metadata", "nonResourceURLs": ["no-slash"]}]}}
    off = dict.fromkeys(("encrypt_secrets", "audit", "pod_security", "block_metadata"), False)
    with site.writer() as writer:
        with pytest.raises(AssertionError, match=r"(?s)k-cp-0: restarting.*no-slash.*k-cp-0 serves again"):
            roll(site, with_kubernetes(site, audit=bad))
        roll(site, with_kubernetes(site, **off))
        assert (b"readable" in site.stored("toggled"), refuses_a_privileged_pod(site)) == (True, False)
        unmet = {each["name"] for each in site.act(site.wanted, "verify")["advice"]}
        assert unmet > {"CIS-1.2.16", "CIS-1.2.19", "CIS-1.2.27", "CIS-1.2.28", "CIS-3.2.1", "metadata", "pod-security"}
        assert roll(site, with_kubernetes(site))["stages"] == []  # an omitted key keeps what stands
        roll(site, with_kubernetes(site, **dict.fromkeys(off, True) | {"pod_security": "baseline"}))
    assert (b"readable" in site.stored("toggled"), refuses_a_privileged_pod(site)) == (False, True)
    assert site.lost_writes(writer) == set()
    print(f"the longest gap was {writer.longest_gap:.1f} s")
