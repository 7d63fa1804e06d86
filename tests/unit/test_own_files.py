"""On the controller, only a file that we wrote for this very cluster is replaced."""

import json
import stat

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeconfig import Kubeconfig
from ansible_collections.capo.infra.plugins.module_utils._model.host_keys import key_metadata, stored_key
from ansible_collections.capo.infra.plugins.module_utils._report.ssh import ssh_config
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Failure
from ansible_collections.capo.infra.plugins.plugin_utils._own_files import SshConfig, against_reporting

RELEASED_SSH_CONFIG = "Host c-bastion\n  HostName 192.0.2.1\n  HostKeyAlias id-1\n  StrictHostKeyChecking accept-new\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def written(location, dest=None):
    kubeconfig = Kubeconfig("c", location, ["192.0.2.1"], dest)
    kubeconfig.write(kubeconfig.text("https://192.0.2.1:6443", location, {}))
    return kubeconfig.path


def test_two_clusters_of_one_name_get_two_kubeconfigs(tmp_path):
    first, second = written("east"), written("west")
    assert (first, first.parent) == (tmp_path / ".kube/capo/c.yaml", second.parent)
    assert ["east" in each.read_text() for each in (first, second)] == [True, False]
    first.unlink()
    assert written("west") == second
    with pytest.raises(Failure, match="which would be lost"):
        written("east", str(second))


@pytest.mark.parametrize(
    ("edit", "is_ours"),
    [
        (lambda held: held["contexts"][0]["context"].update(namespace="shop"), True),
        (lambda held: held["clusters"][0]["cluster"].pop("extensions"), True),
        (lambda held: held["clusters"][0].update(cluster={"server": "https://192.0.2.9:6443"}), False),
        (lambda held: held["users"].append({"name": "mine"}), False),
        (lambda held: held.update(clusters=7), False),
    ],
    ids=["a namespace", "as released", "another's, as released", "a login of the user's", "nonsense"],
)
def test_whose_a_kubeconfig_is(edit, is_ours):
    path = written("east")
    held = yaml.safe_load(path.read_text())
    edit(held)
    path.write_text(yaml.safe_dump(held))
    assert (written("east") == path) == is_ours


def test_a_secret_gets_its_mode_back():
    written("east").chmod(0o644)
    assert stat.S_IMODE(written("east").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("text", "servers", "is_ours"),
    [
        ("", [], True),
        ("# Written by capo.infra for the cluster c in east. Each run replaces this file.\n", [], True),
        ("# Written by capo.infra for the cluster c in west. Each run replaces this file.\n", [], False),
        (RELEASED_SSH_CONFIG, ["id-1"], True),
        (RELEASED_SSH_CONFIG, ["id-2"], False),
        (f"{RELEASED_SSH_CONFIG}\nHost work\n  IdentityFile ~/.ssh/work\n", ["id-1"], False),
        ("Host work\n  HostName work.example.org\n", ["id-1"], False),
    ],
)
def test_whose_an_ssh_config_is(tmp_path, text, servers, is_ours):
    (tmp_path / "config").write_text(text)
    assert (SshConfig("~/config", "c", "east", servers).obstacle() is None) == is_ours


@pytest.mark.parametrize(
    ("held", "is_ours"),
    [
        ({"format": 1, "name": "c", "playbook": "status"}, True),
        ({"format": 1, "name": "c", "location": "east"}, True),
        ({"format": 1, "name": "", "location": None}, True),
        ({"format": 1, "name": "c", "location": "west"}, False),
        ({"format": 1, "name": "d", "location": "east"}, False),
        ({"name": "c"}, False),
    ],
)
def test_whose_a_report_is(tmp_path, held, is_ours):
    (tmp_path / "report").write_text(json.dumps(held, indent=2))
    assert (against_reporting(tmp_path / "report", "c", "east") is None) == is_ours


@pytest.mark.parametrize("key", ["ssh-ed25519 AAAAC3Nz", f"ssh-rsa AAAA{'B' * 700}=="])
def test_a_host_key_is_stored_whole_and_reaches_ssh(key):
    metadata = key_metadata(key)
    assert max(map(len, metadata.values())) <= 255
    assert stored_key({"metadata": metadata | {"other": "x"}}) == key
    machine = {"id": "id-1", "name": "a", "role": None, "floating_ip": None, "private_ip": "192.0.2.1"}
    assert "StrictHostKeyChecking yes\n" in ssh_config([machine | {"host_key": key}])
    assert f"KnownHostsCommand /bin/echo id-1 {key}\n" in ssh_config([machine | {"host_key": key}])
    assert "KnownHostsCommand" not in ssh_config([machine | {"host_key": f"{key}\n  ProxyCommand x"}])
