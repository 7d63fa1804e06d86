"""Every write of a roll and a shrink, lost, refused or followed by a kill."""

import tempfile
from pathlib import Path

import pytest
from support.runs import build, roll
from sweep.cases import LEASE, NAME, ROLL, SHRINK, STANDING, changes, kind_of
from sweep.sites import Site, record_of, site_for

pytestmark = pytest.mark.variation
LARGER = {"cp_size": 2, "w_size": 2}


def pytest_generate_tests(metafunc):
    if "trial" in metafunc.fixturenames:
        metafunc.parametrize("trial", changes(), ids=str)


class StandingSite(Site):
    """Holds a cluster, which every trial must leave in the same shape."""

    def __init__(self):
        super().__init__()
        self.definition = STANDING | {"generation": 0}
        self.hooks = Path(tempfile.mkstemp(prefix="capo-hooks-")[1])  # a file, since a killed run is another process
        self.run(build)
        self.clean, self.lasting = self.shape(), self.what_outlasts_a_server()

    def run(self, playbook, **variables):
        playbook(self.op, self.definition | variables, self.hook)

    def hook(self, step, machines):
        with self.hooks.open("a") as log:
            log.writelines(f"{step['hook']} {machine['id']}\n" for machine in machines)

    def prepare(self, work):
        """Returns the run that makes the change, and the run that goes back to what was before."""
        if work == "shrink":
            self.run(build, **LARGER)
            return lambda: self.run(build), lambda: self.run(build, **LARGER)
        self.definition["generation"] += 1
        return lambda: self.run(roll), lambda: self.run(build)

    def servers(self):
        return {
            name: each
            for name, each in self.op.held("servers").items()
            if each["metadata"]["capo:mark"].startswith(f"[capo/1 c={NAME} ")
        }

    def what_outlasts_a_server(self):
        census = self.op.project.census("ports", "floatingips", "volumes")
        return {
            each["id"] for records in census.values() for each in records if not each.get("name", "").endswith("-root")
        }

    def check(self):
        assert self.shape() == self.clean
        assert self.what_outlasts_a_server() == self.lasting
        called = self.hooks.read_text().splitlines()
        assert [each for each in self.op.deleted_servers() if f"before_delete {each}" not in called] == []
        for server in self.servers().values():
            assert f"after_create {server['id']}" in called
            assert "gate=" not in server["metadata"]["capo:mark"]
            assert server["metadata"]["capo:built"].partition(" v=0.")[2] == str(self.definition["generation"] or "")


@pytest.fixture
def site(request):
    return site_for(request, StandingSite)


@pytest.mark.parametrize(("work", "table"), [("roll", ROLL), ("shrink", SHRINK)], ids=["roll", "shrink"])
def test_the_cases_cover_every_kind_of_write(site, work, table):
    site.dirty = True
    change = site.prepare(work)[0]
    site.op.project.requests()
    change()
    assert set(map(kind_of, site.op.project.writes())) - LEASE == set(table)
    site.check()
    site.dirty = False


def test_trial(site, trial):
    site.dirty = True
    site.op.host["lease_seconds"] = 6
    change, turn_back = site.prepare(trial.work)
    site.disturbed(trial.fault, trial.hits, change)
    if trial.turn_back:
        turn_back()
    if trial.fault == "kill":
        change()
    site.check()
    site.dirty = False
    record_of(trial).touch()
