"""What a definition with Kubernetes is refused for, and what it is planned as, in an empty project."""

import json
import re

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.addons.sources import read_manifests
from support.driver import SMALL

PLANE = {"name": "cp", "role": "control_plane", "size": 1}
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: é}\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def definition(cidr="10.6.0.0/24", pool=None, kubernetes=None, **more):
    return {
        "name": "c",
        "network": {"cidr": cidr, "external_network": False},
        "machine_defaults": SMALL | {"user_data": "#cloud-config"},
        "bastion": {"ssh_user": "ubuntu", "floating_ip": False, "user_data": "#cloud-config"},
        "pools": [PLANE, {"name": "w", "size": 1} | (pool or {})],
        "kubernetes": {"version": "1.34.3"} | (kubernetes or {}),
    } | more


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kubernetes": {"version": 1.34}}, "kubernetes.version: 1.34 is not an exact release"),
        ({"kubernetes": {"version": "1.28.0"}}, "1.28.0 is not supported; the releases from 1.31 to 1.37 are"),
        ({"kubernetes": {"version": " "}}, "kubernetes.version: is required"),
        ({"kubernetes": {"pod_cidr": "10.6.0.0/16"}}, "kubernetes.pod_cidr: 10.6.0.0/16 overlaps the nodes' subnet"),
        (
            {"kubernetes": {"pod_cidr": "10.96.0.0/16", "service_cidr": "10.96.0.0/12"}},
            "10.96.0.0/12 overlaps pod_cidr",
        ),
        ({"kubernetes": {"pod_cidr": "10.244.0.0/20"}}, "give a /18 or larger, or set network: none"),
        ({"cidr": "10.4.0.0/15"}, "kubernetes.network: routed takes a node subnet of at most /16"),
        ({"cidr": "fd00::/64"}, "network: Kubernetes needs an IPv4 subnet"),
        (
            {"kubernetes": {"download_url": "https://me:hush@a.test"}},
            "kubernetes.download_url: must be an http or https",
        ),
        ({"kubernetes": {"kubeadm_config": [{"kind": "Pod"}]}}, "kubernetes.kubeadm_config[0]: 'Pod' is not one of"),
        (
            {"kubernetes": {"kubeadm_config": [{"kind": "ClusterConfiguration", "networking": {"podSubnet": "a"}}]}},
            "networking.podSubnet: cannot be set here: use kubernetes.pod_cidr",
        ),
        ({"kubernetes": {"addons": [{"name": "a", "manifests": ["gone.yml"]}]}}, "gone.yml: No such file or directory"),
        ({"kubernetes": {"addons": [{"name": "a"}]}}, "kubernetes.addons[0].manifests: is required, unless helm"),
        (
            {"kubernetes": {"cloud_controller": {"application_credential": {"secret": "hush"}}}},
            "credential.id: is required",
        ),
        ({"pool": {"labels": {"a b": "c"}}}, "pools[1].labels: the key 'a b' must be"),
        ({"pool": {"labels": {"a": "b/c"}}}, "pools[1].labels: the value 'b/c' must be"),
        ({"pool": {"taints": ["gpu=true"]}}, "pools[1].taints: 'gpu=true' is not a taint"),
        ({"pool": {"taints": ["gpu:Never"]}}, "'Never' is not one of NoSchedule"),
        ({"pool": {"taints": ["a=1:NoSchedule", "a=2:NoSchedule"]}}, "has a:NoSchedule twice"),
        ({"pool": {"name": "big_ones"}}, "Kubernetes refuses the node name 'c-big_ones-0'"),
        ({"pools": [{"name": "w", "size": 1}]}, "pools: Kubernetes needs a pool with role: control_plane"),
        ({"bastion": None, "ssh_user": "ubuntu"}, "bastion: Kubernetes is installed over SSH, and nothing leads"),
        ({"bastion": {"user_data": "#cloud-config"}}, "ssh_user: is required with kubernetes"),
        ({"machine_defaults": SMALL}, "ssh_public_key: is required with kubernetes"),
        ({"ssh_private_key_file": "hush"}, "ssh_private_key_file: or --private-key names no file"),
        ({"api": {"dns_name": "https://a.test"}}, "api.dns_name: 'https://a.test' is not a DNS name"),
        ({"kubeconfig_dest": "."}, "cannot be written as a file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(memory, changes, message):
    refusal = memory.fails("plan", **definition(**changes))
    assert message in refusal
    assert "hush" not in refusal


def test_its_faults_come_with_the_others(memory):
    wanted = definition(pool={"taints": ["x"]}, kubernetes={"version": "2", "service_cidr": "10.6.0.0/20"}, flavor="no")
    places = {line.partition(":")[0] for line in memory.call("plan", **wanted)["problems"]}
    assert {"kubernetes.version", "kubernetes.service_cidr", "pools[1].taints", "flavor"} <= places


@pytest.mark.parametrize(
    ("ignored", "expected"),
    [([], ["2 CPUs", "1700 MiB"]), (["numcpu"], ["1700 MiB"]), (["NumCPU", "Mem"], []), (["all"], [])],
)
def test_a_control_planes_flavor_is_held_to_what_kubeadm_asks(memory, ignored, expected):
    wanted = definition(kubernetes={"ignore_preflight_errors": ignored}, flavor="m1.tiny")
    problems = memory.call("plan", **wanted).get("problems", [])
    assert [re.search(r"^flavor: a control plane needs (\d+ \w+)", each)[1] for each in problems] == expected
    assert memory.plan(**definition(pool={"template": {"flavor": "m1.tiny"}}))["stages"]


def test_labels_need_kubernetes(memory):
    wanted = definition(pool={"labels": {"a": "b"}}) | {"kubernetes": None}
    assert (
        memory.fails("plan", **wanted)
        == "pools[1]: has labels, taints or kubelet settings, which need capo_cluster_kubernetes"
    )


def test_a_kubeconfig_with_other_clusters_is_never_overwritten(memory, tmp_path):
    (tmp_path / "config").write_text(json.dumps({"clusters": [{"name": "c"}, {"name": "prod"}]}))
    assert "which would be lost" in memory.fails("plan", **definition(kubeconfig_dest="~/config"))


def test_the_plan_says_what_each_node_would_get(memory):
    pool = {"labels": {"gpu": True, "n": 1}, "taints": "gpu=true:noschedule, spot:NoExecute"}
    lines = memory.plan(**definition(pool=pool), kubernetes_version=" v1.33.4")["plan_lines"]
    assert [each for each in lines if " node " in each] == [
        "create node c-cp-0 (kubeadm init, Kubernetes 1.33.4, control plane)",
        "create node c-w-0 (kubeadm join, Kubernetes 1.33.4, worker, label gpu=true, label n=1, "
        "taint gpu=true:NoSchedule, taint spot:NoExecute)",
    ]


@pytest.mark.parametrize(
    ("nodes", "pods", "services"),
    [
        ("10.6.0.0/24", "10.244.0.0/16", "10.96.0.0/12"),
        ("10.6.0.0/28", "10.244.0.0/16", "10.96.0.0/12"),
        ("10.6.0.0/22", "10.244.0.0/14", "10.96.0.0/12"),
        ("10.6.0.0/20", "100.64.0.0/12", "10.96.0.0/12"),
        ("10.6.0.0/16", "100.64.0.0/10", "10.96.0.0/12"),
        ("10.244.1.0/24", "100.64.0.0/16", "10.96.0.0/12"),
        ("10.100.0.0/24", "10.244.0.0/16", "172.30.0.0/16"),
    ],
)
def test_the_default_ranges_fit_the_nodes_subnet(memory, nodes, pods, services):
    made = memory.cluster(name="c", network={"cidr": nodes, "external_network": False}, kubernetes={})["cluster"]
    assert made["kubernetes"] == {"network": "routed", "pod_cidr": pods, "service_cidr": services, "initialised": False}


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CONFIG_MAP.encode(),
        CONFIG_MAP.replace("\n", "\r\n").encode(),
        f"# a comment\n---\n{CONFIG_MAP}---\n".encode(),
        CONFIG_MAP.rstrip().encode(),
    ],
    ids=["BOM", "CRLF", "empty documents", "no last newline"],
)
def test_a_manifest_as_people_save_it(tmp_path, content):
    for name in ("a.yml", "b.YAML"):
        (tmp_path / name).write_bytes(content)
    (tmp_path / "README.md").write_text("not: [yaml")
    assert list(filter(None, yaml.safe_load_all(read_manifests(["."])))) == [yaml.safe_load(CONFIG_MAP)] * 2


@pytest.mark.parametrize("name", ["a.json", "A.JSON"])
def test_a_json_manifest_may_hold_tabs(tmp_path, name):
    (tmp_path / name).write_text(json.dumps(yaml.safe_load(CONFIG_MAP), indent="\t"))
    assert "\t" not in read_manifests([name])
    assert yaml.safe_load(read_manifests([name])) == yaml.safe_load(CONFIG_MAP)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no manifest"),
        (b"kind: Secret\ndata: [hush", "is not YAML, at line"),
        (b"<html>hush</html>", "document 1 of .* is no Kubernetes object"),
        (CONFIG_MAP.encode() + b"---\nreplicas: hush\n", "document 2 of .* is no Kubernetes object"),
        (CONFIG_MAP.encode("latin-1"), "is not UTF-8 text"),
        (CONFIG_MAP.encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_a_faulty_manifest_is_named_but_not_quoted(tmp_path, content, message):
    (tmp_path / "a.yml").write_bytes(content)
    with pytest.raises(ValueError, match=message) as raised:
        read_manifests(["a.yml"])
    assert "hush" not in str(raised.value)
