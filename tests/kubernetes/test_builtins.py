"""A real API server admits the built-in add-ons' objects, and gives each program the permissions that it needs."""

import json
import subprocess

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.addons.builtin import (
    metrics,
    network_policy,
    openstack,
)
from support.runs import eventually

# What upstream's own roles allow, and the programs' source uses: a group, resources, and verbs.
NEEDS = {
    "metrics-server": [
        ("", "nodes/metrics", "get"),
        ("", "pods nodes", "get list watch"),
        ("authorization.k8s.io", "subjectaccessreviews", "create"),
    ],
    "kube-network-policies": [
        ("", "pods namespaces", "list watch"),
        ("networking.k8s.io", "networkpolicies", "list watch"),
    ],
    "openstack-cloud-controller-manager": [
        ("", "nodes", "get list watch update patch delete"),
        ("", "nodes/status services/status services events", "patch"),
        ("", "services", "list watch"),
        ("coordination.k8s.io", "leases", "get create update"),
    ],
    "cinder-csi-controller": [
        ("", "persistentvolumes", "get list watch create delete patch"),
        ("", "persistentvolumeclaims", "list watch update"),
        ("", "persistentvolumeclaims/status", "patch"),
        ("", "nodes", "list watch"),
        ("storage.k8s.io", "storageclasses csinodes volumeattachments", "list watch"),
        ("storage.k8s.io", "volumeattachments volumeattachments/status", "patch"),
        ("coordination.k8s.io", "leases", "get create update"),
    ],
    "cinder-csi-node": [],
}


def objects(version):
    setting = openstack.Setting("demo", version, "registry.test", "digest")
    storage = openstack.storage_objects(setting, "[Global]", by_zone=True, is_default=True)
    return [
        *metrics.objects("registry.test"),
        *network_policy.objects("registry.test"),
        *openstack.controller_objects(setting),
        *storage,
    ]


def apply(control_plane, items, *flags):
    command = [
        control_plane.kubectl,
        f"--kubeconfig={control_plane.kubeconfig}",
        "apply",
        "--server-side",
        "-f-",
        *flags,
    ]
    done = subprocess.run(
        command, input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


def may(control_plane, account, group, resource, verb):
    kind, _slash, part = resource.partition("/")
    attributes = {"namespace": "kube-system", "group": group, "resource": kind, "subresource": part, "verb": verb}
    review = {"spec": {"user": f"system:serviceaccount:kube-system:{account}", "resourceAttributes": attributes}}
    return control_plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
        "allowed"
    ]


@pytest.mark.parametrize("version", ["1.31.0", "1.37.0"])
def test_the_objects_are_admitted(control_plane, version):
    apply(control_plane, objects(version), "--dry-run=server", "--validate=strict")


def test_each_program_has_what_it_needs_and_none_may_read_a_secret(control_plane):
    apply(control_plane, [each for each in objects("1.34.3") if "Role" in each["kind"]])
    for account, needs in NEEDS.items():
        asked = [
            (group, each, verb) for group, kinds, verbs in needs for each in kinds.split() for verb in verbs.split()
        ]
        eventually(lambda account=account, asked=asked: all(may(control_plane, account, *each) for each in asked), 10)
        assert not any(may(control_plane, account, "", "secrets", verb) for verb in ("get", "list"))
