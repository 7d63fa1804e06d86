"""Whose an add-on's objects and fields are, and what goes into the cloud controller's settings."""

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.addons.builtin import access
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.addons.builtin.cloud_config import (
    as_text,
    sections_for,
)
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.addons.objects import (
    is_only_ours,
    without_others_fields,
)
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.addons.post_renderer import keeping
from ansible_collections.capo.infra.plugins.module_utils._model.cloud_access import CloudFacts, Credential
from ansible_collections.capo.infra.plugins.module_utils._spec.access import GrantSpec

REPLICAS = {"f:spec": {"f:replicas": {}}}
IMAGE = {"f:spec": {"f:containers": {'k:{"name":"a"}': {".": {}, "f:name": {}, "f:image": {}}}}}


def live(*managers):
    keys = ("manager", "subresource", "fieldsV1")
    return {"metadata": {"managedFields": [dict(zip(keys, each, strict=False)) for each in managers]}}


@pytest.mark.parametrize(
    ("manager", "is_new_to_us", "replicas", "image"),
    [
        (("kube-controller-manager", "scale", REPLICAS), False, None, "a:1"),
        (("kube-controller-manager", "scale", REPLICAS), True, None, "a:1"),
        (("kubectl", "scale", REPLICAS), False, 1, "a:1"),
        (("image-updater", "", IMAGE), False, 1, None),
        (("image-updater", "", IMAGE), True, 1, "a:1"),
        (("kubectl-set", "", IMAGE), False, 1, "a:1"),
    ],
)
def test_a_field_stays_a_controllers_and_never_a_persons(manager, is_new_to_us, replicas, image):
    wanted = {"spec": {"replicas": 1, "containers": [{"name": "b", "image": "b:1"}, {"name": "a", "image": "a:1"}]}}
    spec = without_others_fields(wanted, live(manager), is_new_to_us=is_new_to_us)["spec"]
    assert spec.get("replicas") == replicas
    assert [(each["name"], each.get("image")) for each in spec["containers"]] == [("b", "b:1"), ("a", image)]


@pytest.mark.parametrize(
    ("managers", "expected"),
    [
        ([("capo.infra",), ("kube-controller-manager", "status"), ("kube-controller-manager", "scale")], True),
        ([("capo.infra",), ("kubeadm",)], False),
        ([], False),
    ],
)
def test_an_object_with_no_record_is_pruned_only_if_nobody_else_made_it(managers, expected):
    assert is_only_ours(live(*managers)) is expected


def test_a_charts_text_stays_but_for_the_replicas():
    text = "---\nkind: Deployment\nmetadata: {name: %s}\nspec:\n  replicas: %s # few\n  mode: 0644\n"
    assert (
        keeping(text % ("a", 1) + text % ("b", 1) + "---\n", {"Deployment/b": 12})
        == text % ("a", 1) + text % ("b", 12) + "---\n"
    )


@pytest.mark.parametrize(
    ("cloud", "given", "present", "absent"),
    [
        ({"provider": "amphora"}, {}, ['lb-provider = "amphora"', "create-monitor = true"], ["ca-file", "enabled"]),
        ({"provider": ""}, {}, ["enabled = false"], ["lb-provider"]),
        ({"provider": "ovn"}, {}, ['lb-method = "SOURCE_IP_PORT"', "manage-security-groups = true"], []),
        ({"provider": "amphora"}, {"LoadBalancer": {"lb-provider": ["ovn"]}}, ["SOURCE_IP_PORT"], ["amphora"]),
        ({"provider": "a"}, {"LoadBalancer": {"create-monitor": None}}, [], ["create-monitor"]),
        ({"provider": "a", "is_closed": True}, {}, ["internal-lb = true"], ["floating"]),
        ({"authority": "PEM", "interface": "internal"}, {}, ['"/etc/config/ca.crt"', 'type = "internal"'], []),
        (
            {},
            {"Networking": {"internal-network-name": ["a", 'b"']}},
            ['name = "a"\ninternal-network-name = "b\\""'],
            [],
        ),
    ],
)
def test_the_settings_follow_the_cloud(cloud, given, present, absent):
    text = as_text(sections_for(CloudFacts(**cloud), Credential("id", "secret"), given))
    assert ([each for each in present if each not in text], [each for each in absent if each in text]) == ([], [])


def test_an_empty_list_of_namespaces_grants_nothing():
    assert access.objects([GrantSpec(user="a", role="admin", namespaces=())]) == []
