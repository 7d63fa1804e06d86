"""Whole runs in-process, and a way to kill one."""

import multiprocessing
import os
import re
import signal
import time

from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for

SHORT_LEASE = 10
ROLL = {"parts": ["bastion", "pools"], "replace": True}


def walk(op, definition, options=None, outside=None):
    """Carries out the stages that os_capo_plan returns, as the role's task file does. Returns the plan.

    `definition` holds the variables without their prefix. `outside(step, machines)` stands for hooks and kubectl.
    """

    def call(module, pool=None, **arguments):
        if machines := arguments.get("machines"):  # so that a test can kill a run between any two calls
            op.host.get("log", str)(
                f"calling {module} {' '.join(arguments.get('actions', ()))} for {' '.join(machines)}"
            )
        return getattr(op, module)(**arguments_for(module, definition, pool) | arguments)

    def plan(**arguments):
        return call("plan", **(options or {}), **arguments)

    shown = latest = plan()
    if not shown["stages"] and not shown["leased"]:
        return shown
    run = {"run_id": shown["run_id"]}
    waited = call("lease", **run)["waited"]
    try:
        if waited:
            shown = latest = plan(**run)
        for step in (step for stage in shown["stages"] for step in stage["steps"]):
            if step["do"] == "read":
                latest = plan(**run, stage={})
            elif step["do"] == "pools":
                for each in step["calls"]:
                    call("pool", each["pool"], **each["arguments"])
            elif step["do"] not in ("hook", "nodes"):
                call(step["do"], **step["arguments"])
            elif outside:
                outside(step, [each for each in latest["cluster"]["machines"] if each["slot"] in step["machines"]])
        left = plan(**run, stage={})
        assert not left["writes"], f"The run did not converge: {left['plan_lines']}"
    finally:
        call("lease", state="absent", **run)
    return shown


def build(op, definition, outside=None):
    """The `cluster` playbook."""
    return walk(op, definition, None, outside)


def roll(op, definition, outside=None):
    """The `rolling_update` playbook."""
    return walk(op, definition, ROLL, outside)


def patch(op, definition):
    """The `patch` playbook."""
    return walk(op, definition, {"parts": ["pools"], "patch": True})


def maintain(op, definition):
    """One pass of the `maintain` playbook. Its alarms do not fail it here."""
    return walk(op, definition, {"parts": ["pools"], "maintain": True})


def restore(op, definition):
    """The `restore` playbook."""
    return walk(op, definition, {"restore": True})


def destroy(op, name):
    return op.cluster(name=name, state="absent", purge_volumes=True)


def killed_after(op, pattern, work, skip=0):
    """Run `work` in a process of its own, and kill that once the cloud has carried out a matching request."""
    fault = op.project.fault(pattern, "hold", skip=skip)

    def with_a_short_lease():
        op.host["lease_seconds"] = min(op.host.get("lease_seconds", SHORT_LEASE), SHORT_LEASE)
        work()

    process = multiprocessing.get_context("fork").Process(target=with_a_short_lease)
    process.start()
    try:
        while not fault.fired:
            assert process.is_alive(), f"the run ended without sending {pattern}"
            time.sleep(0.2)
        fault.wait()
    finally:
        if process.is_alive():
            os.kill(process.pid, signal.SIGKILL)
        process.join()
        fault.clear()


def killed_before(op, chosen, work):
    """Run `work` in a process that dies as it announces a chosen step. Returns that, or None at its end."""
    context = multiprocessing.get_context("fork")
    answers, shown = context.SimpleQueue(), op.host.get("log", print)

    def log(text):
        shown(text)
        if not re.search("steps done|waiting for the lease|still waiting", text) and chosen(text):
            answers.put(text)
            os.kill(os.getpid(), signal.SIGKILL)

    def until_then():
        op.host |= {"log": log, "lease_seconds": min(op.host.get("lease_seconds", SHORT_LEASE), SHORT_LEASE)}
        work()

    process = context.Process(target=until_then)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), "the run failed"
    return answers.get() if process.exitcode else None


def eventually(look, seconds=90):
    """Returns the first true answer. A failed assertion counts as a false one, until the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            answer = look()
            assert answer, f"still {answer!r} after {seconds} s"
            return answer
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.3)


def variables(definition):
    """A definition as the playbooks take it."""
    return {f"capo_cluster_{name}": value for name, value in definition.items()}


def ids(op, kind="servers"):
    return {name: record["id"] for name, record in op.held(kind).items()}
