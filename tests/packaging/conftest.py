"""The built collection, and the tools that judge it. They have an environment of their own: see requirements.in."""

import os
import subprocess

import pytest
from support.manual import ROOT, TOOLS, install_tools


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs a tool in a scratch directory, expects success, and returns the output."""
    install_tools()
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
