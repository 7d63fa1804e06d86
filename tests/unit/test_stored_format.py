"""Pins format 1, as docs/stored-format.md describes it.

Clusters in the field hold these very strings. If a test here fails, mend the code, never the expected value.
"""

from datetime import UTC, datetime
from typing import ClassVar

import pytest
from ansible_collections.capo.infra.plugins.module_utils._jobs.definition import read_definition
from ansible_collections.capo.infra.plugins.module_utils._model.backups import name_of_a_backup
from ansible_collections.capo.infra.plugins.module_utils._model.care import Care, Remedy
from ansible_collections.capo.infra.plugins.module_utils._model.marks import LEASE, Mark, Note, Slot, digest, parse_mark
from ansible_collections.capo.infra.plugins.module_utils._model.resources import CurrentMachine, Resource
from ansible_collections.capo.infra.plugins.module_utils._model.snapshot import Query, Snapshot
from ansible_collections.capo.infra.plugins.module_utils._model.steps import Create
from ansible_collections.capo.infra.plugins.module_utils._plan.common.context import Context
from ansible_collections.capo.infra.plugins.module_utils._plan.common.ledger import settle
from ansible_collections.capo.infra.plugins.module_utils._plan.definition import plan_definition
from ansible_collections.capo.infra.plugins.module_utils._plan.machine.keys import key_prefix
from ansible_collections.capo.infra.plugins.module_utils._plan.rehearsal import name_of_the_copy
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems
from ansible_collections.capo.infra.plugins.module_utils._spec.run import Run

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPWWe0grCP0vitYcFWX4W9Xdv3g48nP+bDDwGDJs8DjH comment"
ZONES = [{"name": "az1", "zoneState": {"available": True}}]
SUBNET = {
    "id": "subnet-id",
    "name": "own",
    "network_id": "own-id",
    "cidr": "10.9.0.0/24",
    "ip_version": 4,
    "project_id": "project-id",
}
BARE = {"image": "ubuntu", "flavor": "small", "networks": [{"network": "own"}]}
FULL = {
    "image": {"name": "ubuntu", "tags": ["b", "a"]},
    "flavor": "small",
    "server_group": "spread",
    "ssh_public_key": KEY,
    "user_data": "#cloud-config\nhostname: @name@\n",
    "user_data_placeholders": True,
    "scheduler_hints": {"query": "x"},
    "metadata": {"team": "a"},
    "tags": ["blue"],
    "root_volume": {"size": 20, "type": "ssd", "availability_zone": "machine"},
    "data_volumes": [{"name": "etcd", "size": 10}],
    "networks": [{"subnets": ["own"], "fixed_ip": "10.9.0.5"}],
    "ports": [
        {
            "network": "own",
            "name_suffix": "fast",
            "description": "Storage",
            "fixed_ips": [{"subnet": "own", "ip_address": "10.9.0.6"}],
            "vnic_type": "direct",
            "mac_address": "fa:16:3e:00:00:01",
            "host_id": "host",
            "profile": {"trusted": True},
            "security_groups": ["web"],
            "allowed_address_pairs": [{"ip_address": "10.9.0.7"}],
            "tags": ["red"],
            "trunk": True,
        }
    ],
    "pod_cidrs": ["192.168.0.0/16"],
    "provider_id_style": "gardener",
}


class Cloud(Snapshot):
    """A project that holds nothing of ours."""

    RECORDS: ClassVar = {
        "image": [{"id": "image-id", "name": "ubuntu", "status": "active", "tags": ["a", "b"]}],
        "flavor": [{"id": "flavor-id", "name": "small", "disk": 10, "ram": 1024}],
        "server_group": [{"id": "group-id", "name": "spread", "project_id": "project-id", "members": []}],
        "security_group": [{"id": "web-id", "name": "web"}],
        "network": [{"id": "own-id", "name": "own"}, {"id": "public-id", "name": "public", "router:external": True}],
        "subnet": [SUBNET],
        "volume_type": [{"id": "ssd-id", "name": "ssd"}],
        "compute_zone": ZONES,
        "volume_zone": ZONES,
        "extension": [{"alias": alias} for alias in ("standard-attr-tag", "trunk", "allowed-address-pairs")],
    }

    def need(self, queries):
        for query in queries:
            self.answers[query] = self.RECORDS.get(query.kind, [])


