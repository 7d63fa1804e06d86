"""The playbooks against the sandbox and a real API server together."""

from support.driver import SMALL
from support.runs import build, ids, variables


def test_nodes_are_drained_replaced_and_awaited(op, control_plane, kubelet):
    definition = {
        "name": "c",
        "network": {"cidr": "10.6.0.0/24", "external_network": False},
        "machine_defaults": SMALL,
        "pools": [{"name": "w", "size": 2}],
        "kubeconfig": str(control_plane.kubeconfig),
        "kubectl": str(control_plane.kubectl),
    }
    build(op, definition)
    kubelet.follow(lambda: op.sdk.compute.get("/servers/detail").json()["servers"])
    kubelet.run_pod("database", "c-w-0", labels={"app": "database"})
    kubelet.add_budget("guard", {"app": "database"}, allowed=0)
    before = ids(op)
    roll = definition | {"generation": 1}

    output = op.playbook("rolling_update", variables(roll | {"node_timeout": 6}), fails=True)
    assert "guard" in output
    assert ids(op) == before
    assert "database" in control_plane.pods()

    kubelet.allow_disruptions("guard", 1)
    kubelet.broken.add("c-w-0")
    output = op.playbook("rolling_update", variables(roll | {"node_timeout": 12}), fails=True)
    between = ids(op)
    assert f"no node has registered for server {between['c-w-0']}" in output
    assert between["c-w-0"] != before["c-w-0"]
    assert between["c-w-1"] == before["c-w-1"]  # an ACTIVE server is not a healthy node

    kubelet.broken.clear()
    op.playbook("rolling_update", variables(roll | {"node_timeout": 60}))
    after = ids(op)
    assert (after["c-w-0"], after["c-w-1"] != before["c-w-1"]) == (between["c-w-0"], True)
    nodes = {name: node["spec"]["providerID"] for name, node in control_plane.nodes().items()}
    assert nodes == {name: f"openstack:///{server}" for name, server in after.items()}

    kubelet.broken.add("c-w-2")
    output = op.playbook("rolling_update", variables(roll | {"w_size": "3", "node_timeout": 3}), fails=True)
    assert f"no node has registered for server {ids(op)['c-w-2']}" in output

    op.playbook("cluster", variables(roll | {"w_size": "1"}))
    assert list(ids(op)) == list(control_plane.nodes()) == ["c-w-0"]
    assert kubelet.lost_in_service == []
