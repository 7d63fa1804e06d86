"""A machine's ports, trunks and floating IP."""

import pytest
from support.driver import SMALL
from support.runs import build
from support.steps import addresses, converge, floating, lone, own_address, pairs


def test_networks_come_before_ports_and_every_option_arrives(op):
    net = op.sdk.network
    first, _ = op.network("a", "10.1.0.0/24")
    second, _ = op.network("b", "10.2.0.0/24")
    third, _ = op.network("c", "10.3.0.0/24")
    upper = net.create_subnet(name="upper", network_id=third.id, cidr="10.4.0.0/24", ip_version=4)
    for network in (first, second):
        net.set_tags(network, ["data"])
    web, db = (net.create_security_group(name=name) for name in ("web", "db"))
    net.set_tags(db, ["backend"])
    full = {
        "network": third.id,
        "name_suffix": "full",
        "description": "mine",
        "fixed_ips": [{"subnet": {"cidr": "10.3.0.0/24"}, "ip_address": "10.3.0.50"}],
        "security_groups": [{"tags": ["backend"]}],
        "allowed_address_pairs": [{"ip_address": "10.3.0.99/32"}],
        "mac_address": "FA-16-3E-00-00-07",
        "vnic_type": "normal",
        "admin_state_up": True,
        "trunk": False,
        "tags": ["shared", "own"],
        "pod_network": True,
    }
    machine = lone(
        networks=[{"network": {"tags": ["data"]}}, {"subnets": ["upper"], "fixed_ip": "10.4.0.9"}],
        ports=[full, {"network": "a", "port_security": False, "trunk": False}],
        security_groups=["web"],
        trunk=True,
        tags=["shared"],
        pod_cidrs=["100.96.0.0/11"],
        access_subnet=upper.id,
    )
    result = converge(op, "instance", **machine)

    ports, server = op.held("ports"), op.held("servers")["node"]
    names = ["node-0", "node-1", "node-2", "node-full", "node-4"]
    assert [port["name"] for port in result["machine"]["ports"]] == names
    assert [ports[name]["network_id"] for name in names] == [first.id, second.id, third.id, third.id, first.id]
    assert {port["device_id"] for port in ports.values()} == {server["id"]}
    assert addresses(ports["node-2"]) == [server["accessIPv4"]] == ["10.4.0.9"]
    assert [ports[name]["security_groups"] for name in names] == [[web.id]] * 3 + [[db.id], []]
    assert [pairs(ports[name]) for name in names] == [set()] * 3 + [{"10.3.0.99", "100.96.0.0/11"}, set()]
    assert ports["node-4"]["port_security_enabled"] is False
    port = ports["node-full"]
    assert (addresses(port), port["mac_address"]) == (["10.3.0.50"], "fa:16:3e:00:00:07")
    assert port["description"].startswith("mine ")
    assert sorted(port["tags"]) == ["own", "shared"]
    trunks = op.held("trunks")
    assert {name: trunk["tags"] for name, trunk in trunks.items()} == {name: ["shared"] for name in names[:3]}
    done = [event["kind"] for event in result["events"] if event["action"] != "wait"]
    assert done[-1] == "server", "ports must be complete before the boot"

    op.instance(name="node", state="absent")
    assert not op.project.census("servers", "trunks")
    assert not op.held("ports")


@pytest.mark.variation
def test_ports_keep_their_own_groups_and_change_in_place(op):
    op.network()
    one, two = (op.sdk.network.create_security_group(name=name).id for name in ("one", "two"))
    first = {"network": "own", "security_groups": ["one"], "trunk": True}
    second = {"network": "own", "security_groups": [two], "name_suffix": "b"}
    converge(op, "instance", **lone(ports=[first, second], pod_cidrs=["100.96.0.0/11"]))
    ports = op.held("ports")
    assert (ports["node-0"]["security_groups"], ports["node-b"]["security_groups"]) == ([one], [two])
    assert (pairs(ports["node-0"]), pairs(ports["node-b"])) == ({"100.96.0.0/11"}, set())
    assert op.held("trunks")["node-0"]["tags"] == []

    bare = {"network": "own", "name_suffix": "b", "port_security": False, "admin_state_up": False, "description": "x"}
    converge(op, "instance", **lone(ports=[first | {"security_groups": []}, bare]))
    ports = op.held("ports")
    assert ports["node-0"]["security_groups"] == ports["node-b"]["security_groups"] == []
    assert (ports["node-b"]["port_security_enabled"], ports["node-b"]["admin_state_up"]) == (False, False)
    assert pairs(ports["node-0"]) == {"100.96.0.0/11"}, "omitted means leave alone"

    converge(op, "instance", **lone(ports=[first, second | {"port_security": True}], pod_cidrs=[]))
    ports = op.held("ports")
    assert (ports["node-b"]["security_groups"], pairs(ports["node-0"])) == ([two], set())

    swapped = op.unchanged("instance", **lone(ports=[second, first | {"name_suffix": "0"}]))
    assert swapped["machine"]["drift"] == ["ports"]

    moved = lone(ports=[first | {"trunk": False}, second], trunk=True)
    assert op.unchanged("instance", **moved)["machine"]["drift"] == ["trunk"]
    converge(op, "instance", **moved, replace=True)
    assert list(op.held("trunks")) == ["node-b"]


