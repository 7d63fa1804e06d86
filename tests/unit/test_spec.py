"""The pure readers of options."""

import copy
import gzip

import pytest
from ansible_collections.capo.infra.plugins.module_utils._spec.cluster import ClusterSpec
from ansible_collections.capo.infra.plugins.module_utils._spec.connection import ConnectionSpec, masked, secrets_in
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields
from ansible_collections.capo.infra.plugins.module_utils._spec.machine import MachineSpec
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems
from ansible_collections.capo.infra.plugins.module_utils._spec.rules import Rule, RuleSpec
from ansible_collections.capo.infra.plugins.module_utils._spec.user_data import MOST_USER_DATA, packed
from support.driver import KEY


def read(reader, raw, known=None):
    problems = Problems()
    return reader(Fields(raw, "", known, problems)), problems.lines()


def clean(reader, raw):
    spec, problems = read(reader, raw)
    assert problems == []
    return spec


@pytest.mark.parametrize("blank", ["", "  ", None])
def test_blank_means_omitted(blank):
    assert clean(MachineSpec.read, dict.fromkeys(MachineSpec.options(), blank)) == MachineSpec()
    assert clean(ClusterSpec.read, dict.fromkeys(ClusterSpec.options(), blank)) == clean(ClusterSpec.read, {})


@pytest.mark.parametrize("option", ["tags", "data_volumes", "networks", "ports", "security_groups", "pod_cidrs"])
def test_an_empty_list_means_none(option):
    assert getattr(clean(MachineSpec.read, {option: []}), option) == ()


@pytest.mark.parametrize(
    ("loose", "exact"),
    [
        ({"root_volume": {"size": "3"}}, {"root_volume": {"size": 3}}),
        ({"root_volume": {"size": 3.0}}, {"root_volume": {"size": 3}}),
        ({"root_volume": {"size": 0}}, {"root_volume": "False"}),
        ({"config_drive": "Yes", "trunk": 0}, {"config_drive": True, "trunk": False}),
        ({"metadata": {1: 2, "a": None}}, {"metadata": {"1": "2", "a": ""}}),
        ({"ssh_public_key": f" {KEY}\r\n"}, {"ssh_public_key": KEY}),
        ({"tags": "a, b,a"}, {"tags": ["a", "b"]}),
        ({"flavor": 42}, {"flavor": "42"}),
        ({"pod_cidrs": "FD00:0::/64"}, {"pod_cidrs": ["fd00::/64"]}),
        ({"security_groups": "web"}, {"security_groups": ["web", "web"]}),
        ({"image": {"tags": ["b", "a"]}}, {"image": {"tags": "a,b", "name": ""}}),
        ({"ignore_drift": "User-Data"}, {"ignore_drift": ["user_data"]}),
    ],
)
def test_loose_forms(loose, exact):
    untouched = copy.deepcopy(loose)
    assert clean(MachineSpec.read, loose) == clean(MachineSpec.read, exact)
    assert loose == untouched


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({"flavour": "x"}, "flavour: is not an option; nearest: flavor"),
        ({"key_name": "a", "ssh_public_key": KEY}, "key_name: cannot go with"),
        ({"config_drive": "maybe"}, "config_drive: 'maybe' is not true or false"),
        ({"root_volume": {"size": "1.5"}}, "root_volume.size: '1.5' is not a whole number"),
        ({"root_volume": {"size": True}}, "root_volume.size: True is not a whole number"),
        ({"root_volume": {"type": "ssd"}}, "root_volume.size: is required"),
        ({"root_volume": 20}, "root_volume: must be a mapping"),
        ({"data_volumes": [{"name": "root", "size": 1}]}, "data_volumes[0].name: 'root' is"),
        ({"data_volumes": [{"name": "a", "size": 1}] * 2}, "data_volumes: two volumes"),
        ({"metadata": {"a/b": "c"}}, "metadata.a/b: a key holds"),
        ({"metadata": {"Capo:mark": "c"}}, "metadata.Capo:mark: keys that start"),
        ({"metadata": {"a": ["b"]}}, "metadata.a: must be text"),
        ({"tags": ["x" * 61]}, "tags: has 61 characters"),
        ({"pod_cidrs": ["10.0.0.1/8"]}, "pod_cidrs: '10.0.0.1/8' has host bits set"),
        ({"floating_ip": "fd00::1"}, "floating_ip: 'fd00::1' is not true, false or an IPv4"),
        ({"networks": [{}]}, "networks[0]: needs network or subnets"),
        ({"networks": [{"network": {"nam": "a"}}]}, "networks[0].network.nam: is not an option"),
        ({"ports": [{"mac_address": "fa:16"}]}, "ports[0].mac_address:"),
        (
            {"ports": [{"port_security": False, "allowed_address_pairs": [{"ip_address": "10.0.0.1"}]}]},
            "ports[0].allowed_address_pairs: cannot go with port_security: false",
        ),
        ({"scheduler_hints": {"group": "x"}}, "scheduler_hints.group:"),
    ],
)
def test_one_fault_gives_one_line(raw, expected):
    (line,) = read(MachineSpec.read, raw, MachineSpec.options())[1]
    assert line.startswith(expected)


