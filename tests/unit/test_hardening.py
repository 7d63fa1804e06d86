"""Which run hardens a cluster and rotates its keys, and why no step of either loses a Secret or locks a node out."""

import itertools
import json
import random
from dataclasses import replace
from datetime import timedelta

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes import encryption
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeadm.hardening import component_flags
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.rotation import files_at
from ansible_collections.capo.infra.plugins.module_utils._model.hardening import OF_A_NEW_CLUSTER, Hardening
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Note, parse_mark
from ansible_collections.capo.infra.plugins.module_utils._model.rotation import Rotation, RotationStep
from ansible_collections.capo.infra.plugins.module_utils._node.policies import IDENTITY, new_key
from ansible_collections.capo.infra.plugins.module_utils._spec.kubernetes import KubernetesSpec
from support.memory_cluster import HOST, NOW, SETTINGS
from support.runs import ROLL

UNHARDENED = KubernetesSpec().settings
IN_PLACE = "configure | update:cp-0 | update:cp-1 | update:cp-2"
SIGNED = "kubelets:cp-0 | kubelets:cp-1,cp-2,w-0"
DRAINED = "pods:cp-0 | pods:cp-1 | pods:cp-2 | pods:w-0"


def given(**keys):
    return {"kubernetes": {"version": "1.33.4", **keys}}


def own_flag(name):
    return [{"kind": "ClusterConfiguration", "apiServer": {"extraArgs": {name: "/etc/own"}}}]


@pytest.fixture
def whole(cluster):
    c = cluster()
    for name in ("cp-1", "cp-2"):
        c.machine(name)
    return c


@pytest.fixture
def released(whole):
    whole.show(hardening=Hardening(), settings=UNHARDENED)
    for name in ("cp-0", "cp-1", "cp-2", "w-0"):
        whole.node(name, settings=UNHARDENED, signed_until=None, host={"own_files": HOST["own_files"]})
    return whole


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        (ROLL, {}, f"harden | {SIGNED} | {IN_PLACE} | policies"),
        (ROLL, given(reserve=True), f"harden | {SIGNED} | {IN_PLACE} | update:w-0 | policies"),
        (ROLL, {"only_pools": ["cp", "w"]}, ""),
        (ROLL, {"replace_machines": ["c-w-0"]}, "drain:w-0 join:w-0"),
        ({}, given(pod_security="baseline"), ""),
        ({}, given(metrics=True), SIGNED),
    ],
)
def test_only_a_whole_roll_hardens_a_released_cluster(released, options, variables, expected):
    assert released.plan(options, **variables) == expected
    findings = " ".join(released.result["findings"])
    assert ("rolling_update hardens the cluster" in findings) is ("harden" not in expected)
    assert "off until you set them" in findings


def test_a_repair_comes_before_the_hardening(released):
    released.machine("cp-1", unread="It gives no answer.")
    assert released.plan() == ""
    assert "once its control plane is whole" in " ".join(released.result["findings"])


def test_an_adopted_cluster_gets_only_what_is_asked_for(released):
    anchor = released.memory.held("security_groups")["c-control-plane"]
    anchor["description"] = str(parse_mark(anchor["description"]).noting({Note.ENDPOINT: "private"}))
    assert (released.plan(), released.result["findings"]) == ("", [])
    assert "encrypt_secrets" in released.result["cluster"]["kubernetes"]["lacks"]
    assert released.plan(**given(encrypt_secrets=True)) == f"harden | {IN_PLACE} | policies"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ""),
        ({"pod_security": "Baseline", "audit": "yes", "encrypt_secrets": "true"}, ""),
        ({"pod_security": "restricted"}, "harden | policies"),
        ({"oidc": {"issuer_url": "https://login.test/", "client_id": "k"}}, "harden | policies"),
        ({"block_metadata": False}, "harden | files:cp-0 | files:cp-1,cp-2,w-0"),
        ({"reserve": False}, f"harden | {IN_PLACE} | update:w-0"),
    ],
)
def test_a_change_restarts_no_more_than_it_needs(whole, keys, expected):
    assert whole.plan(**given(**keys)) == expected


@pytest.mark.parametrize("held", [{"policies": "?"}, {"encrypted": "?"}])
def test_a_change_that_was_stopped_is_finished_with_no_key_given(whole, held):
    whole.show(settings=SETTINGS | held)
    assert (whole.plan({}), "is unfinished" in whole.result["findings"][0], whole.plan()) == ("", True, "policies")


def test_a_kubelets_certificate_is_renewed_before_it_ends(whole):
    whole.node("w-0", signed_until=NOW + timedelta(days=59))
    assert (whole.plan({}), "need renewing" in whole.result["findings"][0], whole.plan()) == ("", True, "kubelets:w-0")


