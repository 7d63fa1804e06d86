"""Tables of what the planner decides: the order of a roll, surge, quorum, shrinking, and resuming."""

import re

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes import external
from ansible_collections.capo.infra.plugins.module_utils._model.marks import MARK_KEY, Note, parse_mark
from ansible_collections.capo.infra.plugins.module_utils._model.observation import NodeState, Observation
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for
from support.driver import SMALL
from support.runs import ROLL, build, ids, roll

HOOKS = {"before_delete": "hook.yml", "after_create": "hook.yml"}
KUBECONFIG = {"kubeconfig": "kubeconfig"}
NEWER = {"image": "ubuntu-26.04"}


def cp(size=3, name="cp", **options):
    return {"name": name, "role": "control_plane", "size": size, **options}


def w(size, name="w", **options):
    return {"name": name, "size": size, **options}


def cluster(*pools, **variables):
    network = {"cidr": "10.6.0.0/16", "external_network": False}
    return {
        "name": "c",
        "network": network,
        "api": {"vip": True},
        "machine_defaults": SMALL,
        "pools": list(pools),
    } | variables


def put(memory, states):
    """Leave machines as a failure, a stopped run or another person would."""
    for name, words in states.items():
        server, port = memory.cloud.server(f"c-{name}"), memory.held("ports")[f"c-{name}-0"]
        for word in words.split():
            if word.isupper():
                server["status"] = word
            elif word == "gone":
                memory.delete_by_hand(server["id"])
            elif word == "replacement":
                port["description"] = str(parse_mark(port["description"]).noting({Note.REPLACES: "old"}))
            elif word == "surge":
                port["description"] = str(parse_mark(port["description"]).noting({Note.SURGE: "1"}))
            else:
                mark = parse_mark(server["metadata"][MARK_KEY]).noting({Note.GATES: word.removeprefix("awaits-")})
                server["metadata"][MARK_KEY] = str(mark)


def plan(memory, definition, options=None):
    return memory.call("plan", **arguments_for("plan", definition) | (options or {}))


def short(result):
    """`+a` adds or proves, `~a` replaces and `-a` removes; machines of one stage are joined by commas."""
    assert not result.get("failed"), result["msg"]
    signs = {"Add": "+", "Replace": "~", "Remove": "-"}
    stages = ((signs[stage["name"].split()[0]], re.findall(r"c-([\w-]+)", stage["name"])) for stage in result["stages"])
    return " ".join(sign + ",".join(names) for sign, names in stages)


def steps(stage):
    return [step.get("hook") or step.get("arguments", {}).get("state") or step["do"] for step in stage["steps"]]


ROLLS = {
    "the control plane leads": ([w(2), cp()], {}, "~cp-0 ~cp-1 ~cp-2 ~w-0 ~w-1"),
    "one goes alone at first": ([w(5, max_unavailable=2)], {}, "~w-0 ~w-1,w-2 ~w-3,w-4"),
    "a percentage rounds down": ([w(5, max_unavailable="50%")], {}, "~w-0 ~w-1,w-2 ~w-3,w-4"),
    "a surge comes first and goes last": ([w(2, max_surge=1)], {}, "+w-2 ~w-0 ~w-1 -w-2"),
    "a surge rounds up": ([w(3, max_surge="40%")], {}, "+w-3,w-4 ~w-0,w-1 ~w-2 -w-3,w-4"),
    "a surge is no larger than the work": ([w(1, max_surge=3)], {}, "+w-1 ~w-0 -w-1"),
    "a surge waits for the control plane": ([cp(), w(1, max_surge=1)], {}, "~cp-0 ~cp-1 ~cp-2 +w-1 ~w-0 -w-1"),
    "all that is down goes first": ([w(4)], {"w-1": "SHUTOFF", "w-3": "PAUSED"}, "~w-1,w-3 ~w-0 ~w-2"),
    "what is missing comes first": ([cp(), w(2)], {"w-1": "gone"}, "+w-1 ~cp-0 ~cp-1 ~cp-2 ~w-0"),
    "the unproven go first": ([w(3)], {"w-2": "awaits-hook"}, "~w-2 ~w-0 ~w-1"),
    "but not all at once": ([w(3)], dict.fromkeys(("w-0", "w-1", "w-2"), "awaits-hook"), "~w-0 ~w-1 ~w-2"),
    "a failed replacement leads them": (
        [w(3)],
        {"w-1": "awaits-hook", "w-2": "replacement awaits-hook"},
        "~w-2 ~w-1 ~w-0",
    ),
    "also in the control plane": ([cp()], {"cp-1": "replacement awaits-hook"}, "~cp-1 ~cp-0 ~cp-2"),
    "also as 0.1.0 left it": ([cp()], {"cp-1": "replacement"}, "~cp-1 ~cp-0 ~cp-2"),
    "and across its pools": ([cp(1, "a"), cp(1, "b"), cp(1, "d")], {"d-0": "SHUTOFF"}, "~d-0 ~a-0 ~b-0"),
}


