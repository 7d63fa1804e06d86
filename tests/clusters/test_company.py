"""A cluster whose only way out is a proxy that re-signs TLS, on hardened images. Its nodes then change in place."""

import base64
import json
import re
import subprocess
from urllib.parse import quote

import pytest
from labcloud.guests.places import BEHIND_A_PROXY, BUILT, PROXY_LOG, PROXY_LOGIN, REGISTRY_LOGIN
from support.clusters import SANDBOX, cluster_site
from support.driver import changed_count
from support.guests import Desk
from support.runs import build, eventually, ids, killed_before, patch, roll
from support.updates import boots, offer_update, version_of

from .conftest import HERE

NODES, MACHINES = ["k-cp-0", "k-w-0"], ["k-bastion", "k-cp-0", "k-w-0"]
PROXY = f"http://{':'.join(PROXY_LOGIN)}@proxy.lab.test:3128"  # as it is typed, with nothing escaped
PRIVATE = {"name": "private.lab.test", "username": REGISTRY_LOGIN[0], "password": REGISTRY_LOGIN[1]}
MIRRORED = {"name": "images.example.test", "mirrors": ["https://registry.lab.test"]}
OWN_SETTINGS = """# The image's own.
version = 2
[plugins."io.containerd.grpc.v1.cri"]
max_container_log_line_size = 12345
"""


def writing(files):
    entries = [{"path": path, "content": text, "append": True} for path, text in files.items()]
    return {"user_data": "#cloud-config\n" + json.dumps({"write_files": entries})}


HARDENED = {"/etc/sysctl.conf": "net.ipv4.ip_forward = 0\n", "/etc/ssh/sshd_config.d/1.conf": "AllowTcpForwarding no\n"}
# That proxy refuses all, since this URL has no login.
OF_ANOTHER_SITE = {
    "/etc/containerd/config.toml": OWN_SETTINGS,
    "/etc/environment": "http_proxy=http://proxy.lab.test:3128\nhttps_proxy=http://proxy.lab.test:3128\n",
    "/etc/sudoers.d/proxy": 'Defaults env_keep += "http_proxy https_proxy"\n',
}


@pytest.fixture(scope="module")
def site():
    with cluster_site() as site:
        pools = [
            {"name": "cp", "role": "control_plane", "size": 1, "template": writing(HARDENED)},
            {"name": "w", "size": 1, "template": writing(OF_ANOTHER_SITE), "kubelet": {"maxPods": 70}},
        ]
        kubernetes = {
            "download_url": None,
            "proxy": {"url": PROXY},
            "trusted_cas": [(BUILT / "proxy/ca.pem").read_text().replace("\n", "\r\n")],
            "registries": [PRIVATE, MIRRORED],
            "files": [{"path": "/etc/old.conf", "content": "old"}],
            "addons": [{"name": "greeting", "helm": {"chart": str(HERE / "addons/chart")}}],
        }
        more = {"tags": [BEHIND_A_PROXY], "ssh_private_key_file": str(site.key), "api": {"vip": True}}
        site.wanted = site.definition("debian-12", pools, kubernetes, ssh_authorized_keys=[site.public_key], **more)
        site.host["lease_seconds"] = 6
        site.logged = PROXY_LOG.stat().st_size if PROXY_LOG.exists() else 0
        site.output = site.play("cluster", site.wanted, "-vvvv", "--diff")
        site.look()
        yield site


def changed(site, kubelet=None, **kubernetes):
    plane, workers = site.wanted["pools"]
    pools = [plane, workers if kubelet is None else workers | {"kubelet": kubelet}]
    return site.wanted | {"pools": pools, "kubernetes": site.wanted["kubernetes"] | kubernetes}


def new_key(site, name):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", site.desk.home / name], check=True)
    return site.desk.home / name, (site.desk.home / f"{name}.pub").read_text()


def admitting(site, key):
    """The machines that take that key. The way to the nodes leads through the bastion, so that has to take one too."""
    only = site.desk.home / "only.conf"
    only.write_text((site.desk.home / "tester.conf").read_text().replace(str(site.key), str(key)))
    return [name for name in MACHINES if not subprocess.run(["ssh", "-F", only, name, "true"]).returncode]


