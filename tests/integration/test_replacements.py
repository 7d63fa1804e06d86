"""Nothing of a machine is lost to a replacement that cannot work."""

import pytest
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for
from support.driver import SMALL
from support.runs import build, ids, killed_after, roll, variables

NEWER = {"image": "ubuntu-26.04"}


def cluster(**template):
    network = {"cidr": "10.6.0.0/24", "external_network": False}
    pool = {"name": "w", "size": 1, "template": template}
    return {"name": "c", "network": network, "machine_defaults": SMALL, "pools": [pool], "cloud_only": True}


def test_what_the_cloud_will_refuse_is_found_before_the_server_goes(op):
    build(op, cluster())
    before = op.project.census("servers", "ports")
    op.project.requests()
    output = op.playbook("rolling_update", variables(cluster(scheduler_hints={"different_host": "db-1"})), fails=True)
    assert "scheduler_hints.different_host: 'db-1' is not a server's id" in output
    assert op.project.writes() == []

    output = op.playbook(
        "rolling_update", variables(cluster(ports=[{"name_suffix": "a", "host_id": "h1"}])), fails=True
    )
    assert "only an admin may set binding:host_id" in output
    with pytest.raises(AssertionError, match=r"Could not create the port c-w-0-0-trial: Neutron answered 400"):
        roll(op, cluster(ports=[{"vnic_type": "no-such-type"}]))
    assert op.project.census("servers", "ports") == before


@pytest.mark.parametrize(
    "hints",
    [
        {"different_host": ["db-1"]},
        {"same_host": ["db-1"]},
        {"query": 1},
        {"target_cell": ["a"]},
        {"different_cell": [1]},
        {"build_near_host_ip": "nearby"},
        {"cidr": "24"},
    ],
    ids=str,
)
def test_a_hint_is_refused_only_where_nova_refuses_it(op, hints):
    (key,) = hints
    assert f"scheduler_hints.{key}: " in op.refused("instance", name="m", scheduler_hints=hints, **SMALL)
    server = {"name": "m", "flavorRef": "any", "networks": "none"}
    assert "Invalid input" not in op.sdk.compute.post("/servers", json={"server": server}, microversion="2.53").text
    answer = op.sdk.compute.post("/servers", json={"server": server, "os:scheduler_hints": hints}, microversion="2.53")
    assert (answer.status_code, "Invalid input for field/attribute" in answer.text) == (400, True)


@pytest.mark.variation
def test_a_port_may_change_and_keep_its_address_also_across_a_kill(op):
    port = {"fixed_ips": [{"ip_address": "10.6.0.50"}], "mac_address": "fa:16:3e:00:00:50"}
    build(op, cluster(ports=[port]))
    changed = cluster(ports=[port | {"name_suffix": "a"}])
    op.host["lease_seconds"] = 4
    killed_after(op, "neutron POST /v2.0/ports$", lambda: roll(op, changed))
    assert sorted(op.held("ports")) == ["c-w-0-0", "c-w-0-a-trial"]
    build(op, cluster(ports=[port]))
    assert list(op.held("ports")) == ["c-w-0-0"]
    roll(op, changed)
    ((name, now),) = op.held("ports").items()
    assert (name, now["fixed_ips"][0]["ip_address"], now["device_id"]) == ("c-w-0-a", "10.6.0.50", ids(op)["c-w-0"])


@pytest.mark.variation
def test_a_volume_or_port_that_lost_its_mark_is_not_replaced_by_a_blank_one(op):
    definition = cluster(data_volumes=[{"name": "etcd", "size": 1}])
    build(op, definition)
    volume, port = ids(op, "volumes")["c-w-0-etcd"], op.held("ports")["c-w-0-0"]
    op.sdk.block_storage.put(f"/volumes/{volume}/metadata", json={"metadata": {}})
    op.sdk.network.update_port(port["id"], description="")
    op.project.requests()
    output = op.playbook("rolling_update", variables(definition | {"replace_machines": "c-w-0"}), fails=True)
    assert f"The volume c-w-0-etcd ({volume}) is attached to c-w-0, but lacks our mark" in output
    assert f"The port c-w-0-0 ({port['id']}) is attached to c-w-0, but lacks our mark" in output
    advice = op.fails("plan", **arguments_for("plan", definition))
    assert op.project.writes() == []

    # What the message advises works.
    port_mark, volume_mark = (f"[capo/{each.partition(']')[0]}]" for each in advice.split("[capo/")[1:3])
    op.sdk.network.update_port(port["id"], description=port_mark)
    op.sdk.block_storage.set_volume_metadata(volume, **{"capo:owner": "c", "capo:mark": volume_mark})
    roll(op, definition | NEWER)
    assert (ids(op, "volumes"), ids(op, "ports")) == ({"c-w-0-etcd": volume}, {"c-w-0-0": port["id"]})
    assert op.held("volumes")["c-w-0-etcd"]["attachments"][0]["server_id"] == ids(op)["c-w-0"]
