"""Seeded histories on the cloud in memory. tests/integration/test_histories.py plays some on the sandbox."""

from collections import Counter

import pytest
from ansible_collections.capo.infra.plugins.module_utils._model.resources import CurrentMachine
from ansible_collections.capo.infra.plugins.module_utils._plan.machine import server
from support.histories import History
from support.memory_cloud import MemoryOperator

MOVES = 8


def play(monkeypatch, seeds):
    return sum((History(MemoryOperator(monkeypatch), seed).play(MOVES) for seed in seeds), Counter())


def test_what_was_shown_is_done_and_no_machine_is_proven_without_its_gate(monkeypatch, request):
    seen = play(monkeypatch, range(500 if request.config.getoption("--whole-sweep") else 25))
    for happening in ("kills", "failed gates", "refusals", "replacements", "deletions", "unproven"):
        assert seen[happening] >= 5, seen


@pytest.mark.parametrize(
    ("module", "name", "fault", "complaint"),
    [
        (server, "gates_note", lambda gates: "", "counts as proven"),
        (CurrentMachine, "may_hold_work", False, "went without"),
    ],
)
def test_the_histories_catch_a_broken_promise(monkeypatch, module, name, fault, complaint):
    monkeypatch.setattr(module, name, fault)
    with pytest.raises(AssertionError, match=complaint):
        play(monkeypatch, range(10))
