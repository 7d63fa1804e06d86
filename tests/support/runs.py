"""Whole runs in-process, composed as the roles compose them, and a way to kill one."""

import multiprocessing
import os
import signal
import time

from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for

SHORT_LEASE = 10


def build(op, definition):
    """What the `cluster` playbook does. `definition` holds its variables without their prefix."""

    def call(module, pool=None, **options):
        return getattr(op, module)(**arguments_for(module, definition, pool) | options)

    def each_part(work, **options):
        if work["cluster"]:
            call("cluster", **options)
        if work["bastion"]:
            call("bastion", **options)
        return [pool["name"] for pool in work["pools"] if call("pool", pool["name"], **options)["pending"]]

    plan = call("plan")
    if not plan["plan"] and not plan["leased"]:
        return
    run = {"run_id": plan["run_id"]}
    try:
        if call("lease", **run)["waited"]:
            plan = call("plan", **run)
        pending = each_part(plan["work"], wait=False, **run)
        for pool in pending:
            call("pool", pool, wait_until="ready" if pool == pending[-1] else "requested", **run)
        each_part(call("plan", **run)["work"], **run)
    finally:
        call("lease", state="absent", **run)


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


def eventually(check, seconds=60):
    """Returns the first true value of `check`."""
    end = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < end, "it did not happen in time"
        time.sleep(0.3)
    return value


def variables(definition):
    """A definition as the playbooks take it."""
    return {f"capo_cluster_{name}": value for name, value in definition.items()}


def ids(op, kind="servers"):
    return {name: record["id"] for name, record in op.held(kind).items()}
