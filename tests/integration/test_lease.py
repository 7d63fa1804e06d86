"""Two runs at once, and runs that are stopped."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.capo.infra.plugins.module_utils._cloud.http import Http
from ansible_collections.capo.infra.plugins.module_utils._cloud.lease import Lease
from support.driver import SMALL
from support.runs import build, eventually, ids, variables

INSIDE = {"cidr": "10.6.0.0/24", "external_network": False}
DEFINITION = {"name": "c", "network": INSIDE, "pools": [{"name": "w", "size": 2, "template": SMALL}]}


def test_overlapping_runs_in_an_empty_project_build_one_cluster(op):
    with ThreadPoolExecutor() as pool:
        for run in [pool.submit(build, op, DEFINITION) for number in range(3)]:
            run.result()
    assert sorted(op.held("servers")) == ["c-w-0", "c-w-1"]
    assert sorted(op.held("ports")) == ["c-w-0-0", "c-w-1-0"]
    assert sorted(op.held("security_groups")) == ["c-control-plane", "c-worker"]
    assert list(op.held("networks")) == ["c"]


@pytest.mark.variation
def test_overlapping_runs_build_one_machine_of_no_cluster(op):
    op.network()
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(op.instance, name="m", networks=[{"network": "own"}], **SMALL) for number in range(2)]
    assert sorted(run.result()["changed"] for run in runs) == [False, True]
    assert (list(op.held("servers")), list(op.held("ports")), op.held("security_groups")) == (["m"], ["m-0"], {})


def test_a_waiting_run_says_who_is_at_work(op, monkeypatch):
    monkeypatch.setenv("JOB_ID", "17")
    op.host["lease_seconds"] = 120
    op.lease(cluster="c", run_id="first")
    assert "AWX-job-17 has been at work" in op.refused("cluster", name="c", network=INSIDE, timeout=3)
    op.cluster(name="c", network=INSIDE, run_id="first")
    op.cluster(name="other", network=INSIDE)
    op.lease(cluster="c", run_id="first", state="absent")
    assert not [name for name in op.held("security_groups") if "lease" in name]


def test_a_run_that_lost_its_lease_stops_writing(op):
    op.host["lease_seconds"] = 2
    op.network()
    op.project.timing(volume=6)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(
            op.fails, "instance", name="m", networks=[{"network": "own"}], root_volume={"size": 1}, **SMALL
        )
        eventually(lambda: op.held("volumes"))
        op.sdk.network.delete_security_group(op.held("security_groups")["capo-lease-m"]["id"])
    assert "passed to another run" in run.result()
    assert op.held("servers") == {}


@pytest.mark.parametrize("stop", ["ctrl-c", "kill"])
def test_a_stopped_playbook_writes_nothing_more(op, stop):
    held = op.project.fault("neutron POST /v2.0/networks$", "hold")
    process = op.start_playbook("cluster", variables(DEFINITION))
    held.wait(timeout=120)
    if stop == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.kill()  # the playbook alone: its worker lives on
    process.wait(timeout=60)
    held.clear()
    time.sleep(5)
    process.stdout.close()
    assert list(op.held("networks")) == ["c"]
    assert op.held("subnets") == {}
    (lease,) = (each for name, each in op.held("security_groups").items() if "lease" in name)
    assert " ttl=45" in lease["description"]


@pytest.fixture
def roll_in_a_hook(op, tmp_path):
    """A roll that stands in its first before_delete hook until the file `go` appears."""
    build(op, DEFINITION)
    hook = [{"file": {"path": str(tmp_path / "began"), "state": "touch"}}, {"wait_for": {"path": str(tmp_path / "go")}}]
    (tmp_path / "hook.yml").write_text(json.dumps(hook))
    roll = DEFINITION | {"generation": 1, "before_delete": str(tmp_path / "hook.yml"), "cloud_only": True}
    process = op.start_playbook("rolling_update", variables(roll))
    eventually((tmp_path / "began").exists, 120)
    yield process
    (tmp_path / "go").touch()
    process.kill()
    process.communicate()


@pytest.mark.long
def test_the_lease_outlasts_a_long_hook_but_not_its_playbook(op, roll_in_a_hook):
    time.sleep(50)
    assert "has been at work" in op.fails("cluster", name="c", protected=True, timeout=5)
    roll_in_a_hook.kill()  # and not yet collected
    time.sleep(2)
    op.project.requests()
    time.sleep(25)
    assert op.project.writes() == []


@pytest.mark.variation
def test_a_roll_that_lost_its_lease_in_a_hook_deletes_nothing(op, roll_in_a_hook, tmp_path):
    before = ids(op)
    op.sdk.network.delete_security_group(ids(op, "security_groups")["capo-lease-c"])
    (tmp_path / "go").touch()
    assert "This run lost its lease" in roll_in_a_hook.stdout.read()
    assert ids(op) == before
    assert "capo-lease-c" not in op.held("security_groups")


@pytest.mark.variation
def test_losing_the_race_again_and_again_does_not_end_the_wait_early(op, monkeypatch):
    """Each claim meets a rival's, for far longer than a failing request is tried."""
    patience, claim, races = Http.pauses, Lease._claim, iter(range(3))
    monkeypatch.setattr(Http, "pauses", lambda http, seconds=1: patience(http, seconds))

    def claim_beside_a_rival(lease):
        if next(races, None) is not None:
            op.sdk.network.create_security_group(name="capo-lease-c", description="[capo/1 c=c k=lease r=rival ttl=1]")
        claim(lease)

    monkeypatch.setattr(Lease, "_claim", claim_beside_a_rival)
    assert op.lease(cluster="c", run_id="patient")["waited"]
    assert "r=rival" not in op.held("security_groups")["capo-lease-c"]["description"]


def test_with_the_quota_of_groups_full_one_run_still_waits_and_a_destroy_still_works(op):
    op.host["lease_seconds"] = 6  # so that it is renewed
    build(op, DEFINITION | {"w_size": 0})
    op.project.quota(security_group=3)
    op.project.timing(boot=5)
    with ThreadPoolExecutor() as pool:
        for run in [pool.submit(build, op, DEFINITION) for number in range(2)]:
            run.result()
    assert sorted(op.held("servers")) == ["c-w-0", "c-w-1"]
    assert op.held("security_groups")["c-control-plane"]["tags"] == []
    assert "needs room for one security group" in op.fails("lease", cluster="new", run_id="a")

    op.lease(cluster="c", run_id="killed")
    assert "has been at work" in op.fails("cluster", name="c", state="absent", timeout=2)
    op.cluster(name="c", state="absent")
    assert op.project.census() == {}


@pytest.mark.variation
def test_a_run_whose_tag_was_taken_for_expired_stops(op):
    op.host["lease_seconds"] = 2
    build(op, DEFINITION | {"w_size": 0})
    op.project.quota(security_group=3)
    op.project.timing(volume=6)
    anchor = op.sdk.network.find_security_group("c-control-plane")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(op.fails, "instance", name="m", cluster="c", root_volume={"size": 1}, **SMALL)
        eventually(lambda: op.held("volumes"))
        eventually(lambda: op.sdk.network.delete(f"/security-groups/{anchor.id}/tags") and run.done())
    assert "passed to another run" in run.result()
    assert op.held("servers") == {}