@pytest.mark.variation
def test_access_subnet_steers_a_port_that_names_only_its_network(op):
    network, _ = op.network()
    for name, cidr in (("second", "10.8.0.0/24"), ("third", "10.7.0.0/24"), ("six", "fd00:9::/64")):
        op.sdk.network.create_subnet(name=name, network_id=network.id, cidr=cidr, ip_version=6 if ":" in cidr else 4)
    machine = converge(op, "instance", **lone(access_subnet="third"))["machine"]
    four, six = sorted(addresses(op.held("ports")["node-0"]))
    assert four.startswith("10.7.0.")
    assert op.held("servers")["node"]["accessIPv4"] == four == machine["private_ip"]
    assert machine["addresses"] == [{"type": "InternalIP", "address": each} for each in (four, six)]


@pytest.mark.variation
def test_the_management_port_is_the_one_on_the_cluster_network(op):
    namesake, _ = op.network("demo", "10.9.0.0/24")
    network = {"cidr": "10.6.0.0/24"}
    op.cluster(name="demo", network=network, api={"floating_ip": False})
    machine = {"name": "node", "cluster": "demo", **SMALL, "networks": [{"network": namesake.id}], "ports": [{}]}
    result = converge(op, "instance", **machine, floating_ip=True)["machine"]
    port = op.held("ports")["node-1"]
    assert floating(op) == {result["floating_ip"]: port["id"]}
    assert [result["private_ip"]] == addresses(port)
    assert [each["type"] for each in result["addresses"]] == ["InternalIP", "InternalIP", "ExternalIP"]

    # The old port has no IPv6 address, yet is still looked after.
    op.cluster(name="demo", network={"cidr": ["10.6.0.0/24", "fd00:6::/64"]})
    extra = op.sdk.network.create_security_group(name="extra")
    result = converge(op, "instance", **machine, floating_ip=False, security_groups=["extra"])
    assert result["machine"]["drift"] == []
    assert extra.id in op.held("ports")["node-1"]["security_groups"]
    assert not floating(op)


@pytest.mark.variation
def test_a_floating_ip_follows_the_definition(op):
    network, _ = op.network(routed=True)
    mine = own_address(op)
    ours = converge(op, "instance", **lone(floating_ip=True, floating_network="public"))["machine"]["floating_ip"]
    port = op.held("ports")["node-0"]["id"]
    assert floating(op) == {ours: port, mine: None}
    op.unchanged("instance", **lone())

    op.sdk.network.update_ip(op.sdk.network.find_ip(ours), port_id=None)
    converge(op, "instance", **lone(floating_ip=True))
    assert floating(op) == {ours: port, mine: None}

    converge(op, "instance", **lone(floating_ip=mine))
    assert floating(op) == {mine: port}

    strangers = op.sdk.network.create_port(network_id=network.id)
    taken = own_address(op, port_id=strangers.id)
    assert strangers.id in op.refused("instance", **lone(floating_ip=taken))
    assert "does not hold" in op.refused("instance", **lone(floating_ip="127.77.255.250"))

    converge(op, "instance", **lone(floating_ip=False))
    assert floating(op) == {mine: None, taken: strangers.id}


@pytest.mark.variation
def test_binding_options_need_an_admin(op):
    op.network()
    machine = lone(ports=[{"network": "own", "host_id": "somewhere"}])
    assert "only an admin may set binding:host_id" in op.fails("instance", **machine)
    assert "binding:profile" in op.fails("instance", **lone(ports=[{"network": "own", "profile": {"rack": "r1"}}]))
    assert not op.held("ports")

    op.project.grant_admin()
    op.instance(**machine)
    assert op.sdk.network.find_port("node-0", project_id=op.project.id).device_id == op.held("servers")["node"]["id"]
    assert op.unchanged("instance", **machine)["machine"]["drift"] == []


@pytest.mark.variation
def test_a_lone_control_plane_on_another_network_keeps_the_apis_address(op):
    op.network("mine", routed=True)
    template = SMALL | {"ports": [{"network": "mine"}]}
    pools = [{"name": "cp", "role": "control_plane", "size": 1, "template": template}]
    wanted = {"name": "c", "network": {"cidr": "10.6.0.0/24"}, "pools": pools}
    build(op, wanted)
    (address,) = op.held("floatingips").values()
    assert address["port_id"] == op.held("ports")["c-cp-0-0"]["id"]
    assert op.plan(**wanted)["plan"] == []


@pytest.mark.variation
@pytest.mark.parametrize("provider", ["lab", pytest.param("ovn", marks=pytest.mark.variation)])
def test_an_access_list_narrows_the_rule_of_a_balanced_cluster_and_is_remembered(op, provider):
    op.project.switch(providers=[provider])

    def admitted():
        rules = op.held("security_groups")["c-control-plane"]["security_group_rules"]
        return {
            rule["remote_ip_prefix"] for rule in rules if rule["port_range_min"] == 6443 and not rule["remote_group_id"]
        }

    cluster = {"name": "c", "network": {"cidr": "10.6.0.0/24", "external_network": False}}
    op.cluster(**cluster, api={"load_balancer": True})
    assert admitted() == {None}
    op.cluster(**cluster, api={"allowed_cidrs": ["203.0.113.0/24"]})
    assert admitted() == {"203.0.113.0/24", "10.6.0.0/24"}
    assert op.unchanged("cluster", **cluster)["warnings"] == []
