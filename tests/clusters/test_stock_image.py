"""What a new cluster from the stock image can do. The tests share it."""

import base64
import copy
import json
import re
import stat

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.archive import read_archive
from ansible_collections.capo.infra.plugins.modules import os_capo_kubernetes
from support.awx import BIN, Awx
from support.clusters import condition, taints
from support.driver import changed_count
from support.guests import Desk
from support.runs import eventually, variables
from support.traffic import BUSYBOX

from .conftest import HERE, PASSWORD

PLANE, WORKERS = ["k-cp-0", "k-cp-1", "k-cp-2"], ["k-w-0", "k-w-1"]


def with_workers(site, **changes):
    site.wanted = copy.deepcopy(site.wanted)
    site.wanted["pools"][1] |= changes
    return site.wanted


def test_one_command_gives_ready_nodes_as_check_mode_said(site):
    assert site.ready_nodes() == PLANE + WORKERS
    assert site.etcd_members() == PLANE
    site.check_rolled()
    assert re.findall(r"create node (\S+) \(kubeadm (\w+), Kubernetes 1.33.4", site.foretold) == [
        ("k-cp-0", "init"),
        *((name, "join") for name in PLANE[1:] + WORKERS),
    ]
    for name, node in site.nodes().items():
        machine = site.machines[name]
        assert node["spec"]["providerID"] == machine["provider_id"]
        assert node["metadata"]["labels"]["topology.kubernetes.io/zone"] == machine["availability_zone"]
        assert node["status"]["addresses"][0] == {"type": "InternalIP", "address": machine["private_ip"]}
        assert machine["proven"]
    assert "--event-ttl=2h" in site.sh("k-cp-2", "cat /etc/kubernetes/manifests/kube-apiserver.yaml")


def test_the_kubeconfig_and_the_certificate_have_the_users_name(site):
    assert stat.S_IMODE(site.kubeconfig.stat().st_mode) == 0o600
    assert (
        yaml.safe_load(site.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        == "https://api.example.org:6443"
    )
    assert site.kubectl("--tls-server-name=api.example.org", "get", "--raw=/readyz") == "ok"


def test_the_add_ons_are_there(site):
    assert site.get("widget/first")["text"] == "{{ not a template }} $HOME"
    assert base64.b64decode(site.get("-n", "apps", "secret/greeting")["data"]["password"]).decode() == PASSWORD


def test_host_keys_came_from_the_consoles_and_no_secret_left_ssh(site):
    assert "shows no host key" not in site.output
    for name, machine in site.machines.items():
        key = site.sh(name, "cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub")
        assert f"{machine['id']} {key}" in site.desk.known_hosts.read_text()
    logs = [
        site.sh(name, "journalctl --output=cat; cat /var/log/cloud-init*") for name in ("k-cp-0", "k-cp-1", "k-w-0")
    ]
    assert "python3 -I -c" in logs[1]  # sudo logs each command line
    secrets = [PASSWORD, "PRIVATE KEY", site.sh("k-cp-0", "sed -n 2p /etc/kubernetes/pki/ca.key")]
    secrets.append(yaml.safe_load(site.kubeconfig.read_text())["users"][0]["user"]["client-key-data"][40:90])
    for text in (site.output, site.foretold, json.dumps(site.project.census()), *logs):
        assert [each for each in secrets if each in text] == []
        assert re.findall(r"\b[a-z0-9]{6}\.(?=[a-z]*\d)[a-z0-9]{16}\b", text) == []  # a bootstrap token
    assert site.get("-n", "kube-system", "secrets", "--selector=capo.infra/join")["items"] == []


def run_pod(site, name, node, command, port, **container):
    containers = [
        {"name": "main", "image": BUSYBOX, "imagePullPolicy": "IfNotPresent", "command": command, **container}
    ]
    spec = {"nodeName": node, "containers": containers, "terminationGracePeriodSeconds": 1}
    spec["volumes"] = [{"name": "host", "hostPath": {"path": "/"}}]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}
    site.kubectl("create", "-f-", body=pod)
    site.kubectl("create", "service", "clusterip", name, f"--tcp={port}")


