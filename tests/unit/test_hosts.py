import shlex

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.capo.infra.plugins.filter.cluster_hosts import cluster_hosts
from ansible_collections.capo.infra.plugins.module_utils._report.ssh import ssh_config
from ansible_collections.capo.infra.plugins.plugin_utils._hosts import LATE_SSH_ARGS, hosts_of
from jinja2 import Environment

ODD = ["a\nProxyCommand x", "a\n", "%h", "{{ 7*7 }}", "{% raw %}", "a b", "-oX=y", "$(x)", "a'b", "a*", "a,b", "a:22"]


def machine(pool, index, role, **changes):
    name = f"demo-{pool}-{index}" if pool else f"demo-{role}"
    known = {"id": f"id-{name}", "name": name, "pool": pool, "index": index, "role": role, "availability_zone": "az-1"}
    return known | {"private_ip": f"10.6.0.{10 + (index or 0)}", "floating_ip": None} | changes


def hosts(*machines, name="demo", **options):
    return {host["name"]: host for host in hosts_of({"name": name, "machines": machines}, **options)}


def ssh_options(host):
    words = shlex.split(host["vars"]["ansible_ssh_common_args"])
    assert set(words[::2]) == {"-o"}
    return dict(word.split("=", 1) for word in words[1::2])


BASTION = machine(None, None, "bastion", floating_ip="192.0.2.1")
NODE = machine("cp", 0, "control_plane")


def test_hosts_come_by_role_then_pool_then_index():
    found = hosts(machine("a", 0, "worker"), *(machine("cp", n, "control_plane") for n in (10, 2, 0)), BASTION)
    assert list(found) == ["demo-bastion", "demo-cp-0", "demo-cp-2", "demo-cp-10", "demo-a-0"]


def test_groups():
    found = hosts(BASTION, NODE, machine("gpu-x", 0, "worker", availability_zone=None))
    assert [" ".join(host["groups"]) for host in found.values()] == [
        "capo_cluster_demo capo_role_bastion capo_zone_az_1 bastion",
        "capo_cluster_demo capo_pool_demo_cp capo_role_control_plane capo_zone_az_1 "
        "kube_control_plane etcd k8s_cluster",
        "capo_cluster_demo capo_pool_demo_gpu_x capo_role_worker kube_node k8s_cluster",
    ]


@pytest.mark.parametrize("options", [{"kubespray": False}, {"name": None}])
def test_kubespray_groups_need_one_cluster(options):
    assert {group[:5] for group in hosts(NODE, **options)["demo-cp-0"]["groups"]} == {"capo_"}


@pytest.mark.parametrize(
    ("others", "floating_ip", "address"),
    [([], None, "10.6.0.10"), ([], "192.0.2.9", "192.0.2.9"), ([BASTION], "192.0.2.9", "10.6.0.10")],
)
def test_a_floating_ip_serves_only_without_a_bastion(others, floating_ip, address):
    host = hosts(*others, NODE | {"floating_ip": floating_ip})["demo-cp-0"]
    assert host["vars"]["ansible_host"] == address
    assert host["vars"]["ip"] == host["vars"]["access_ip"] == "10.6.0.10"
    assert ("ProxyCommand" in ssh_options(host)) == bool(others)


def test_kubespray_gets_an_address_of_each_family():
    addresses = [{"type": "InternalIP", "address": each} for each in ("10.9.0.1", "fd00::5")]
    variables = hosts(NODE | {"addresses": addresses})["demo-cp-0"]["vars"]
    assert (variables["ip"], variables["ip6"], variables["access_ip6"]) == ("10.6.0.10", "fd00::5", "fd00::5")


@pytest.mark.parametrize("lack", [{"id": None}, {"private_ip": None}])
def test_a_machine_with_no_server_or_address_is_left_out(lack):
    assert list(hosts(BASTION, NODE | lack)) == ["demo-bastion"]


@pytest.mark.parametrize(
    ("recorded", "given", "on_bastion", "on_node"),
    [(None, None, "%r", None), (None, "me", "me", "me"), ("own", "", "own", "own"), ("own", "me", "own", "me")],
)
def test_users(recorded, given, on_bastion, on_node):
    host = hosts(BASTION | {"ssh_user": recorded}, NODE, ssh_user=given)["demo-cp-0"]
    assert host["vars"].get("ansible_user") == on_node
    assert f" -l {on_bastion} " in ssh_options(host)["ProxyCommand"]


