"""The nodes of a cluster in memory, with a clock. They fall sick and answer to a pass of `maintain` as real ones would.

The plan and the cloud's modules are the real ones. What the phases do on a machine is for the sandbox to prove.
"""

from dataclasses import dataclass, field, replace
from datetime import timedelta

from ansible_collections.capo.infra.plugins.module_utils._jobs import observe as job
from ansible_collections.capo.infra.plugins.module_utils._model.etcd import Etcd, EtcdMember
from ansible_collections.capo.infra.plugins.module_utils._model.hardening import OF_A_NEW_CLUSTER
from ansible_collections.capo.infra.plugins.module_utils._model.marks import parse_mark
from ansible_collections.capo.infra.plugins.module_utils._model.observation import NodeState, Observation
from ansible_collections.capo.infra.plugins.module_utils._model.scheduling import Demand, NodeShape, PodNeeds

from support.memory_cluster import HOST, NOW, SETTINGS, Cluster
from support.runs import maintain

GIB = 2**30


@dataclass
class Node:
    name: str
    created: object
    since: object
    fault: str = ""  # a `hang` ends with a reboot, and one that is `broken` does not
    was_ready: bool = True
    idle_since: object = None
    more: dict = field(default_factory=dict)


class World:
    def __init__(self, memory, monkeypatch, plane=3, workers=5, pools=(), **variables):
        self.memory, self.cloud, self.now = memory, memory.cloud, NOW.replace(microsecond=0)
        cluster = Cluster(memory, monkeypatch, plane, workers)
        self.definition = cluster.definition(**variables)
        self.definition["pools"] += pools
        self.nodes = {id_: Node(each.name, self.now, self.now) for id_, each in cluster.seen.nodes.items()}
        self.members = {f"c-cp-{index}" for index in range(plane)}
        self.pods, self.records, self.shown, self.log = [], {}, {}, []
        self.cut_off, self.bad_images, self.api_is_down, self.kill_before = set(), set(), False, None
        self.deleted_while_working = []
        self._delete, self.cloud.delete_server = self.cloud.delete_server, self._check_and_delete
        monkeypatch.setattr(job, "observe", lambda *given, **more: self.observe())
        monkeypatch.setattr(memory, "kubernetes", self._run_phases)

    # What a test does.

    def server(self, name):
        return self.cloud.server(f"c-{name}")

    def node(self, name):
        return self.nodes[self.server(name)["id"]]

    def strike(self, name, fault):
        server = self.server(name)
        if fault in ("hang", "broken"):
            self.node(name).fault = fault
        elif fault == "deleted":
            self._delete(server["id"])
        elif fault in ("crashed", "stopped"):
            server["status"], user = "SHUTOFF", "someone" if fault == "stopped" else None
            self.cloud.actions[server["id"]] = [{"action": "stop", "start_time": "1", "user_id": user}]
        else:
            server |= {"status": fault, "OS-SRV-USG:launched_at": server["updated_at"]}
        self._tick()

    def pod(self, name, cpu=0, memory=0, **more):
        requests = {"cpu": cpu, "memory": memory * GIB, "pods": 1}
        self.pods.append(
            PodNeeds("default", name, requests, waiting_since=None if "node" in more else self.now, **more)
        )

    def wait(self, minutes):
        self._tick()
        self.now += timedelta(minutes=minutes)

    def one_pass(self):
        """Returns what it did, as in `Reboot w-0`. `failure` then has its alarms, or why it stopped."""
        self.log = []
        memory_plan = self.memory.plan

        def plan(**arguments):
            result = memory_plan(**arguments)
            if "stage" not in arguments:
                self.result = result
            return result

        self.memory.plan = plan
        try:
            self.failure = " ".join(maintain(self.memory, self.definition)["alarms"])
        except AssertionError as error:
            self.failure = str(error)
        finally:
            del self.memory.plan
        titles = (each["name"].partition(" (")[0].replace("c-", "") for each in self.result["stages"])
        return "; ".join(each for each in titles if not each.startswith(("See", "Note")))

    def passes(self, minutes):
        """One each minute. Returns what they did."""
        done = []
        for _minute in range(minutes):
            done += filter(None, [self.one_pass()])
            self.wait(1)
        return done

    @property
    def findings(self):
        return " ".join(self.result["findings"])

    @property
    def ready(self):
        return sorted(node.name.removeprefix("c-") for id_, node in self.nodes.items() if self._is_ready(id_))

    # What the collection sees.

    def _is_ready(self, id_):
        server, node = self.cloud.records["server"].get(id_), self.nodes[id_]
        return bool(server and server["status"] == "ACTIVE" and not node.fault and node.name not in self.cut_off)

    def _tick(self):
        for id_, node in self.nodes.items():
            if node.was_ready != self._is_ready(id_):
                node.was_ready, node.since = not node.was_ready, self.now

    def _shape(self, id_):
        server, node = self.cloud.records["server"][id_], self.nodes[id_]
        flavor = self.cloud.records["flavor"][server["flavor"]["original_name"]]
        pool = next(each for each in self.definition["pools"] if each["name"] == node.name.split("-")[1])
        taints = [dict(zip(("key", "effect"), each.split(":"), strict=True)) for each in pool.get("taints", ())]
        taints += [{"key": "control-plane", "effect": "NoSchedule"}] * (pool["name"] == "cp")
        labels = pool.get("labels", {}) | {"topology.kubernetes.io/zone": server["OS-EXT-AZ:availability_zone"]}
        allocatable = {"cpu": flavor["vcpus"] * 1000 - 200, "memory": (flavor["ram"] - 612) * 2**20, "pods": 110}
        return NodeShape(labels, taints, allocatable, created=node.created, idle_since=node.idle_since)

    def observe(self):
        self._tick()
        standing = [id_ for id_ in self.nodes if id_ in self.cloud.records["server"]]
        up = {node.name for id_, node in self.nodes.items() if self._is_ready(id_)}
        if self.api_is_down or len(self.members & up) <= len(self.members) // 2:
            return Observation(unknown="No API server is ready.", time=self.now)
        nodes = {
            id_: NodeState(
                node.name,
                node.was_ready,
                "1.33.4",
                True,
                "Kubelet stopped",
                node.since.isoformat(),
                settings=SETTINGS,
                host=HOST,
                signed_until=self.now + timedelta(days=300),
            )
            for id_, node in self.nodes.items()
            if id_ in standing
        }
        seen = Observation(
            nodes={id_: replace(each, **self.nodes[id_].more) for id_, each in nodes.items()},
            has_nodes=True,
            version="1.33.4",
            settings=SETTINGS,
            hardening=OF_A_NEW_CLUSTER,
            etcd=Etcd(tuple(EtcdMember(name, name, name, name in up) for name in sorted(self.members))),
            stale_nodes=[node.name for id_, node in self.nodes.items() if id_ not in standing],
            demand=Demand({self.nodes[id_].name: self._shape(id_) for id_ in standing}, self.pods, self.records),
            time=self.now,
        )
        return replace(seen, **self.shown)

    # What the collection does.

    def _check_and_delete(self, id_):
        if id_ in self.nodes and self._is_ready(id_) and not self.nodes[id_].more.get("paused"):
            self.deleted_while_working.append(self.nodes[id_].name)
        self._delete(id_)

    def _run_phases(self, actions, machines, stage, **_definition):
        servers = [each for each in self.cloud.records["server"].values() if each["name"] in machines]
        for action in actions:
            if action == self.kill_before:
                self.kill_before = None
                raise AssertionError("killed")
            self.log.append(action)
            if action == "note":
                self._note(stage.get("notes", {}))
            elif action in ("join", "forget"):
                self.nodes = {id_: node for id_, node in self.nodes.items() if id_ in self.cloud.records["server"]}
                self.members &= {node.name for node in self.nodes.values()}
            for server in servers if action in ("reboot", "drain", "leave", "fence", "join", "ready") else ():
                getattr(self, f"_{action}")(server)
            self._tick()

    def _note(self, notes):
        for port in self.cloud.records["port"].values():
            mark = parse_mark(port["description"])
            port["description"] = str(mark.noting(notes.get("ports", {}).get(mark.slot.name, {})))
        for node in (each for each in self.nodes.values() if each.name in notes.get("idle_since", ())):
            node.idle_since = self.now if notes["idle_since"][node.name] else None
        self.records |= notes.get("pools", {})

    def _reboot(self, server):
        server["status"], node = "ACTIVE", self.nodes.get(server["id"])
        self.cloud.actions.pop(server["id"], None)
        if node:
            node.fault = node.fault.replace("hang", "")
        self._ready(server)

    def _drain(self, server):
        self.nodes[server["id"]].more["paused"] = True

    def _leave(self, server):
        self.members.discard(server["name"])

    def _fence(self, server):
        if server["id"] in self.nodes:
            if self._is_ready(server["id"]):
                self.deleted_while_working.append(server["name"])
            self.strike(server["name"].removeprefix("c-"), "stopped")

    def _join(self, server):
        assert server["image"]["id"] not in self.bad_images, "kubeadm join failed"
        assert server["name"] not in self.cut_off, "connecting failed"
        self.nodes.setdefault(server["id"], Node(server["name"], self.now, self.now))
        self.members |= {server["name"]} if "-cp-" in server["name"] else set()

    def _ready(self, server):
        assert server["id"] in self.nodes
        assert self._is_ready(server["id"]), f"{server['name']} does not work"
        self.nodes[server["id"]].more.pop("paused", None)