def check_workloads(site):
    def in_client(script):
        return site.kubectl("exec", "client", "--", "/bin/busybox", "sh", "-c", script)

    # Static busybox cannot resolve a name for wget.
    lookup = "/bin/busybox nslookup -type=a web.default.svc.cluster.local"
    lookup += " | /bin/busybox awk '/^Address/ {a=$2} END {print a}'"
    fetch = f"/bin/busybox timeout 3 /bin/busybox wget -qO- http://$({lookup})/hostname"
    eventually(lambda: in_client(fetch) == "web\n", 240)
    assert "response:200" in site.kubectl("logs", "web")
    assert "200 OK" in in_client(
        "printf 'GET /debian/Packages HTTP/1.0\\r\\n\\r\\n' | /bin/busybox nc -w3 192.0.2.1 80"
    )
    eventually(
        lambda: "denied the request: heard" in site.try_kubectl("create", "quota", "probe", "--dry-run=server").stderr
    )


def reset_every_node(site):
    booted = {name: site.sh(name, "stat -c %y /run/systemd") for name in PLANE + WORKERS}
    for name in booted:
        site.sdk.compute.reboot_server(site.machines[name]["id"], "HARD")
    for name, before in booted.items():
        eventually(lambda name=name, before=before: site.sh(name, "stat -c %y /run/systemd") != before)


def test_pods_reach_each_other_and_the_api_server_reaches_pods(site, request):
    certificate = site.sh(
        "k-w-1",
        """mkdir /var/hook; cd /var/hook; cat >webhook.py
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hook -keyout key.pem \\
            -addext subjectAltName=DNS:hook.default.svc -out certificate.pem
        base64 -w0 certificate.pem""",
        (HERE / "webhook.py").read_text(),
    )
    site.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged")
    run_pod(site, "client", "k-w-0", ["/bin/busybox", "sleep", "inf"], "1:1")
    run_pod(site, "web", "k-w-1", ["/bin/busybox", "httpd", "-fvh", "/etc"], "80:80")
    python = ["/bin/busybox", "chroot", "/host", "/usr/bin/python3", "/var/hook/webhook.py"]
    run_pod(site, "hook", "k-w-1", python, "443:9443", volumeMounts=[{"name": "host", "mountPath": "/host"}])
    webhook = {
        "name": "hook.example.org",
        "clientConfig": {"service": {"namespace": "default", "name": "hook"}, "caBundle": certificate},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["resourcequotas"], "operations": ["CREATE"]}
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 3,
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    site.kubectl("create", "-f-", body=kind | {"metadata": {"name": "hook"}, "webhooks": [webhook]})
    check_workloads(site)
    if request.config.getoption("--whole-sweep"):
        reset_every_node(site)
        check_workloads(site)
        eventually(lambda: site.ready_nodes() == PLANE + WORKERS)
    site.kubectl("delete", "pods", "client", "web", "hook")


def test_a_rerun_from_another_controller_changes_nothing_and_visits_one_node(site):
    def state():
        script = "systemctl show -p InvocationID kubelet containerd capo-routes; journalctl -u ssh | grep -c Accepted"
        return {name: site.sh(name, script).rsplit("\n", 1) for name in PLANE + WORKERS}

    before, other, releases = state(), Desk(), site.get("-n", "apps", "secrets", "--selector=owner=helm")
    site.project.requests()
    output = site.play("cluster", site.wanted, desk=other)
    assert changed_count(output) == 0, output
    assert site.project.writes() == []  # not even for a console log: the cloud has the host keys
    assert (other.home / ".kube/capo/k.yaml").read_text() == site.kubeconfig.read_text()
    after = state()
    assert [name for name in before if after[name][0] != before[name][0]] == []
    assert [name for name in before if int(after[name][1]) > int(before[name][1]) + 1] == ["k-cp-0"]
    assert site.get("-n", "apps", "secrets", "--selector=owner=helm")["items"] == releases["items"]


def test_an_awx_job_needs_only_a_machine_credential(site, tmp_path):
    awx, desk = Awx(tmp_path), Desk()
    awx.openstack_credential(site.project)
    awx.machine_credential("debian", site.key)
    awx.environment["PATH"] = f"{desk.env['PATH']}:{BIN}"
    kubernetes = site.wanted["kubernetes"] | {"version": None, "addons": []}
    wanted = site.wanted | {"kubernetes": kubernetes, "bastion": {"image": "debian-12"}}
    awx.inventory({"all": {"hosts": ["localhost"], "vars": variables(wanted)}, "_meta": {"hostvars": {}}})
    answers = {"name": "k", "image": "debian-12", "flavor": "m1.medium", "kubernetes_version": "v1.33.4 "}
    job = awx.launch("capo status", **variables(answers))
    nodes = [each["node"] for each in job.artifacts["capo_results"]["k"]["machines"] if each["pool"]]
    assert nodes == [{"name": name, "ready": True, "version": "1.33.4"} for name in PLANE + WORKERS]
    assert "client-key-data" not in job.events

    archive = tmp_path / "k.tar.gz"
    job = awx.launch("capo backup", **variables(answers | {"backup_path": str(archive)}))
    assert job.artifacts["capo_backups"]["k"]["revision"] == read_archive(archive).backup.revision
    assert "PRIVATE KEY" not in job.events

    checks = awx.launch("capo verify", **variables(answers)).artifacts["capo_checks"]["k"]
    assert {each["passed"] for each in checks} == {True}