@pytest.mark.parametrize(("pools", "states", "expected"), ROLLS.values(), ids=ROLLS)
def test_the_order_of_a_roll(memory, pools, states, expected):
    build(memory, cluster(*pools))
    put(memory, states)
    before = ids(memory)
    memory.deleted_servers()
    assert short(roll(memory, cluster(*pools, **HOOKS, **NEWER))) == expected
    gone = {server_id: name.removeprefix("c-") for name, server_id in before.items()}
    deleted = [gone[each] for each in memory.deleted_servers() if each in gone]
    batches = [set(each[1:].split(",")) for each in expected.split() if each[0] == "~"]
    assert [{deleted.pop(0) for name in batch} for batch in batches] == batches
    assert {each["imageRef"] for each in memory.held("servers").values()} == {NEWER["image"]}


RESUMED = {
    "a replacement is put through its gate again": (w(2), {"w-0": "replacement awaits-hook"}, "+w-0", "+w-0"),
    "also one that 0.1.0 left unchecked": (w(2), {"w-0": "replacement"}, "+w-0", "+w-0"),
    "one that is down is replaced": (w(2), {"w-0": "replacement awaits-hook SHUTOFF"}, "~w-0", ""),
    "also in rescue": (w(2), {"w-0": "replacement awaits-hook RESCUE"}, "~w-0", ""),
    "a proven machine that is down is left": (w(2), {"w-0": "SHUTOFF"}, "", ""),
    "the surge goes after the gap is filled": (
        w(1, max_surge=1),
        {"w-0": "replacement gone", "w-1": "surge"},
        "+w-0 -w-1",
        "+w-0 -w-1",
    ),
    "a larger pool keeps the surge machine": (
        w(2, max_surge=1),
        {"w-0": "replacement gone", "w-1": "surge"},
        "+w-0",
        "+w-0",
    ),
    "a surge with nothing to do is not proven": (w(1, max_surge=1), {"w-1": "surge awaits-hook"}, "-w-1", "-w-1"),
}


@pytest.mark.parametrize(("pool", "states", "rolled", "built"), RESUMED.values(), ids=RESUMED)
@pytest.mark.parametrize("run", [roll, build])
def test_resuming(memory, run, pool, states, rolled, built):
    build(memory, cluster(w(2)))
    put(memory, states)
    assert short(run(memory, cluster(pool, **HOOKS))) == (rolled if run is roll else built)
    assert len(ids(memory)) == pool["size"]


def test_a_surge_machine_that_failed_its_gate_is_replaced_before_anything_relies_on_it(memory):
    build(memory, cluster(w(2)))
    put(memory, {"w-1": "surge awaits-hook"})
    assert short(roll(memory, cluster(w(1, max_surge=1), **HOOKS, **NEWER))) == "~w-1 ~w-0 -w-1"


def test_cluster_keeps_a_surge_that_stands_in_for_a_node_that_it_cannot_prove(memory):
    build(memory, cluster(w(2)))
    put(memory, {"w-0": "replacement gone", "w-1": "surge"})
    definition = cluster(w(1, max_surge=1), **KUBECONFIG)
    assert [short(run(memory, definition)) for run in (build, build, roll)] == ["+w-0", "", "+w-0 -w-1"]