def context(owner):
    cloud = Cloud("project-id", ("compute", "network", "image", "block-storage", "load-balancer"))
    return Context.start(cloud, Run("0123456789"), Problems(), owner, Query("server"), with_volumes=True)


def stored(**definition):
    """What the create requests would leave in the cloud, by kind and name."""
    ctx, problems = context(Slot("demo")), Problems()
    plan_definition(ctx, read_definition(Fields({"name": "demo", **definition}, "", None, problems), Run()))
    assert problems.lines() + ctx.plan.all_problems() == []
    creates = (step for step in ctx.plan.steps if isinstance(step.operation, Create))
    bodies = {f"{step.kind} {step.summary()['name']}": step.operation.body for step in creates}
    for body in list(bodies.values()):
        for listener in body.get("listeners", ()):
            bodies |= {f"listener {listener['name']}": listener, f"pool {listener['name']}": listener["default_pool"]}
    return {name: body.get("metadata") or body.get("description") for name, body in bodies.items()}


def stored_for(template, **pool):
    return stored(parts=["pools"], pools=[{"name": "cp", "size": 1, "template": template, **pool}])


def stored_cluster(**definition):
    return {name: mark for name, mark in stored(**definition).items() if not name.startswith("security_group_rule")}


@pytest.mark.parametrize(
    ("mark", "text"),
    [
        (Mark(Slot("demo"), LEASE, "abc"), "[capo/1 c=demo k=lease r=abc]"),
        (Mark(Slot("demo", "node"), "address"), "[capo/1 c=demo m=node k=address]"),
        (Mark(Slot("", "a [b] 5%"), "server"), "[capo/1 m=a%20%5Bb%5D%205%25 k=server]"),
        (Mark(Slot("demo", "demo-bastion", "bastion"), "server"), "[capo/1 c=demo p=bastion k=server]"),
        (
            Mark(Slot("demo", "demo-cp-0", "cp", 0), "port:0", "abc", {"z": "az1", "o": "worker"}),
            "[capo/1 c=demo p=cp i=0 k=port:0 r=abc o=worker z=az1]",
        ),
    ],
)
def test_a_mark_is_written_and_read(mark, text):
    assert str(mark) == text
    assert parse_mark(f"The user's [capo/1 c=other k=server] text {text}") == mark


def test_unknown_notes_survive_a_rewrite():
    mark = parse_mark("[capo/1 c=demo k=network later=1]")
    assert str(mark.noting({Note.PROTECTED: "1"})) == "[capo/1 c=demo k=network later=1 lock=1]"


def test_notes_keep_their_keys():
    pinned = {
        "ROLE": "o",
        "ZONE": "z",
        "POSITION": "n",
        "REPLACES": "x",
        "SURGE": "s",
        "OWN_ADDRESS": "f",
        "ID_STYLE": "y",
        "SSH_USER": "u",
        "KEEP": "keep",
        "BOOTED": "booted",
        "DROPPED": "dropped",
        "LIFE": "life",
        "BUILT_FROM": "from",
        "RULE_SOURCE": "for",
        "RULE_DIGEST": "d",
        "NETWORK": "net",
        "SUBNETS": "sub",
        "ROUTER": "rt",
        "EXTERNAL": "ext",
        "API_MODE": "api",
        "API_PORTS": "ap",
        "API_FIXED_IP": "af",
        "API_FLOATING": "ao",
        "API_RESTRICTED": "ar",
        "UNMANAGED": "um",
        "PROTECTED": "lock",
        "HOLDER": "by",
        "LEASE_SECONDS": "ttl",
        "BEAT": "beat",
    }
    assert {name: Note[name].value for name in pinned} == pinned
    assert len(Note) == len(Note.__members__), "two notes share a key"


