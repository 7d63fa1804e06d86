import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.capo.infra.plugins.filter.cinder_volume_ids import cinder_volume_ids
from ansible_collections.capo.infra.plugins.filter.server_id import server_id
from ansible_collections.capo.infra.plugins.module_utils._provider_id import provider_id

SERVER = "7d3f5a52-0c1b-4e7e-9a44-51b6f0c2d9e8"
IN_TREE = {"cinder": {"volumeID": "a"}}
CSI = {"csi": {"driver": "cinder.csi.openstack.org", "volumeHandle": "b"}}
OTHERS = [{"csi": {"driver": "nfs.csi.k8s.io", "volumeHandle": "c"}}, {"nfs": {}}, {"cinder": None}, None]


@pytest.mark.parametrize("prefix", ["openstack:///", "openstack://RegionOne/", "openstack:///RegionOne/", "", " "])
def test_server_id_reads_every_spelling(prefix):
    assert server_id(f"{prefix}{SERVER.upper()}\n") == SERVER


@pytest.mark.parametrize(("style", "region"), [("capo", "r"), ("gardener", "r"), ("gardener", None)])
def test_server_id_reads_what_we_write(style, region):
    assert server_id(provider_id(style, region, SERVER)) == SERVER


@pytest.mark.parametrize("given", ["", None, 5, "openstack:///", f"aws:///{SERVER}", f"openstack:///a/b/{SERVER}"])
def test_server_id_refuses_anything_else(given):
    with pytest.raises(AnsibleFilterError, match="not an OpenStack provider id"):
        server_id(given)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([IN_TREE, *OTHERS, CSI, IN_TREE], ["a", "b"]),
        (CSI, ["b"]),
        ({"kind": "PersistentVolume", "spec": IN_TREE}, ["a"]),
        ({"kind": "List", "items": [{"spec": CSI}, {"spec": IN_TREE}]}, ["b", "a"]),
        ([], []),
    ],
)
def test_cinder_volume_ids(given, expected):
    assert cinder_volume_ids(given) == expected


@pytest.mark.parametrize("given", ["kind: List", [5], {"csi": "x"}])
def test_cinder_volume_ids_refuses_what_is_no_volume(given):
    with pytest.raises(AnsibleFilterError, match="PersistentVolume"):
        cinder_volume_ids(given)
