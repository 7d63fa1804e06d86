"""Rehearsals beside a lone control plane and a worker, which `maintain` looks after."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from labcloud.fronts import tls_front
from support.clusters import SANDBOX, cluster_site
from support.runs import build, eventually, ids, killed_after, killed_before
from support.stores import s3_store

from . import nights
from .nights import HASTY, SCALED, deploy, one_pass, pod_spec

COPY = "k-rehearsal-8254c3"
CHART = {"name": "greeting", "helm": {"chart": str(Path(__file__).parent / "addons/chart"), "namespace": "apps"}}
BETA = "admissionregistration.k8s.io/v1beta1"
WITH_BETA = {"kind": "ClusterConfiguration", "apiServer": {"extraArgs": {"runtime-config": f"{BETA}=true"}}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with cluster_site() as site, s3_store(tmp_path_factory.mktemp("store")) as site.store:
        site.host["lease_seconds"] = 6
        build(site, definition(site, version="1.33.4"))
        site.look()
        yield site


def definition(site, *documents, version="1.34.3", addons=()):
    pools = [
        {"name": "cp", "role": "control_plane", "size": 1},
        {"name": "w", "size": 1},
        {"name": "small", **SCALED},
        {"name": "large", "template": {"flavor": "m1.large"}, **SCALED},
    ]
    config = [*SANDBOX["kubeadm_config"], HASTY, WITH_BETA, *documents]
    kubernetes = {"version": version, "kubeadm_config": config, "addons": [CHART, *addons]}
    given = {"backups": site.store.backups, "backup_identity_file": str(site.store.key), "healing": {"after": 5}}
    return site.definition("debian-12-kube-1.33", pools, kubernetes, ssh_private_key_file=str(site.key), **given)


def held(site):
    return {
        kind: {each.get("id", each.get("name")): each.get("revision_number") for each in records}
        for kind, records in site.project.census().items()
    }


def audited_writes(site):
    return site.sh(
        "k-cp-0", 'cat /var/log/kubernetes/audit/*.log | grep kubernetes-admin | grep -cvE \'"verb":"(get|list|watch)\''
    )


def failed(result):
    return {each["name"]: each["detail"] for each in result["checks"] if not each["passed"]}


def test_a_pass_backs_up_and_the_next_sends_no_write(site):
    wanted = definition(site, version="1.33.4")
    everywhere = pod_spec("10m", tolerations=[{"operator": "Exists"}])
    deploy(site, "anywhere", everywhere)
    site.kubectl("-n", "kube-system", "create", "secret", "generic", "cloud-config", "--from-literal=a=b")
    hook = {"name": "a.example.org", "clientConfig": {"url": "https://10.6.0.250"}, "sideEffects": "None"}
    hook |= {"admissionReviewVersions": ["v1"], "objectSelector": {"matchLabels": {"hooked": "yes"}}}
    hook["rules"] = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}]
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    site.kubectl("create", "-f-", body=kind | {"metadata": {"name": "strict"}, "webhooks": [hook]})
    assert one_pass(site, wanted)["stages"] == ["Take a backup"]
    site.project.requests()
    assert one_pass(site, wanted)["outcome"] == "unchanged"
    assert site.project.writes() == []


def test_a_pass_replaces_a_server_in_error(site):
    nights.check_healing(site, definition(site, version="1.33.4"), "k-w-0", nights.put_in_error, ["Replace"])


def test_passes_grow_a_pool_from_zero_and_shrink_it(site):
    nights.check_growing_and_shrinking(site, definition(site, version="1.33.4"), 3, "k-large-0")


def test_a_good_upgrade_passes_on_a_copy_that_reaches_nothing(site):
    hooked = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "new", "labels": {"hooked": "yes"}}}
    wanted, seen = definition(site, addons=[{"name": "hooked", "manifests": [hooked]}]), {}
    site.act(wanted, "backup")
    writes, shown = audited_writes(site), site.host.get("log", print)

    def on_the_copy(script):
        (cluster,) = site.info(cluster=COPY)["clusters"]
        own = (site.desk.home / "tester.conf").read_text().rpartition("Host *")[2]
        (site.desk.home / "tester.conf").write_text(f"{cluster['ssh_config']}\n{site.seen['ssh_config']}\nHost *{own}")
        return site.sh(f"{COPY}-cp-0", script)

    def reached():
        tries = (f"timeout 2 bash -c '</dev/tcp/{host}/{port}' && echo {name}" for name, (host, port) in places.items())
        return on_the_copy(f"({'; '.join(tries)}) || true").split()

    def watch(text):
        shown(text)
        if text.endswith("trying its ways out"):
            seen["open"] = eventually(reached)
        elif text.endswith("proving the snapshot"):
            seen["before etcd starts"] = reached()
        elif text == "the rehearsal is over":
            seen["at the end"] = reached()
            kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf get -A -o name"
            seen["objects"] = on_the_copy(f"{kubectl} nodes,secrets,configmaps; kubelet --version").split()

    # On a network that both share, where nothing but the fence keeps the copy from the real cluster and the cloud.
    with tls_front(site.project) as front:
        network, port = site.held("networks")["k"], urlsplit(front.auth["auth_url"]).port
        site.sdk.network.set_tags(site.sdk.network.get_network(network["id"]), [f"front-{port}"])
        places, before = {"cluster": (site.address("k-cp-0"), 6443), "cloud": ("192.0.2.1", port)}, held(site)
        site.host["log"] = watch
        login = site.kubeconfig.read_text()
        given = {"network": {"network": network["id"]}, "kubeconfig_dest": str(site.kubeconfig)}
        result = site.rehearsal(**wanted | given)
        site.host["log"] = shown
    print(result["rehearsal"], result["checks"])
    assert failed(result) == {}
    assert [each["name"] for each in result["checks"]][-5:] == ["restore", "upgrade", "apis", "add-ons", "workloads"]
    assert (seen["open"], seen["before etcd starts"], seen["at the end"]) == (["cluster", "cloud"], [], [])
    assert {"configmap/new", "v1.34.3"} <= set(seen["objects"])
    assert [each for each in seen["objects"] if re.match("node/|secret/cloud-config", each)] == [f"node/{COPY}-cp-0"]
    assert result["rehearsal"]["webhooks"] == ["strict"]
    assert (held(site), audited_writes(site)) == (before, writes)
    assert {each.name: each.read_text() for each in site.kubeconfig.parent.iterdir()} == {"k.yaml": login}


@pytest.mark.variation
def test_a_bad_setting_is_named_and_a_killed_rehearsals_copy_is_cleared(site):
    before, wanted = (
        held(site),
        definition(site, {"kind": "KubeletConfiguration", "featureGates": {"DevicePluginCDIDevices": True}}),
    )
    site.act(wanted, "backup")
    assert killed_before(site, lambda step: "preparing the machine" in step, lambda: site.rehearsal(**wanted))
    left = ids(site)[f"{COPY}-cp-0"]
    assert "It would try" in site.play("rehearse", wanted, "--check")
    output = site.play("rehearse", wanted, fails=True)
    print(output)
    assert re.search("settings +FAILED .*DevicePluginCDIDevices", output)
    assert re.search("restore +ok", output)
    assert left in site.deleted_servers()
    assert held(site) == before


@pytest.mark.variation
def test_what_the_new_version_drops_is_named(site):
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}]
    spec = {"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "true"}]}
    policy = {"apiVersion": BETA, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "old"}, "spec": spec}
    site.kubectl("create", "-f-", body=policy)
    wanted = definition(site, addons=[{"name": "policy", "manifests": [policy]}])
    site.act(wanted, "backup")
    faults = failed(site.rehearsal(**wanted))
    print(faults)
    assert faults.keys() == {"apis", "add-ons"}
    assert f"validatingadmissionpolicies old was written by kubectl-create through {BETA}" in faults["apis"]
    assert "The add-on policy is refused" in faults["add-ons"]


@pytest.mark.variation
def test_after_a_stopped_destroy_a_pass_only_fails(site):
    killed_after(site, "nova DELETE /v2.1/servers/", lambda: site.cluster(name="k", state="absent", concurrency=1))
    eventually(lambda: len(ids(site)) == 2)
    nights.check_that_it_only_fails(site, definition(site), "A destroy is unfinished")


@pytest.mark.variation
def test_a_destroy_clears_a_killed_rehearsals_copy(site):
    assert killed_before(site, lambda step: "preparing the machine" in step, lambda: site.rehearsal(**definition(site)))
    assert f"{COPY}-cp-0" in ids(site)
    site.cluster(name="k", state="absent")
    assert site.project.census() == {}