def pulls(site, registry):
    """Whether a pod on the worker gets its image from there."""
    spec = '--overrides={"spec": {"nodeName": "k-w-0", "terminationGracePeriodSeconds": 0}}'
    site.kubectl("run", "puller", f"--image={registry}/busybox:latest", "--image-pull-policy=Always", spec)
    status = ("get", "pod/puller", "--output=jsonpath={.status.containerStatuses[0].state}")
    state = eventually(lambda: re.search("running|ErrImagePull|ImagePullBackOff", site.kubectl(*status)))[0]
    site.kubectl("delete", "pod/puller")
    return state == "running"


def failed_checks(site):
    return [each for each in site.kubernetes(**site.wanted, actions=["verify"])["checks"] if not each["passed"]]


def test_one_command_gives_a_cluster_that_works_and_pulls_with_a_login_and_through_a_mirror(site):
    assert site.try_sh("k-cp-0", "curl -m5 http://mirror.lab.test/debian/Packages").returncode == 7  # refused
    assert failed_checks(site) == []
    assert (pulls(site, PRIVATE["name"]), pulls(site, MIRRORED["name"])) == (True, True)
    assert site.get("secret/greeting")
    assert site.nodes()["k-w-0"]["status"]["capacity"]["pods"] == "70"

    asked = {tuple(line.split()[1:]) for line in PROXY_LOG.read_text()[site.logged :].splitlines()}
    hosts = ("dl.k8s.io", "mirror.lab.test", "registry.lab.test", "private.lab.test")
    assert asked == {(host, "200") for host in hosts}


def test_the_images_own_settings_stay(site):
    assert set(OWN_SETTINGS.splitlines()) < set(site.sh("k-w-0", "cat /etc/containerd/config.toml").splitlines())
    assert (
        site.sh("k-cp-0", "/lib/systemd/systemd-sysctl --prefix=/net/ipv4/ip_forward; sysctl -n net.ipv4.ip_forward")
        == "1"
    )


def check_no_password_shows(site, output):
    login = base64.b64encode(":".join(REGISTRY_LOGIN).encode()).decode()
    secrets = [PROXY_LOGIN[1], quote(PROXY_LOGIN[1], safe=""), "$word", login]
    readable = "journalctl --output=cat; ps axww; systemctl show containerd; cat /var/log/cloud-init*"
    readable += "; find /etc /var/lib/capo /var/log -type f -perm -o=r -exec grep -hI -e lab: -e auth {} +"
    texts = [output, json.dumps(site.project.census()), site.kubectl("get", "-A", "nodes,pods,configmaps", "-o=json")]
    for text in (*texts, *(site.sh(name, readable) for name in NODES)):
        assert [each for each in secrets if each in text] == []


def test_no_password_shows(site):
    check_no_password_shows(site, site.output)


@pytest.mark.parametrize(
    "mishap",
    [
        "networkctl reconfigure eth0",
        pytest.param("ip link set eth0 down; sleep 1; ip link set eth0 up", marks=pytest.mark.variation),
        pytest.param("systemctl restart systemd-networkd", marks=pytest.mark.variation),
        pytest.param("iptables -t nat -F POSTROUTING; sysctl net.ipv4.ip_forward=0", marks=pytest.mark.variation),
    ],
)
def test_the_pod_network_comes_back_by_itself(site, mishap):
    state = (
        "ip route show root 10.244.0.0/16 proto kernel; iptables -t nat -S | grep 10.244; sysctl net.ipv4.ip_forward"
    )
    before = site.sh("k-w-0", state)
    site.sh("k-w-0", f"systemd-run --wait sh -c '{mishap}; sleep 1'")
    eventually(lambda: site.sh("k-w-0", state) == before, 30)
    assert len(before.splitlines()) > 250


