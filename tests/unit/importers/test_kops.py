import email

import pytest


@pytest.fixture
def kops(sample):
    return sample("kops")


def without_balancer(kops):
    return kops.edit("loadBalancer: {type: Public}", "dns: {}").edit("      loadbalancer:", "      # loadbalancer:")


def test_user_data_is_a_mime_message_with_the_script_untouched(kops):
    (part,) = email.message_from_string(kops.pool("nodes")["template"]["user_data"]).get_payload()
    assert part.get_content_type() == "text/x-shellscript"
    assert part.get_payload() == '#!/bin/sh\necho "{{ hello }} ${HOME} ${LANG:-C} $$"\n'


def test_a_public_subnet_gives_floating_ips_and_the_api_takes_the_only_control_planes(kops):
    public = without_balancer(kops).edit("type: Private", "type: Public")
    assert public.pool("nodes")["template"]["floating_ip"] is True
    assert "floating_ip" not in public.pool("cp-az1")["template"]
    assert public.get("api")["floating_ip"] is True


def test_a_private_api_stays_private(kops):
    assert without_balancer(kops).get("api")["floating_ip"] is False
    assert kops.edit("{type: Public}", "{type: Internal}").get("api")["floating_ip"] is False


def test_no_router_means_no_way_out(kops):
    closed = kops.edit("      router:", "      # router:")
    assert closed.get("network")["external_network"] is False
    assert closed.get("bastion")["floating_ip"] is False


def test_an_existing_network(kops):
    own = kops.edit("networkCIDR: 10.22.0.0/22", "networkID: n").edit("zone: az1,", "zone: az1, id: s,")
    assert own.get("network") == {"network": "n", "subnets": ["s"], "external_network": "public"}
    assert "subnets[1].cidr: is left out" in own.warnings()


def test_ssh_access_goes_to_the_nodes_where_there_is_no_bastion(kops):
    assert kops.edit("role: Bastion", "role: Node").get("security")["ssh_cidrs"] == ["198.51.100.0/24"]


def test_node_port_access(kops):
    rules = kops.edit("  networking:", "  nodePortAccess: ['2001:db8::/32']\n  networking:").get("security")["rules"]
    assert [(rule["protocol"], rule["ether_type"]) for rule in rules] == [("tcp", "IPv6"), ("udp", "IPv6")]


def test_the_public_key_is_taken(kops):
    key = "{apiVersion: kops.k8s.io/v1alpha2, kind: SSHCredential, spec: {publicKey: ssh-ed25519 AAAA}}"
    assert kops.plus(key).get("ssh_public_key") == "ssh-ed25519 AAAA"


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("serverGroupAffinity", "serverGroupName", "openstack.kops.io/serverGroupName"),
        ("maxSize: 4", "rootVolumeSize: 50", "rootVolumeSize"),
        ("maxSize: 4", "volumes: [{size: 5}]", "spec.volumes"),
        ("role: Node", "role: APIServer", "APIServer"),
        ("cilium: {}", "kuberouter: {}", "networking.kuberouter"),
        ("instanceGroup: cp-az1", "instanceGroup: lost", "etcdMembers[0]"),
        ("kubernetesApiAccess: [192.0.2.0/24]", "kubernetesApiAccess: []", "kubernetesApiAccess: is empty"),
    ],
)
def test_what_has_no_counterpart_is_named(kops, old, new, named):
    assert named not in kops.warnings()
    assert named in kops.edit(old, new).warnings()


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("cloudProvider: openstack", "cloudProvider: aws", "aws is not supported"),
        ("v1alpha2", "v1alpha1", "kops.k8s.io/v1alpha1 is not supported"),
        ("subnets: [az1]", "subnets: [az9]", "no subnet az9"),
        ("cluster: lab.k8s.local", "cluster: other", "another cluster"),
        ("role: Node", "role: Boss", "Boss is not supported"),
    ],
)
def test_refusals(kops, old, new, named):
    assert named in kops.edit(old, new).refusal()
