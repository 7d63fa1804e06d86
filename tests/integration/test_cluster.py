"""A cluster's network, security groups and API endpoint."""

import pytest
from support.driver import SMALL
from support.steps import addresses, converge, floating, ingress, own_address, pairs, user_data, wait_until

CP, WORKER = "demo-control-plane", "demo-worker"
CIDR, CIDR6 = "10.6.0.0/24", "fd00:6::/64"
DEMO = {"name": "demo", "network": {"cidr": CIDR}}
NODE = {"name": "cp", "cluster": "demo", "role": "control_plane", **SMALL}


def between_nodes(protocol, low, high=None):
    return {(protocol, low, high or low, source) for source in (CP, WORKER)}


def node_ports(cidr):
    return {(protocol, 30000, 32767, source) for protocol in ("tcp", "udp") for source in (CP, WORKER, cidr)}


def api_sources(op, port=6443):
    return {rule[3] for rule in ingress(op, CP)["IPv4"] if rule[1] == port}


def router_address(op):
    return op.held("routers")["demo"]["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]


@pytest.mark.variation
def test_a_dual_stack_network_and_its_changes(op):
    network = {"cidr": [CIDR6, CIDR], "dns_nameservers": ["192.0.2.53", "2001:db8::53"], "mtu": 1400}
    cluster = converge(op, "cluster", name="demo", network=network, tags=["a"])["cluster"]
    subnets, router = op.held("subnets"), op.held("routers")["demo"]
    assert {name: (each["cidr"], each["dns_nameservers"]) for name, each in subnets.items()} == {
        "demo-ipv4": (CIDR, ["192.0.2.53"]),
        "demo-ipv6": (CIDR6, ["2001:db8::53"]),
    }
    assert cluster["subnet_ids"] == [subnets["demo-ipv4"]["id"], subnets["demo-ipv6"]["id"]]
    assert (cluster["router_id"], op.held("networks")["demo"]["mtu"]) == (router["id"], 1400)
    for family, cidr in (("IPv4", CIDR), ("IPv6", CIDR6)):
        kubelet = between_nodes("tcp", 10250)
        within = {("tcp", 2379, 2380, CP), ("112", None, None, CP)}  # etcd, and VRRP for the VIP
        assert ingress(op, CP)[family] == {("tcp", 6443, 6443, None), *within, *kubelet}
        assert ingress(op, WORKER)[family] == kubelet | node_ports(cidr)
    op.unchanged("cluster", name="demo")

    machine = op.instance(**NODE)["machine"]
    assert [":" in each["address"] for each in machine["addresses"]] == [False, True]
    assert pairs(op.held("ports")["cp-0"]) == set(addresses(op.held("ports")["demo-api"]))

    op.sdk.network.remove_interface_from_router(router["id"], subnet=subnets["demo-ipv6"]["id"])
    converge(op, "cluster", name="demo", network={"dns_nameservers": [], "mtu": 1300}, tags=["b"])
    assert len(list(op.sdk.network.ports(device_id=router["id"], device_owner="network:router_interface"))) == 2
    assert [each["dns_nameservers"] for each in op.held("subnets").values()] == [[], []]
    assert op.held("networks")["demo"]["mtu"] == 1300
    for kind in ("networks", "subnets", "routers", "security_groups", "floatingips"):
        assert {tuple(each["tags"]) for each in op.held(kind).values()} == {("b",)}, kind


def test_an_ipv6_only_cluster(op):
    cluster = converge(op, "cluster", name="demo", network={"cidr": CIDR6, "external_network": False})["cluster"]
    assert [cluster["api_address"]] == addresses(op.held("ports")["demo-api"])
    assert not op.project.census("routers", "floatingips")
    assert ingress(op, CP)["IPv4"] == set()
    assert "cannot move" in op.refused("cluster", name="demo", network={"cidr": [CIDR, CIDR6]})


def test_the_users_network_and_router_are_used_and_never_changed(op):
    network, subnet = op.network(routed=True)
    before, mine = op.project.census("networks", "subnets", "routers"), own_address(op)
    api = {"floating_ip": mine, "fixed_ip": "10.9.0.200"}
    cluster = converge(op, "cluster", name="demo", network={"network": "own"}, api=api, tags=["a"])["cluster"]
    vip = op.held("ports")["demo-api"]
    assert (cluster["network_id"], cluster["subnet_ids"], cluster["api_address"]) == (network.id, [subnet.id], mine)
    assert (addresses(vip), floating(op)) == (["10.9.0.200"], {mine: vip["id"]})
    assert op.project.census("networks", "subnets", "routers") == before
    op.unchanged("cluster", name="demo")
    op.unchanged("cluster", name="demo", network={"subnets": [{"cidr": "10.9.0.0/24"}]})
    converge(op, "cluster", name="demo", api={"floating_ip": False})
    assert floating(op) == {mine: None}

    second = converge(op, "cluster", name="second", network={"cidr": CIDR, "router": "own"})["cluster"]
    assert {name: each["id"] for name, each in op.held("routers").items()} == {"own": second["router_id"]}
    assert floating(op)[second["api_address"]] == second["vip_port_id"]
    op.unchanged("cluster", name="second")
    overlapping = {"cidr": "10.9.0.0/25", "router": "own"}
    assert "overlaps" in op.refused("cluster", name="third", network=overlapping)


@pytest.mark.variation
def test_a_key_of_security_rules_its_own_rules_and_no_others(op):
    base = between_nodes("tcp", 10250) | node_ports(CIDR)
    converge(op, "cluster", **DEMO, security={"cni": "calico", "ssh_cidrs": ["192.0.2.0/24"]})
    calico = between_nodes("tcp", 179) | between_nodes("4", None) | between_nodes("udp", 4789)
    calico |= between_nodes("tcp", 5473)
    assert ingress(op, WORKER)["IPv4"] == base | calico | {("tcp", 22, 22, "192.0.2.0/24")}

    worker = op.held("security_groups")[WORKER]
    op.sdk.network.create_security_group_rule(security_group_id=worker["id"], direction="ingress", protocol="gre")
    theirs = {("gre", None, None, None)}
    for rule in worker["security_group_rules"]:
        if rule["direction"] == "egress" or rule["port_range_min"] == 10250:
            op.sdk.network.delete_security_group_rule(rule["id"])
    converge(op, "cluster", **DEMO, security={"cni": "cilium"})
    cilium = between_nodes("udp", 8472) | between_nodes("tcp", 4240) | between_nodes("icmp", None)
    assert ingress(op, WORKER)["IPv4"] == base | cilium | theirs | {("tcp", 22, 22, "192.0.2.0/24")}
    rules = op.held("security_groups")[WORKER]["security_group_rules"]
    assert sorted(rule["ethertype"] for rule in rules if rule["direction"] == "egress") == ["IPv4", "IPv6"]
    op.unchanged("cluster", **DEMO)

    converge(op, "cluster", **DEMO, security={"cni": "flannel", "ssh_cidrs": []})
    assert ingress(op, WORKER)["IPv4"] == base | between_nodes("udp", 8472) | theirs
    converge(op, "cluster", **DEMO, security={"allow_all_in_cluster": True, "cni": "none"})
    assert ingress(op, CP)["IPv4"] == between_nodes(None, None) | {("tcp", 6443, 6443, None)}
    cluster = converge(op, "cluster", **DEMO, security={"managed": False})["cluster"]
    assert (ingress(op, CP)["IPv4"], ingress(op, WORKER)["IPv4"]) == (set(), theirs)
    assert cluster["security_group_ids"] == {}


@pytest.mark.variation
def test_rules_in_any_spelling_are_made_once(op):
    monitoring = op.sdk.network.create_security_group(name="monitoring")
    rules = [
        {"protocol": "any", "remote_ip_prefix": "192.0.2.1"},
        {"protocol": "icmp", "port_range_min": -1, "port_range_max": -1},
        {"protocol": "ICMP", "port_range_min": 0, "port_range_max": 0, "remote_ip_prefix": "0.0.0.0/0"},
        {"protocol": "icmp", "remote_ip_prefix": "::/0"},
        {"protocol": "4", "remote_roles": ["worker"]},
        {"protocol": 4, "remote_roles": "Worker"},
        {"protocol": 6, "port_range_min": "10250", "remote_roles": ["worker"]},
        {"protocol": "udp", "port_range_min": 1, "port_range_max": 65535, "remote_group": monitoring.id},
        {"protocol": "vrrp", "roles": ["control_plane"], "description": "keepalived"},
        {"direction": "egress", "remote_ip_prefix": "0.0.0.0/0"},
    ]
    converge(op, "cluster", name="demo", security={"rules": rules})
    held = ingress(op, WORKER)
    assert {rule for rule in held["IPv4"] if rule[1] not in (10250, 30000)} == {
        (None, None, None, "192.0.2.1/32"),
        ("icmp", None, None, None),
        ("icmp", 0, 0, None),
        ("4", None, None, WORKER),
        ("udp", None, None, "monitoring"),
    }
    assert held["IPv6"] == {("ipv6-icmp", None, None, None)}
    assert ("112", None, None, None) in ingress(op, CP)["IPv4"]


@pytest.mark.variation
def test_a_vip_admits_only_the_allowed(op):
    cluster = converge(op, "cluster", **DEMO, api={"allowed_cidrs": ["192.0.2.0/24"], "port": 443})["cluster"]
    assert (cluster["api_mode"], cluster["api_port"]) == ("vip", 443)
    assert floating(op) == {cluster["api_address"]: op.held("ports")["demo-api"]["id"]}
    allowed = {"192.0.2.0/24", CIDR, f"{router_address(op)}/32"}
    assert api_sources(op, 443) == allowed
    converge(op, "cluster", **DEMO, api={"additional_ports": [8132]})
    assert api_sources(op, 8132) == allowed
    converge(op, "cluster", **DEMO, api={"allowed_cidrs": []})
    assert api_sources(op, 443) == api_sources(op, 8132) == allowed - {"192.0.2.0/24"}
    converge(op, "cluster", **DEMO, api={"allowed_cidrs": ["0.0.0.0/0"]})
    assert api_sources(op, 443) & api_sources(op, 8132) & {None, "0.0.0.0/0"}


@pytest.mark.variation
def test_the_api_on_the_one_machine(op):
    definition = DEMO | {"api": {"vip": False, "fixed_ip": "10.6.0.200"}}
    address = converge(op, "cluster", **definition)["cluster"]["api_address"]
    assert (floating(op), op.held("ports")) == ({address: None}, {})
    converge(op, "instance", **NODE, user_data="@api_address@", user_data_placeholders=True)
    port = op.held("ports")["cp-0"]
    assert (floating(op), addresses(port)) == ({address: port["id"]}, ["10.6.0.200"])
    assert user_data(op.held("servers")["cp"]) == address
    op.unchanged("cluster", **definition)
    assert "one control-plane machine" in op.refused("instance", **NODE | {"name": "second"})
    op.instance(name="cp", cluster="demo", state="absent")
    assert floating(op) == {address: None}
    op.unchanged("cluster", **definition)


@pytest.mark.variation
def test_a_load_balancer_is_kept_whole(op):
    octavia = op.sdk.load_balancer
    api = {"load_balancer": True, "additional_ports": [8132], "allowed_cidrs": ["192.0.2.7"], "fixed_ip": "10.6.0.200"}
    cluster = converge(op, "cluster", **DEMO, api=api)["cluster"]
    balancer = op.held("loadbalancers")["demo-api"]
    assert (balancer["vip_address"], floating(op)) == ("10.6.0.200", {cluster["api_address"]: balancer["vip_port_id"]})
    address = converge(op, "instance", **NODE)["machine"]["private_ip"]
    inside = {CIDR, f"{router_address(op)}/32"}

    def listeners():
        return {each.protocol_port: each for each in octavia.listeners(load_balancer_id=balancer["id"])}

    def check(ports, allowed):
        held = listeners()
        assert sorted(held) == ports
        assert len(list(octavia.pools(loadbalancer_id=balancer["id"]))) == len(ports)
        for port, listener in held.items():
            pool = octavia.get_pool(listener.default_pool_id)
            assert [(each.address, each.protocol_port) for each in octavia.members(pool)] == [(address, port)]
            assert pool.health_monitor_id
            assert set(listener.allowed_cidrs or ()) == allowed
            sources = {each or "0.0.0.0/0" for each in api_sources(op, port)}
            assert sources == allowed | {"demo-control-plane", "demo-worker"}

    def by_hand(delete, *arguments):
        delete(*arguments)
        wait_until(lambda: octavia.get_load_balancer(balancer["id"]).provisioning_status == "ACTIVE")

    check([6443, 8132], inside | {"192.0.2.7/32"})
    assert listeners()[6443].timeout_client_data == 3_600_000
    op.unchanged("cluster", **DEMO, api={"load_balancer": True})

    pool = octavia.get_pool(listeners()[6443].default_pool_id)
    by_hand(octavia.delete_health_monitor, pool.health_monitor_id)
    by_hand(octavia.delete_member, pool.members[0]["id"], pool)
    by_hand(octavia.delete_pool, listeners()[8132].default_pool_id)
    converge(op, "cluster", **DEMO, api=api)
    check([6443, 8132], inside | {"192.0.2.7/32"})

    converge(op, "cluster", **DEMO, api={"additional_ports": [9345], "idle_timeout": 60})
    check([6443, 9345], inside | {"192.0.2.7/32"})
    assert {each.timeout_member_data for each in listeners().values()} == {60_000}

    for listener in listeners().values():
        by_hand(octavia.delete_listener, listener)
    result = converge(op, "cluster", **DEMO, api={"additional_ports": []})
    check([6443], inside)
    assert "give api.allowed_cidrs again" in " ".join(result["warnings"])

    converge(op, "cluster", **DEMO, api={"allowed_cidrs": ["0.0.0.0/0"]}, tags=["t"])
    check([6443], inside | {"0.0.0.0/0"})
    assert op.held("loadbalancers")["demo-api"]["tags"] == ["t"]
