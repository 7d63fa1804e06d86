"""Seeded pools in random states of health are rolled, upgraded and shrunk, on the cloud in memory.

The run goes through the very calls that the role makes. A model of the test's own judges each as it happens.
"""

import random
from collections import Counter, defaultdict

import pytest
from ansible_collections.capo.infra.plugins.module_utils._model.observation import Observation
from ansible_collections.capo.infra.plugins.module_utils._plan.pool import roll
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for
from ansible_collections.capo.infra.plugins.plugin_utils._tasks import tasks_for
from support.memory_cloud import MemoryOperator
from support.memory_cluster import Cluster
from support.runs import ROLL, ids

# What a machine may be in truth: its state, and how the cloud or its Node shows that.
TRUTHS = {
    "well": ("working", {}),
    "off": ("sick", "SHUTOFF"),
    "not ready": ("sick", {"ready": False}),
    "tainted": ("sick", {"blocking_taints": ["node.cloudprovider.kubernetes.io/uninitialized"]}),
    "cordoned": ("held", {"cordoned": True}),
    "pressed": ("held", {"pressure": ["DiskPressure"]}),
    "moving": ("unknown", "MIGRATING"),
}


class Trial:
    def __init__(self, monkeypatch, seed):
        chance, self.seed = random.Random(seed), seed
        size = chance.randint(1, 7)
        self.c = c = Cluster(MemoryOperator(monkeypatch), monkeypatch, 3, size)
        self.truth = {f"c-w-{n}": chance.choice(["well"] * 10 + list(TRUTHS)) for n in range(size)}
        for name, truth in self.truth.items():
            shown = TRUTHS[truth][1]
            c.server(name[2:], shown) if isinstance(shown, str) else c.node(name[2:], **shown)
        self.unavailable, self.surge = chance.choice([(1, 0), (1, 0), (2, 0), (3, 0), (0, 1), (0, 2), (1, 1)])
        pool = {"max_unavailable": self.unavailable, "max_surge": self.surge}
        self.size, self.options, variables = size, ROLL, {}
        kind = chance.choice(["replace", "replace", "named", "upgrade", "both", "shrink"])
        if kind in ("upgrade", "both"):
            variables["kubernetes_version"] = "1.34.3"
        if kind == "replace":
            pool["generation"] = 1
        elif kind == "named":
            variables["replace_machines"] = chance.sample(sorted(self.truth), chance.randint(1, size))
        elif kind == "both":  # some are outdated, and the others are upgraded in place
            for name in chance.sample(sorted(self.truth), chance.randint(1, size)):
                c.memory.cloud.server(name)["flavor"]["original_name"] = "resized"
        elif kind == "shrink":
            self.size = pool["size"] = chance.randrange(size)
            self.options = {}
        if is_blind := chance.random() < 0.15:
            c.seen = Observation(unknown="No API server is ready.")
        self.states = {name: TRUTHS[truth][0] for name, truth in self.truth.items()}
        if is_blind:
            self.states = {name: "sick" if truth == "off" else "unknown" for name, truth in self.truth.items()}
        self.definition, self.kind = c.definition(worker=pool, **variables), kind
        self.seen = Counter([kind])

    def play(self):
        memory = self.c.memory
        plan = memory.call("plan", **arguments_for("plan", self.definition) | self.options)
        if plan.get("failed"):
            assert "cannot be taken down" in plan["msg"], self.story(plan["msg"])
            assert set(self.states.values()) != {"working"}, self.story("a healthy pool was refused")
            return self.seen + Counter(["refusals"])
        shown = defaultdict(set)
        for change in plan["changes"]:
            if change["kind"] in ("server", "node"):
                shown[change["stage"]].add((change["action"], change["kind"], change["name"]))
        self.to_go = {name for lines in shown.values() for action, _, name in lines if action != "create"}
        if plan["stages"]:
            memory.lease(cluster="c", run_id=plan["run_id"])
        tasks = tasks_for(plan, {}, ())
        assert [task["name"] for task in tasks] == plan["stage_lines"]
        for number, task in enumerate(tasks, 1):
            assert self.run(task["calls"]) == shown[number], self.story(f"{task['name']} is not what was shown")
        return self.seen

    def run(self, calls):
        """Returns what happened to servers and nodes."""
        memory, done = self.c.memory, set()
        before = ids(memory)
        for call in calls:
            if call["use"] == "kubernetes":
                done |= self.kubernetes(call["arguments"]["actions"], call["arguments"]["machines"])
            elif call["use"] != "plan":
                arguments = arguments_for(call["use"], self.definition, call["pool"]) | call["arguments"]
                getattr(memory, call["use"])(**arguments)
        after = ids(memory)
        for name in before.keys() | after.keys():
            if name not in after:
                done.add(("delete", "server", name))
                del self.states[name]
            elif before.get(name) != after[name]:
                done.add(("replace" if name in before else "create", "server", name))
        return done

    def kubernetes(self, phases, names):
        workers = [name for name in names if "-w-" in name]
        if workers and {"drain", "update"} & set(phases):
            self.judge(workers, in_place="update" in phases)
        if "update" in phases:
            self.states |= {name: "held" if self.truth[name] == "cordoned" else "working" for name in workers}
            return {("update", "node", name) for name in names}
        if "join" in phases:
            self.states |= dict.fromkeys(workers, "working")
            return {("create", "node", name) for name in names}
        return set()

    def judge(self, batch, *, in_place):
        taken = {self.states[name] for name in batch}
        self.to_go -= set(batch)
        is_surge = not set(batch) & set(self.truth)
        could_go = self.states.keys() - set(batch) if self.kind == "shrink" else self.to_go & self.states.keys()
        if taken - {"sick"} and not is_surge:
            waiting = [name for name in could_go if self.states[name] == "sick"]
            assert waiting == [], self.story(f"{batch} went while a sick one could go")
        if self.kind == "shrink" and "unknown" in taken:
            first = min(name for name in batch if self.states[name] == "unknown")
            assert all(name < first for name in could_go), self.story(f"{first} was treated as sick")
        if self.kind != "shrink" and taken & {"working", "unknown"}:
            working = [name for name, state in self.states.items() if state == "working" and name not in batch]
            allowed = max(self.unavailable, 1) if in_place else self.unavailable
            if not is_surge:
                assert len(working) >= self.size - allowed, self.story(f"{batch} left only {working}")
        self.seen.update(f"{each} machines" for each in taken)

    def story(self, ending):
        return f"Seed {self.seed}: {self.kind} of {self.truth}, {self.unavailable} down, {self.surge} more: {ending}"


