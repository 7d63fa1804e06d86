"""Earlier releases, unpacked from git, for tests to run beside today's code."""

import io
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASES = {"0.1.0": "4aa310f", "0.2.0.dev1": "ebc2028"}
LATEST = max(RELEASES)


def collections_path(version):
    """A value for ANSIBLE_COLLECTIONS_PATH that holds only this release."""
    target = ROOT / ".work/releases" / version
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=target.parent))
        command = ["git", "archive", RELEASES[version], "galaxy.yml", "meta", "playbooks", "plugins", "roles"]
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(scratch / "ansible_collections/capo/infra", filter="data")
        try:
            scratch.rename(target)
        except OSError:  # another test process was faster
            shutil.rmtree(scratch)
    return target


def released(version):
    """The environment in which Ansible runs that release."""
    return {"ANSIBLE_COLLECTIONS_PATH": str(collections_path(version))}
