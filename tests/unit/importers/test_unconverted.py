"""Objects that are not converted cause no refusal, and those that cannot be say what to export."""

import pytest
from ansible_collections.capo.infra.plugins.plugin_utils._importers.errors import ManifestError
from ansible_collections.capo.infra.plugins.plugin_utils._importers.families import convert

ADDON = "apiVersion: addons.example.org/v1\nkind: Addon\nmetadata: {name: a}\n"
TEMPLATE = "apiVersion: infrastructure.cluster.x-k8s.io/v1alpha4\nkind: OpenStackMachineTemplate\nmetadata: {name: x}\n"
CLASS = "apiVersion: cluster.x-k8s.io/v1beta1\nkind: ClusterClass\nmetadata: {name: quick}\n"
CLUSTER = """
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: lab, namespace: team}
spec: {topology: {class: quick, version: "${VERSION}"}}
"""
SHOOT = "apiVersion: core.gardener.cloud/v1beta1\nkind: Shoot\nmetadata: {name: one, namespace: garden-lab}\n"


def test_a_placeholder_in_an_addon_needs_no_value(sample):
    lab = sample("awkward/addon-placeholder")
    assert lab.get("network") == {"cidr": "10.6.0.0/24"}
    assert "Manifests dashboards: is not converted" in lab.warnings()


@pytest.mark.parametrize(
    "other",
    [
        ADDON + "spec: ['${UNSET}', '${row.field}', '${A:-b: c}']",
        f"{ADDON}---\n{ADDON}",
        ADDON + "spec: {a: 1, a: 2, b: !vault x, c: {{ d }}}",
        "kind: Addon",
        "kind: AccessList\napiVersion: a/v1\nitems: 3",
        "apiVersion: [1]\nkind: Addon\nmetadata: 7",
        "apiVersion: a/v1\nkind: Addon\nmetadata: {name: '${UNSET}', labels: {cluster.x-k8s.io/cluster-name: other}}",
        "replicaCount: 3",
        "Thank you for installing the chart.",
        "apiVersion: cluster.x-k8s.io/v1beta1\nkind: MachineHealthCheck\nmetadata: {name: h, labels: []}",
        CLASS,
        SHOOT,
    ],
)
def test_another_object_changes_nothing_but_the_warnings(each, other):
    assert each.plus(other).convert().variables == each.convert().variables
    assert "is not converted" in each.plus(other).warnings()
    assert "_capo_placeholder" not in each.plus(other).warnings()


def test_a_template_or_class_that_nothing_uses_is_not_checked(sample):
    capo, gardener = sample("capo-v1beta2"), sample("gardener")
    assert capo.plus(TEMPLATE + "spec: ${UNSET}", TEMPLATE).get("pools") == capo.get("pools")
    foreign = "{apiVersion: machine.sapcloud.io/v1alpha1, kind: MachineClass, provider: AWS, metadata: {name: '${X}'}}"
    assert gardener.plus(foreign).get("pools") == gardener.get("pools")


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("apiVersion: cluster.x-k8s.io/v1beta2\nkind: MachineD", "kind: MachineD", "apiVersion: is missing"),
        ("kind: MachineDeployment\n", "", "kind: is missing"),
        ("  name: general\n", "  name: ${UNSET}\n", "need a value in vars: UNSET"),
        ("      configDrive:", "      ${UNSET}:", "need a value in vars: UNSET"),
    ],
)
def test_an_object_that_belongs_to_the_cluster_is_never_skipped(sample, old, new, problem):
    assert problem in sample("capo-v1beta2").edit(old, new).refusal()


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (CLASS, "-n NAMESPACE -l cluster.x-k8s.io/cluster-name=NAME -o yaml clusters"),
        (f"{CLASS}---{CLUSTER}", "-n team -l cluster.x-k8s.io/cluster-name=lab -o yaml .*,kubeadmcontrolplanes,"),
        (f"{CLASS}spec: {{controlPlane: {{ref: {{kind: RKE2ControlPlaneTemplate}}}}}}", ".*,rke2controlplanes,"),
        (SHOOT, "-n shoot--lab--one -o yaml machineclasses"),
        (SHOOT + "status: {technicalID: shoot-x}", "-n shoot-x -o yaml machineclasses"),
    ],
)
def test_what_to_export_instead_is_said(text, command):
    with pytest.raises(ManifestError, match=rf"^line \d+: .* kubectl get {command}"):
        convert(text)


def test_the_export_of_a_topology_is_converted_as_it_is(sample):
    capo = sample("capo-v1beta2")
    exported = capo.edit("  controlPlaneRef:", "  topology: {class: quick}\n  controlPlaneRef:")
    assert exported.convert().variables == capo.convert().variables
