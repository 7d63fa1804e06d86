"""Keys, files, a company's network, releases and patching: what is read, refused and planned."""

import json
import re
import ssl
import subprocess
from datetime import date

import pytest
from ansible_collections.capo.infra.plugins.module_utils._model.host_settings import (
    ALL,
    AUTHORIZED_KEYS,
    differing,
    note_of,
    note_of_keys,
)
from ansible_collections.capo.infra.plugins.module_utils._model.observation import Patches
from ansible_collections.capo.infra.plugins.module_utils._model.versions import etcd_on_the_way, support_note
from ansible_collections.capo.infra.plugins.module_utils._spec.connection import masked
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields
from ansible_collections.capo.infra.plugins.module_utils._spec.install import InstallSpec
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems
from support.memory_cluster import HOST
from support.runs import ROLL

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGzkJ2dX0m6u8m3C0o3oQ0m0Qm1rXk5yS1o5c0p2b1Z4"
PATCH = {"parts": ["pools"], "patch": True}
PROXY, FILES = {"proxy": {"url": "http://a:hush@proxy.test"}}, {"files": [{"path": "/a", "content": "hush"}]}


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -keyout key"
    return subprocess.check_output(new.split(), cwd=tmp_path_factory.mktemp("ca"), text=True)


def read(kubernetes=None, **more):
    """The spec, or the faults."""
    problems = Problems()
    spec = InstallSpec.read(
        Fields({"kubernetes": {"version": "1.34.3"} | (kubernetes or {})} | more, "", None, problems)
    )
    return " ".join(problems.lines()) or spec


def settings(**kubernetes):
    return read(kubernetes).kubernetes.host_settings("w", None)


def kubeadm(kind, **values):
    return {"kubeadm_config": [{"kind": f"{kind}Configuration", **values}]}


@pytest.mark.parametrize(
    ("kubernetes", "message"),
    [
        ({"version": "1.38.0"}, "newer than the releases that this collection knows.*allow_untested_version"),
        ({"version": "1.36.4"} | kubeadm("Cluster", etcd={"local": {"imageTag": "3.5.32-0"}}), "needs etcd 3.6"),
        (
            {"version": "1.35.0"}
            | kubeadm("Join", nodeRegistration={"kubeletExtraArgs": "--pod-infra-container-image=a"}),
            "the kubelet 1.35 exits on --pod-infra-container-image",
        ),
        (
            {"version": "1.37.0"} | kubeadm("Init", nodeRegistration={"kubeletExtraArgs": {"containerd": "a"}}),
            "the kubelet 1.37 exits on --containerd",
        ),
        ({"proxy": {"url": "socks5://a:hush@proxy.test"}}, "proxy.url: must be an http or https URL"),
        ({"proxy": {"url": "http://a:hush@proxy.test:99999"}}, "proxy.url: must be"),
        ({"proxy": {"url": "a.test", "no_proxy": ['a"b']}}, "no_proxy: each must be a name"),
        ({"proxy": {}}, "proxy.url: is required"),
        ({"trusted_cas": ["company.pem"]}, "must be a certificate in PEM; for a file"),
        ({"trusted_cas": ["-----BEGIN PRIVATE KEY-----\nhush"]}, "holds a private key"),
        ({"trusted_cas": ["-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"]}, "damaged or cut short"),
        ({"registries": [{"name": "a.test/project"}]}, "name: must be a registry's host"),
        ({"registries": [{"name": "a.test", "password": "hush"}]}, "username: is required"),
        ({"registries": [{"name": "a.test", "mirrors": ["https://a:hush@b.test"]}]}, "with no login"),
        ({"registries": [{"name": "docker.io"}, {"name": "https://index.docker.io/v1/"}]}, "two have the name"),
        ({"files": [{"path": "a", "content": "hush"}]}, "is not a file's absolute path"),
        ({"files": [{"path": "//etc/./capo/routes", "content": "hush"}]}, "is the collection's own"),
        ({"files": [{"path": "/a"}]}, "content: is required"),
        ({"files": [{"path": "/a", "content": "h" * (2**20 + 1)}]}, "is larger than 1 MiB"),
        ({"files": [{"path": "/a", "content": "hush", "mode": "u+rw"}]}, "is not a mode"),
        ({"files": [*FILES["files"], FILES["files"][0] | {"pools": "w"}]}, "would get /a twice"),
        ({"containerd": {"version": 2.2}}, "is not an exact release"),
    ],
)
def test_bad_input_is_named_and_no_secret_is(kubernetes, message):
    faults = read(kubernetes)
    assert re.search(message, faults), faults
    assert "hush" not in faults + json.dumps(masked(kubernetes))


