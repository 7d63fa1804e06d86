"""Steps that most integration tests share."""

import base64
import time

from support.driver import SMALL


def _writes(steps):
    # A new balancer's members are foreseen one by one, and then sent as one list.
    return {
        ("member",) if step["kind"] == "member" else (step["action"], step["kind"], step["name"])
        for step in steps
        if step["action"] != "wait"
    }


def converge(op, module, **arguments):
    """Makes a change that check mode foretold, and that a rerun leaves alone. Returns the real run's result."""
    op.project.requests()
    foretold = getattr(op, module)(check_mode=True, **arguments)
    assert op.project.writes() == []
    result = getattr(op, module)(**arguments)
    assert foretold["changed"]
    assert result["changed"]
    unforeseen = _writes(foretold["pending"]) ^ _writes(result["events"])
    assert not unforeseen, (unforeseen, [list(step.values())[:4] for step in result["events"]])
    op.unchanged(module, **arguments)
    return result


def lone(name="node", network="own", **options):
    """The arguments of a machine outside any cluster."""
    return {"name": name, **SMALL, **({} if "ports" in options else {"networks": [{"network": network}]}), **options}


def addresses(port):
    return [fixed["ip_address"] for fixed in port["fixed_ips"]]


def pairs(port):
    return {pair["ip_address"] for pair in port["allowed_address_pairs"]}


def floating(op):
    """Each floating address of the project, with the id of its port."""
    return {each["floating_ip_address"]: each["port_id"] for each in op.held("floatingips").values()}


def own_address(op, **options):
    public = op.sdk.network.find_network("public")
    return op.sdk.network.create_ip(floating_network_id=public.id, **options).floating_ip_address


def ingress(op, group):
    """A group's ingress rules as (protocol, first port, last port, source), by address family."""
    groups = op.held("security_groups")
    names = {each["id"]: name for name, each in groups.items()}
    found = {"IPv4": set(), "IPv6": set()}
    for rule in groups[group]["security_group_rules"]:
        source = names.get(rule["remote_group_id"]) or rule["remote_ip_prefix"]
        if rule["direction"] == "ingress":
            found[rule["ethertype"]].add((rule["protocol"], rule["port_range_min"], rule["port_range_max"], source))
    return found


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "the cloud did not settle"
        time.sleep(0.3)


def user_data(server):
    return base64.b64decode(server["OS-EXT-SRV-ATTR:user_data"]).decode()