@pytest.fixture
def play(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda seeds: sum((Trial(monkeypatch, seed).play() for seed in seeds), Counter())


def test_batches_follow_health_and_the_plan_that_was_shown_is_the_list_that_ran(play, request):
    seen = play(range(2000 if request.config.getoption("--whole-sweep") else 150))
    happenings = ["refusals", "replace", "named", "upgrade", "both", "shrink"]
    for happening in (*happenings, *(f"{each} machines" for each in ("working", "sick", "held", "unknown"))):
        assert seen[happening] >= 3, seen


def blind_to(state):
    def next_batch(batcher, original=roll._Batcher._next):
        batcher._unavailable = {each: health for each, health in batcher._unavailable.items() if health.state != state}
        return original(batcher)

    return next_batch


@pytest.mark.parametrize(
    ("owner", "name", "fault", "complaint"),
    [
        (
            roll._Batcher,
            "_next",
            lambda batcher: sorted(batcher.waiting, key=lambda each: each.machine.name)[:1],
            "sick one|left only",
        ),
        (roll._Batcher, "_next", blind_to("held"), "left only"),
        (roll._Batcher, "_next", blind_to("unknown"), "left only"),
    ],
)
def test_the_trials_catch_a_broken_batcher(play, monkeypatch, owner, name, fault, complaint):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=complaint):
        play(range(150))