def test_a_newer_release_is_tried_on_request():
    assert read({"version": "1.38.0", "allow_untested_version": "yes"}).kubernetes.version == "1.38.0"


@pytest.mark.parametrize("mode", ["0640", "640", 640, 0o640, "0o640"])
def test_a_mode_is_read_however_it_is_typed(mode):
    assert settings(files=[{"path": "/a", "content": " a\r\n", "mode": mode}])["files"] == {"/a": [" a\r\n", 0o640]}


@pytest.mark.parametrize("url", ["http://me:a@b/c@Proxy.test:3128/", "me:a%40b%2Fc@proxy.test:3128 "])
def test_a_proxy_is_read_however_it_is_typed(url):
    assert settings(proxy={"url": url, "no_proxy": "*.A.test, .a.test,b.test:80,10.1.2.3/8"})["proxy"] == {
        "url": "http://me:a%40b%2Fc@proxy.test:3128",
        "no_proxy": ("a.test", "b.test", "10.0.0.0/8"),
    }


def test_certificates_and_keys_are_read_however_they_are_saved(pem):
    spoilt = ["\ufeff" + pem.replace("\n", "\r\n"), f"subject=a\n{pem}{pem}", " ".join(pem.splitlines())]
    assert settings(trusted_cas=spoilt)["trusted_cas"] == [ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(pem))]
    assert "cut short" in read({"trusted_cas": pem + pem[:100]})
    assert read(ssh_authorized_keys=f"\ufeff# team\r\n\r\n{KEY} a, b\r\n{KEY}").ssh_authorized_keys == (f"{KEY} a, b",)
    assert "must be one OpenSSH public key" in read(ssh_authorized_keys=["~/.ssh/id_ed25519.pub"])


def test_a_login_goes_only_where_it_is_safe():
    mirrors = ["a.test", "http://plain.test", "https://own.test/v2/hub"]
    hub = {"name": "docker.io", "mirrors": mirrors, "username": "me", "password": 123}
    logins = settings(registries=[hub, {"name": "own.test"}])["registries"]["logins"]
    assert logins == {"registry-1.docker.io": "me:123", "a.test": "me:123"}


@pytest.mark.parametrize(
    ("wanted", "held", "due"),
    [
        ({}, "a", False),
        ({}, "?a", False),
        ({}, "?", True),
        ({"kubelet": {}}, None, False),
        ({"kubelet": {}}, "a", True),
        ({"kubelet": {"a": 1}}, "a", False),
        ({"kubelet": {"a": 1}}, "?a", True),
        ({"kubelet": {"a": 2}}, "a", True),
    ],
)
def test_what_differs(wanted, held, due):
    notes = {"kubelet": held.replace("a", note_of("kubelet", {"a": 1}, "c"))} if held else {}
    assert bool(differing(wanted, notes, "c", ALL)) == due


def planned(c, options=ROLL, kubernetes=None, **variables):
    return c.plan(options, kubernetes={"version": "1.33.4"} | (kubernetes or {}), **variables)


