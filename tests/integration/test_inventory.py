"""The inventory plugin, through Ansible's own programs. No test here connects to a machine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from labcloud.client import Project
from support.driver import KEY, ROOT, SMALL, Operator

ODD = "{{ 7 * 7 }} %h\nHost *"
KUBESPRAY = {"kube_control_plane", "etcd", "kube_node", "k8s_cluster", "bastion"}

pytestmark = pytest.mark.xdist_group("inventory")  # or each worker builds the fixture


@pytest.fixture(scope="module")
def cloud():
    """The clusters `demo` and `other`. The tests only read them."""
    op = Operator(Project.create())
    op.project.timing(boot=0.2)
    own = {"cidr": "10.6.0.0/24", "external_network": "public"}
    demo = op.cluster(name="demo", network=own, api={"load_balancer": False})["cluster"]
    op.bastion(cluster="demo", ssh_public_key=KEY, allowed_cidrs=["0.0.0.0/0"], ssh_user="ubuntu", **SMALL)
    op.pool(cluster="demo", name="cp", role="control_plane", size=1, availability_zones=["az2"], template=SMALL)
    guest = SMALL | {"networks": [{"network": demo["network_id"]}]}
    op.pool(cluster="other", name="w", role="worker", size=1, template=guest)
    op.sdk.compute.set_server_metadata(op.held("servers")["demo-cp-0"]["id"], note=ODD)
    return op


class Desk:
    def __init__(self, project, home):
        self.home = home
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("OS_", "ANSIBLE_"))}
        self.env |= {
            "HOME": str(home),
            "OS_CLIENT_CONFIG_FILE": str(project.clouds_file),
            "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".work/collections"),
            "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
            "ANSIBLE_INVENTORY_ENABLED": "auto",
        }

    def source(self, name="demo", **options):
        (self.home / f"{name}.capo.yml").write_text(json.dumps({"plugin": "capo.infra.cluster", **options}))
        return f"--inventory={name}.capo.yml"

    def run(self, program, *arguments, fails=False):
        command = [Path(sys.executable).with_name(program), *arguments]
        done = subprocess.run(
            command, cwd=self.home, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        assert "DEPRECATION" not in done.stderr, done.stderr
        self.said = " ".join(done.stderr.split())
        return done.stdout

    def seen(self, *arguments, expression="groups"):
        """The expression's value in a play."""
        task = {"ansible.builtin.copy": {"content": f"{{{{ ({expression}) | to_json }}}}", "dest": "seen.json"}}
        (self.home / "play.yml").write_text(
            json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}])
        )
        self.run("ansible-playbook", "play.yml", *arguments)
        return json.loads((self.home / "seen.json").read_text())

    def refusal(self, **options):
        self.run("ansible-inventory", "--list", self.source(**options), fails=True)
        return self.said


@pytest.fixture
def desk(cloud, tmp_path):
    return Desk(cloud.project, tmp_path)


def test_one_cluster_is_ready_for_kubespray_with_awxs_credential(cloud, desk):
    entry = {"auth": cloud.project.auth, "verify": True, "private": True}
    (desk.home / "injected").write_text(json.dumps({"clouds": {"devstack": entry}, "ansible": {"use_hostnames": True}}))
    desk.env["OS_CLIENT_CONFIG_FILE"] = str(desk.home / "injected")
    cloud.project.requests()
    groups, node = desk.seen(desk.source(cluster="demo"), expression="[groups, hostvars['demo-cp-0']]")
    assert cloud.project.writes() == []
    assert "[WARNING]" not in desk.said
    assert groups["capo_cluster_demo"] == ["demo-bastion", "demo-cp-0"]
    for name in ("kube_control_plane", "etcd", "k8s_cluster", "capo_pool_demo_cp", "capo_role_control_plane"):
        assert groups[name] == ["demo-cp-0"]
    assert (groups["bastion"], groups["kube_node"]) == (["demo-bastion"], [])
    assert "demo-cp-0" in groups["capo_zone_az2"]
    machine = cloud.info(cluster="demo", role="control_plane")["clusters"][0]["machines"][0]
    assert node["ansible_host"] == node["ip"] == node["access_ip"] == machine["private_ip"]
    assert (node["ansible_user"], node["capo_provider_id"]) == ("ubuntu", machine["provider_id"])


