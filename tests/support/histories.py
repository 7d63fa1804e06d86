"""Random histories of one cluster, judged by what the cloud holds and by which gates were seen to pass.

1. No booted server is deleted unless the run's plan named it, and its drain and hook have run.
2. A machine is unproven until its gate has passed, whatever runs in between, and never counts as healthy.
"""

import itertools
import random
import re
from collections import Counter

from support.driver import SMALL
from support.observations import with_ready_nodes
from support.runs import ROLL, build, roll, walk

ALL_GATES = {"before_delete": "hook.yml", "after_create": "hook.yml", "kubeconfig": "kubeconfig"}
# What may end a run. Any other failure is a fault.
EXPECTED = re.compile("The run was (interrupted|stopped)|etcd needs|too few machines|has no way to|were built with it")
BROKEN = "A promise is broken."


class GateFailedError(Exception):
    pass


class History:
    def __init__(self, op, seed):
        self.op, self.random = op, random.Random(seed)
        workers = {"name": "w", "size": 2, **self.random.choice([{}, {"max_surge": 1}, {"max_unavailable": 2}])}
        self.definition = {
            "name": "c",
            "network": {"cidr": "10.6.0.0/16", "external_network": False},
            "machine_defaults": SMALL,
            "pools": [{"name": "cp", "role": "control_plane", "size": 3}, workers],
        }
        self.gates = self.random.choice([ALL_GATES, _without("kubeconfig"), _without("after_create")])
        self.owed = {}  # by server id, the gates that nobody has seen it pass
        self.broken = {}  # by server id, the gate that it fails
        self.breaks_next = {}  # by machine name, the gate that its next server will fail
        self.seen = Counter()
        self.log = []

    @with_ready_nodes()
    def play(self, moves):
        self.run("cluster")
        for _move in range(moves):
            self.random.choice([self.edit, self.edit, self.break_a_gate, self.meddle, self.broken.clear])()
            extras = self.random.choice(
                [self.gates] * 5 + [ALL_GATES, {}, _without("after_create"), {"cloud_only": True}]
            )
            playbook = self.random.choice(["cluster", "rolling_update", "rolling_update"])
            self.run(playbook, extras, kill_at=self.random.choice([None, None, self.random.randrange(1, 16)]))
        self.finish()
        return self.seen

    # The moves.

    def edit(self):
        workers, choice = self.definition["pools"][1], self.random.randrange(5)
        if choice < 3:
            self.definition["image"] = (
                "ubuntu-24.04" if self.definition.get("image") == "ubuntu-26.04" else "ubuntu-26.04"
            )
        elif choice == 3:
            workers["size"] = self.random.randrange(1, 5)
        else:
            workers["generation"] = workers.get("generation", 0) + 1
        self.log.append(f"edit: {self.definition.get('image')}, {workers}")

    def break_a_gate(self):
        name = self.random.choice(["c-cp-0", "c-cp-1", "c-w-0", "c-w-1", "c-w-2"])
        self.breaks_next[name] = self.random.choice(["after_create", "kubeconfig"])
        self.log.append(f"the next {name} fails {self.breaks_next[name]}")
        self.edit()

    def meddle(self):
        if servers := self.servers():
            server = self.random.choice(sorted(servers.values(), key=lambda each: each["name"]))
            meddle = self.random.choice([self.op.delete_by_hand, self.op.stop_by_hand])
            self.log.append(f"{meddle.__name__} {server['name']}")
            if server["status"] == "ACTIVE":
                meddle(server["id"])

    def finish(self):
        """With every gate mended, the two playbooks lead to just what the definition says."""
        self.broken.clear()
        self.breaks_next.clear()
        for server in self.servers().values():
            if server["status"] == "SHUTOFF":
                self.op.delete_by_hand(server["id"])
        for playbook in ("cluster", "rolling_update"):
            assert self.run(playbook, ALL_GATES), self.story("the run did not finish")
        expected = {f"c-{pool['name']}-{index}" for pool in self.definition["pools"] for index in range(pool["size"])}
        servers = self.servers()
        assert Counter(map(_pool, servers)) == Counter(map(_pool, expected)), self.story(sorted(servers))
        assert len([name for name in self.op.held("ports") if name != "c-api"]) == len(servers)
        assert not any(self.owed[each["id"]] for each in servers.values()), self.story(self.owed)
        for run in (build, roll):
            assert run(self.op, self.definition | ALL_GATES)["stages"] == [], self.story("a rerun has work")

    # One run, and the checks on it.

    def run(self, playbook, extras=None, kill_at=None):
        self.extras = self.gates if extras is None else extras
        self.playbook, self.shown, self.drained, self.hooked = playbook, None, set(), set()
        self.log.append(f"{playbook} with {sorted(self.extras)}, killed at write {kill_at}")
        self.names = {}
        booted = {each["id"] for each in self.servers().values() if each["status"] != "BUILD"}
        self.op.deleted_servers()
        writes = itertools.count(1)
        self.op.host["abandoned"] = lambda: kill_at is not None and next(writes) >= kill_at
        finished = False
        try:
            walk(self, self.definition | self.extras, ROLL if playbook == "rolling_update" else None, self.outside)
            finished = True
        except GateFailedError as error:
            self.seen["failed gates"] += 1
            self.log.append(f"  {error}")
        except AssertionError as error:
            if str(error).startswith(BROKEN):
                raise
            assert EXPECTED.search(str(error)), self.story(error)
            self.seen["kills" if "The run was" in str(error) else "refusals"] += 1
            self.log.append(f"  {str(error)[:200]}")
        del self.op.host["abandoned"]
        self.note_new_servers()
        self.check_deletions(booted)
        self.check_proofs()
        return finished

    def __getattr__(self, module):
        """Stands between the run and the modules, to see the plan that it shows and each server that it makes."""

        def call(**arguments):
            result = getattr(self.op, module)(**arguments)
            if module == "plan" and not self.shown:
                self.shown = result
                self.log.append(f"  {result['stage_lines']}")
                if self.extras.get("cloud_only"):  # the user accepts whatever is up
                    for machine in result["cluster"]["machines"]:
                        if machine["healthy"]:
                            self.owed[machine["id"]] = set()
            self.note_new_servers()
            return result

        return call

    def servers(self):
        servers = self.op.held("servers")
        self.names |= {each["id"]: name for name, each in servers.items()}
        return servers

    def note_new_servers(self):
        for name, server in self.servers().items():
            if server["id"] not in self.owed:
                self.owed[server["id"]] = self.extras.keys() & {"after_create", "kubeconfig"}
                if name in self.breaks_next:
                    self.broken[server["id"]] = self.breaks_next.pop(name)

    def outside(self, step, machines):
        if "without_servers" in step:
            return
        assert sorted(each["name"] for each in machines) == sorted(step["machines"]), self.story(step)
        ids = [each["id"] for each in machines]
        what = step.get("hook") or step["arguments"]["state"]
        if what == "after_create":
            self.gate("after_create", ids)
        elif what == "ready":
            self.gate("kubeconfig", ids, step["arguments"].get("tolerate", 0))
        elif what in ("drained", "before_delete"):
            servers = self.servers()
            assert ids == [servers[each["name"]]["id"] for each in machines], self.story(f"{what} came too late")
            (self.drained if what == "drained" else self.hooked).update(ids)
            self.check_health(machines, servers)

    def gate(self, gate, ids, tolerate=0):
        up = {each["id"] for each in self.servers().values() if each["status"] == "ACTIVE"}
        failing = [each for each in ids if each not in up or self.broken.get(each) == gate]
        if len(failing) > tolerate:
            raise GateFailedError(f"{gate} failed for {[self.names.get(each) for each in failing]}")
        for server_id in set(ids) - set(failing):
            self.owed[server_id] = self.owed[server_id] - {gate}

    def check_health(self, going, servers):
        """Before running machines are replaced, enough of the others are up and have passed their gates."""
        names = {each["name"] for each in going}
        replaced = any(names <= set(stage["arriving"]) and stage["leaving"] for stage in self.shown["stages"])
        running = [servers[name] for name in names if servers[name]["status"] == "ACTIVE"]
        if not replaced or not running:
            return
        pool = _pool(min(names))
        others = [each for name, each in servers.items() if _pool(name) == pool and name not in names]
        healthy = [each for each in others if each["status"] == "ACTIVE" and not self.owed[each["id"]]]
        unproven = [each for each in others if each["status"] == "ACTIVE" and self.owed[each["id"]]]
        if pool == "cp":
            assert len(healthy) >= 2, self.story(f"{names} went without a quorum")
        elif unproven and any(not self.owed[each["id"]] for each in running) and self.playbook == "rolling_update":
            workers = self.definition["pools"][1]
            least = workers["size"] - workers.get("max_unavailable", 0 if "max_surge" in workers else 1)
            # A machine that this run saw Ready, but has not noted as such, may still go among the first.
            noted = all(each["proven"] for each in going)
            assert len(healthy) >= least or not noted, self.story(f"{names} went while others were unproven")
        self.seen["replacements"] += 1

    def check_deletions(self, booted):
        for server_id in self.op.deleted_servers():
            name = self.names[server_id]
            steps = [(step["action"], step["kind"], step["name"]) for step in self.shown["plan"]]
            assert ("delete", "server", name) in steps, self.story(f"{name} was deleted, and the plan did not say so")
            if server_id in booted or self.playbook == "rolling_update":
                assert any(name in line for line in self.shown["stage_lines"]), self.story(f"no stage names {name}")
                for gate, done in (("kubeconfig", self.drained), ("before_delete", self.hooked)):
                    assert server_id in done or gate not in self.extras, self.story(f"{name} went without {gate}")
            self.seen["deletions"] += 1

    def check_proofs(self):
        for cluster in self.op.info(cluster="c")["clusters"]:
            for machine in cluster["machines"]:
                if self.owed.get(machine["id"]):
                    assert not machine["proven"], self.story(f"{machine['name']} counts as proven")
                    self.seen["unproven"] += 1

    def story(self, ending):
        return "\n".join([BROKEN, *self.log, str(ending)])


def _without(gate):
    return {name: value for name, value in ALL_GATES.items() if name != gate}


def _pool(machine):
    return machine.split("-")[1]
