"""A cluster that a release built is whole under today's code."""

import json

import pytest
from support.driver import KEY, SMALL, changed_count
from support.releases import RELEASES, released
from support.runs import ids, variables

DEFINITION = {
    "name": "old",
    "ssh_public_key": KEY,
    "machine_defaults": SMALL | {"user_data": "#cloud-config\nhostname: @name@\n", "user_data_placeholders": True},
    "network": {"cidr": "10.6.0.0/24"},
    "api": {"load_balancer": True, "allowed_cidrs": ["192.0.2.0/24"]},
    "security": {"cni": "calico", "rules": [{"protocol": "tcp", "port_range_min": 443}]},
    "tags": ["kept"],
    "bastion": {"ssh_user": "ubuntu"},
    "pools": [
        {
            "name": "cp",
            "role": "control_plane",
            "size": 1,
            "template": {"root_volume": {"size": 1}, "data_volumes": [{"name": "etcd", "size": 1}]},
        },
        {
            "name": "w",
            "size": 1,
            "availability_zones": ["az2"],
            "template": {"floating_ip": True, "trunk": True, "metadata": {"team": "a"}, "pod_cidrs": ["10.99.0.0/16"]},
        },
    ],
}


# test_released_kubernetes.py has a cluster of each later release.
@pytest.mark.parametrize(
    "version", [each if each == "0.1.0" else pytest.param(each, marks=pytest.mark.variation) for each in RELEASES]
)
def test_it_is_found_unchanged_then_rolled_and_destroyed(op, tmp_path, version):
    (tmp_path / "gate.yml").write_text(json.dumps([{"debug": {"msg": "gate {{ capo_machines[0].name }}"}}]))
    definition = variables(DEFINITION | {"after_create": str(tmp_path / "gate.yml")})
    op.playbook("cluster", definition, env=released(version))
    op.project.requests()
    if version == "0.1.0":  # it left the API open to all
        op.playbook("cluster", definition)
        assert {each["path"].split("/")[2] for each in op.project.writes()} == {
            "security-group-rules",
            "security-groups",
        }
    rules = op.held("security_groups")["old-control-plane"]["security_group_rules"]
    assert all(each["remote_ip_prefix"] or each["remote_group_id"] for each in rules if each["port_range_min"] == 6443)
    for playbook in ("cluster", "rolling_update"):
        output = op.playbook(playbook, definition)
        assert (changed_count(output), op.project.writes()) == (0, [])
        assert [word for word in ("needs update", "unproven", "gate old-", "WARNING") if word in output] == []

    op.unchanged("cluster", name="old", security={"ssh_cidrs": []})  # its marks do not say which key made a rule
    kept = {kind: ids(op, kind) for kind in ("ports", "floatingips", "loadbalancers", "trunks")}
    servers, etcd = ids(op), ids(op, "volumes")["old-cp-0-etcd"]
    rolled = {"image": "ubuntu-26.04", "ignore_quorum": True, "before_delete": str(tmp_path / "gate.yml")}
    op.playbook("rolling_update", definition | variables(rolled))
    assert ids(op).keys() == servers.keys()
    assert not set(ids(op).values()) & set(servers.values())
    assert {kind: ids(op, kind) for kind in kept} == kept
    assert [each["volume_id"] for each in op.held("volumes")["old-cp-0-etcd"]["attachments"]] == [etcd]

    op.playbook("destroy", {"capo_cluster_name": "old", "capo_cluster_purge_volumes": True})
    assert op.project.census() == {}


@pytest.mark.variation
def test_a_cluster_on_a_vip_gains_only_the_rule_for_vrrp(op):
    definition = {"name": "old", "network": {"cidr": "10.6.0.0/24"}, "api": {"vip": True}}
    op.playbook([{"capo.infra.os_capo_cluster": definition}], env=released("0.1.0"))
    events = op.cluster(**definition)["events"]
    assert [each["name"] for each in events] == ["old-control-plane: IPv4 112 from old-control-plane"]
    op.unchanged("cluster", **definition)
