"""The backup archive: its format, and that no damage goes unnoticed."""

import base64
import hashlib
import io
import json
import random
import stat
import tarfile
from dataclasses import replace

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.archive import (
    Backup,
    read_archive,
    why_not_replaceable,
    write_archive,
)
from support.memory_cluster import contents_of

SNAPSHOT, KEY = bytes(16) + bytes.fromhex("edda0ced") + random.Random(0).randbytes(3000), b"hush\xff\r\n"
CHECKSUM = hashlib.sha256(SNAPSHOT).hexdigest()
FILES = {"/etc/kubernetes/pki/ca.key": [base64.b64encode(KEY).decode(), 0o600]}
BACKUP = Backup("c", "0123abcd", "1.34.3", "10.244.0.0/16", "10.96.0.0/12", "2026-01-02T03:04:05+00:00", 7, "")
FORMAT_1 = {
    "format": 1,
    "cluster": "c",
    "identity": "0123abcd",
    "version": "1.34.3",
    "pod_cidr": "10.244.0.0/16",
    "service_cidr": "10.96.0.0/12",
    "created": "2026-01-02T03:04:05+00:00",
    "revision": 7,
    "handover": "",
    "sha256": {"files/etc/kubernetes/pki/ca.key": hashlib.sha256(KEY).hexdigest(), "etcd.db": CHECKSUM},
}
MEMBERS = {"files/etc/kubernetes/pki/ca.key": KEY, "etcd.db": SNAPSHOT}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "new folder/é.tgz"
    write_archive(path, contents_of(BACKUP, FILES, SNAPSHOT))
    return path


def pack(path, contents, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, data in {"backup.json": json.dumps(contents).encode(), **members}.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o600
            archive.addfile(member, io.BytesIO(data))


def test_format_1_is_written(path):
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with tarfile.open(path) as archive:
        assert archive.getnames() == ["backup.json", *MEMBERS]
        assert json.load(archive.extractfile("backup.json")) == FORMAT_1 | {"settings": []}
        assert {name: archive.extractfile(name).read() for name in MEMBERS} == MEMBERS


def test_format_1_is_read_also_with_keys_of_a_later_release(path):
    pack(path, FORMAT_1 | {"later": True}, MEMBERS)
    archive = read_archive(path)
    assert (archive.backup, archive.files, b"".join(archive.snapshot())) == (BACKUP, FILES, SNAPSHOT)


@pytest.mark.parametrize(
    ("contents", "members", "message"),
    [
        (FORMAT_1 | {"format": 2}, MEMBERS, "has the format 2"),
        ([], MEMBERS, "does not start with a valid backup.json"),
        (FORMAT_1 | {"created": "today"}, MEMBERS, "does not start with a valid backup.json"),
        (FORMAT_1, MEMBERS | {"etcd.db": SNAPSHOT[:-1]}, "etcd.db is missing or does not match"),
        (FORMAT_1, MEMBERS | {"etcd.db": b"other"}, "etcd.db is no database of etcd"),
        (FORMAT_1 | {"sha256": {}}, {}, "etcd.db is missing"),
        (FORMAT_1, {"etcd.db": SNAPSHOT}, "ca.key is missing"),
        (FORMAT_1, MEMBERS | {"files/added": b""}, "files/added is missing or does not match"),
        (FORMAT_1, MEMBERS | {"files/../x": b""}, "has no place in a backup"),
    ],
)
def test_a_faulty_archive_is_refused(path, contents, members, message):
    pack(path, contents, members)
    with pytest.raises(ValueError, match=message):
        read_archive(path)


@pytest.mark.parametrize("seed", range(60))
def test_a_cut_or_a_flipped_bit_is_noticed(path, seed):
    chance, data = random.Random(seed), bytearray(path.read_bytes())
    place = chance.choice([chance.randrange(40, len(data) - 9), len(data) - chance.randint(1, 8)])  # past gzip's header
    data[place] ^= 1 << chance.randrange(8)
    path.write_bytes(data[:place] if seed % 2 else data)
    with pytest.raises(ValueError, match="is damaged") as raised:
        read_archive(path)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(("arrived", "message"), [(SNAPSHOT[::-1], "its checksum"), (SNAPSHOT[:-1], "end of data")])
def test_a_snapshot_that_arrives_damaged_leaves_the_old_backup(path, arrived, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        write_archive(path, replace(contents_of(BACKUP, FILES, SNAPSHOT), snapshot=[arrived]))
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_only_this_clusters_own_backup_is_overwritten(path):
    assert why_not_replaceable(path, "c", "0123abcd") is None
    assert why_not_replaceable(path.parent / "a/b", "c", "0123abcd") is None
    assert "another cluster" in why_not_replaceable(path, "c", "later")
    assert "cannot be written" in why_not_replaceable(path.parent, "c", "0123abcd")
    path.write_text("$ANSIBLE_VAULT;1.1;AES256")
    assert "still encrypted, or no backup. It would be lost" in why_not_replaceable(path, "c", "0123abcd")


def test_each_earlier_backup_is_kept(path):
    for revision in (8, 9):
        write_archive(path, contents_of(replace(BACKUP, revision=revision), FILES, SNAPSHOT))
    assert {each.name: read_archive(each).backup.revision for each in path.parent.iterdir()} == {
        "é-20260102T030405Z.tgz": 7,
        "é-20260102T030405Z-1.tgz": 8,
        "é.tgz": 9,
    }