@pytest.mark.parametrize(
    ("options", "kubernetes", "worker", "expected"),
    [
        ({}, FILES, {}, "files:cp-0 | files:w-0,w-1,w-2"),
        ({}, {"files": [FILES["files"][0] | {"pools": "cp"}]}, {}, "files:cp-0"),
        ({}, {"files": [FILES["files"][0] | {"pools": "x"}]}, {}, "kubernetes.files[0].pools: there is no pool 'x'"),
        ({}, PROXY | {"containerd": {"version": "2.2.1"}}, {"kubelet": {"maxPods": 9}}, ""),
        (ROLL, PROXY, {"max_unavailable": 2}, "runtime:cp-0 | runtime:w-0 | runtime:w-1,w-2"),
        (ROLL, {}, {"kubelet": {"maxPods": 9}, "max_unavailable": 3}, "update:w-0,w-1,w-2"),
        (ROLL, {}, {"kubelet": {"maxPods": 62}}, "pools[w].kubelet.maxPods: is 62, and a node has addresses for 61"),
        (ROLL, {}, {"kubelet": {"maxPod": 9}}, "kubelet.maxPod: is no setting"),
        (ROLL, {"containerd": {"version": "2.2.1"}}, {"max_unavailable": 3}, "update:cp-0 | update:w-0,w-1,w-2"),
        (ROLL, {"proxy": False, "files": [], "registries": [], "containerd": False}, {"kubelet": {}}, ""),
    ],
)
def test_which_run_changes_what(cluster, options, kubernetes, worker, expected):
    c = cluster(1, 3)
    found = planned(c, options, kubernetes, worker=worker)
    assert expected in found if c.result.get("failed") and expected else found == expected
    assert "hush" not in json.dumps(c.result)


def test_settings_come_before_any_drain_and_wait_for_no_dead_node(cluster):
    c = cluster(1, 2)
    c.node("w-0", ready=False)
    found = planned(c, kubernetes=PROXY, replace_machines="c-w-0")
    assert found == "runtime:cp-0 | runtime:w-1 | drain:w-0 join:w-0"
    assert planned(c, {}, FILES) == "files:cp-0 | files:w-1"
    assert "other settings for c-w-0, once each is Ready: files" in " ".join(c.result["findings"])


@pytest.mark.parametrize("key", ["proxy", "trusted_cas", "registries", "files", "containerd", "kubelet"])
def test_an_omitted_setting_stays_and_no_node_comes_without_it(cluster, key):
    c = cluster(1, 1)
    c.node("w-0", host=HOST | {key: "abc"})
    assert planned(c) == ""
    assert f"{key}: is omitted" in planned(c, {}, w_size=2)


def test_a_released_node_gets_our_own_files_and_is_not_outdated(cluster):
    c = cluster(1, 1)
    c.node("w-0", host={})
    assert (planned(c), planned(c, {})) == ("files:w-0", "files:w-0")


def test_keys_reach_every_machine_that_lacks_them(cluster):
    c = cluster(1, 1)
    c.memory.cloud.server("c-cp-0")["metadata"][AUTHORIZED_KEYS] = note_of_keys([KEY])
    assert planned(c, {}, ssh_authorized_keys=[KEY], w_size=2) == "join+keys:w-1 | keys:w-0,bastion"
    assert planned(c, {}, ssh_authorized_keys=[KEY], only_pools="w") == "keys:w-0"
    assert (planned(c), planned(c, ssh_authorized_keys=[])) == ("", "keys:cp-0")
    assert "ssh_authorized_keys: is omitted" in planned(c, {}, w_size=2)
    assert "ssh_authorized_keys: needs kubernetes" in c.plan({}, kubernetes=None, ssh_authorized_keys=[KEY])


@pytest.mark.parametrize(
    ("running", "wanted", "step"),
    [
        ("3.5.21-0", "3.6", "3.5.32-0"),
        ("3.5.33-0", "3.6", None),
        ("3.5.21-0", "3.5.24-0", None),
        ("3.6.5-0", "3.7", "3.6.11-0"),
        ("3.6.11-0", "3.7", None),
        ("latest", "3.7", None),
    ],
)
def test_etcds_release_on_the_way(running, wanted, step):
    assert etcd_on_the_way(running, wanted) == step


