"""Every write of a build and a destroy, lost, refused or followed by a kill. `make test` runs a seeded few."""

import random

import pytest
from support.runs import build, destroy
from sweep import bystanders
from sweep.cases import CREATE, DEFINITION, DESTROY, NAME, kind_of, trials
from sweep.sites import Site, record_of, site_for

ONE_SITE = pytest.mark.xdist_group("sweep")
RENEWAL = "neutron PUT /security-groups/ID"


def pytest_generate_tests(metafunc):
    if "trial" in metafunc.fixturenames:
        chosen = trials()
        if not metafunc.config.getoption("--whole-sweep"):  # one kill, and one run that rides its faults out
            sorts = {trial.fault == "kill": trial for trial in random.Random(2).sample(chosen, len(chosen))}
            chosen = [pytest.param(trial, marks=ONE_SITE) for trial in sorts.values()]
        metafunc.parametrize("trial", chosen, ids=str)


class EmptySite(Site):
    """Knows what a clean build gives in it."""

    def __init__(self):
        super().__init__()
        op = self.op
        op.host["lease_seconds"] = 6  # so that both runs renew it
        op.project.requests()
        build(op, DEFINITION)
        self.create_kinds = set(map(kind_of, op.project.writes()))
        self.clean = self.shape()
        destroy(op, NAME)
        self.destroy_kinds = set(map(kind_of, op.project.writes()))

    def build(self):
        build(self.op, DEFINITION | {"reuse_volumes": True})

    def destroy(self):
        destroy(self.op, NAME)


@pytest.fixture
def site(request):
    return site_for(request, EmptySite)


@ONE_SITE
def test_the_cases_cover_every_kind_of_write(site):
    assert site.create_kinds == set(CREATE)
    assert site.destroy_kinds == set(DESTROY)
    assert all("'ACTIVE'" in server for server in site.clean["servers"])
    assert sum("'compute', 'sweep-" in port for port in site.clean["ports"]) == 3
    assert len(site.clean) == 12  # every kind that a census knows


def test_trial(site, trial):
    site.dirty = True
    renews = any(hit.kind == RENEWAL for hit in (*trial.in_create, *trial.in_destroy))
    site.op.host["lease_seconds"] = 6 if renews else 45
    killed = trial.fault == "kill"
    site.disturbed(trial.fault, trial.in_create, site.build)
    if not (trial.in_create and trial.turn_back):
        if killed and trial.in_create:
            site.build()
        assert site.shape() == site.clean
    site.disturbed(trial.fault, trial.in_destroy, site.destroy)
    if killed and trial.in_destroy:
        if trial.turn_back:
            site.build()
            assert site.shape() == site.clean
        site.destroy()
    assert bystanders.ours(site.op, site.bystanders) == {}
    site.dirty = False
    record_of(trial).touch()
