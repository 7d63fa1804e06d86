"""How the servers of other tools are recognised, and what is read from a kubeadm cluster."""

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.adoption import changed
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeadm.node_data import Facts, Holds, holds
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeadm.unrecorded import additions
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Mark, Slot, text_before_mark
from ansible_collections.capo.infra.plugins.module_utils._plan.adoption.origins import Origin, origin_of
from support.driver import ROOT

BY_CAPO = "Created by cluster-api-provider-openstack cluster ns-prod"
KOPS = {"k8s": "prod.k8s.local", "KopsInstanceGroup": "ig"}
SERVERS = [
    ("prod-control-plane-x7k2p", {}, BY_CAPO, [], ("prod-control-plane", "control_plane")),
    ("prod-main-x7k2p", {}, "", ["k8s-cluster-ns-prod-secgroup-controlplane"], ("prod-main", "control_plane")),
    ("prod-cp-tools-8f6d5-b4v9q", {}, BY_CAPO, ["k8s-cluster-ns-prod-secgroup-worker"], ("prod-cp-tools", "worker")),
    ("prod-md-0-5d8f7c6b9dxk2p4t-b4v9q", {}, BY_CAPO, [], ("prod-md-0", "worker")),
    ("prod-large-b4v9q", {}, BY_CAPO, [], ("prod-large", "worker")),
    ("ns-prod-bastion", {}, BY_CAPO, [], ("bastion", "bastion")),
    ("ig-abc123", KOPS | {"KopsRole": "Master"}, "", [], ("ig", "control_plane")),
    ("ig-abc123", KOPS | {"KopsRole": "APIServer"}, "", [], ("ig", None)),
    (
        "prod-k8s-master-ne-nf-2",
        {"kubespray_groups": "kube-master, k8s-cluster"},
        "",
        [],
        ("master-ne-nf", "control_plane"),
    ),
    ("prod-k8s-node-gpu-a", {"kubespray_groups": "kube_node"}, "", [], ("node", "worker")),
    ("prod-etcd-1", {"kubespray_groups": "etcd"}, "", [], ("etcd", None)),
]


@pytest.mark.parametrize(("name", "metadata", "text", "groups", "expected"), SERVERS)
def test_a_servers_pool_and_role(name, metadata, text, groups, expected):
    origin = origin_of({"name": name, "metadata": metadata}, [{"description": text}], groups)

    assert (origin.pool, origin.role) == expected
    assert origin.is_of("prod")


def test_a_name_that_only_looks_alike_is_not_the_clusters():
    assert origin_of({"name": "prod-k8s-node-1", "metadata": {}}, [{"description": ""}], ["default"]) is None
    others = [("CAPO", "ns-preprod"), ("CAPO", "ns-prod-2"), ("kOps", "prod2.k8s.local"), ("Kubespray", "old-prod")]
    assert [each for each in others if Origin(*each, "pool", "worker").is_of("prod")] == []


@pytest.mark.parametrize("text", ["", "plain", " spaces around ", "[capo/1 not a mark", "two\nlines"])
def test_a_description_comes_back_exactly(text):
    assert text_before_mark(Mark(Slot("prod"), "network").beside(text)) == text


def test_only_settings_that_differ_from_kubeadms_and_are_not_ours_are_carried_over():
    defaults = {
        "dns": {},
        "etcd": {"local": {"dataDir": "/var/lib/etcd"}},
        "networking": {"dnsDomain": "cluster.local"},
    }
    held = defaults | {"kind": "ClusterConfiguration", "imageRepository": "a", "dns": {"imageRepository": "b"}}
    held |= {"networking": {"dnsDomain": "shop.local", "podSubnet": "10.244.0.0/16"}, "conntrack": {"maxPerCore": 0}}

    assert changed(held, defaults) == {
        "dns": {"imageRepository": "b"},
        "networking": {"dnsDomain": "shop.local"},
        "conntrack": {"maxPerCore": 0},
    }


def test_only_an_adopted_node_holds_the_cluster_without_a_note_of_ours():
    found = Facts(data=["/etc/kubernetes/admin.conf"])

    assert (holds(found, "life", adopted=True), holds(found, "life")) == (Holds.OUR_CLUSTER, Holds.OTHER_DATA)
    assert holds(Facts(), "life", adopted=True) is Holds.NOTHING


def test_the_namespace_comes_from_the_groups_where_the_ports_lack_it():
    def origin(on_the_port, whole):
        port = {"description": f"Created by cluster-api-provider-openstack cluster {on_the_port}"}
        return origin_of({"name": "a", "metadata": {}}, [port], [f"k8s-cluster-{whole}-secgroup-worker"])

    assert origin("prod", "team-a-prod").cluster == origin("team-a-prod", "team-a-prod").cluster == "team-a-prod"
    assert [origin("my-prod", "a-my-prod").is_of(each) for each in ("prod", "my-prod", "a-my-prod")] == [
        False,
        True,
        True,
    ]


def test_what_a_manifest_has_beyond_kubeadms():
    def pod(*flags, mounts=(), more=()):
        volumes = [{"name": each.rpartition("/")[2], "hostPath": {"path": each}} for each in mounts]
        return {"containers": [{"command": ["kube-apiserver", *flags]}, *more], "volumes": volumes}

    generated = pod("--a=1", "--mode=RBAC", mounts=["/etc/kubernetes/pki"])
    assert additions(pod("--mode=RBAC", mounts=["/etc/ca-certificates"]), generated) == []
    edited = pod("--a=1", "--mode=RBAC,Webhook", "--b", mounts=["/etc/sealed"], more=[{"name": "kms"}])
    assert additions(edited, generated) == ["--mode", "--b", "the mount /etc/sealed", "the container kms"]


def test_the_guide_opens_a_way_in_before_capo_is_paused():
    guide = (ROOT / "docs/migrating.md").read_text()
    assert guide.index('"bastion": {"enabled": true') < guide.index('"paused"')