def test_each_member_is_raised_before_any_is_upgraded_or_replaced(cluster):
    c, newer = cluster(3, 0), {"version": "1.34.3"}
    tags = ("3.5.21-0", "3.5.32-0", "3.5.21-0")
    c.show(etcd_images={f"c-cp-{number}": f"a.test:5000/etcd:{tag}" for number, tag in enumerate(tags)})
    assert planned(c, kubernetes=newer).startswith("etcd:cp-0 | etcd:cp-2 | update:cp-0")
    assert planned(c, kubernetes=newer, image="ubuntu-26.04").startswith("etcd:cp-0 | etcd:cp-2 | check+upgrade")
    for tag, start in (("3.5.21-0", "configure | update:cp-0"), ("3.7.0-0", "kubernetes.kubeadm_config: etcd runs")):
        assert start in planned(c, kubernetes=newer | kubeadm("Cluster", etcd={"local": {"imageTag": tag}}))


def test_an_upgrade_names_cgroup_v1_and_an_old_containerd(cluster):
    c, newer = cluster(3, 1), {"version": "1.35.4"}
    c.show(version="1.34.3")
    for name in ("cp-0", "cp-1", "cp-2", "w-0"):
        c.node(name, version="1.34.3", containerd="1.6.20")
    c.machine("w-0", cgroup_v1=True)
    assert "c-w-0 has cgroup v1, which the kubelet 1.35.4 refuses" in planned(c, kubernetes=newer)
    assert planned(c, kubernetes=newer, worker={"template": {"image": "ubuntu-26.04"}}).endswith("join:w-0")
    assert planned(c, kubernetes=newer, worker={"kubelet": {"failCgroupV1": "false"}}).endswith("update:w-0")
    assert "Kubernetes 1.34.3 to 1.35.4, containerd 1.6.20 to 2.3.2" in c.result["stage_lines"][0]


def test_a_release_that_has_left_support_is_a_note_and_no_finding(cluster):
    assert [bool(support_note("1.35.4", date(2027, *day))) for day in ((2, 28), (3, 1))] == [False, True]
    c = cluster()
    c.plan({"on_problem": "warn"})
    assert c.result["cluster"]["kubernetes"]["support"].startswith("Kubernetes 1.33 left support on 2026-06-28")
    assert c.result["findings"] == []


def patched(c, due, **variables):
    c.show(patches={id_: due.get(name.removeprefix("c-"), Patches([])) for name, id_ in c.ids.items()})
    return c.plan(PATCH, **variables)


@pytest.mark.parametrize(
    ("due", "variables", "expected"),
    [
        ({}, {}, ""),
        ({}, {"w_size": 0, "image": "ubuntu-26.04", "kubernetes_version": "1.34.3"}, ""),
        ({"w-1": Patches(["a"]), "cp-2": Patches([], "b"), "bastion": Patches()}, {}, "bastion cp-2 w-1"),
        ({}, {"reboot": True, "worker": {"max_unavailable": 2}}, "bastion cp-0 cp-1 cp-2 w-0,w-1 w-2"),
        ({}, {"reboot": True, "only_pools": "w"}, "w-0 w-1 w-2"),
    ],
)
def test_what_a_patch_run_does(cluster, due, variables, expected):
    c = cluster(3, 3)
    assert patched(c, due, **variables) == " | ".join(f"patch:{each}" for each in expected.split())
    assert [each for each in c.result["changes"] if each["action"] != "update"] == []


def test_a_patch_run_minds_the_machines_health(cluster):
    c, due = cluster(3, 3), {"w-0": Patches(["a"])}
    c.node("w-2", paused=True)
    assert patched(c, due) == "patch:w-2 | patch:w-0"
    c.server("w-1", "SHUTOFF")
    assert "c-w-0 cannot be taken down" in patched(c, due)
    c.node("cp-0", settings={"join": ""})
    assert "An update of c-cp-0 was stopped" in patched(c, {})
    c.lose()
    assert "needs a Kubernetes that can be read" in patched(c, due)
