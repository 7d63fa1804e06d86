"""Requests that fail, get no answer or come late."""

import time

import pytest
from support.driver import SMALL
from support.runs import eventually


@pytest.fixture
def machine(op):
    op.network()
    return {"name": "m", "networks": [{"network": "own"}], **SMALL}


def sent(op, method, ending):
    return [each for each in op.project.requests() if each["method"] == method and each["path"].endswith(ending)]


def test_transient_faults_are_ridden_out(op, machine):
    faults = [
        op.project.fault("keystone POST", 503),
        op.project.fault("nova GET /v2.1/servers/detail", 500, times=2),
        op.project.fault("neutron GET /v2.0/ports", "drop-reply"),
        op.project.fault("neutron GET /v2.0/subnets", 401),
        op.project.fault("neutron POST /v2.0/ports$", "drop-reply"),
        op.project.fault("nova POST /v2.1/servers$", "late:1.5"),
        op.project.fault("nova GET /v2.1/servers/[0-9a-f-]{36}$", 503, times=2),
    ]
    result = op.instance(**machine)
    assert [fault.fired for fault in faults] == [1, 2, 1, 1, 1, 1, 2]
    (server,), (port,) = op.held("servers").values(), op.held("ports").values()
    assert (server["status"], port["device_id"]) == ("ACTIVE", server["id"])
    assert len(sent(op, "POST", "/servers")) == 1  # a second one would have unbound the port
    assert result["api_requests"]["compute"]["failed"] == 5

    op.project.fault("nova DELETE", 503)
    op.project.fault("neutron DELETE /v2.0/ports", "drop-reply")
    op.instance(name="m", state="absent")
    assert op.held("servers") == op.held("ports") == {}


def test_a_429_holds_back_every_request_for_as_long_as_it_says(op):
    op.project.fault("neutron GET /v2.0/security-groups", "429:3")
    op.cluster(name="c", network={"cidr": "10.6.0.0/24", "external_network": False})
    requests = op.project.requests()
    refused_at = next(each["time"] for each in requests if each["status"] == 429)
    again = [each["time"] for each in requests if "/security-groups" in each["path"] and each["status"] != 429]
    assert min(again) - refused_at > 2.5
    assert list(op.held("networks")) == ["c"]


def test_other_client_errors_fail_at_once_with_the_services_words(op, machine):
    started = time.monotonic()
    message = op.fails(
        "instance", **machine | {"ports": [{"network": "own", "vnic_type": "no-such-type"}], "networks": []}
    )
    assert "Neutron answered 400" in message
    assert "no-such-type" in message
    assert "(req-" in message
    assert len(sent(op, "POST", "/ports")) == 1
    assert time.monotonic() - started < 30


@pytest.mark.parametrize("status", [404, 403, 503])
def test_a_failed_read_is_never_taken_for_absent(op, machine, status):
    op.project.fault("nova GET /v2.1/servers/detail", status, times=-1)
    assert f"Nova answered {status}" in op.refused("instance", **machine, timeout=3)


@pytest.mark.variation
def test_every_page_of_a_list_is_seen(op):
    """Ours are made first and last, so that they lie on both pages whichever way a service sorts."""
    network = op.network()[0]
    template = {"networks": [{"network": "own"}], **SMALL}
    op.pool(name="w", cluster="c", role="worker", size=1, template=template)
    ports = [{"name": f"filler-{number}", "network_id": network.id, "fixed_ips": []} for number in range(118)]
    list(op.sdk.network.create_ports(ports))
    image, flavor = op.sdk.image.find_image(SMALL["image"]), op.sdk.compute.find_flavor(SMALL["flavor"])
    filler = {"name": "c-w-filler", "imageRef": image.id, "flavorRef": flavor.id, "networks": "none", "min_count": 118}
    # Too many for the hosts, so that they cost no boot.
    apart = op.sdk.compute.create_server_group(name="apart", policy="anti-affinity")
    hints = {"os:scheduler_hints": {"group": apart.id}}
    assert op.sdk.compute.post("/servers", json={"server": filler, **hints}, microversion="2.53").status_code == 202
    # While Nova schedules them, its pages repeat some and skip others.
    eventually(lambda: len({each.id for each in op.sdk.compute.servers(details=False, status="ERROR")}) == 118, 300)
    eventually(lambda: not list(op.sdk.compute.servers(details=False, status="BUILD")))
    op.pool(name="w", cluster="c", role="worker", size=2, template=template)
    assert len(op.project.census("servers")["servers"]) == len(op.held("ports")) == 120

    op.project.requests()
    result = op.pool(name="w", cluster="c", role="worker", size=2, template=template)
    requests = op.project.requests()
    assert [each["name"] for each in result["server_group"]["members"] if each["ports"]] == ["c-w-0", "c-w-1"]
    assert {each["method"] for each in requests if each["service"] != "keystone"} == {"GET"}
    assert {each["service"] for each in requests if "marker=" in each["path"]} == {"nova", "neutron"}
    op.cluster(name="c", state="absent")
    assert len(op.project.census("servers")["servers"]) == len(op.held("ports")) == 118
