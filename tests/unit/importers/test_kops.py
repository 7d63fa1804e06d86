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
    key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPWWe0grCP0vitYcFWX4W9Xdv3g48nP+bDDwGDJs8DjH"
    credential = f"{{apiVersion: kops.k8s.io/v1alpha2, kind: SSHCredential, spec: {{publicKey: {key}}}}}"
    assert kops.plus(credential, credential).get("ssh_public_key") == key
    refusal = kops.plus(credential.replace(key, "fixture-secret")).refusal()
    assert "SSHCredential: spec.publicKey: " in refusal
    assert "fixture-secret" not in refusal


def test_of_several_existing_subnets_the_private_one_is_kept(sample):
    own = sample("awkward/kops-own-network")
    assert own.get("network") == {"network": "NET", "subnets": ["SUBA"]}
    assert "subnets[1].id: is left out: all machines go on one subnet, SUBA" in own.warnings()
    swapped = own.edit("type: Utility", "type: Private").edit("type: Private", "type: Utility")
    assert swapped.get("network")["subnets"] == ["SUBB"]


def test_subnets_that_kops_made_in_an_existing_network_are_not_used(kops):
    own = kops.edit("  networkCIDR:", "  networkID: n\n  networkCIDR:")
    assert own.get("network") == kops.get("network")
    assert "networkID: is left out" in own.warnings()


@pytest.mark.parametrize("provider", ["octavia", "haproxy", "ovn"])
def test_the_balancers_provider_is_for_services_and_not_for_the_api(kops, provider):
    edited = kops.edit("useOctavia: true", f"useOctavia: true, provider: {provider}")
    assert edited.get("api") == kops.get("api")
    assert "loadbalancer.provider: is left out" in edited.warnings()


def test_a_balancer_takes_no_ipv6_source_and_is_not_opened_for_that(kops):
    assert kops.edit("[192.0.2.0/24]", "[192.0.2.0/24, '::/0']").get("api") == kops.get("api")
    assert "kubernetesApiAccess[0]: ::/0 is not IPv4" in kops.edit("[192.0.2.0/24]", "['::/0']").refusal()


def test_only_the_annotations_shape_the_root_volume(kops):
    typed = kops.edit("role: ControlPlane", "role: ControlPlane\n  rootVolumeSize: 64\n  rootVolumeType: gp3")
    assert typed.pool("cp-az1")["template"]["root_volume"] == {"size": 20}
    assert "rootVolumeType: has no counterpart" in typed.warnings()
    assert "the image's least disk size" in kops.edit('osVolumeSize: "20"', "osVolumeSize:").warnings()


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
