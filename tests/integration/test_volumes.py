"""Root and data volumes."""

import pytest
from support.steps import converge, lone


def holder(volume):
    return [each["server_id"] for each in volume["attachments"]]


def test_volumes_take_their_options_grow_and_outlive_the_machine(op):
    op.network()
    etcd = {"name": "etcd", "size": 1, "type": "ssd"}
    scratch = {"name": "scratch", "size": 1, "availability_zone": "nova", "delete_on_termination": True}
    data = [etcd, {"name": "skipped", "size": 0}, scratch]
    machine = lone(flavor="m1.diskless", availability_zone="az1", root_volume={"size": 5}, data_volumes=data)
    result = converge(op, "instance", **machine)["machine"]
    first, server = op.held("volumes"), op.held("servers")["node"]
    assert not server["image"]
    assert {name: (each["volume_type"], each["availability_zone"]) for name, each in first.items()} == {
        "node-root": ("__DEFAULT__", "az1"),
        "node-etcd": ("ssd", "az1"),
        "node-scratch": ("__DEFAULT__", "nova"),
    }
    devices = {name: each["attachments"][0]["device"] for name, each in first.items()}
    assert {each["name"]: each["device"] for each in result["volumes"]} == devices
    assert sorted(devices, key=devices.get) == ["node-root", "node-etcd", "node-scratch"]

    machine |= {"root_volume": {"size": 6}, "data_volumes": [etcd | {"size": 2}, scratch]}
    assert converge(op, "instance", **machine)["machine"]["drift"] == []
    assert {name: each["size"] for name, each in op.held("volumes").items()} == {
        "node-root": 6,
        "node-etcd": 2,
        "node-scratch": 1,
    }
    message = op.refused("instance", **machine | {"root_volume": {"size": 5}, "data_volumes": [etcd, scratch]})
    assert "root_volume.size" in message
    assert "cannot shrink" in message

    result = converge(op, "instance", name="node", state="absent")
    assert list(op.held("volumes")) == [each["name"] for each in result["kept_volumes"]] == ["node-etcd"]

    converge(op, "instance", **machine | {"data_volumes": [etcd | {"size": 3}]})
    second = op.held("volumes")
    assert (second["node-etcd"]["id"], second["node-etcd"]["size"]) == (first["node-etcd"]["id"], 3)
    assert holder(second["node-etcd"]) == [op.held("servers")["node"]["id"]]


@pytest.mark.variation
def test_a_kept_root_volume_is_never_booted_again(op):
    op.network()
    machine = lone(availability_zone="az3", root_volume={"size": 5, "delete_on_termination": False})
    insisting = machine | {"root_volume": {"size": 5, "availability_zone": "machine"}}
    assert "Cinder has no zone 'az3'" in op.refused("instance", **insisting)
    converge(op, "instance", **machine)
    old, server = op.held("volumes")["node-root"], op.held("servers")["node"]
    assert server["OS-EXT-AZ:availability_zone"] == "az3"

    op.delete_by_hand(server["id"])
    converge(op, "instance", **machine)
    volumes, retired = op.held("volumes"), f"node-root-{old['id'][:8]}"
    assert (volumes[retired]["id"], holder(volumes[retired])) == (old["id"], [])
    assert holder(volumes["node-root"]) == [op.held("servers")["node"]["id"]]

    converge(op, "instance", **machine | {"root_volume": {"size": 5, "delete_on_termination": True}})
    op.instance(name="node", state="absent")
    assert list(op.held("volumes")) == [retired]


@pytest.mark.variation
def test_data_volumes_come_on_a_running_machine_and_go_with_its_server(op):
    op.network()
    cinder, nova = op.sdk.block_storage, op.sdk.compute
    namesake = cinder.create_volume(name="node-a", size=1)
    server = op.instance(**lone(root_volume={"size": 0}))["machine"]["id"]
    cinder.wait_for_status(namesake, "available", interval=0.3)
    nova.create_volume_attachment(server, namesake.id)  # as Kubernetes does
    cinder.wait_for_status(cinder.get_volume(namesake.id), "in-use", interval=0.3)

    a, b = {"name": "a", "size": 1}, {"name": "b", "size": 1, "delete_on_termination": True}
    assert f"{namesake.id}) is attached to node, but lacks our mark" in op.refused("instance", **lone(data_volumes=[a]))
    cinder.update_volume(namesake, name="pvc-1")
    ours = converge(op, "instance", **lone(data_volumes=[a, b]))["machine"]["volumes"]
    ids = {each["name"]: each["id"] for each in ours}
    assert list(ids) == ["node-a", "node-b"]
    assert namesake.id not in ids.values()
    op.unchanged("instance", **lone())

    def attached():
        return {each["id"]: holder(each) for each in op.project.census("volumes")["volumes"]}

    nova.delete_volume_attachment(server, ids["node-a"])
    cinder.wait_for_status(cinder.get_volume(ids["node-a"]), "available", interval=0.3)
    converge(op, "instance", **lone(data_volumes=[a, b]))
    assert op.unchanged("instance", **lone(data_volumes=[a]))["machine"]["drift"] == ["data_volumes"]
    result = op.instance(**lone(data_volumes=[a]), replace=True)
    server = result["machine"]["id"]
    assert attached() == {namesake.id: [], ids["node-a"]: [server], ids["node-b"]: []}
    assert [each["name"] for each in result["kept_volumes"]] == ["node-b"]

    retyped = op.unchanged("instance", **lone(data_volumes=[a | {"type": "ssd"}]))
    assert "keeps the type" in " ".join(retyped["warnings"])

    twin = cinder.create_volume(name="restored", size=1, metadata=cinder.get_volume(ids["node-a"]).metadata)
    message = op.refused("instance", **lone(data_volumes=[a]))
    assert twin.id in message
    assert ids["node-a"] in message
    cinder.delete_volume(cinder.wait_for_status(twin, "available", interval=0.3))
    cinder.wait_for_delete(twin, interval=0.3)

    op.instance(name="node", state="absent")
    assert set(attached()) == {namesake.id, *ids.values()}


@pytest.mark.variation
def test_a_data_volume_that_is_being_deleted_is_made_anew(op):
    op.network()
    machine = lone(data_volumes=[{"name": "etcd", "size": 1}])
    op.instance(**machine)
    op.instance(name="node", state="absent")
    old = op.held("volumes")["node-etcd"]["id"]
    slow = op.project.fault("^linger", "fail", times=-1)
    op.sdk.block_storage.delete_volume(old)
    op.host["log"] = lambda text: "waiting for" in text and slow.clear()

    op.instance(**machine)

    assert slow.fired > 3
    (volume,) = op.project.census("volumes")["volumes"]
    assert volume["id"] != old
    assert holder(volume) == [op.held("servers")["node"]["id"]]
