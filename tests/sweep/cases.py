"""The sweep's clusters, the kinds of write that they take, and the cases made from them."""

import re
from dataclasses import dataclass

from support.driver import KEY, SMALL

NAME = "sweep"
DEFINITION = {
    "name": NAME,
    "ssh_public_key": KEY,
    "machine_defaults": SMALL,
    "network": {"cidr": "10.6.0.0/24"},
    "api": {"load_balancer": True, "allowed_cidrs": ["192.0.2.0/24"]},
    "tags": ["swept"],
    "bastion": {},
    "pools": [
        {
            "name": "cp",
            "role": "control_plane",
            "size": 1,
            "template": {
                "root_volume": {"size": 1},
                "data_volumes": [{"name": "etcd", "size": 1}],
                "ports": [{"trunk": True}, {"name_suffix": "pods"}],
            },
        }
    ],
}

# Each kind is hit at its first request. A number is a later request of that kind which does another
# job: a group after the lease, a single request after a bulk one, the second machine.
_TAGGED = ("security-groups", "networks", "subnets", "routers", "floatingips", "ports", "trunks")
CREATE = {
    "neutron POST /security-groups": [1],
    "neutron PUT /security-groups/ID": [],
    "neutron POST /security-group-rules": [],
    "neutron POST /networks": [],
    "neutron POST /subnets": [],
    "neutron POST /routers": [],
    "neutron PUT /routers/ID/add_router_interface": [],
    "octavia POST /lbaas/loadbalancers": [],
    "octavia PUT /lbaas/listeners/ID": [],
    "octavia PUT /lbaas/pools/ID/members": [],
    "neutron POST /floatingips": [1],
    "neutron POST /ports": [1],
    "neutron POST /trunks": [],
    "cinder POST /volumes": [1],
    "nova POST /os-keypairs": [],
    "nova POST /os-server-groups": [],
    "nova POST /servers": [1],
    "neutron DELETE /security-groups/ID": [],
    **{f"neutron PUT /{kind}/ID/tags": [] for kind in _TAGGED},
}
DESTROY = {
    "neutron POST /security-groups": [],
    "neutron PUT /security-groups/ID": [],
    "neutron DELETE /floatingips/ID": [],
    "octavia DELETE /lbaas/loadbalancers/ID": [],
    "nova DELETE /servers/ID": [1],
    "nova DELETE /os-server-groups/ID": [],
    "nova DELETE /os-keypairs/ID": [],
    "cinder DELETE /volumes/ID": [],
    "neutron DELETE /trunks/ID": [],
    "neutron DELETE /ports/ID": [],
    "neutron PUT /routers/ID/remove_router_interface": [],
    "neutron DELETE /routers/ID": [],
    "neutron DELETE /subnets/ID": [],
    "neutron DELETE /networks/ID": [],
    "neutron DELETE /security-groups/ID": [3],
}


# A second cluster stands all the time, and is rolled or shrunk. Its hooks are in tests/sweep/test_changes.py.
STANDING = {
    "name": NAME,
    "machine_defaults": SMALL,
    "network": {"cidr": "10.6.0.0/24"},
    "api": {"load_balancer": True, "floating_ip": False},
    "before_delete": "hook.yml",
    "after_create": "hook.yml",
    "force": True,
    "ignore_quorum": True,
    "purge_volumes": True,
    "pools": [
        {"name": "cp", "role": "control_plane", "size": 1, "template": {"data_volumes": [{"name": "etcd", "size": 1}]}},
        {"name": "w", "size": 1, "max_surge": 1, "template": {"root_volume": {"size": 1}, "floating_ip": True}},
    ],
}
# The lease's writes are those of the tables above. A roll takes the control plane, a surge, and then the worker.
LEASE = {"neutron POST /security-groups", "neutron PUT /security-groups/ID", "neutron DELETE /security-groups/ID"}
ROLL = {
    "neutron PUT /ports/ID": [1, 2],
    "nova DELETE /servers/ID": [1, 2],
    "nova POST /servers": [1, 2],
    "nova POST /servers/ID/metadata": [1, 2],
    "neutron POST /ports": [],
    "neutron POST /floatingips": [],
    "cinder POST /volumes": [1],
    "neutron DELETE /floatingips/ID": [],
    "neutron DELETE /ports/ID": [],
}
SHRINK = {
    "octavia PUT /lbaas/pools/ID/members": [],
    "nova DELETE /servers/ID": [1],
    "cinder DELETE /volumes/ID": [],
    "neutron DELETE /floatingips/ID": [],
    "neutron DELETE /ports/ID": [1],
}


def kind_of(request):
    """A logged request, spelt as in the tables above."""
    path = re.sub(r"^/v[0-9.]+(/[0-9a-f]{32})?", "", request["path"].partition("?")[0])
    return f"{request['service']} {request['method']} " + re.sub(r"/([0-9a-f-]{36}|capo-[\w-]+)", "/ID", path)


@dataclass(frozen=True)
class Hit:
    kind: str
    skip: int

    @property
    def pattern(self):
        service, method, path = self.kind.split()
        return rf"^{service} {method} /v[0-9.]+(/[0-9a-f]{{32}})?{path.replace('ID', '[^/?]+')}(\?.*)?$"

    def __str__(self):
        return "-".join(self.kind.split()[1:]).replace("/ID", "").replace("-/", "-") + (
            f"#{self.skip + 1}" if self.skip else ""
        )


@dataclass(frozen=True)
class Trial:
    """One build and one destroy, each with the cases that are tried in it."""

    fault: str  # lose-reply, 503, or kill
    in_create: tuple[Hit, ...]
    in_destroy: tuple[Hit, ...]
    turn_back: bool = False  # after the kill, go the other way: destroy a half-built cluster, rebuild a half-gone one

    def __str__(self):
        hits = [*(f"create:{hit}" for hit in self.in_create), *(f"destroy:{hit}" for hit in self.in_destroy)]
        return "+".join([self.fault + "-turn-back" * self.turn_back, *hits])


def hits_of(table):
    return [Hit(kind, skip) for kind, more in table.items() for skip in (0, *more)]


@dataclass(frozen=True)
class Change:
    """One roll or one shrink, with the cases that are tried in it."""

    work: str
    fault: str
    hits: tuple[Hit, ...]
    turn_back: bool = False  # after the kill, first run `cluster` as it was before the change

    def __str__(self):
        return "+".join([f"{self.work}-{self.fault}" + "-turn-back" * self.turn_back, *map(str, self.hits)])


def changes():
    found = []
    for work, table in (("roll", ROLL), ("shrink", SHRINK)):
        hits = hits_of(table)
        # A request that is sent again would shift the count of its kind, so a trial holds each kind once.
        for skip in sorted({hit.skip for hit in hits}):
            found += [
                Change(work, fault, tuple(hit for hit in hits if hit.skip == skip)) for fault in ("lose-reply", "503")
            ]
        found += [Change(work, "kill", (hit,), turn_back) for hit in hits for turn_back in (False, True)]
    return found


def trials():
    """A run rides out a lost reply or a 503, so one trial holds several of those. A kill ends it."""
    creates, destroys = hits_of(CREATE), hits_of(DESTROY)

    def spread(fault, count):
        return [Trial(fault, tuple(creates[start::count]), tuple(destroys[start::count])) for start in range(count)]

    turning = [Trial("kill", (hit,), (), True) for hit in creates] + [
        Trial("kill", (), (hit,), True) for hit in destroys
    ]
    return spread("lose-reply", 8) + spread("503", 8) + spread("kill", len(creates)) + turning