def test_keys_files_registries_containerd_and_a_pools_kubelet_change_in_place(site):
    (archive,) = BUILT.glob("mirror/containerd/**/*.tar.gz")
    version, servers, (key, public) = archive.parent.name.removeprefix("v"), ids(site), new_key(site, "second")
    files = [{"path": "/etc/a b/new.conf", "content": "$HOME {x}\n", "mode": 640, "pools": "w"}]
    site.wanted = changed(site, {"maxPods": "80"}, containerd={"version": version}, registries=[PRIVATE], files=files)
    site.wanted["ssh_authorized_keys"] = [site.public_key, public]
    output = site.play("rolling_update", site.wanted, "-vvvv")

    assert (ids(site), admitting(site, key)) == (servers, MACHINES)
    nodes = [each["status"] for each in site.nodes().values()]
    assert [each["nodeInfo"]["containerRuntimeVersion"].partition("+")[0] for each in nodes] == [
        f"containerd://{version}"
    ] * 2
    assert [each["capacity"]["pods"] for each in nodes] == ["110", "80"]
    listing = "cd /etc; stat -c '%n %a' old.conf a?b/*; cat a?b/*"
    assert [site.try_sh(name, f"set +e; {listing}").stdout for name in NODES] == ["", "a b/new.conf 640\n$HOME {x}\n"]
    assert (pulls(site, PRIVATE["name"]), pulls(site, MIRRORED["name"])) == (True, False)
    check_no_password_shows(site, output)
    site.check_whole(["k-cp-0"], ["k-w-0"])

    omitted = site.wanted | {"ssh_authorized_keys": None, "kubernetes": SANDBOX}
    omitted["pools"] = [each | {"kubelet": None} for each in site.wanted["pools"]]
    assert [roll(site, each)["stages"] for each in (site.wanted, omitted)] == [[], []]
    with pytest.raises(AssertionError, match=r"(?s)kubernetes.proxy: is omitted.*ssh_authorized_keys: is omitted"):
        build(site, omitted | {"pool_sizes": {"w": 2}})


def test_a_key_is_rotated_and_never_under_the_run_that_uses_it(site):
    (key, public), old = new_key(site, "third"), site.wanted
    with pytest.raises(AssertionError, match="logs in only with a key that has left ssh_authorized_keys"):
        build(site, old | {"ssh_authorized_keys": [public]})
    assert (admitting(site, site.key), admitting(site, key)) == (MACHINES, MACHINES)

    with_the_new = {"ssh_private_key_file": str(key), "ssh_authorized_keys": [public]}
    build(site, old | with_the_new)
    assert (admitting(site, site.key), admitting(site, key)) == ([], MACHINES)

    site.project.requests()
    with pytest.raises(AssertionError, match="a new server admits only this key at first, and the controller lacks"):
        roll(site, old | with_the_new | {"replace_machines": ["k-bastion"]})
    assert site.project.writes() == []
    build(site, old | with_the_new | {"ssh_authorized_keys": [public, site.public_key]})
    build(site, old)
    assert admitting(site, key) == []


def test_a_patch_run_reboots_only_what_needs_it_and_moves_no_containerd(site):
    for name in MACHINES:
        offer_update(site, name, needs_a_reboot=name != "k-cp-0")
    before, containerd = boots(site), version_of(site, "k-w-0", "containerd")
    assert "update server k-w-0 (packages: lab-fix; a reboot if" in site.play("patch", site.wanted, "--check")
    assert killed_before(site, lambda step: step == "k-w-0: rebooting", lambda: patch(site, site.wanted))
    assert changed_count(site.play("patch", site.wanted))

    site.check_whole(["k-cp-0"], ["k-w-0"])
    assert [name for name, boot in boots(site).items() if boot != before[name]] == ["k-bastion", "k-w-0"]
    assert [version_of(site, name, "lab-fix") for name in MACHINES] == ["2"] * 3
    assert version_of(site, "k-w-0", "containerd") == containerd
    assert patch(site, site.wanted)["stages"] == []


@pytest.mark.variation
def test_containerd_2_takes_mirrors_with_and_without_logins(site):
    for registries in ([MIRRORED], [MIRRORED, PRIVATE]):  # a login makes it pull in another way
        site.wanted = changed(site, registries=registries)
        roll(site, site.wanted)
        assert (pulls(site, MIRRORED["name"]), pulls(site, PRIVATE["name"])) == (True, PRIVATE in registries)


@pytest.mark.variation
def test_a_lone_control_plane_reboots_on_request(site):
    before = boots(site)
    with site.writer() as writer:
        patch(site, site.wanted | {"reboot": True, "only_pools": ["cp"]})
    assert [name for name, boot in boots(site).items() if boot != before[name]] == ["k-cp-0"]
    site.check_whole(["k-cp-0"], ["k-w-0"])
    assert (failed_checks(site), site.lost_writes(writer)) == ([], set())


