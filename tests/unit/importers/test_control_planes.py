"""Control planes of any provider, and the Kubernetes that a kubeadm one describes."""

import pytest

MACHINE_TEMPLATE = "machineTemplate: {infrastructureRef: {kind: OpenStackMachineTemplate, name: node}}"
REFERENCE = "{kind: OpenStackMachineTemplate, name: node}"
COMMANDS = "    preKubeadmCommands:"


@pytest.fixture
def capo(sample):
    return sample("capo-v1beta2")


def provided_by(sample, kind, spec):
    lab = sample("awkward/old-capo-network").edit(MACHINE_TEMPLATE, f"{spec}\n  version: v1.34.1")
    lab.text = lab.text.replace("KubeadmControlPlane", kind)
    return lab.edit("controlplane.cluster.x-k8s.io/v1beta1", "controlplane.cluster.x-k8s.io/v1alpha3")


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("RKE2ControlPlane", MACHINE_TEMPLATE),
        ("RKE2ControlPlane", f"infrastructureRef: {REFERENCE}\n  serverConfig: {{token: '${{TOKEN}}'}}"),
        ("KThreesControlPlane", f"machineTemplate: {{spec: {{infrastructureRef: {REFERENCE}}}}}"),
        ("TalosControlPlane", f"infrastructureTemplate: {REFERENCE}"),
        ("MicroK8sControlPlane", f"machineTemplate: {{infrastructureTemplate: {REFERENCE}}}"),
        ("NextYearsControlPlane", f"{MACHINE_TEMPLATE}\n  ownConfig: ['${{TOKEN}}']"),
    ],
)
def test_any_provider_gives_a_pool_and_no_kubernetes(sample, kind, spec):
    lab = provided_by(sample, kind, spec)
    assert lab.get("pools") == sample("awkward/old-capo-network").get("pools")
    assert lab.pool("cp")["role"] == "control_plane"
    assert lab.get("kubernetes") is None
    assert f"{kind.removesuffix('ControlPlane')} bootstrap sections are not carried out" in lab.warnings()


def test_a_hosted_control_plane_gives_no_pool(sample):
    lab = provided_by(sample, "KamajiControlPlane", "dataStoreName: default")
    assert [pool["role"] for pool in lab.get("pools")] == ["worker"]
    assert "names no machine template" in lab.warnings()


def test_kubeadm_gives_kubernetes(capo):
    ranges = {"pod_cidr": "10.244.0.0/16", "service_cidr": "10.100.0.0/16"}
    assert capo.get("kubernetes") == {"version": "1.34.1", "network": "none"} | ranges
    assert capo.get("ssh_user") == "ubuntu"


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("v1.34.1", "v1.28.5", "1.28.5 is not supported"),
        ("v1.34.1", "latest", "not an exact release"),
        ("${CONTROL_PLANES:=3}", "0", "has no machine"),
        ("-general", "-gen_eral", "refuses the node name"),
    ],
)
def test_a_kubernetes_that_cannot_be_installed_is_left_out(capo, old, new, why):
    assert capo.edit(old, new).get("kubernetes") is None
    assert why in capo.edit(old, new).warnings()


@pytest.mark.parametrize(
    ("blocks", "pods", "why"),
    [
        ("['fd00::/48', 10.8.0.0/16]", "10.8.0.0/16", "cidrBlocks[0]: fd00::/48 is not an IPv4 CIDR"),
        ("[10.20.0.0/16]", None, "overlaps 10.20.0.0/24"),
    ],
)
def test_a_range_that_does_not_fit_is_left_out(capo, blocks, pods, why):
    edited = capo.edit("[10.244.0.0/16]", blocks)
    assert edited.get("kubernetes").get("pod_cidr") == pods
    assert why in edited.warnings()


def test_what_ssh_lacks_is_named(capo):
    closed = capo.edit("  bastion:", "  bastion:\n    enabled: false").edit(
        "name: ubuntu-24.04}}\n      root", "name: own}}\n      root"
    )
    assert (closed.get("ssh_user"), closed.get("bastion")["enabled"]) == ("ubuntu", True)
    for words in ("capo_cluster_ssh_user", "capo_cluster_ssh_public_key", "a bastion is added"):
        assert words in closed.warnings()


def test_kubeadm_settings_carry_over_unless_they_need_the_old_machines(capo):
    config = """\
    clusterConfiguration:
      imageRepository: mirror.example.org/k8s
      apiServer:
        certSANs: [api.example.org]
        extraArgs: {event-ttl: 2h, cloud-provider: external, audit-policy-file: /etc/a, client-secret: fixture-secret}
      scheduler:
        extraArgs: [{name: v, value: "2"}, {name: profiling, value: "${UNSET}"}]
    joinConfiguration:
      nodeRegistration: {taints: []}
"""
    edited = capo.edit(COMMANDS, config + COMMANDS).edit("    pods:", "    serviceDomain: lab.internal\n    pods:")
    kubernetes = edited.get("kubernetes")
    assert kubernetes["image_repository"] == "mirror.example.org/k8s"
    assert kubernetes["kubeadm_config"] == [
        {
            "kind": "ClusterConfiguration",
            "networking": {"dnsDomain": "lab.internal"},
            "apiServer": {"extraArgs": [{"name": "event-ttl", "value": "2h"}], "certSANs": ["api.example.org"]},
            "scheduler": {"extraArgs": [{"name": "v", "value": "2"}]},
        }
    ]
    assert edited.pool("cp")["taints"] == []
    for named in ("cloud-provider", "audit-policy-file", "client-secret", "extraArgs[1]", "preKubeadmCommands"):
        assert named in edited.warnings()
    assert "fixture-secret" not in edited.warnings()


def test_workers_keep_their_labels_and_taints(capo):
    template = """
        apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
        kind: KubeadmConfigTemplate
        metadata: {name: join}
        spec:
          template:
            spec:
              joinConfiguration:
                nodeRegistration:
                  kubeletExtraArgs: {node-labels: "gpu=${GPU:=a100},tier=batch"}
                  taints: [{key: gpu, value: "true", effect: NoSchedule}]
    """
    edited = capo.edit("failureDomain: az2", "bootstrap: {configRef: {name: join}}").plus(template)
    pool = edited.pool("general")
    assert (pool["labels"], pool["taints"]) == ({"gpu": "a100", "tier": "batch"}, ["gpu=true:NoSchedule"])
    assert "taints" not in edited.edit("NoSchedule", "Never").pool("general")