@pytest.mark.variation
def test_the_modules_example_runs_as_a_process_of_its_own_and_the_inventory_has_the_facts(site):
    (task,) = yaml.safe_load(os_capo_kubernetes.EXAMPLES)
    ours = {"cloud": site.project.cloud, "name": "k", "ssh_private_key_file": str(site.key), "ssh_user": "debian"}
    task["capo.infra.os_capo_kubernetes"] |= ours
    facts = {"debug": {"msg": "{{ capo_node_name }} {{ capo_pod_cidr }} {{ capo_kubeconfig }}"}}
    task |= {"async": 120, "poll": 1, "vars": {"ansible_async_dir": str(site.desk.home / "async")}}
    plays = [{"hosts": "localhost", "tasks": [task]}, {"hosts": "k-w-0", "tasks": [facts]}]
    site.desk.write("play.yml", [each | {"gather_facts": False} for each in plays])
    site.desk.write("k.capo.yml", {"plugin": "capo.infra.cluster"})
    output = site.ansible("ansible-playbook", "-i", "k.capo.yml", "play.yml").stdout
    assert f"k-w-0 10.244.0.0/16 {site.kubeconfig}" in output, output
    assert "client-key-data" in (site.desk.home / "demo.yaml").read_text()


def test_the_role_works_alone(site):
    site.kubectl("label", "node", "k-w-1", "team-")
    assert changed_count(site.play([{"import_role": {"name": "capo.infra.capo_kubernetes"}}], site.wanted)) == 1
    assert site.nodes()["k-w-1"]["metadata"]["labels"]["team"] == "a"


def test_labels_taints_and_add_ons_change_in_place_while_a_pool_grows(site):
    site.kubectl("label", "node", "k-w-0", "theirs=yes")
    site.kubectl("taint", "node", "k-w-0", "theirs=yes:PreferNoSchedule")
    site.kubectl("delete", "widget", "first")
    wanted = with_workers(
        site, size=3, labels={"team": "b", "node-role.kubernetes.io/worker": ""}, taints=["new:PreferNoSchedule"]
    )
    wanted["kubernetes"]["addons"][1]["helm"]["values"] = {"password": "changed"}
    wanted["kubernetes"]["version"] = "1.34.3"
    assert "The cluster runs Kubernetes 1.33.4, not 1.34.3" in site.play("cluster", wanted)

    nodes = site.nodes()
    assert condition(nodes["k-w-2"], "Ready")
    assert nodes["k-w-2"]["status"]["nodeInfo"]["kubeletVersion"] == "v1.33.4"
    for name, theirs in (("k-w-0", {"theirs": "yes"}), ("k-w-2", {})):
        labels = nodes[name]["metadata"]["labels"]
        assert {key: text for key, text in labels.items() if "/" not in key} == {"team": "b"} | theirs
        assert labels["node-role.kubernetes.io/worker"] == ""
        assert taints(nodes[name]) == {"new", *theirs}
    assert site.get("widget/first")
    assert base64.b64decode(site.get("-n", "apps", "secret/greeting")["data"]["password"]) == b"changed"


def test_a_shrink_drains_and_removes_the_nodes(site):
    site.kubectl(
        "run",
        "loose",
        f"--image={BUSYBOX}",
        '--overrides={"spec": {"nodeName": "k-w-2", "terminationGracePeriodSeconds": 1}}',
    )
    wanted = with_workers(site, size=2)
    assert "default/loose" in site.play("cluster", wanted, fails=True)  # no controller would make it again
    assert "k-w-2" in site.held("servers")
    site.play("cluster", wanted | {"drain_unmanaged_pods": True})
    assert sorted(site.nodes()) == PLANE + WORKERS
    assert sorted(site.held("servers")) == ["k-bastion", *PLANE, *WORKERS]

    output = site.play("status", wanted)
    assert re.findall(r"(k-\S+) +(\w*Ready) +1\.33\.4", output) == [(name, "Ready") for name in PLANE + WORKERS]