SHRINKS = {
    "the highest go together": ([w(4)], {}, [w(2)], "-w-2,w-3"),
    "those with no server go first": ([w(3)], {"w-0": "gone"}, [w(2)], "-w-0"),
    "then the unproven": ([w(3)], {"w-1": "awaits-hook"}, [w(2)], "-w-1"),
    "the control plane goes one by one": ([cp()], {}, [cp(1)], "-cp-2 -cp-1"),
    "what is down first": ([cp()], {"cp-1": "SHUTOFF"}, [cp(1)], "-cp-1 -cp-2"),
    "a successor comes first": ([w(2)], {}, [w(2, state="absent"), w(2, "new")], "+new-0,new-1 -w-0,w-1"),
    "any growth comes first": ([w(2), w(1, "x")], {}, [w(1), w(2, "x")], "+x-1 -w-1"),
    "workers go while there is an API": ([cp(1), w(1)], {}, [cp(state="absent"), w(1, state="absent")], "-w-0 -cp-0"),
}


@pytest.mark.parametrize(("before", "states", "after", "expected"), SHRINKS.values(), ids=SHRINKS)
def test_shrinking(memory, before, states, after, expected):
    build(memory, cluster(*before))
    put(memory, states)
    standing = set(ids(memory))
    assert short(build(memory, cluster(*after, **HOOKS, force=True))) == expected
    for stage in expected.split():
        names = {f"c-{name}" for name in stage[1:].split(",")}
        standing = standing | names if stage[0] == "+" else standing - names
    assert set(ids(memory)) == standing


def test_cluster_drains_nothing_before_its_new_nodes_are_ready(memory):
    build(memory, cluster(w(1)))
    add, remove = plan(memory, cluster(w(1, state="absent"), w(1, "new"), **KUBECONFIG))["stages"]
    assert (steps(add), steps(remove)[1]) == (["ready", "pools", "read", "ready", "pools"], "drained")


QUORUMS = {
    "three": (3, {}, {}, (["c-cp-1", "c-cp-2"], 0)),
    "five can spare one": (5, {}, {}, (["c-cp-1", "c-cp-2", "c-cp-3", "c-cp-4"], 1)),
    "but not when one is down": (5, {"cp-4": "SHUTOFF"}, {}, (["c-cp-1", "c-cp-2", "c-cp-3"], 0)),
    "four cannot": (4, {}, {}, (["c-cp-1", "c-cp-2", "c-cp-3"], 0)),
    "one": (1, {}, {}, "leave 0 of 1 control-plane machines running, and etcd needs 1"),
    "two": (2, {}, {}, "leave 1 of 2 control-plane machines running, and etcd needs 2"),
    "another is down": (3, {"cp-2": "SHUTOFF"}, {}, "etcd needs 2; c-cp-2 is SHUTOFF"),
    "another cannot be proven": (3, {"cp-2": "awaits-hook"}, {}, "etcd needs 2; c-cp-2 is unproven"),
    "unless the user accepts it": (3, {"cp-2": "awaits-hook"}, {"cloud_only": True}, (["c-cp-1", "c-cp-2"], 0)),
    "another is proven first": (3, {"cp-2": "awaits-ready"}, {}, (["c-cp-1", "c-cp-2"], 0)),
    "another is made first": (3, {"cp-2": "gone"}, {}, (["c-cp-1", "c-cp-2"], 0)),
    "an unproven one needs a quorum too": (3, {"cp-0": "awaits-ready", "cp-2": "SHUTOFF"}, {}, "c-cp-2 is SHUTOFF"),
    "one that is down needs none": (3, {"cp-0": "SHUTOFF", "cp-2": "SHUTOFF"}, {}, None),
    "force does not lift it": (2, {}, {"force": True}, "or set ignore_quorum"),
    "its own switch does": (2, {}, {"ignore_quorum": True}, None),
}


@pytest.mark.parametrize(("size", "states", "variables", "expected"), QUORUMS.values(), ids=QUORUMS)
def test_the_quorum_before_the_first_machine_goes(memory, size, states, variables, expected):
    build(memory, cluster(cp(size)))
    put(memory, states)
    result = plan(memory, cluster(cp(size), replace_machines="c-cp-0", **KUBECONFIG, **variables), ROLL)
    if isinstance(expected, str):
        assert expected in result["msg"]
    else:
        gates = [step for step in result["stages"][-1]["steps"] if "quorum" in step.get("title", "")]
        assert next(((step["machines"], step["arguments"]["tolerate"]) for step in gates), None) == expected


