"""What the old tool made for the old cluster is never used by the new one."""

import pytest
import yaml

OLD = "k8s-clusterapi-cluster-default-lab"
FIRST_PORT = f"network: {{filter: {{name: {OLD}}}}}"
STATUS = """managedSecurityGroups: {}
  tags: [lab]
status:
  network: {id: old-net, subnets: [{id: old-subnet, cidr: 10.6.0.0/24}]}
  workerSecurityGroup: {id: old-workers}"""
ON_THE_SUBNET = {"fixed_ips": [{"subnet": "lab-ipv4"}]}


@pytest.fixture
def lab(sample):
    return sample("awkward/old-capo-network").edit("managedSecurityGroups: {}", STATUS)


@pytest.mark.parametrize(
    ("port", "expected"),
    [
        (FIRST_PORT, {}),
        ("network: {id: old-net}", {}),
        ("network: {filter: {tags: [lab]}}", {}),
        ("network: {filter: {description: Created by cluster-api-provider-openstack cluster default-lab}}", {}),
        (f"fixedIPs: [{{subnet: {{filter: {{name: {OLD}}}}}}}]", ON_THE_SUBNET),
        ("fixedIPs: [{subnet: {id: old-subnet}}]", ON_THE_SUBNET),
        ("fixedIPs: [{subnet: {filter: {cidr: 10.6.0.0/24}}}]", ON_THE_SUBNET),
        ("{network: {id: old-net}, fixedIPs: [{subnet: {id: any}}]}", ON_THE_SUBNET),
        ("securityGroups: [{id: old-workers}, {id: web}]", {"security_groups": ["web"]}),
    ],
)
def test_a_port_moves_to_the_new_cluster(lab, plan, port, expected):
    edited = lab.edit(FIRST_PORT, port)
    assert edited.pool("w")["template"]["ports"] == [expected, {"network": "storage"}]
    assert "names the old cluster's" in edited.warnings()
    assert plan(edited.convert().variables) == []


def test_the_network_of_another_cluster_stays(lab):
    other = OLD.replace("default", "prod")
    assert lab.edit(OLD, other).pool("w")["template"]["ports"][0] == {"network": other}
    anywhere = lab.edit(OLD, other).edit(", namespace: default", "")
    assert anywhere.pool("w")["template"]["ports"][0] == {}


def test_entries_of_networks_keep_their_order(lab, plan):
    edited = lab.edit(f"- {FIRST_PORT}\n        ", "").edit(
        "      ports:", f"      networks: [{{uuid: nodes}}, {{filter: {{name: {OLD}}}}}, {{uuid: n}}]\n      ports:"
    )
    expected = yaml.safe_load("{networks: [{network: nodes}], ports: [{}, {network: n}, {network: storage}]}")
    assert edited.pool("w")["template"] == expected
    assert plan(edited.convert().variables) == []


def test_the_router_the_groups_and_their_rules(lab):
    rules = "{allNodesSecurityGroupRules: [{remoteGroupID: old-workers}]}"
    edited = lab.edit(
        "managedSecurityGroups: {}", f"managedSecurityGroups: {rules}\n  router: {{filter: {{name: {OLD}}}}}"
    )
    edited = edited.edit(
        "      ports:", "      securityGroups: [{name: k8s-cluster-default-lab-secgroup-worker}]\n      ports:"
    )
    assert edited.get("network") == lab.get("network")
    assert edited.get("pools") == lab.get("pools")
    assert edited.get("security") == {"rules": [{"remote_roles": ["worker"]}]}


def test_the_groups_of_kops(sample):
    kops = sample("kops").edit("role: Node", "role: Node\n  additionalSecurityGroups: [nodes.lab.k8s.local, web]")
    assert kops.pool("nodes")["template"]["security_groups"] == ["web"]


@pytest.mark.parametrize("network", ["shoot--lab--one", "nodes"])
def test_the_group_and_the_network_of_a_shoot(sample, plan, network):
    variables = sample("gardener").edit("[default]", "[shoot--lab--one]").convert(NETWORK=network).variables
    assert "shoot--lab--one" not in str(variables["capo_cluster_pools"]).replace("shoot--lab--one-ipv4", "")
    assert variables["capo_cluster_security"] == {"allow_all_in_cluster": True}
    assert ("capo_cluster_network" in variables) == (network != "nodes")
    assert plan(variables) == []
