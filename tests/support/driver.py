"""Runs the collection as a member of one sandbox project: modules in-process, playbooks for real."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from ansible_collections.capo.infra.plugins.module_utils._apply.engine import Host
from ansible_collections.capo.infra.plugins.module_utils._jobs import (
    adopt,
    cluster,
    info,
    kubernetes,
    lease,
    machines,
    plan,
    rehearsal,
)
from ansible_collections.capo.infra.plugins.module_utils._jobs.call import call

from support.scratch import scratch_folder

ROOT = Path(__file__).resolve().parents[2]
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPWWe0grCP0vitYcFWX4W9Xdv3g48nP+bDDwGDJs8DjH tests"
SMALL = {"image": "ubuntu-24.04", "flavor": "m1.small"}
MODULES = {
    "instance": machines.INSTANCE,
    "pool": machines.POOL,
    "bastion": machines.BASTION_MODULE,
    "cluster": cluster.CLUSTER,
    "kubernetes": kubernetes.KUBERNETES,
    "lease": lease.LEASE,
    "plan": plan.PLAN,
    "rehearsal": rehearsal.REHEARSAL,
    "info": info.INFO,
    "adopt": adopt.ADOPT,
}


def environment(project):
    """What Ansible runs in."""
    return {name: value for name, value in os.environ.items() if not name.startswith("OS_")} | {
        "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".work/collections"),
        "ANSIBLE_LOCALHOST_WARNING": "false",
        "ANSIBLE_INVENTORY_UNPARSED_WARNING": "false",
        "ANSIBLE_NOCOLOR": "true",
        "OS_CLIENT_CONFIG_FILE": str(project.clouds_file),
    }


class Operator:
    """`op.instance(name=...)` and its like call a module and expect success; `op.refused(...)` expects a refusal."""

    def __init__(self, project):
        self.project = project
        self.sdk = project.sdk
        self.connection = {"cloud": {"auth": project.auth}}
        self.host = {}

    def __getattr__(self, module):
        if module not in MODULES:
            raise AttributeError(module)

        def succeed(**arguments):
            result = self.call(module, **arguments)
            assert not result.get("failed"), result["msg"]
            return result

        return succeed

    def call(self, module, check_mode=False, **arguments):
        host = Host(check_mode=check_mode, **self.host)
        return call(
            MODULES[module],
            {**self.connection, "timeout": 300, **arguments} if module != "info" else {**self.connection, **arguments},
            host,
        )

    def fails(self, module, **arguments):
        """Returns the message."""
        result = self.call(module, **arguments)
        assert result.get("failed"), f"it succeeded: {result.get('events')}"
        return result["msg"]

    def refused(self, module, **arguments):
        """Fails with no write sent. Returns the message."""
        self.project.requests()
        message = self.fails(module, **arguments)
        assert self.project.writes() == [], message
        return message

    def unchanged(self, module, **arguments):
        """Succeeds with no write sent. Returns the result."""
        self.project.requests()
        result = getattr(self, module)(**arguments)
        assert [(each["method"], each["path"]) for each in self.project.writes()] == [], result.get("events")
        assert not result["changed"]
        return result

    def held(self, kind):
        """What the cloud holds of one kind, by name. Fails on a duplicate."""
        records = self.project.census(kind).get(kind, [])
        if kind == "ports":
            records = [port for port in records if not port["device_owner"].startswith("network:")]
        by_name = {record.get("name") or record["id"]: record for record in records}
        assert len(by_name) == len(records), f"duplicate {kind}: {sorted(record['name'] for record in records)}"
        return by_name

    def network(self, name="own", cidr="10.9.0.0/24", routed=False, **options):
        """A network made by hand. Returns it and its subnet."""
        network = self.sdk.network.create_network(name=name, **options)
        family = 6 if ":" in cidr else 4
        subnet = self.sdk.network.create_subnet(name=name, network_id=network.id, cidr=cidr, ip_version=family)
        if routed:
            gateway = {"network_id": self.sdk.network.find_network("public").id}
            router = self.sdk.network.create_router(name=name, external_gateway_info=gateway)
            self.sdk.network.add_interface_to_router(router, subnet=subnet.id)
        return network, subnet

    def server_by_hand(self, name, network, **options):
        image, flavor = self.sdk.image.find_image(SMALL["image"]), self.sdk.compute.find_flavor(SMALL["flavor"])
        server = self.sdk.compute.create_server(
            name=name, image_id=image.id, flavor_id=flavor.id, networks=[{"uuid": network.id}], **options
        )
        return self.sdk.compute.wait_for_server(server, interval=0.3)

    def delete_by_hand(self, server_id):
        server = self.sdk.compute.get_server(server_id)
        self.sdk.compute.delete_server(server)
        self.sdk.compute.wait_for_delete(server, interval=0.3)

    def stop_by_hand(self, server_id):
        server = self.sdk.compute.get_server(server_id)
        self.sdk.compute.stop_server(server)
        self.sdk.compute.wait_for_server(server, status="SHUTOFF", interval=0.3)

    def deleted_servers(self):
        """The ids of those that the collection has deleted since the request log was last read, in order."""
        deletes = (each["path"] for each in self.project.writes() if each["method"] == "DELETE")
        return [found[1] for path in deletes if (found := re.fullmatch("/v2.1/servers/([^/]+)", path))]

    def start_playbook(self, playbook, variables=None, *flags, env=None):
        """`playbook` is a short name of ours, a path, or a list of tasks. Returns the process."""
        directory = scratch_folder()
        if isinstance(playbook, list):
            play = {"hosts": "localhost", "gather_facts": False, "tasks": playbook}
            playbook = directory / "play.yml"
            playbook.write_text(json.dumps([play]))
        elif isinstance(playbook, str):
            playbook = f"capo.infra.{playbook}"
        (directory / "vars.json").write_text(json.dumps(variables or {}))
        env = environment(self.project) | {"HOME": str(directory)} | (env or {})
        command = [Path(sys.executable).with_name("ansible-playbook"), playbook, "-e", "@vars.json", *flags]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, cwd=directory, env=env, text=True, start_new_session=True, **streams)
        process.directory = directory
        return process

    def playbook(self, playbook, variables=None, *flags, fails=False, env=None):
        """Returns the output."""
        process = self.start_playbook(playbook, variables, *flags, env=env)
        output = process.communicate(timeout=900)[0]
        assert bool(process.returncode) == fails, output
        assert "Traceback" not in output, output
        assert "DEPRECATION" not in output, output
        return output


def changed_count(output):
    return int(re.search(r"changed=(\d+)", output.rpartition("PLAY RECAP")[2])[1])