def test_a_worker_that_cannot_be_proven_uses_up_the_allowance(memory):
    build(memory, cluster(w(3)))
    put(memory, {"w-0": "awaits-ready"})
    named = {"replace_machines": "c-w-1", **HOOKS}
    result = plan(memory, cluster(w(3), **named), ROLL)
    assert "c-w-0 cannot be proven by this run" in result["msg"]
    assert "capo_cluster_kubeconfig, which is not set: c-w-0" in result["warnings"][0]
    assert short(plan(memory, cluster(w(3, max_unavailable=2), **named), ROLL)) == "~w-1"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"cloud_only": True}, "pools"),
        (HOOKS, "lease before_delete pools read after_create pools"),
        (
            HOOKS | KUBECONFIG,
            "ready etcd_removable lease drained before_delete etcd_removed pools absent read after_create ready pools",
        ),
    ],
)
def test_the_steps_of_a_replacement(memory, variables, expected):
    build(memory, cluster(cp()))
    assert steps(plan(memory, cluster(cp(), **variables, **NEWER), ROLL)["stages"][1]) == expected.split()


@pytest.mark.parametrize(
    ("made_with", "later_runs", "proven"),
    [
        ({}, [], True),
        (HOOKS, [], True),
        (KUBECONFIG, [], False),
        (KUBECONFIG, [(build, KUBECONFIG)], False),
        (KUBECONFIG, [(build, {}), (roll, {}), (roll, HOOKS)], False),
        (KUBECONFIG, [(build, KUBECONFIG | {"cloud_only": True})], False),
        (KUBECONFIG, [(roll, KUBECONFIG)], True),
        (KUBECONFIG, [(build, {"cloud_only": True})], True),
    ],
)
def test_only_its_own_gate_or_the_users_word_proves_a_machine(memory, made_with, later_runs, proven):
    build(memory, cluster(w(1), **made_with))
    for run, variables in later_runs:
        run(memory, cluster(w(1), **variables))
    memory.pool(cluster="c", name="w", size=1, template=SMALL | {"metadata": {"edited": "by a module"}})
    result = memory.info(cluster="c")
    assert result["clusters"][0]["machines"][0]["proven"] == proven
    assert result["table"][-1].endswith("unproven") != proven


def test_a_named_machine_is_replaced_once_even_if_the_run_was_stopped(memory):
    build(memory, cluster(w(2)))
    put(memory, {"w-1": "replacement awaits-hook"})
    definition = cluster(w(2), replace_machines="c-w-1", **HOOKS)
    assert [short(roll(memory, definition)) for _ in range(2)] == ["+w-1", "~w-1"]


REMOVALS = {
    "the named one goes": (2, "c-w-0", "-w-0"),
    "with no size, it just goes": (None, "c-w-1", "-w-1"),
    "the highest goes too, if the size asks for more": (1, "c-w-0", "-w-0,w-2"),
    "a size that is not lowered": (3, "c-w-0", "Lower its size to 2"),
    "a slip must not cost another machine": (2, "c-w-7", "has no machine c-w-7, so c-w-2 would go instead"),
    "a name of no pool": (2, "w-0", "no pool of the definition has 'w-0'"),
}


@pytest.mark.parametrize(("size", "named", "expected"), REMOVALS.values(), ids=REMOVALS)
def test_remove_machines_chooses_who_goes(memory, size, named, expected):
    build(memory, cluster(w(3)))
    before, definition = ids(memory), cluster(w(size), remove_machines=named, **HOOKS)

    if not expected.startswith("-"):
        assert expected in plan(memory, definition)["msg"]
        return
    assert short(build(memory, definition)) == expected
    left = {name: each for name, each in before.items() if name.removeprefix("c-") not in expected[1:].split(",")}
    assert ids(memory) == left
    assert build(memory, definition)["stages"] == build(memory, cluster(w(len(left)), **HOOKS))["stages"] == []


