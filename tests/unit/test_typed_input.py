"""Input as people type it gets one message, under the name that they typed."""

import os
from pathlib import Path

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._apply.engine import Host
from ansible_collections.capo.infra.plugins.module_utils._jobs.call import call
from support.driver import MODULES, ROOT, SMALL
from support.memory_cloud import MemoryOperator
from support.runs import build

POOLS = [{"name": "a", "size": 1}, {"name": "b", "size": 1}]
NETWORK = {"cidr": "10.6.0.0/24", "external_network": False}
CLUSTER = {"name": "c", "network": NETWORK, "machine_defaults": SMALL, "pools": POOLS}


@pytest.fixture
def op(monkeypatch):
    return MemoryOperator(monkeypatch)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"bastion": False}, "bastion: must be a mapping, not a bool: write {enabled: false}"),
        ({"pools": [{"name": "a", "replicas": 1}]}, "pools[0].replicas: is not an option; here it is called size"),
        ({"api": {"loadBalancer": True}}, "api.loadBalancer: is not an option; here it is called load_balancer"),
        ({"machine_defaults": SMALL | {"trunk": "maybe"}}, "machine_defaults.trunk: 'maybe' is not true or false"),
        ({"machine_defaults": SMALL | {"tags": ["a/b"]}}, "machine_defaults.tags: the tag 'a/b' must not hold"),
        ({"machine_defaults": SMALL | {"image": "none"}}, "machine_defaults.image: no image matches 'none'"),
        ({"flavor": "none"}, "flavor: no flavor matches 'none'"),
        ({"ssh_public_key": "my key"}, "ssh_public_key: must be one OpenSSH public key"),
        ({"machine_defaults": SMALL | {"user_data": os.urandom(50000)}}, "machine_defaults.user_data: has 50000 bytes"),
        ({"machine_defaults": SMALL | {"user_data": os.urandom(50000).hex()}}, "machine_defaults.user_data: has 5"),
        ({"machine_defaults": SMALL | {"user_data": "#" * 2**21}}, "machine_defaults.user_data: is longer than"),
    ],
)
def test_one_message(op, typed, message):
    (problem,) = op.call("plan", **CLUSTER | typed)["problems"]
    assert problem.startswith(message)


def test_a_zone_that_does_not_exist_is_refused_also_for_a_pool_that_stands(op):
    build(op, CLUSTER)
    op.cloud.server("c-a-0")["OS-EXT-AZ:availability_zone"] = "az1"
    (problem,) = op.call("plan", **CLUSTER | {"pools": [POOLS[0] | {"availability_zones": ["az9"]}]})["problems"]
    assert problem.startswith("pools[a].availability_zones: Nova has no zone 'az9'")


def test_a_list_of_references_may_be_text_with_commas(op):
    problems = op.call("plan", **CLUSTER | {"machine_defaults": SMALL | {"security_groups": "default, web"}})[
        "problems"
    ]
    assert [each.split("'")[1] for each in problems] == ["default", "web"]


@pytest.mark.parametrize(("name", "warned"), [("prod-1", False), ("prod.eu", True), ("my_c", True), ("Prod", True)])
def test_a_name_that_nova_would_change_gets_a_warning(op, name, warned):
    assert any("other host names" in each for each in op.plan(**CLUSTER | {"name": name})["warnings"]) == warned


def test_a_key_that_clouds_yaml_leaves_blank_is_named(tmp_path, monkeypatch):
    clouds = tmp_path / "clouds.yaml"
    clouds.write_text("clouds:\n  mine:\n    auth: {auth_url: 'http://127.0.0.1:1/v3'}\n    region_name:\n")
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(clouds))
    assert "clouds.yaml leaves region_name blank" in call(MODULES["info"], {"cloud": "mine"}, Host())["msg"]


@pytest.mark.parametrize(
    "path", [*ROOT.glob("examples/*.yml"), ROOT / "awx/definition.yml"], ids=lambda each: each.name
)
def test_an_example_that_makes_a_subnet_gives_it_a_resolver(path):
    network = yaml.load(Path(path).read_text(), yaml.BaseLoader)["capo_cluster_network"]
    assert ("cidr" in network) == ("dns_nameservers" in network)