def test_digests():
    assert digest("ubuntu") == "XDHxupE9"
    assert digest({"b": [1, None, True], "a": "\u00e9"}) == "n30zitkU"


def test_a_ledger_removes_only_what_it_recorded():
    assert settle([], {"t": ["blue", "red"]}, {}).notes == {"t": "Oq4AS8kn"}
    assert settle(["blue", "red", "theirs"], {"t": ["red"]}, {"t": "Oq4AS8kn"}).remove == ["blue"]


def test_the_key_pair_prefix_of_a_machine_outside_a_cluster():
    assert key_prefix(context(Slot("", "node.1"))) == "capo-node_1-6d9f21c34a-"


def test_a_machine_with_few_options():
    assert stored_for(BARE, policy="anti-affinity") == {
        "server_group demo/cp": None,
        "port demo-cp-0-0": "[capo/1 c=demo p=cp i=0 k=port:0 r=0123456789 o=worker]",
        "server demo-cp-0": {
            "capo:mark": "[capo/1 c=demo p=cp i=0 k=server r=0123456789 o=worker]",
            "capo:built": "i=XDHxupE9.rmh1jmhB f=MAaUdA_W.22o6bx3q n=XLce4Kga.yu7_yPFI",
        },
    }


def test_a_machine_with_every_fingerprint_and_ledger():
    assert stored_for(FULL, role="control_plane", availability_zones=["az1"], generation=2) == {
        "port demo-cp-0-0": "[capo/1 c=demo p=cp i=0 k=port:0 r=0123456789 o=control_plane pp=PMxA tm=Oq4A z=az1]",
        "port demo-cp-0-fast": (
            "Storage [capo/1 c=demo p=cp i=0 k=port:fast r=0123456789 a=KjBa g=3Fg0 n=1 o=control_plane t=S8kn "
            "tm=Oq4A tr=1 z=az1]"
        ),
        "trunk demo-cp-0-fast": "[capo/1 c=demo p=cp i=0 k=trunk:fast r=0123456789 t=S8kn tm=Oq4A]",
        "volume demo-cp-0-root": {
            "capo:mark": "[capo/1 c=demo p=cp i=0 k=volume:root r=0123456789 from=p4dmf8K- z=az1]",
            "capo:owner": "demo",
        },
        "volume demo-cp-0-etcd": {
            "capo:mark": "[capo/1 c=demo p=cp i=0 k=volume:etcd r=0123456789 keep=1 z=az1]",
            "capo:owner": "demo",
        },
        "keypair capo-demo-944e30f7ab-20a5a52ca2": None,
        "server demo-cp-0": {
            "team": "a",
            "capo:mark": "[capo/1 c=demo p=cp i=0 k=server r=0123456789 o=control_plane y=gardener]",
            "capo:built": (
                "u=sZv3d3Vn k=06tb3XcW h=O3taF7Y0 i=69uYMiLF.rmh1jmhB f=MAaUdA_W.22o6bx3q g=on9QJM-V.HoNA5HlQ "
                "r=0diF17XL.uewVA7Kk n=Cgw8tniy._ZJtKJaO v=2.0"
            ),
            "capo:tags": "Oq4A",
            "capo:metadata": "4gH7",
        },
    }


