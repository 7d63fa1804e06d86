"""The built collection, and the tools that judge it. They have an environment of their own: see requirements.in."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TOOLS = ROOT / ".work/packaging"


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs a tool in a scratch directory, expects success, and returns the output."""
    uv = Path(sys.executable).with_name("uv")
    if not (TOOLS / "bin/python").exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, TOOLS], check=True)
    subprocess.run([uv, "pip", "sync", "--quiet", "--python", TOOLS, HERE / "requirements.txt"], check=True)
    scratch = tmp_path_factory.mktemp("tools")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    environment |= {"PATH": f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}", "HOME": str(scratch)}

    def run(*command):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=scratch, env=environment, text=True, timeout=600, **streams)
        assert done.returncode == 0, done.stdout
        return done.stdout

    return run


@pytest.fixture(scope="session")
def tarball(run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("built")
    run("ansible-galaxy", "collection", "build", ROOT, "--output-path", directory)
    return next(directory.glob("capo-infra-*.tar.gz"))