@pytest.mark.parametrize(
    "raw",
    [
        {"user_data": "hush" * 2**20},
        {"user_data": {"hush": 1}},
        {"user_data": "hush\0" * MOST_USER_DATA},
        {"ssh_public_key": "-----BEGIN OPENSSH PRIVATE KEY-----\nhush"},
        {"ssh_public_key": "ssh-rsa hush"},
    ],
)
def test_a_refusal_never_quotes_a_secret(raw):
    (line,) = read(MachineSpec.read, raw)[1]
    assert "hush" not in line


def test_user_data_is_measured_in_bytes_and_kept_as_written():
    text = " " + "é" * (MOST_USER_DATA // 2 - 1) + "\n"
    assert clean(MachineSpec.read, {"user_data": text}).user_data == text
    assert packed(text) == text.encode()
    assert gzip.decompress(packed(text + "é")).decode() == text + "é"
    assert clean(MachineSpec.read, {"user_data": text.encode()}).user_data == text


@pytest.mark.parametrize(
    ("key", "matching"),
    [("tags", ["ab"]), ("tags_any", ["a", "ab"]), ("not_tags", ["", "a"]), ("not_tags_any", [""])],
)
def test_tag_filters_work_as_in_neutron(key, matching):
    ref = clean(MachineSpec.read, {"image": {key: ["a", "b"]}}).image
    assert [held for held in ("", "a", "ab") if ref.matches({"tags": list(held)})] == matching


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"protocol": "tcp"}, {"protocol": "6", "port_range_min": 1, "port_range_max": 65535}),
        ({"protocol": "ipip"}, {"protocol": "4"}),
        ({}, {"protocol": "0", "remote_ip_prefix": "0.0.0.0/0"}),
        ({"remote_ip_prefix": "10.0.0.1"}, {"remote_ip_prefix": "10.0.0.1/32"}),
        ({"ethertype": "IPv6", "protocol": "icmp"}, {"ethertype": "IPv6", "protocol": "icmpv6"}),
    ],
)
def test_rules_that_neutron_takes_for_duplicates_are_equal(one, other):
    assert Rule.of(one) == Rule.of(other)


@pytest.mark.parametrize(
    ("raw", "where"),
    [
        ({"port_range_min": 80}, "protocol"),
        ({"protocol": "tcpp", "port_range_min": 80}, "protocol"),
        ({"protocol": "tcp", "port_range_min": 90, "port_range_max": 80}, "port_range_min"),
        ({"protocol": "icmp", "port_range_max": 3}, "port_range_max"),
        ({"ether_type": "IPv6", "remote_ip_prefix": "10.0.0.0/8"}, "ether_type"),
        ({"protocol": "ipv6-icmp", "remote_ip_prefix": "10.0.0.0/8"}, "protocol"),
        ({"remote_roles": []}, "remote_roles"),
        ({"remote_roles": ["worker"], "remote_ip_prefix": "10.0.0.0/8"}, "remote_ip_prefix"),
    ],
)
def test_faulty_rules(raw, where):
    assert [line.partition(":")[0] for line in read(RuleSpec.read, raw)[1]] == [where]


@pytest.mark.parametrize(
    ("raw", "where"),
    [
        ({"network": {"cidr": ["10.0.0.0/24", "10.1.0.0/24"]}}, "network.cidr"),
        ({"network": {"cidr": "10.0.0.0/31"}}, "network.cidr"),
        ({"network": {"cidr": "10.0.0.0/24", "network": "own"}}, "network.cidr"),
        ({"network": {"cidr": "fd00::/64", "mtu": 1000}}, "network.mtu"),
        ({"network": {"cidr": "10.0.0.0/24", "dns_nameservers": ["fd00::1"]}}, "network.dns_nameservers"),
        ({"api": {"load_balancer": True, "vip": True}}, "api.vip"),
        ({"api": {"port": 70000}}, "api.port"),
        ({"security": {"managed": False, "cni": "calico"}}, "security.managed"),
    ],
)
def test_faulty_clusters(raw, where):
    assert [line.partition(":")[0] for line in read(ClusterSpec.read, raw)[1]] == [where]


def test_no_connection_option_has_a_default_that_would_override_clouds_yaml():
    assert clean(ConnectionSpec.read, {"cloud": "prod"}).settings == {}


def test_only_secrets_are_masked():
    auth = {"project_name": "prod", "password": "p1", "application_credential_secret": "p2", "token": "p3"}
    arguments = {"cloud": {"auth": auth}, "pools": [{"template": {"user_data": "p4", "user_data_placeholders": True}}]}
    assert sorted(secrets_in(arguments)) == ["p1", "p2", "p3", "p4"]
    shown = str(masked(arguments))
    assert (shown.count("********"), shown.count("prod"), shown.count("True")) == (4, 1, 1)
    assert masked({"auth": "password=p1"}) == {"auth": "********"}
