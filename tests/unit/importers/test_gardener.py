import pytest


@pytest.fixture
def gardener(sample):
    return sample("gardener")


def test_a_class_alone_is_a_pool_of_one(gardener):
    gardener.text = gardener.text.split("---")[0]
    assert gardener.pool("cpu-z1-4f2a")["size"] == 1
    assert "its pool has size 1" in gardener.warnings()


def test_a_class_that_no_deployment_uses_is_named(gardener):
    old = gardener.plus(gardener.text.split("---")[0].replace("4f2a", "0000"))
    assert old.get("pools") == gardener.get("pools")
    assert "cpu-z1-0000: is not converted" in old.warnings()


def test_an_image_id_beats_the_name(gardener):
    edited = gardener.edit("rootDiskType: ssd", "imageID: abc")
    assert edited.pool("cpu-z1")["template"]["image"] == "abc"
    assert "imageName" not in edited.warnings()


def test_several_subnets_share_one_port(gardener):
    ports = gardener.edit("rootDiskType: ssd", "subnetID: v6").pool("cpu-z1")["template"]["ports"]
    assert ports == [{"network": "nodes", "fixed_ips": [{"subnet": "v6"}, {"subnet": "nodes"}]}]


def test_pod_cidrs_need_a_pod_network(gardener):
    edited = gardener.edit("podNetwork: true", "podNetwork: false")
    assert "pod_cidrs" not in edited.pool("old-z2")["template"]
    assert "podNetworkCidr: is left out" in edited.warnings()


def test_a_second_region_is_named(gardener):
    assert "spec.region: is left out" in gardener.edit("RegionOne", "RegionTwo").warnings()


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("provider: OpenStack", "provider: AWS", "AWS is not supported"),
        ("machine.sapcloud.io/v1alpha1", "machine.sapcloud.io/v2", "machine.sapcloud.io/v2 is not supported"),
        ("useConfigDrive: true", "networkID: n", "either networkID or networks"),
        ("team: storage", "kubernetes.io-cluster-two: x", "several clusters"),
    ],
)
def test_refusals(gardener, old, new, named):
    assert named in gardener.edit(old, new).refusal()
