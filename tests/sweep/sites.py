"""A project in which trials run one after another, and the record of those that passed."""

import hashlib
from functools import cache

import pytest
from labcloud.client import Project
from support.driver import ROOT, Operator
from support.runs import killed_after
from sweep import bystanders


class Site:
    """A project with its bystanders. Setting one up costs more than a trial, so it serves until a trial fails."""

    def __init__(self):
        self.op = Operator(Project.create())
        self.op.project.timing(boot=0.2, volume=0.1)
        self.bystanders = bystanders.set_up(self.op)
        self.dirty = False

    def shape(self):
        return bystanders.shape(self.op, bystanders.ours(self.op, self.bystanders))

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


_SITES = {}


def site_for(request, kind):
    """A clean site of this class. In the whole sweep, skips a trial that has passed on this very code."""
    trial = request.node.callspec.params.get("trial") if hasattr(request.node, "callspec") else None
    if trial and request.config.getoption("--whole-sweep") and record_of(trial).exists():
        pytest.skip("passed earlier on the same code")
    if kind not in _SITES or _SITES[kind].dirty:
        _SITES[kind] = kind()
    return _SITES[kind]


def record_of(trial):
    return _passed_folder() / hashlib.sha256(str(trial).encode()).hexdigest()[:16]


@cache
def _passed_folder():
    files = sorted([*(ROOT / "plugins/module_utils").rglob("*.py"), *(ROOT / "tests/sweep").glob("*.py")])
    folder = ROOT / ".work/sweep" / hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder
