"""The bastion, its address and the rules that name it."""

import pytest
from support.driver import KEY, SMALL
from support.steps import converge, floating, ingress, own_address, user_data

BASTION = {"cluster": "demo", **SMALL}
NAME = "demo-bastion"


def ssh_sources(op, group):
    return {rule[3] for rule in ingress(op, group)["IPv4"] if rule[1] == 22}


@pytest.mark.variation
def test_a_bastion_takes_the_machine_options_and_leaves_nothing(op):
    api = {"load_balancer": True, "allowed_cidrs": ["192.0.2.0/24"]}
    cluster = {"name": "demo", "network": {"cidr": "10.6.0.0/24"}, "api": api}
    balancer = op.cluster(**cluster)["cluster"]["load_balancer_id"]
    before = {kind: set(op.held(kind)) for kind in ("ports", "floatingips", "security_groups")}
    group = op.sdk.compute.create_server_group(name="spread", policy="soft-anti-affinity")

    def admitted():
        return set(next(op.sdk.load_balancer.listeners(load_balancer_id=balancer)).allowed_cidrs)

    always = admitted()
    options = {"tags": ["t"], "metadata": {"a": "1"}, "user_data": "#x", "config_drive": True, "trunk": True}
    options |= {"server_group": "spread", "access_subnet": "demo-ipv4", "availability_zone": "az2"}
    options |= {"root_volume": {"size": 5}, "ssh_public_key": KEY}
    bastion = converge(op, "bastion", **BASTION, **options, ssh_user="core")["bastion"]
    server, port = op.held("servers")[NAME], op.held("ports")[f"{NAME}-0"]
    assert (server["tags"], server["metadata"]["a"], user_data(server)) == (["t"], "1", "#x")
    assert (server["config_drive"], server["accessIPv4"]) == ("True", bastion["private_ip"])
    assert op.sdk.compute.get_server_group(group.id).member_ids == [server["id"]]
    assert (list(op.held("trunks")), list(op.held("volumes"))) == ([f"{NAME}-0"], [f"{NAME}-root"])
    assert port["security_groups"] == [op.held("security_groups")[NAME]["id"]]
    assert floating(op)[bastion["floating_ip"]] == port["id"]
    assert f"HostName {bastion['floating_ip']}\n  User core" in bastion["ssh_config"]
    assert ssh_sources(op, NAME) == {None}
    assert ssh_sources(op, "demo-worker") == ssh_sources(op, "demo-control-plane") == {NAME}
    assert admitted() == always | {f"{bastion['floating_ip']}/32"}
    op.unchanged("cluster", **cluster, security={})

    larger = BASTION | {"flavor": "m1.medium", "replace": True}
    assert "root_volume: is omitted, so a new server would lack" in op.refused("bastion", **larger)
    new = converge(op, "bastion", **larger, **options)["bastion"]
    assert op.held("servers")[NAME]["id"] == new["id"] != bastion["id"]
    assert (new["floating_ip"], new["ssh_user"]) == (bastion["floating_ip"], "core")

    converge(op, "bastion", cluster="demo", state="absent")
    assert {kind: set(op.held(kind)) for kind in before} == before
    assert not op.project.census("servers", "volumes", "trunks", "keypairs")
    assert (admitted(), ssh_sources(op, "demo-worker")) == (always, set())


def test_the_users_address_is_only_detached_and_sources_never_widen_unasked(op):
    op.cluster(name="demo", network={"cidr": "10.6.0.0/24"}, api={"floating_ip": False, "allowed_cidrs": ["192.0.2.1"]})
    mine, other = own_address(op), own_address(op)
    converge(op, "bastion", **BASTION, floating_ip=mine, allowed_cidrs=["192.0.2.0/24"])
    port = op.held("ports")[f"{NAME}-0"]["id"]
    assert floating(op) == {mine: port, other: None}
    assert ssh_sources(op, NAME) == {"192.0.2.0/24"}
    op.unchanged("bastion", **BASTION)

    converge(op, "bastion", **BASTION, floating_ip=other, allowed_cidrs=[])
    assert floating(op) == {mine: None, other: port}
    admitted = {rule[3] for rule in ingress(op, "demo-control-plane")["IPv4"] if rule[1] == 6443}
    assert admitted & {f"{mine}/32", f"{other}/32"} == {f"{other}/32"}
    op.unchanged("bastion", **BASTION)
    assert ssh_sources(op, NAME) == set()

    converge(op, "bastion", cluster="demo", state="absent")
    assert floating(op) == {mine: None, other: None}