def test_a_cluster_with_a_load_balancer():
    api = {"load_balancer": True, "additional_ports": [9345], "allowed_cidrs": ["203.0.113.0/24"]}
    network = {"cidr": ["10.6.0.0/24", "fd00::/64"]}
    assert stored_cluster(network=network, api=api, tags=["blue"], protected=True) == {
        "security_group demo-control-plane": (
            "[capo/1 c=demo k=group:control_plane r=0123456789 ao=1 ap=6443,9345 api=lb ar=1 ext=public-id lock=1"
            " t=Oq4A]"
        ),
        "security_group demo-worker": "[capo/1 c=demo k=group:worker r=0123456789 t=Oq4A]",
        "network demo": "[capo/1 c=demo k=network r=0123456789 t=Oq4A]",
        "subnet demo-ipv4": "[capo/1 c=demo k=subnet:4 r=0123456789 t=Oq4A]",
        "subnet demo-ipv6": "[capo/1 c=demo k=subnet:6 r=0123456789 t=Oq4A]",
        "router demo": "[capo/1 c=demo k=router r=0123456789 t=Oq4A]",
        "load_balancer demo-api": "[capo/1 c=demo k=balancer r=0123456789 t=Oq4A]",
        "floating_ip demo-api": "[capo/1 c=demo k=api-address r=0123456789 t=Oq4A]",
        "listener demo-api-6443": "[capo/1 c=demo k=listener:6443 r=0123456789]",
        "pool demo-api-6443": "[capo/1 c=demo k=pool:6443 r=0123456789]",
        "listener demo-api-9345": "[capo/1 c=demo k=listener:9345 r=0123456789]",
        "pool demo-api-9345": "[capo/1 c=demo k=pool:9345 r=0123456789]",
    }


def test_a_cluster_with_a_vip_on_the_users_network():
    assert stored_cluster(network={"network": "own"}, api={"fixed_ip": "10.9.0.9"}, security={"managed": False}) == {
        "security_group demo-control-plane": (
            "[capo/1 c=demo k=group:control_plane r=0123456789 af=10.9.0.9 ao=0 ap=6443 api=vip net=own-id "
            "sub=subnet-i um=1]"
        ),
        "port demo-api": "[capo/1 c=demo k=api-port r=0123456789]",
    }


def test_a_bastion_and_the_rules():
    found = stored(network={"cidr": "10.6.0.0/24"}, bastion={"image": "ubuntu", "flavor": "small", "ssh_user": "core"})
    assert (
        found["server demo-bastion"]["capo:mark"] == "[capo/1 c=demo p=bastion k=server r=0123456789 o=bastion u=core]"
    )
    assert found["security_group demo-bastion"] == "[capo/1 c=demo k=group:bastion r=0123456789]"
    assert found["floating_ip demo-bastion"] == "[capo/1 c=demo p=bastion k=address r=0123456789]"
    rules = [parse_mark(text) for name, text in found.items() if name.startswith("security_group_rule")]
    assert {(rule.part, rule.note("for")) for rule in rules} == {
        ("rule", "cluster"),
        ("rule", "api"),
        ("rule", "bastion"),
    }
    assert (
        found["security_group_rule demo-bastion: IPv4 tcp 22 from anywhere"]
        == "SSH [capo/1 c=demo k=rule r=0123456789 d=7fKrV2 for=bastion]"
    )


def test_what_maintain_notes_on_a_port():
    mark = parse_mark("[capo/1 c=demo p=w i=0 k=port:0 care=69573e00 try=r69573e00n69573f2c]")
    care = Care.of(CurrentMachine(mark.slot, [], [Resource("port", mark, {})], []))
    first, second = (datetime(2026, 1, 2, 3, minute, 44, tzinfo=UTC) for minute in (39, 44))
    assert care == Care(((Remedy.REBOOT, first), (Remedy.REPLACE, second)), first)
    assert care.notes == mark.notes


def test_the_names_of_a_stored_backup_and_of_a_rehearsals_copy():
    created = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert name_of_a_backup("demo", "0123abcd", created, encrypted=True) == "demo-20260102T030405Z-0123abcd.tar.gz.age"
    assert name_of_the_copy("demo") == "demo-rehearsal-2a9751"
