"""Bad input gets one clear refusal, before any write."""

import random

import pytest
from labcloud.client import Project
from support.driver import SMALL, Operator
from support.steps import lone

pytestmark = pytest.mark.xdist_group("refusals")  # or each worker builds the fixture


@pytest.fixture(scope="module")
def op():
    """Nothing here writes, so one project serves all."""
    operator = Operator(Project.create())
    network, _ = operator.network()
    for name, cidr in (("twin", "10.1.0.0/24"), ("twin", "10.2.0.0/24"), ("tiny", "10.3.0.0/29")):
        operator.network(name, cidr)
    operator.network("open", "10.4.0.0/24", is_port_security_enabled=False)
    operator.sdk.network.create_network(name="bare")
    operator.sdk.network.create_port(name="squatter", network_id=network.id, fixed_ips=[{"ip_address": "10.9.0.77"}])
    operator.cluster(name="demo", network={"cidr": "10.6.0.0/24"}, api={"floating_ip": False})
    return operator


def port(**options):
    return {"ports": [{"network": "own", **options}]}


MACHINES = {
    "no-network-match": ({"networks": [{"network": {"tags": ["x"]}}]}, "no network matches {tags: [x]}; nearest"),
    "misspelt-network": ({"networks": [{"network": "owm"}]}, "nearest: own"),
    "two-networks": (port(network={"name": "twin"}), "matches 2 networks, twin ("),
    "empty-filter": (port(network={}), "an empty filter"),
    "no-subnet": ({"networks": [{"network": "bare"}]}, "has no subnet"),
    "subnet-elsewhere": ({"networks": [{"network": "own", "subnets": ["tiny"]}]}, "no subnet matches 'tiny'"),
    "groups-on-open-port": (port(port_security=False, security_groups=["default"]), "port_security: false"),
    "groups-on-open-network": (port(network="open", security_groups=["default"]), "needs port_security: true"),
    "one-suffix": ({"ports": [{"name_suffix": "a"}] * 2}, "name_suffix 'a'"),
    "suffix-as-index": ({"ports": [{"name_suffix": "1"}, {}]}, "also the number of another port"),
    "address-outside": (port(fixed_ips=[{"ip_address": "10.0.0.5"}]), "not in 10.9.0.0/24"),
    "address-taken": (port(fixed_ips=[{"ip_address": "10.9.0.77"}]), "squatter"),
    "gateway": ({"networks": [{"network": "own", "fixed_ip": "10.9.0.1"}]}, "gateway"),
    "address-twice": ({"networks": [{"network": "own", "fixed_ip": "10.9.0.9"}] * 2}, "also asked for"),
    "long-description": (port(description="x" * 250), "shorten the description"),
    "access-subnet": ({"access_subnet": "tiny"}, "no port of the machine"),
    "no-route": ({"floating_ip": True}, "no route out"),
    "bad-cidr": ({"pod_cidrs": ["10.0.0.0/33"]}, "is not a CIDR"),
    "slash-in-tag": ({"tags": ["a/b"]}, "must not hold '/'"),
    "long-user-data": ({"user_data": random.Random(0).randbytes(50000).hex()}, "Nova takes"),
    "no-image": ({"image": None}, "image: is needed"),
    "unknown-image": ({"image": "ubuntu-22.04"}, "ubuntu-24.04"),
    "unknown-image-id": ({"image": "00000000-0000-4000-8000-000000000000"}, "no image matches"),
    "unknown-flavor": ({"flavor": "m1.smal"}, "m1.small"),
    "diskless-flavor": ({"flavor": "m1.diskless"}, "root_volume: is needed"),
    "unknown-key": ({"key_name": "nobody"}, "no keypair matches"),
    "unknown-zone": ({"availability_zone": "az9"}, "Nova has no zone"),
    "unknown-group-id": ({"security_groups": ["00000000-0000-4000-8000-000000000000"]}, "no security group matches"),
    "unknown-server-group": ({"server_group": "none-such"}, "no server group matches"),
    "unknown-volume-type": ({"root_volume": {"size": 5, "type": "nvme"}}, "ssd"),
    "many-volumes": ({"data_volumes": [{"name": f"d{n}", "size": 1} for n in range(26)]}, "the most is 25"),
    "no-cluster": ({"cluster": "other", "networks": None}, "there is no cluster other"),
    "no-name": ({"name": ""}, "name: is required"),
    "zero-timeout": ({"timeout": 0}, "timeout"),
}
OTHERS = {
    "small-subnet": ("pool", {"size": 9, "template": SMALL | {"networks": [{"network": "tiny"}]}}, "tiny"),
    "literal-in-pool": ("pool", {"size": 2, "template": SMALL | port(mac_address="fa:16:3e:00:00:01")}, "only one"),
    "long-pool-name": ("pool", {"name": "p" * 58, "size": 1, "template": SMALL}, "a host name holds 63"),
    "long-cluster-name": ("cluster", {"name": "c" * 60}, "a host name holds 63"),
    "bad-cidr": ("cluster", {"name": "new", "network": {"cidr": "10.6.0.0/240"}}, "is not a CIDR"),
    "other-cidr": ("cluster", {"network": {"cidr": "10.7.0.0/24"}}, "cannot change"),
    "other-network": ("cluster", {"network": {"network": "own"}}, "destroy it to move it"),
    "other-api-mode": ("cluster", {"api": {"load_balancer": True}}, "would change the address"),
    "other-api-address": ("cluster", {"api": {"fixed_ip": "10.6.0.1"}}, "cannot change"),
    "api-without-network": ("cluster", {"name": "new", "api": {"load_balancer": True}}, "needs a network"),
    "unknown-provider": (
        "cluster",
        {"name": "new", "network": {"network": "own"}, "api": {"load_balancer": True, "provider": "f5"}},
        "Octavia has no provider",
    ),
}


@pytest.mark.parametrize("case", MACHINES)
def test_machine(op, case):
    options, expected = MACHINES[case]
    message = op.refused("instance", **lone(**{"cluster": "demo", **options}))
    assert expected in message
    assert "problems:" not in message


@pytest.mark.parametrize("case", OTHERS)
def test_pool_or_cluster(op, case):
    module, options, expected = OTHERS[case]
    identity = {"cluster": "demo", "name": "w"} if module == "pool" else {"name": "demo"}
    message = op.refused(module, **identity | options)
    assert expected in message
    assert "problems:" not in message


def test_faults_of_form_and_of_reference_come_together(op):
    machine = lone(network="nowhere", flavor="huge", tags=["a/b"], colour="red")
    for check_mode in (True, False):
        problems = op.call("instance", check_mode=check_mode, **machine)["problems"]
        assert sorted(line.partition(":")[0] for line in problems) == [
            "colour",
            "flavor",
            "networks[0].network",
            "tags",
        ]
