"""The option reference in docs/reference, which antsibull-docs writes from the plugins' own documentation."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".work/packaging"


def install_tools():
    uv = Path(sys.executable).with_name("uv")
    if not (TOOLS / "bin/python").exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, TOOLS], check=True)
    requirements = ROOT / "tests/packaging/requirements.txt"
    subprocess.run([uv, "pip", "sync", "--quiet", "--python", TOOLS, requirements], check=True)


def pages():
    """Each page's text, by its file's name."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".work/collections")}
        options = ["--use-current", "--squash-hierarchy", "--fail-on-error", "--no-add-antsibull-docs-version"]
        command = ["antsibull-docs", "collection", *options, "--output-format=simplified-rst", "--dest-dir", folder]
        subprocess.run([*command, "capo.infra"], env=environment, stdin=subprocess.DEVNULL, check=True)
        return {each.name: each.read_text() for each in Path(folder).glob("*.rst")}


if __name__ == "__main__":
    install_tools()
    for old in ROOT.glob("docs/reference/*"):
        old.unlink()
    for name, text in pages().items():
        (ROOT / "docs/reference" / name).write_text(text)