@pytest.mark.variation
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"proxy": {"url": "proxy.lab.test:1"}}, "The proxy proxy.lab.test does not answer"),
        ({"files": [{"path": "/etc/passwd", "content": "x"}]}, "what the collection did not write: /etc/passwd"),
        ({"containerd": {"version": "2.0.99"}}, r"Could not download .*containerd-2\.0\.99.* through the proxy"),
        ({"kubelet": {"cpuManagerPolicy": "none", "imageGCLowThresholdPercent": 101}}, "imageGCLowThresholdPercent"),
    ],
    ids=["proxy", "files", "containerd", "kubelet"],
)
def test_a_bad_setting_stops_at_one_machine_and_the_corrected_definition_mends_it(site, bad, message):
    with pytest.raises(AssertionError, match=message):
        roll(site, changed(site, **bad))
    site.check_whole(["k-cp-0"], ["k-w-0"])
    roll(site, site.wanted)
    assert (roll(site, site.wanted)["stages"], pulls(site, PRIVATE["name"])) == ([], True)


@pytest.mark.variation
def test_empty_settings_undo_all_and_the_images_containerd_comes_back(site):
    site.wanted = changed(site, {}, containerd=False, registries=[], files=[]) | {
        "ssh_authorized_keys": [site.public_key]
    }
    roll(site, site.wanted)
    nodes = [each["status"] for each in site.nodes().values()]
    assert [(each["nodeInfo"]["containerRuntimeVersion"][:17], each["capacity"]["pods"]) for each in nodes] == [
        ("containerd://1.6.", "110")
    ] * 2
    assert (failed_checks(site), pulls(site, PRIVATE["name"]), pulls(site, "registry.lab.test")) == ([], False, True)
    assert admitting(site, site.desk.home / "second") == []

    roll(site, changed(site, trusted_cas=[]))
    assert not pulls(site, "registry.lab.test")
    roll(site, changed(site, proxy=False))
    assert site.sh("k-cp-0", "grep -rl proxy.lab.test /etc || true") == ""
    roll(site, site.wanted)
    assert pulls(site, "registry.lab.test")


@pytest.mark.variation
def test_a_firewall_fails_the_gate_with_its_name(site):
    for chain, fault in (("FORWARD", "has a pod that"), ("INPUT", "has a kubelet that the API server does not reach")):
        rules = "-A INPUT -p tcp --dport 22 -j ACCEPT", "-A INPUT -m state --state ESTABLISHED -j ACCEPT"
        site.sh("k-w-0", "; ".join(f"iptables {each}" for each in (*rules, f"-P {chain} DROP")))
        site.sh("k-w-0", "systemctl restart kubelet")  # as on a new node, the API server has no connection to it
        try:
            message = site.fails("kubernetes", **site.wanted | {"node_timeout": 6}, actions=["ready"], machines="k-w-0")
        finally:
            site.sh("k-w-0", f"iptables -P {chain} ACCEPT")
        assert re.search(f"k-w-0 {fault}.*firewall drops packets in its {chain.lower()} chain", message)
    build(site, site.wanted)


@pytest.mark.variation
def test_a_roll_to_another_boot_key_is_refused_with_either_key_alone_and_finishes_with_both(site):
    key, public = new_key(site, "fourth")
    wanted = site.wanted | {"ssh_public_key": public, "only_pools": ["bastion", "w"]}
    site.project.requests()
    with pytest.raises(AssertionError, match="a new server admits only this key at first"):
        roll(site, wanted)
    with pytest.raises(AssertionError, match="has changed, and the standing machines do not admit this controller"):
        roll(site, wanted | {"ssh_private_key_file": str(key)})
    assert site.project.writes() == []

    (site.desk.home / ".ssh/config").write_text(f"{site.desk.settings}  IdentityFile {key}\n")
    roll(site, wanted)
    site.check_whole(["k-cp-0"], ["k-w-0"])
    assert admitting(site, key) == ["k-bastion", "k-w-0"]


@pytest.mark.variation
def test_the_ssh_config_has_the_key_and_outlives_another_controllers_roll(site):
    path = site.desk.home / ".ssh/capo/k.conf"
    assert f"Next: ssh -F {path} k-w-0" in site.play("cluster", site.wanted)
    site.play("rolling_update", site.wanted | {"replace_machines": ["k-bastion", "k-w-0"]}, desk=Desk())
    assert site.ssh_with(path, "k-w-0", "hostname") == "k-w-0"
