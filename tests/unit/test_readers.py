"""Each reader refuses what is just past its limit and takes ten times the usual, in 1 GB and 10 s of CPU."""

import gzip
import hashlib
import json
import multiprocessing
import resource
import shutil
import tarfile
from pathlib import Path

import pytest
from ansible_collections.capo.infra.plugins.module_utils._apply.engine import Host
from ansible_collections.capo.infra.plugins.module_utils._jobs.call import call
from ansible_collections.capo.infra.plugins.module_utils._jobs.plan import PLAN
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.addons.charts import digest_of
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.addons.sources import read_manifests
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.archive import read_archive
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeconfig import Kubeconfig
from ansible_collections.capo.infra.plugins.module_utils._spec.addons import HelmSpec
from ansible_collections.capo.infra.plugins.plugin_utils._own_files import SshConfig, against_reporting
from support.memory_cluster import SNAPSHOT

MIB = 2**20
OBJECT = "apiVersion: v1\nkind: ConfigMap\n"
CONTENTS = dict.fromkeys(("cluster", "identity", "version", "pod_cidr", "service_cidr", "revision", "handover"), "")
CONTENTS |= {"format": 1, "created": "2026-01-02"}


def bounded(work):
    """The text of its refusal, or None."""

    def child(answers):
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 800 * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        try:
            work()
        except ValueError as error:
            answers.put(str(error))
        else:
            answers.put(None)

    context = multiprocessing.get_context("fork")
    process = context.Process(target=child, args=(answers := context.SimpleQueue(),))
    process.start()
    process.join()
    assert process.exitcode == 0
    return answers.get()


def matches(refusal, expected):
    return refusal is None if expected is None else expected in (refusal or "")


def nested(depth):
    return "[" * depth + "]" * depth


MANIFESTS = {
    "ten times the usual": ("a.yaml", lambda: (f"---\n{OBJECT}data:\n" + f"  a: {'text ' * 12}\n" * 1000) * 300, None),
    "at the size": ("a.yaml", lambda: OBJECT + "#" * (50 * MIB - len(OBJECT)), None),
    "past the size": (
        "a.yaml",
        lambda: OBJECT + "#" * (50 * MIB - len(OBJECT) + 1),
        "a.yaml, the add-on is larger than 50",
    ),
    "past the values": ("a.yaml", lambda: f"{OBJECT}a: [{'1,' * 999_994}]", "a.yaml holds more than 1000000 values"),
    "10 MB of tiny items": ("a.yaml", lambda: f"{OBJECT}a:\n" + "- 1\n" * 2_500_000, "a.yaml holds more than"),
    "50 MB of them in JSON": ("a.json", lambda: f"[{'{},' * 16_000_000}1]", "a.json holds more than 1000000 values"),
    "at the depth": ("a.yaml", lambda: f"{OBJECT}a: {nested(63)}", None),
    "past the depth": ("a.yaml", lambda: f"{OBJECT}a: {nested(64)}", "a.yaml is nested more than 64 levels"),
    "deep JSON": ("a.json", lambda: nested(1_000_000), "a.json is nested more than 64 levels"),
    "a JSON text with no end": ("a.json", lambda: '"\\' * 5_000_000, "a.json is not JSON"),
}


@pytest.mark.parametrize(("name", "text", "expected"), MANIFESTS.values(), ids=MANIFESTS)
def test_a_manifest(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text())
    assert matches(bounded(lambda: read_manifests([str(tmp_path / name)])), expected)


def test_a_folder_of_manifests_and_a_chart(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", str)
    chart, folder = (lambda: digest_of(HelmSpec(str(tmp_path)))), lambda: read_manifests([str(tmp_path)])
    for name in ("Chart", *range(9_999)):
        (tmp_path / f"{name}.yaml").write_text(OBJECT)
    assert (bounded(chart), bounded(folder)) == (None, None)
    (tmp_path / "0.yaml").write_text("#" * 50 * MIB)
    assert "larger than 50 MiB" in bounded(chart)
    (tmp_path / "more.yaml").touch()
    assert [matches(bounded(each), "more than 10000 files") for each in (chart, folder)] == [True, True]


def header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def member(name, data):
    return header(name, len(data)) + data + bytes(-len(data) % 512)


def start(**members):
    sums = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    contents = member("backup.json", json.dumps(CONTENTS | {"sha256": sums}).encode())
    return contents + b"".join(member(name, data) for name, data in members.items())


# Each is followed by 7 GB of zeros, which take 7 MB.
ARCHIVES = {
    "nothing else": (lambda: b"", "no backup"),
    "a whole backup": (lambda: start(**{"etcd.db": SNAPSHOT}), "damaged"),
    "a long name": (lambda: header("a", 2**32, tarfile.GNUTYPE_LONGNAME), "damaged"),
    "large contents": (lambda: header("backup.json", 4 * MIB + 1), "more than 4 MiB in backup.json"),
    "deep contents": (lambda: member("backup.json", nested(100_000).encode()), "valid backup.json"),
    "large files": (lambda: start(**{"files/a": b"a"}) + header("files/b", 50 * MIB), "more than 50 MiB in files"),
    "many files": (lambda: start() + header("files/a", 0) * 10_000, "more than 10000 files"),
    "a large snapshot": (lambda: start() + header("etcd.db", 2**34 + 1), "more than 16384 MiB in etcd.db"),
    "a snapshot of zeros": (lambda: start() + header("etcd.db", 2**32), "no database of etcd"),
}


@pytest.fixture(scope="module")
def zeros():
    return gzip.compress(bytes(16 * MIB)) * 440


@pytest.mark.parametrize(("data", "expected"), ARCHIVES.values(), ids=ARCHIVES)
def test_an_archive(tmp_path, zeros, data, expected):
    (tmp_path / "a.tgz").write_bytes(gzip.compress(data()) + zeros)
    assert matches(bounded(lambda: read_archive(tmp_path / "a.tgz")), expected)


def test_an_archive_of_ten_times_the_usual_size(tmp_path):
    files = {f"files/{number}": bytes(50_000) for number in range(150)}
    (tmp_path / "a.tgz").write_bytes(
        gzip.compress(start(**files, **{"etcd.db": SNAPSHOT + bytes(200 * MIB)}) + bytes(1024), 1)
    )
    assert bounded(lambda: read_archive(tmp_path / "a.tgz")) is None


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (lambda: json.loads(nested(59)), None),
        (lambda: json.loads(nested(60)), "kubernetes: is nested more than 64 levels deep"),
        (lambda: [1] * 100_000, None),
        (lambda: [[1] * 1000] * 1000, "kubernetes: holds more than 1000000 values"),
    ],
)
def test_a_variable(values, expected):
    def read():
        kubernetes = {"addons": [{"name": "a", "helm": {"chart": "a", "values": {"a": values()}}}]}
        refusal = call(PLAN, {"kubernetes": kubernetes, "interface": "none"}, Host())["msg"]
        if not refusal.startswith("interface"):
            raise ValueError(refusal)

    assert matches(bounded(read), expected)


def test_a_file_in_the_place_of_one_of_ours_is_not_read_to_its_end(tmp_path):
    with (tmp_path / "a").open("w") as file:
        file.write("[" * 5 * MIB)
        file.truncate(2**32)

    def read():
        path = str(tmp_path / "a")
        raise ValueError(
            Kubeconfig("c", "", [], path).obstacle(),
            SshConfig(path, "c").obstacle(),
            against_reporting(tmp_path / "a", "c"),
        )

    assert bounded(read).count("which would be lost") == 3