def test_a_gap_outlasts_a_surge_and_is_filled_only_once_its_name_is_dropped(memory):
    build(memory, cluster(w(3)))
    build(memory, cluster(w(2), remove_machines="c-w-1", **HOOKS))

    assert short(roll(memory, cluster(w(2, max_surge=1), **HOOKS, **NEWER))) == "+w-3 ~w-0 ~w-2 -w-3"
    assert short(plan(memory, cluster(w(3), remove_machines="c-w-1", **HOOKS, **NEWER))) == "+w-3"
    assert short(plan(memory, cluster(w(3), **HOOKS, **NEWER))) == "+w-1"


def test_replacing_a_control_plane_destroys_data_unless_each_successor_is_proven(memory):
    build(memory, cluster(cp(), w(1)))

    def marked(**gates):
        changes = plan(memory, cluster(cp(), w(1), **NEWER, **gates), ROLL)["changes"]
        return [each["name"] for each in changes if each["risk"] == "destroys data"]

    assert (marked(cloud_only=True), marked(**HOOKS)) == (["c-cp-0", "c-cp-1", "c-cp-2"], [])


def test_with_a_kubeconfig_the_nodes_are_looked_at_before_one_is_chosen(memory, monkeypatch):
    build(memory, cluster(w(2)))
    nodes = {id_: NodeState(name, name == "c-w-1", "1.33.4", False) for name, id_ in ids(memory).items()}
    with monkeypatch.context() as patched:
        patched.setattr(external, "observe_external", lambda *given: Observation(nodes, has_nodes=True))
        assert short(plan(memory, cluster(w(1), **KUBECONFIG))) == "-w-0"
        assert "c-w-0 is not Ready" in plan(memory, cluster(w(2), replace_machines="c-w-1", **KUBECONFIG), ROLL)["msg"]
        patched.setattr(external, "observe_external", lambda *given: Observation(unknown="No answer."))
        assert "No answer." in plan(memory, cluster(w(1), **KUBECONFIG))["msg"]
        assert "No answer." in plan(memory, cluster(w(2), **KUBECONFIG, **NEWER), ROLL)["msg"]
        assert short(plan(memory, cluster(w(3), **KUBECONFIG))) == "+w-2"


def test_no_booted_server_goes_that_the_plan_did_not_name(memory):
    build(memory, cluster(w(2)))
    put(memory, {"w-1": "BUILD"})
    definition = cluster(w(1), **HOOKS)
    shown = plan(memory, definition)
    assert (short(shown), steps(shown["stages"][0])) == ("-w-1", ["pools"])
    put(memory, {"w-1": "ACTIVE"})
    memory.lease(cluster="c", run_id=shown["run_id"])
    (call,) = shown["stages"][0]["steps"][0]["calls"]
    message = memory.fails("pool", **arguments_for("pool", definition, "w") | call["arguments"])
    assert re.match(r"The run stopped before it deleted c-w-1 \(.*\), which its plan did not name", message)
    assert sorted(ids(memory)) == ["c-w-0", "c-w-1"]


def test_the_module_alone_keeps_its_bounds_its_quorum_and_its_working_machines(memory):
    memory.cluster(**arguments_for("cluster", cluster()))
    workers = {"cluster": "c", "name": "w", "template": SMALL, "min_size": 1, "max_size": 4}
    plane = {"cluster": "c", "name": "cp", "template": SMALL, "role": "control_plane"}
    memory.pool(**workers, size=3)
    memory.pool(**plane, size=3)
    put(memory, {"w-0": "SHUTOFF", "cp-2": "SHUTOFF"})
    before = ids(memory)
    assert "5 is above max_size, 4" in memory.fails("pool", **workers, size=5)
    assert "0 is below min_size, 1" in memory.fails("pool", **workers, size=0)
    assert "c-w-0 is SHUTOFF" in memory.fails("pool", **workers, size=3, members=["c-w-1"])
    assert "set force to allow that" in memory.fails("pool", **plane, size=2)
    assert "etcd needs 2; c-cp-2 is SHUTOFF" in memory.fails("pool", **plane, size=3, members=["c-cp-0"])
    assert ids(memory) == before
    memory.pool(**workers, size=2)
    assert before.keys() - ids(memory).keys() == {"c-w-0"}
