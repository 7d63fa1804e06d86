"""Every kind of write, lost, refused or followed by a kill. `make sweep` runs all trials; `make test` a seeded few."""

import hashlib
import random
from functools import cache

import pytest
from labcloud.client import Project
from support.driver import ROOT, Operator
from support.runs import build, destroy, killed_after
from sweep import bystanders
from sweep.cases import CREATE, DEFINITION, DESTROY, NAME, kind_of, trials

ONE_STAGE = pytest.mark.xdist_group("sweep")  # setting a stage costs more than a trial
RENEWAL = "neutron PUT /security-groups/ID"


def pytest_generate_tests(metafunc):
    if "trial" in metafunc.fixturenames:
        chosen = trials()
        if not metafunc.config.getoption("--whole-sweep"):  # one trial of each sort
            sorts = {(trial.fault, trial.turn_back): trial for trial in random.Random(2).sample(chosen, len(chosen))}
            chosen = [pytest.param(trial, marks=ONE_STAGE) for trial in sorts.values()]
        metafunc.parametrize("trial", chosen, ids=str)


@cache
def passed_folder():
    """Trials that passed on this very code are not run again, so a stopped sweep resumes."""
    files = sorted([*(ROOT / "plugins/module_utils").rglob("*.py"), *(ROOT / "tests/sweep").glob("*.py")])
    folder = ROOT / ".work/sweep" / hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Stage:
    """A project with its bystanders, and what a clean run gives in it."""

    def __init__(self):
        self.op = op = Operator(Project.create())
        op.project.timing(boot=0.2, volume=0.1)
        self.bystanders = bystanders.set_up(op)
        op.host["lease_seconds"] = 6  # so that both runs renew it
        op.project.requests()
        build(op, DEFINITION)
        self.create_kinds = set(map(kind_of, op.project.writes()))
        self.clean = self.shape()
        destroy(op, NAME)
        self.destroy_kinds = set(map(kind_of, op.project.writes()))
        self.dirty = False

    def shape(self):
        return bystanders.shape(self.op, bystanders.ours(self.op, self.bystanders))

    def build(self):
        build(self.op, DEFINITION | {"reuse_volumes": True})

    def destroy(self):
        destroy(self.op, NAME)

    def disturbed(self, fault, hits, work):
        if not hits:
            work()
        elif fault == "kill":
            (hit,) = hits
            killed_after(self.op, hit.pattern, work, hit.skip)
        else:
            action = int(fault) if fault.isdigit() else fault
            injected = [self.op.project.fault(hit.pattern, action, skip=hit.skip) for hit in hits]
            work()
            assert [each.fired for each in injected] == [1] * len(hits)
            # The run rode it out. So a rerun has nothing to do, and both ways out start from a finished run.
            self.op.project.requests()
            work()
            assert self.op.project.writes() == []


@pytest.fixture(scope="module")
def stages():
    return []


@pytest.fixture
def stage(stages, request):
    trial = request.node.callspec.params["trial"] if hasattr(request.node, "callspec") else None
    if trial and request.config.getoption("--whole-sweep") and _record(trial).exists():
        pytest.skip("passed earlier on the same code")
    if not stages or stages[-1].dirty:
        stages.append(Stage())
    return stages[-1]


def _record(trial):
    return passed_folder() / hashlib.sha256(str(trial).encode()).hexdigest()[:16]


@ONE_STAGE
def test_the_cases_cover_every_kind_of_write(stage):
    assert stage.create_kinds == set(CREATE)
    assert stage.destroy_kinds == set(DESTROY)
    assert all("'ACTIVE'" in server for server in stage.clean["servers"])
    assert sum("'compute', 'sweep-" in port for port in stage.clean["ports"]) == 3
    assert len(stage.clean) == 12  # every kind that a census knows


def test_trial(stage, trial):
    stage.dirty = True
    renews = any(hit.kind == RENEWAL for hit in (*trial.in_create, *trial.in_destroy))
    stage.op.host["lease_seconds"] = 6 if renews else 45
    killed = trial.fault == "kill"
    stage.disturbed(trial.fault, trial.in_create, stage.build)
    if not (trial.in_create and trial.turn_back):
        if killed and trial.in_create:
            stage.build()
        assert stage.shape() == stage.clean
    stage.disturbed(trial.fault, trial.in_destroy, stage.destroy)
    if killed and trial.in_destroy:
        if trial.turn_back:
            stage.build()
            assert stage.shape() == stage.clean
        stage.destroy()
    assert bystanders.ours(stage.op, stage.bystanders) == {}
    stage.dirty = False
    _record(trial).touch()
