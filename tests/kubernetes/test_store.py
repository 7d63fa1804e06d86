"""Backups through the real rclone and age, in a real S3 server and in a folder."""

import os
import random
import re
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.archive import Backup
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.store.rclone import Objects
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.store.store import Store
from ansible_collections.capo.infra.plugins.module_utils._spec.backups import BackupsSpec
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems
from support.memory_cluster import SNAPSHOT, contents_of
from support.stores import CREDENTIALS, age_key, s3_store, unused_port

from .control_plane import BIN

START = datetime(2026, 1, 1, tzinfo=UTC)
DATABASE = SNAPSHOT + b"a Secret in clear" + random.Random(0).randbytes(6 * 2**20)  # more than one part of an upload


@pytest.fixture
def s3(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    with s3_store(tmp_path) as store:
        yield store


def store_for(backups):
    fields = Fields(backups, "backups", BackupsSpec.options(), Problems())
    spec = BackupsSpec.read(fields)
    fields.problems.raise_any()
    return Store("c", spec, None)


def write(store, hours=0, identity="0123abcd", database=DATABASE):
    backup = Backup("c", identity, "1.34.3", "", "", (START + timedelta(hours=hours)).isoformat(), 1, "")
    return store.write(contents_of(backup, {}, database))


def failure(work):
    with pytest.raises(ValueError) as raised:
        work()
    assert CREDENTIALS["secret_key"] not in str(raised.value)
    assert "AGE-SECRET" not in str(raised.value)
    return str(raised.value)


def test_the_manuals_own_commands_open_what_is_stored(s3):
    name = write(store_for(s3.backups)).name
    assert sorted(each.name for each in s3.objects.iterdir()) == [
        "c-20260101T000000Z-0123abcd.tar.gz.age",
        f"{name}.sha256",
    ]
    assert b"in clear" not in (s3.objects / name).read_bytes()
    script = f"sha256sum --check --quiet {name}.sha256; age -d -i '{s3.key}' {name} | tar xzO etcd.db"
    assert subprocess.run(["sh", "-ec", script], cwd=s3.objects, check=True, capture_output=True).stdout == DATABASE


@pytest.mark.parametrize("encrypted", [True, False])
def test_a_folder_is_made_and_is_its_owners_alone(s3, tmp_path, encrypted):
    folder = tmp_path / "new: é/backups"
    store = store_for({"destination": str(folder), "recipients": s3.backups["recipients"] * encrypted})
    assert store.backups() == []
    name = write(store).name
    assert (name.endswith(".age"), (folder / name).stat().st_mode & 0o777) == (encrypted, 0o600)
    assert b"".join(store.read("latest", "0123abcd", str(s3.key)).snapshot()) == DATABASE


def test_the_login_may_come_from_the_usual_variables(s3, monkeypatch):
    given = dict(s3.backups)
    monkeypatch.setenv("AWS_ENDPOINT_URL", given.pop("endpoint"))
    for name, text in zip(
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), given.pop("credentials").values(), strict=True
    ):
        monkeypatch.setenv(name, text)
    assert [write(store_for(given), database=SNAPSHOT)] == store_for(s3.backups).backups()


def test_each_fault_in_reading_is_named(s3, tmp_path):
    store, key = store_for(s3.backups), s3.key.read_text()
    name = write(store).name

    def reading(key_file=s3.key, wanted="latest"):
        return store.read(wanted, "0123abcd", key_file and str(key_file))

    age_key(tmp_path / "other")
    assert "holds the wrong key" in failure(lambda: reading(tmp_path / "other"))
    assert "backup_identity_file is required" in failure(lambda: reading(None))
    assert "names no file" in failure(lambda: reading(key.splitlines()[-1]))
    assert f"holds no c.age. Its newest of this cluster are: {name}" in failure(lambda: reading(wanted="c.age"))
    s3.key.write_text(key[:-9])
    assert "holds no key that age can use" in failure(reading)
    s3.key.write_bytes(b"\xef\xbb\xbf\r\n" + key.replace("\n", " \r\n").encode())
    assert reading().backup.cluster == "c"
    whole = (s3.objects / name).read_bytes()
    for length in (len(whole) - 1, 2**16, 50):
        (s3.objects / name).write_bytes(whole[:length])
        assert f"{name} is cut off or damaged" in failure(reading)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"endpoint": f"http://127.0.0.1:{unused_port()}"}, "connection refused"),
        ({"destination": "s3://bukcet/prod"}, "no bucket bukcet"),
        ({"credentials": CREDENTIALS | {"secret_key": "wrong"}}, "StatusCode: 403"),
        ({"recipients": ["age1" + "q" * 58]}, "backups.recipients"),
    ],
)
def test_a_write_that_fails_names_the_cause_and_leaves_nothing(s3, changes, said):
    assert said in failure(lambda: write(store_for(s3.backups | changes)))
    assert [each for each in s3.objects.parent.parent.rglob("*") if each.is_file()] == []


def test_a_store_that_goes_down_in_mid_write_is_named(s3):
    def pieces():
        s3.server.kill()
        yield from [DATABASE] * 8

    backup, whole = Backup("c", "0123abcd", "1.34.3", "", "", START.isoformat(), 1, ""), DATABASE * 8
    contents = replace(contents_of(backup, {}, whole), snapshot=pieces())
    assert re.match("Writing .* failed: .*connection refused", failure(lambda: store_for(s3.backups).write(contents)))


def test_what_reads_back_otherwise_never_counts_as_good(s3, monkeypatch):
    reading = Objects.reading

    def spoiling(objects, name):
        (s3.objects / name).write_bytes(b"less")
        return reading(objects, name)

    monkeypatch.setattr(Objects, "reading", spoiling)
    assert "reads back otherwise" in failure(lambda: write(store_for(s3.backups)))
    assert store_for(s3.backups).backups() == []


def test_thinning_removes_only_this_clusters_own(s3):
    store = store_for(s3.backups | {"keep": {"last": 1, "daily": 2}})
    earlier = write(store, identity="ffffffff", database=SNAPSHOT)
    written = [write(store, hours, database=SNAPSHOT) for hours in (1, 25, 26, 49, 50)]
    strangers = [
        "notes.txt",
        f"{written[0].name}.copy",
        written[0].name.replace("c-", "c-2-"),
        f"old/{written[0].name}",
    ]
    (s3.objects / "old").mkdir()
    for name in strangers:
        (s3.objects / name).write_text("kept")
    store.thin(written[-1])
    kept = [name for each in (earlier, written[2], written[4]) for name in (each.name, f"{each.name}.sha256")]
    assert {str(each.relative_to(s3.objects)) for each in s3.objects.rglob("*") if each.is_file()} == {
        *kept,
        *strangers,
    }
