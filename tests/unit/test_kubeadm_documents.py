"""What `kubeadm_config` is read as, and what it is refused for."""

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields
from ansible_collections.capo.infra.plugins.module_utils._spec.kubeadm import read_documents
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems

PASTED = """
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
bootstrapTokens: [{token: abcdef.hushhushhushhush}]
localAPIEndpoint: {advertiseAddress: 192.0.2.4}
nodeRegistration:
  name: first
  taints: []
  criSocket: unix:///var/run/crio/crio.sock
  kubeletExtraArgs: {node-ip: 192.0.2.4, v: 2}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: v1.33.4
controlPlaneEndpoint: api.example.test:6443
networking: {podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12}
apiServer: {timeoutForControlPlane: 4m, certSAN: [a], extraArgs: [hush, --advertise-address=192.0.2.4]}
etcd: {local: {extraArgs: {listen-client-urls: "https://127.0.0.1:2379,https://192.0.2.4:2379"}}}
---
kind: KubeletConfiguration
maxPods: many
failSwapOn: maybe
shutdownGracePeriod: 30
evictionHard: 5%
providerID: openstack:///1
"""


def read(*documents):
    problems = Problems()
    found = read_documents(Fields({"config": list(documents)}, "", None, problems), "config")
    return list(found), problems.lines()


def test_all_faults_of_a_pasted_file_are_named_at_once():
    faults = read(*yaml.safe_load_all(PASTED))[1]
    node, networking = "config[0].nodeRegistration", "config[1].networking"
    assert [each.partition(": ")[0] for each in faults] == [
        *("config[0].bootstrapTokens", "config[0].localAPIEndpoint"),
        *(f"{node}.name", f"{node}.taints", f"{node}.criSocket", f"{node}.kubeletExtraArgs.node-ip"),
        *("config[1].kubernetesVersion", "config[1].controlPlaneEndpoint"),
        *(f"{networking}.podSubnet", f"{networking}.serviceSubnet"),
        *("config[1].apiServer.timeoutForControlPlane", "config[1].apiServer.certSAN"),
        *("config[1].apiServer.extraArgs[0]", "config[1].apiServer.extraArgs.advertise-address"),
        "config[1].etcd.local.extraArgs.listen-client-urls",
        *("config[2].maxPods", "config[2].failSwapOn", "config[2].shutdownGracePeriod", "config[2].evictionHard"),
        "config[2].providerID",
    ]
    assert "nearest: certSANs" in faults[11]
    assert "hush" not in " ".join(faults)


FLAGS = [{"name": "a", "value": "b=c"}, {"name": "d", "value": "true"}]


@pytest.mark.parametrize(
    ("kind", "typed", "clean"),
    [
        ("KubeletConfiguration", {"maxPods": " 60", "failSwapOn": "no"}, {"maxPods": 60, "failSwapOn": False}),
        ("KubeletConfiguration", {"kubeReserved": {"cpu": 1}}, {"kubeReserved": {"cpu": "1"}}),
        ("KubeletConfiguration", {"featureGates": {"A": "true"}}, {"featureGates": {"A": True}}),
        ("KubeletConfiguration", {"memoryThrottlingFactor": "0.8"}, {"memoryThrottlingFactor": 0.8}),
        ("KubeProxyConfiguration", {"conntrack": {"udpTimeout": 0}}, {"conntrack": {"udpTimeout": "0"}}),
        ("ClusterConfiguration", {"apiServer": {"certSANs": "a, b"}}, {"apiServer": {"certSANs": ["a", "b"]}}),
        ("ClusterConfiguration", {"scheduler": {"extraArgs": ["--a=b=c", "--d"]}}, {"scheduler": {"extraArgs": FLAGS}}),
        ("ClusterConfiguration", {"scheduler": {"extraArgs": "--a=b=c --d"}}, {"scheduler": {"extraArgs": FLAGS}}),
        ("ClusterConfiguration", {"scheduler": {"extraArgs": {"--v": 2}}}, {"scheduler": {"extraArgs": {"v": 2}}}),
    ],
)
def test_a_value_as_people_type_it_is_the_clean_one_and_that_stays_as_it_is(kind, typed, clean):
    assert read(typed | {"kind": kind}) == read(clean | {"kind": kind}) == ([clean | {"kind": kind}], [])


@pytest.mark.parametrize(
    ("address", "is_shared"),
    [
        *((each, True) for each in ("", "0.0.0.0", "::", "[::]:10249", ":10249", "localhost:1", "127.0.0.1:10249")),
        *((each, False) for each in ("192.0.2.4", "192.0.2.4:10249", "[2001:db8::1]:1", "2001:db8::1", "first:1")),
    ],
)
def test_only_an_address_that_any_machine_has_goes_to_all(address, is_shared):
    assert (read({"kind": "KubeProxyConfiguration", "metricsBindAddress": address})[1] == []) is is_shared