def test_both_hops_file_host_keys_under_the_server_id():
    options = ssh_options(hosts(BASTION, NODE, key_file="/my keys/it's 5%")["demo-cp-0"])
    assert shlex.split(options.pop("ProxyCommand")) == [
        *("ssh", "-o", "HostKeyAlias=id-demo-bastion", "-o", "StrictHostKeyChecking=accept-new"),
        *("-l", "%r", "-W", "[%h]:%p", "192.0.2.1", "-i", "/my keys/it's 5%%"),
    ]
    assert options == {"HostKeyAlias": "id-demo-cp-0", "StrictHostKeyChecking": "accept-new"}


@pytest.mark.parametrize("key_file", [None, "/my keys/it's 5%"])
def test_the_inventorys_template_gives_the_filters_arguments(key_file):
    variables = hosts(BASTION, NODE, key_file=key_file)["demo-cp-0"]["vars"]
    jinja = Environment()
    jinja.filters["quote"] = shlex.quote
    assert jinja.from_string(LATE_SSH_ARGS).render(variables) == variables["ansible_ssh_common_args"]


def test_servers_with_one_address_never_share_a_connection():
    found = hosts(NODE, machine("other", 0, "worker"))
    assert len({host["vars"]["ansible_host"] for host in found.values()}) == 1
    assert len({host["vars"]["ansible_control_path"] for host in found.values()}) == 2


@pytest.mark.parametrize("name", [*ODD, "bastion", "localhost", "all", "demo-bastion"])
def test_a_machine_whose_name_cannot_serve_goes_by_its_id(name):
    machines = [BASTION, NODE | {"name": name}]
    assert hosts(*machines)[NODE["id"]]["vars"]["capo_name"] == name
    assert ssh_config(machines) == ssh_config([BASTION, NODE | {"name": NODE["id"]}])


@pytest.mark.parametrize("text", [*ODD, "fd00::1%h"])
@pytest.mark.parametrize("key", ["id", "ssh_user", "floating_ip", "availability_zone"])
def test_odd_text_reaches_neither_ssh_nor_a_group_name(key, text):
    machines = [BASTION | {key: text}, NODE]
    assert text not in ssh_config(machines)
    for host in hosts(*machines).values():
        assert all(group.isidentifier() for group in host["groups"])
        used = [str(value) for name, value in host["vars"].items() if name.startswith("ansible_")]
        assert text not in "".join(used).replace("[%h]", "")


def test_ssh_config():
    assert ssh_config([NODE, BASTION | {"ssh_user": "ubuntu"}]).splitlines() == [
        *("Host demo-bastion", "  HostName 192.0.2.1", "  User ubuntu", "  HostKeyAlias id-demo-bastion"),
        *("  StrictHostKeyChecking accept-new", ""),
        *("Host demo-cp-0", "  HostName 10.6.0.10", "  User ubuntu", "  HostKeyAlias id-demo-cp-0"),
        *("  StrictHostKeyChecking accept-new", "  ProxyJump demo-bastion"),
    ]


@pytest.mark.parametrize(("given", "used"), [(None, "/from/vars"), ("/given", "/given")])
def test_the_filter_finds_the_key(given, used):
    cluster = {"name": "demo", "machines": [BASTION, NODE]}
    found = cluster_hosts({"ansible_private_key_file": "/from/vars"}, cluster, private_key_file=given)
    assert ssh_options(found[1])["ProxyCommand"].endswith(f" -i {used}")


@pytest.mark.parametrize("given", [None, "demo", [], {"clusters": []}])
def test_the_filter_refuses_what_is_not_a_cluster(given):
    with pytest.raises(AnsibleFilterError, match="expected one cluster"):
        cluster_hosts({}, given)


def test_the_filter_refuses_an_odd_user():
    with pytest.raises(AnsibleFilterError, match="not a login name"):
        cluster_hosts({}, {"name": "demo", "machines": []}, "a b")
