"""The parts of the node's program that only read and write text."""

import os
import time
import tomllib

import pytest
from ansible_collections.capo.infra.plugins.module_utils._node import diagnosis, kubelet, packages, proxy, toml_lines

TABLE = ("plugins", "io.containerd.grpc.v1.cri", "registry")
OWN = "# mine\nversion = 2\n[plugins.'io.containerd.grpc.v1.cri'.cni]  # too\nbin_dir = '/a'\n"


@pytest.mark.parametrize(
    "more",
    [
        "",
        '  [ plugins."io.containerd.grpc.v1.cri".registry ]\r\n    config_path = ""\r\n',
        '[plugins."io.containerd.grpc.v1.cri".registry.headers]\na = [\n  "b",\n]',
    ],
)
def test_one_value_of_containerds_file_is_set_and_all_else_stays(more):
    text = toml_lines.with_value(OWN + more, TABLE, "config_path", "/b")
    expected = tomllib.loads(OWN + more)
    expected["plugins"][TABLE[1]].setdefault("registry", {})["config_path"] = "/b"
    assert (tomllib.loads(text), text.startswith(OWN)) == (expected, True)
    assert (toml_lines.value_of(text, TABLE, "config_path"), toml_lines.value_of(text, (), "version")) == ("/b", "2")

    login = (*TABLE, "configs", "[fd00::1]:5000", "auth")
    assert toml_lines.without_table(toml_lines.with_value(text, login, "auth", "a"), login) == text


@pytest.mark.parametrize(
    ("given", "left"),
    [
        ('KUBELET_EXTRA_ARGS="--pod-infra-container-image=registry.k8s.io/pause:3.10"', []),
        ("KUBELET_EXTRA_ARGS=--v=2 --pod-infra-container-image a/pause:3 --b=c\n", ["--v=2", "--b=c"]),
        ("#KUBELET_EXTRA_ARGS=--a\nKUBELET_EXTRA_ARGS='--pod-infra-container-image=a \\\n  --b'\n", ["--b"]),
    ],
)
def test_the_flag_that_kills_the_kubelet_goes_from_1_35_on(tmp_path, monkeypatch, given, left):
    file = tmp_path / "kubelet"
    file.write_text(given)
    monkeypatch.setattr(kubelet, "IMAGE_FLAGS", str(file))
    kubelet.drop_removed_flags("1.34.3")
    assert (file.read_text(), kubelet.image_flags("1.35.0")) == (given, left)
    kubelet.drop_removed_flags("1.35.0")
    assert kubelet.image_flags("1.34.3") == left


@pytest.mark.parametrize(
    ("running", "installed", "is_newer"),
    [
        ("6.1.0-9-cloud-amd64", ["6.1.0-9-cloud-amd64", "6.1.0-10-cloud-amd64"], True),
        ("6.8.0-45-generic", ["6.8.0-9-generic", "6.8.0-45-generic"], False),
        ("6.12.43+deb13-cloud-amd64", ["6.12.48+deb13-cloud-amd64"], True),
        ("6.8.0-45-generic", [], False),
    ],
)
def test_a_newer_kernel_needs_a_reboot(running, installed, is_newer):
    assert bool(packages.newer_kernel(running, installed)) == is_newer


def test_what_passes_the_proxy_by():
    hosts = ("a.test", "b.a.test", "ba.test", "10.1.2.3", "11.1.2.3")
    assert [each for each in hosts if proxy.is_direct(each, ["a.test", "10.0.0.0/8"])] == [
        "a.test",
        "b.a.test",
        "10.1.2.3",
    ]


CRASH, START = 'E0101 run.go:72] "command failed" err="no mode RABC"', "I0101 options.go:249] starting"


@pytest.mark.parametrize(
    ("logs", "runs", "said"),
    [
        ({"a/1": (9, CRASH), "a/2": (1, CRASH)}, False, CRASH),
        ({"a/2": (9, CRASH), "a/3": (0, START)}, True, CRASH),  # the kubelet has just started it again
        ({"a/2": (9, CRASH), "a/3": (0, "")}, False, CRASH),
        ({"a/2": (9, CRASH), "a/3": (0, "")}, True, CRASH),
        ({"a/0": (9, START)}, False, START),
        ({"a/0": (9, START), "a/1": (0, START)}, True, None),
        ({"a/0": (9000, CRASH), "a/1": (0, START)}, True, None),
        ({"a/0": (9, CRASH), "b/0": (0, START)}, True, None),  # that pod had other settings
        ({}, False, None),
    ],
)
def test_a_component_that_keeps_crashing_is_quoted_at_any_moment(tmp_path, monkeypatch, logs, runs, said):
    for name, (age, text) in logs.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text and f"2026-01-01T00:00:00Z stderr F {text}\n")
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    monkeypatch.setattr(diagnosis, "logs_of", lambda component: list(tmp_path.glob("*/*")))
    monkeypatch.setattr(diagnosis, "running", lambda component: runs)
    monkeypatch.setattr(diagnosis, "COMPONENTS", ["kube-apiserver"])
    assert diagnosis.last_ends() == ([f"kube-apiserver ended with: {said}"] if said else [])
