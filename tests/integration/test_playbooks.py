"""The playbooks as a user meets them: installed outside the checkout, and called by their full names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.driver import ROOT, SMALL, changed_count
from support.runs import ids, variables

RERUN_REQUESTS = {"keystone": 1, "neutron": 6, "nova": 2, "cinder": 1, "octavia": 4, "glance": 1}


def example(name):
    return yaml.safe_load((ROOT / "examples" / f"{name}.yml").read_text())


def install(source, folder):
    """From the files that git knows or would add, so that work in progress is tested too."""

    def run(*command, cwd=folder / "source"):
        environment = os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(folder / "collections")}
        return subprocess.run(
            command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
        ).stdout

    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "source" / name, follow_symlinks=False)
    galaxy = Path(sys.executable).with_name("ansible-galaxy")
    if source == "tarball":
        run(galaxy, "collection", "build", "--output-path", folder)
        (place,) = folder.glob("*.tar.gz")
    else:
        run("git", "init", "-q")
        run("git", "add", "-A")
        run("git", "-c", "user.name=tests", "-c", "user.email=tests@example.org", "commit", "-qm", "Test")
        place = f"git+file://{folder / 'source'}"
    run(galaxy, "collection", "install", place, "-p", folder / "collections", cwd=folder)
    return {"ANSIBLE_COLLECTIONS_PATH": str(folder / "collections")}


@pytest.mark.parametrize("source", os.environ.get("CAPO_TEST_SOURCES", "tarball").split())
def test_twenty_servers_from_check_to_purge(op, tmp_path, source):
    installed, definition = install(source, tmp_path), example("highly-available")
    output = op.playbook("cluster", definition, "--check", "--diff", env=installed)
    assert op.project.writes() == []
    foretold = re.findall(r"(?m)^ +\+ create ([a-z ]+) (\S+)(?: \(.*)?$", output)

    output = op.playbook("cluster", definition, env=installed)
    servers, census = op.held("servers"), op.project.census()
    assert [each["status"] for each in servers.values()] == ["ACTIVE"] * 20
    for kind in ("server", "volume", "network", "subnet", "router", "security_group", "server_group", "keypair"):
        assert sorted(name for each, name in foretold if each == kind.replace("_", " ")) == sorted(op.held(f"{kind}s"))
    plane = [f"demo-cp-{index}" for index in range(3)]
    assert len({servers[name]["OS-EXT-SRV-ATTR:host"] for name in plane}) == 3
    ports, (pool,), (balancer,) = op.held("ports"), op.sdk.load_balancer.pools(), census["loadbalancers"]
    members = {each.address for each in op.sdk.load_balancer.members(pool)}
    assert members == {ports[f"{name}-0"]["fixed_ips"][0]["ip_address"] for name in plane}
    public = {each["port_id"]: each["floating_ip_address"] for each in census["floatingips"]}
    assert public.keys() == {ports["demo-bastion-0"]["id"], balancer["vip_port_id"]}
    assert f"API https://{public[balancer['vip_port_id']]}:6443" in output

    op.project.requests()
    assert changed_count(op.playbook("cluster", definition, env=installed)) == 0
    requests = op.project.requests()
    assert {each["method"] for each in requests if each["service"] != "keystone"} == {"GET"}
    assert {name: sum(each["service"] == name for each in requests) for name in RERUN_REQUESTS} == RERUN_REQUESTS
    assert len(requests) == sum(RERUN_REQUESTS.values())

    output = op.playbook("destroy", {"capo_cluster_name": "demo"}, env=installed)
    assert list(op.project.census()) == ["volumes"]
    assert sorted(op.held("volumes")) == [f"{name}-etcd" for name in plane]
    assert all(f"{name}-etcd (10 GiB" in output for name in plane)
    op.playbook("destroy", {"capo_cluster_name": "demo"}, "-e", "capo_cluster_purge_volumes=true", env=installed)
    assert op.project.census() == {}


@pytest.mark.variation
def test_from_a_git_url_with_signs_of_life_and_a_status(op, tmp_path):
    installed, definition = install("git", tmp_path), example("minimal")
    definition["capo_cluster_pools"][1] |= {"policy": "soft-anti-affinity", "size": 3, "availability_zones": ["az1"]}
    op.project.timing(boot=300)
    process, lines = op.start_playbook("cluster", definition, env=installed), []
    for line in process.stdout:
        lines.append(line)
        if len(signs := [each for each in lines if re.search(r"waiting for .*\d servers?\b", each)]) == 2:
            op.project.timing(boot=0)
    assert process.wait() == 0, lines
    assert len(signs) >= 2, lines
    config = (process.directory / ".ssh/capo/small.conf").read_text()
    assert f"HostKeyAlias {ids(op)['small-cp-0']}" in config

    op.project.requests()
    output = op.playbook("status", definition | {"capo_cluster_flavor": "m1.large"}, env=installed)
    assert output.count("needs update: flavor") == 5
    assert "share a host with another, as soft-anti-affinity allows" in output
    assert "small-worker-2" in op.playbook("status", {"capo_cluster_name": "small"}, env=installed)
    smaller = definition | {"capo_cluster_worker_size": 1}
    assert "would take down small-worker-1, small-worker-2" in op.playbook(
        "cluster", smaller, fails=True, env=installed
    )
    output = op.playbook(
        "cluster", definition | {"capo_cluster_pools": definition["capo_cluster_pools"][:1]}, env=installed
    )
    assert "The pool worker is not in the definition" in output
    assert op.project.writes() == []


@pytest.mark.variation
def test_the_users_own_network(op, tmp_path):
    op.network("office", routed=True)
    before = op.project.census()
    bastion = {"name": "inner", "machine_defaults": SMALL, "network": {"network": "office"}}
    op.playbook("bastion", variables(bastion))
    assert (list(op.held("servers")), list(op.held("security_groups"))) == (["inner-bastion"], ["inner-bastion"])
    assert [each["port_id"] for each in op.held("floatingips").values()] == [ids(op, "ports")["inner-bastion-0"]]
    op.playbook("bastion", variables(bastion | {"bastion": {"enabled": False}}))
    assert op.project.census().keys() == before.keys()

    later_play = {"hosts": "kube_control_plane", "gather_facts": False, "tasks": [{"debug": {"msg": "at {{ ip }}"}}]}
    (tmp_path / "site.yml").write_text(yaml.safe_dump([{"import_playbook": "capo.infra.cluster"}, later_play]))
    sizes = {"capo_cluster_cp_size": 1, "capo_cluster_worker_size": 0}
    output = op.playbook(tmp_path / "site.yml", example("existing-network") | sizes)
    ports = op.held("ports")
    assert f"at {ports['inner-cp-0-0']['fixed_ips'][0]['ip_address']}" in output
    assert (
        ports["inner-cp-0-0"]["allowed_address_pairs"][0]["ip_address"]
        == ports["inner-api"]["fixed_ips"][0]["ip_address"]
    )
    op.playbook("destroy", {"capo_cluster_name": "inner"})
    assert op.project.census() == before


def test_bad_input_gets_one_message_and_no_write(op):
    definition = example("minimal") | {
        "capo_cluster_image": "ubuntu-24.4",
        "capo_cluster_network": {"cidr": "10.6.0/24"},
    }
    definition["capo_cluster_pools"][1] |= {"size": "many", "polcy": "none"}
    output = op.playbook("cluster", definition | {"capo_cluster_tag": ["a"]}, fails=True)
    for fault in (
        "network.cidr: '10.6.0/24' is not a CIDR",
        "size: 'many' is not a whole number",
        "polcy: is not an option; nearest: policy",
    ):
        assert fault in output
    assert "no image matches 'ubuntu-24.4'; nearest: ubuntu-24.04" in output
    assert "capo_cluster_tag: is no variable of capo.infra; nearest: capo_cluster_tags" in output
    assert op.project.writes() == []


def test_a_missing_sdk_gets_ansibles_usual_message(op, tmp_path):
    (tmp_path / "openstack.py").write_text("raise ImportError('not installed')")
    output = op.playbook("status", {"capo_cluster_name": "c"}, fails=True, env={"PYTHONPATH": str(tmp_path)})
    assert "Failed to import the required Python library (openstacksdk" in output
