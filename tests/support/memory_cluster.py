"""A Kubernetes that we installed, on the cloud in memory. What it shows of itself is up to the test."""

import hashlib
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from ansible_collections.capo.infra.plugins.module_utils._jobs import observe as job
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.archive import Backup, Contents, write_archive
from ansible_collections.capo.infra.plugins.module_utils._model.hardening import OF_A_NEW_CLUSTER
from ansible_collections.capo.infra.plugins.module_utils._model.host_settings import (
    OWN_FILES,
    OWN_FILES_VERSION,
    note_of,
)
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Note, parse_mark
from ansible_collections.capo.infra.plugins.module_utils._model.observation import MachineFacts, NodeState, Observation
from ansible_collections.capo.infra.plugins.module_utils._spec.kubernetes import KubernetesSpec
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for

from support.driver import SMALL
from support.observations import etcd_of
from support.runs import ROLL, build, ids

NOW = datetime.now(UTC)
SNAPSHOT = bytes(16) + bytes.fromhex("edda0ced")  # how a database of etcd starts
HARDENED = KubernetesSpec().hardening_notes(OF_A_NEW_CLUSTER) | {"encrypted": "yes"}
SETTINGS = KubernetesSpec().settings | HARDENED
HOST = {OWN_FILES: note_of(OWN_FILES, OWN_FILES_VERSION, "c"), "block_metadata": note_of("block_metadata", True, "c")}


def contents_of(backup, files, snapshot):
    return Contents(backup, files, [snapshot[:9], snapshot[9:]], len(snapshot), hashlib.sha256(snapshot).hexdigest())


class Cluster:
    """Built and healthy at 1.33.4, until a test says otherwise."""

    def __init__(self, memory, monkeypatch, plane, workers):
        self.memory, self.sizes = memory, (plane, workers)
        monkeypatch.setattr(memory, "kubernetes", lambda **arguments: None, raising=False)
        monkeypatch.setattr(job, "observe", lambda *given, **more: Observation())
        memory.cluster(**arguments_for("cluster", self.definition()))
        build(memory, self.definition() | {"kubernetes": None})
        anchor = memory.held("security_groups")["c-control-plane"]
        anchor["description"] = str(parse_mark(anchor["description"]).noting({Note.INITIALISED: "1"}))
        self.life, self.ids = anchor["id"][:8], ids(memory)
        nodes = {
            id_: NodeState(
                name, True, "1.33.4", True, settings=SETTINGS, host=HOST, signed_until=NOW + timedelta(days=300)
            )
            for name, id_ in self.ids.items()
            if name != "c-bastion"
        }
        self.seen = Observation(
            version="1.33.4", nodes=nodes, has_nodes=True, settings=SETTINGS, hardening=OF_A_NEW_CLUSTER
        )
        self.etcd("up " * plane)
        self.machine("cp-0", certificates_expire=NOW + timedelta(days=61))
        monkeypatch.setattr(job, "observe", lambda *given, **more: self.seen)

    def definition(self, worker=None, **variables):
        plane, workers = self.sizes
        return {
            "name": "c",
            "network": {"cidr": "10.6.0.0/16", "external_network": False},
            "api": {"vip": True},
            "machine_defaults": SMALL | {"user_data": "#cloud-config"},
            "bastion": {"ssh_user": "ubuntu", "floating_ip": False, "user_data": "#cloud-config", **SMALL},
            "pools": [
                {"name": "cp", "role": "control_plane", "size": plane},
                {"name": "w", "size": workers} | (worker or {}),
            ],
            "kubernetes": {"version": "1.33.4"},
        } | variables

    def show(self, **changes):
        self.seen = replace(self.seen, **changes)

    def etcd(self, states):
        ports = self.memory.held("ports")
        addresses = {name.removesuffix("-0"): port["fixed_ips"][0]["ip_address"] for name, port in ports.items()}
        self.show(etcd=etcd_of(states, addresses)[0])

    def node(self, name, **changes):
        self.seen.nodes[self.ids[f"c-{name}"]] = replace(self.seen.nodes[self.ids[f"c-{name}"]], **changes)

    def machine(self, name, **state):
        self.seen.machines[self.ids[f"c-{name}"]] = MachineFacts(
            **{"authority_expires": NOW + timedelta(days=999)} | state
        )

    def server(self, name, status):
        if status == "gone":
            self.memory.delete_by_hand(self.ids[f"c-{name}"])
        else:
            self.memory.cloud.server(f"c-{name}")["status"] = status

    def lose(self):
        self.seen = Observation(unknown="No API server is ready.", lost="c-cp-0 has no server")

    def back_up(self, path, **changes):
        backup = Backup("c", self.life, "1.33.4", "100.64.0.0/10", "10.96.0.0/12", NOW.isoformat(), 1, "")
        write_archive(path / "backup.tgz", contents_of(replace(backup, **changes), {}, SNAPSHOT))

    def plan(self, options=ROLL, **variables):
        """Each call on Kubernetes as `actions:machines`, with `|` between the stages. Or else the refusal.

        It leaves out the phases that only apply add-ons or wait, which `phases` shows.
        """
        self.result = self.memory.call("plan", **arguments_for("plan", self.definition(**variables)) | options)
        if self.result.get("failed"):
            return self.result["msg"]

        def calls(stage):
            given = (step["arguments"] for step in stage["steps"] if step["do"] == "kubernetes")
            texts = (f"{'+'.join(each['actions'])}:{','.join(each['machines'])}" for each in given)
            return re.sub(
                r"c-|\+builtins|\+addons|\+ready|\+components|^components[+:].*|:$|:(?= )", "", " ".join(texts)
            )

        return " | ".join(filter(None, map(calls, self.result["stages"])))

    @property
    def phases(self):
        steps = (step for stage in self.result["stages"] for step in stage["steps"] if step["do"] == "kubernetes")
        return " | ".join("+".join(step["arguments"]["actions"]) for step in steps)

    @property
    def warnings(self):
        return " ".join(self.result["warnings"])