def test_a_flag_of_the_users_turns_ours_off():
    flags = component_flags(KubernetesSpec(kubeadm_config=own_flag("oidc-issuer-url")), OF_A_NEW_CLUSTER)["apiServer"]
    assert ("authentication-config" in flags, "audit-policy-file" in flags) == (False, True)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (
            given(kubeadm_config=own_flag("encryption-provider-config")),
            "First run rolling_update with encrypt_secrets: false",
        ),
        (given(kubeadm_config=own_flag("audit-policy-file"), audit=True), "kubernetes.audit: cannot go with"),
        (given(audit={"policy": "rules: []"}), "add the filter from_yaml"),
        (given(audit={"policy": {"rules": [{"level": "All"}]}}), "'All' is not one of None, Metadata"),
        (given(oidc={"issuer_url": "http://login.test", "client_id": "k"}), "must be an https URL"),
        (given(access=[{"group": "system:authenticated", "role": "view"}]), "Kubernetes keeps for itself"),
        (given(access=[{"user": "a", "role": "view", "namespaces": ""}]), "access[0].namespaces: is blank"),
        (given(access=[{"role": "view"}]), "access[0].user: is required, unless group is given"),
        (given(cloud_controller={"config": {"LoadBalancers": {}}}), "is no section of cloud.conf"),
        (given(cloud_controller={"config": {"Global": {"a = b\n": 1}}}), "is no name of a setting"),
        (given(addons=[{"name": "a", "manifests": [{"kind": "Pod"}]}]), "manifests[0]: is no Kubernetes object"),
        ({"rotate": "authority"}, "'authority' is not one of authorities"),
        ({"rotate": "authorities", "only_pools": ["cp"]}, "a run on all pools and machines"),
        ({"rotate": "cloud_credential"}, "the collection made none"),
        ({"rotate": "encryption_key"} | given(encrypt_secrets=False), "does not encrypt this cluster's Secrets"),
    ],
)
def test_bad_input_is_refused_with_its_cause(whole, variables, message):
    assert message in whole.plan(**variables)


@pytest.mark.parametrize(
    ("standing", "asked", "expected"),
    [
        (None, "authorities", f"trust | {DRAINED} | rotate"),
        (None, "encryption_key", "trust | rotate"),
        (Rotation(["authorities"], "r1"), None, "trust | pods:cp-1 | pods:cp-2 | pods:w-0 | rotate"),
        (Rotation(["authorities"], "r1", "drain"), "authorities", "pods:cp-1 | pods:cp-2 | pods:w-0 | rotate"),
        (Rotation(["authorities"], "r2", "drain"), None, f"{DRAINED} | rotate"),
        (Rotation(["authorities"], "r1", "move"), "encryption_key", "rotate"),
    ],
)
def test_a_rotation_goes_on_where_it_stopped(whole, standing, asked, expected):
    whole.node("cp-0", rotated="r1")
    whole.show(settings=SETTINGS | ({"rotation": str(standing)} if standing else {}))
    assert whole.plan(rotate=asked) == expected


def test_no_rotation_leaves_a_node_behind(whole):
    whole.node("w-0", ready=False, condition="No kubelet.")
    assert "rotate: has to drain every node, but c-w-0 is not Ready" in whole.plan(rotate="service_account_key")


@pytest.mark.parametrize("seed", range(200))
def test_every_api_server_can_read_every_secret_whenever_a_run_is_killed(seed):
    chance, nodes = random.Random(seed), [[IDENTITY]] * 3
    stored = [IDENTITY]

    def run(target):
        for step in (encryption.reading, encryption.writing):
            for number, held in enumerate(list(nodes)):
                nodes[number] = step(held, target)
                yield
        stored[:] = [nodes[0][0]]
        for number in range(3):
            nodes[number] = encryption.alone(target)
            yield

    for turn in range(12):
        name = chance.choice([None, f"key-{turn // 2}"])
        target = chance.choice([IDENTITY, encryption.known_key(nodes, name) or new_key(name or f"first-{turn}")])
        for _step, _each in zip(range(chance.randint(1, 12)), run(target), strict=False):
            stored += [held[0] for held in nodes]
            assert all(writer in held for writer in stored for held in nodes)


def test_at_each_step_of_a_rotation_a_node_and_its_neighbour_trust_each_other():
    def keys(age):
        pem = f"-----BEGIN CERTIFICATE-----\n{age}\n-----END CERTIFICATE-----\n"
        return {"ca.crt": pem, "ca.key": age, "sa.key": age, "sa.pub": f"{age}\n"}

    steps = [RotationStep.TRUST, RotationStep.SIGN, RotationStep.MOVE, RotationStep.DROP]
    by_name = [
        {path.rpartition("/")[2]: text for path, text in files_at(step, keys("old"), keys("new")).items()}
        for step in steps
    ]
    for one, other in itertools.pairwise([keys("old"), *by_name]):
        for signer, checker in ((one, other), (other, one)):
            assert signer["ca.key"] in checker["ca.crt"]
            assert signer["sa.key"] in checker["sa.pub"]
        assert other["ca.key"] == other["ca.crt"].split()[2] == other["signer.crt"].split()[2]
    assert "old" not in json.dumps(by_name[-1])


def test_the_stored_form_of_hardening_outlives_unknown_keys():
    assert Hardening.parse('{"cis": true, "audit": false, "later": 1}') == Hardening(cis=True, audit=False)
    assert Hardening.parse(str(replace(OF_A_NEW_CLUSTER, oidc={}))).oidc == {}
    assert (
        KubernetesSpec().hardening_notes(OF_A_NEW_CLUSTER)["flags"]
        == "cis,own_signer,encrypt_secrets,audit,pod_security,oidc"
    )
