"""An operator whose machines are real guests, with an SSH key and a home folder of their own."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from labcloud.client import Project
from labcloud.guests.link import why_not

from support.driver import Operator, environment
from support.runs import eventually
from support.scratch import scratch_folder

STOCK = {"image": "debian-12", "flavor": "m1.small"}
KUBE = {"image": "debian-12-kube-1.34", "flavor": "m1.medium"}


def greeting(address, port, source="127.0.0.1"):
    """What a floating IP first says to a loopback client."""
    try:
        with socket.create_connection((address, port), timeout=20, source_address=(source, 0)) as connection:
            return connection.recv(100).decode()
    except ConnectionError:
        return ""


class Desk:
    """An empty home folder. ssh ignores $HOME, so a wrapper points it here."""

    def __init__(self):
        self.home = scratch_folder()
        for folder in (".ssh", "bin"):
            (self.home / folder).mkdir()
        self.known_hosts = self.home / ".ssh/known_hosts"
        self.settings = f"Host *\n  UserKnownHostsFile {self.known_hosts}\n  BatchMode yes\n"
        (self.home / ".ssh/config").write_text(self.settings)
        wrapper = self.home / "bin/ssh"
        wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {self.home}/.ssh/config "$@"\n')
        wrapper.chmod(0o755)
        self.env = {"HOME": str(self.home), "PATH": f"{self.home}/bin:{os.environ['PATH']}", "SSH_AUTH_SOCK": ""}

    def write(self, name, data):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(json.dumps(data))
        return self.home / name


class Site(Operator):
    def __init__(self):
        super().__init__(Project.create())
        self.desk = Desk()
        self.key = self.desk.home / "the user's key"  # where ssh would not look by itself
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key], check=True)
        self.public_key = Path(f"{self.key}.pub").read_text().strip()
        self.machines, self.seen = {}, {}

    def look(self):
        """Reads the project's one cluster, and waits until each running machine has booted."""
        (cluster,) = self.info()["clusters"]
        self.machines, self.seen = {each["name"]: each for each in cluster["machines"]}, cluster
        own = f'Host *\n  User debian\n  IdentityFile "{self.key}"\n  UserKnownHostsFile /dev/null\n'
        own += "  LogLevel ERROR\n  ConnectTimeout 10\n"
        (self.desk.home / "tester.conf").write_text(f"{cluster['ssh_config']}\n{own}")
        for name in (name for name, each in self.machines.items() if each["status"] == "ACTIVE"):
            eventually(lambda name=name: self.sh(name, "cloud-init status --wait"))

    def address(self, name):
        return self.machines[name]["private_ip"]

    def try_sh(self, name, script, text=None):
        command = ["ssh", "-F", self.desk.home / "tester.conf", name, f"sudo bash -ec {shlex.quote(script)}"]
        return subprocess.run(command, input=text or "", capture_output=True, text=True, timeout=300)

    def sh(self, name, script, text=None):
        """Runs a script as root on a machine, past the collection. Returns what it prints."""
        done = self.try_sh(name, script, text)
        assert done.returncode == 0, f"{name}: {script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def ssh_with(self, config, name, command):
        """As the user would, whose shell knows the cloud."""
        own = self.desk.home / "users.conf"
        own.write_text(f"{config.read_text()}\n{self.desk.settings}")
        ssh = [shutil.which("ssh", path=os.defpath), "-F", own, name, command]
        done = subprocess.run(ssh, env=environment(self.project) | self.desk.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def ansible(self, program, *arguments, env=None):
        done = subprocess.run(
            [Path(sys.executable).with_name(program), *arguments],
            cwd=self.desk.home,
            env=environment(self.project) | self.desk.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert "DEPRECATION" not in done.stdout, done.stdout
        return done


@contextmanager
def site_with_guests(kind=Site):
    if reason := why_not():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the sandbox runs no guests here, since {reason}")
    site = kind()
    try:
        yield site
    finally:
        site.project.purge()  # guests cost CPU and memory for as long as they run