@pytest.mark.variation
def test_two_clusters_never_share_kubesprays_groups(desk):
    groups = desk.seen(desk.source())
    assert groups["capo_cluster_other"] == groups["capo_role_worker"] == ["other-w-0"]
    assert not KUBESPRAY & set(groups)

    groups = desk.seen(desk.source(cluster="demo"), desk.source("other", cluster="other"))
    assert (groups["k8s_cluster"], groups["capo_cluster_other"]) == (["demo-cp-0"], ["other-w-0"])
    assert "already hold the cluster demo" in desk.said


def test_cloud_text_stays_plain_through_compose_and_the_cache(cloud, desk):
    password = cloud.project.auth["password"]
    desk.env["SECRET"] = password
    source = desk.source(
        cluster="{{ lookup('env', 'WHICH') }}",
        cloud={"auth": cloud.project.auth | {"password": "{{ lookup('env', 'SECRET') }}"}},
        compose={
            "copied": "capo_metadata.note | default('')",
            "joined": "capo_metadata.note | default('') ~ '!'",
            "whole": "capo_metadata",
        },
        groups={"noted": "'7 * 7' in copied"},
        keyed_groups=[{"key": "capo_metadata", "prefix": "meta"}],
        strict=True,
        cache=True,
        cache_plugin="ansible.builtin.jsonfile",
        cache_connection=str(desk.home / "cache"),
    )
    desk.env["WHICH"] = "demo"
    host = "hostvars['demo-cp-0']"
    expression = f"[groups, {host}.capo_metadata.note, {host}.copied, {host}.joined, {host}.whole.note]"
    for flags, asks_the_cloud in (([], True), ([], False), (["--flush-cache"], True)):
        cloud.project.requests()
        groups, *texts = desk.seen(source, *flags, expression=expression)
        assert bool(cloud.project.requests()) == asks_the_cloud
        assert texts == [ODD, ODD, f"{ODD}!", ODD]
        assert groups["noted"] == groups["meta_note____7___7_____h_Host__"] == ["demo-cp-0"]
    (cached,) = (desk.home / "cache").iterdir()
    assert "demo-cp-0" in cached.read_text()
    assert password not in cached.read_text()

    desk.env["WHICH"] = "other"
    assert desk.seen(source)["all"] == ["other-w-0"]


def test_cloud_text_stays_plain_through_add_host(cloud):
    add = {
        "ansible.builtin.add_host": "{{ item.vars | combine({'name': item.name, 'groups': item.groups}) }}",
        "loop": "{{ found.clusters[0] | capo.infra.cluster_hosts }}",
        "no_log": True,
    }
    show = {"ansible.builtin.debug": {"msg": "{{ hostvars[groups.etcd[0]].capo_metadata.note }}"}}
    assert json.dumps(ODD) in cloud.playbook(
        [{"capo.infra.os_capo_info": {"cluster": "demo"}, "register": "found"}, add, show]
    )


def test_an_unknown_cluster_is_empty_with_a_warning(desk):
    assert "demo-cp-0" not in desk.run("ansible-inventory", "--graph", desk.source(cluster="dmeo"))
    assert "no cluster named dmeo" in desk.said


def test_a_misspelt_option_is_refused(desk):
    assert "has no option clustr" in desk.refusal(clustr="demo")


def test_a_failed_login_is_told_without_the_password(cloud, desk):
    said = desk.refusal(cloud={"auth": cloud.project.auth | {"password": "not-the-password"}})
    assert "Keystone answered" in said
    assert "not-the-password" not in said


def test_a_missing_sdk_gets_the_usual_message(desk):
    (desk.home / "openstack.py").write_text("raise ImportError('not installed')")
    desk.env["PYTHONPATH"] = str(desk.home)
    assert "Failed to import the required Python library (openstacksdk" in desk.refusal()
