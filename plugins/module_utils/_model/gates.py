# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The gates that prove a new machine healthy. Its server's mark lists those that it has yet to pass."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

HOOK, READY = "hook", "ready"  # a stored format: see docs/stored-format.md
GATE_OPTIONS = {HOOK: "after_create", READY: "kubeconfig"}
# The options that drain and prove nodes, each with its letter in the mark of a server that was built with it.
SAFEGUARDS = {"after_create": "a", "before_delete": "b", "kubeconfig": "k"}


@dataclass(frozen=True)
class Gates:
    """What one run of a role does about them."""

    defined: frozenset[str] = frozenset()  # a new machine has to pass these
    checked: frozenset[str] = frozenset()  # this run checks these; `cluster` waits for Ready only where it installs
    waived: frozenset[str] = frozenset()  # the definition has dropped these, and the user accepts that

    @classmethod
    def of(cls, defined: Iterable[str], *, rolling: bool, cloud_only: bool, installs: bool = False) -> Gates:
        given = frozenset(defined) | ({READY} if installs else frozenset())
        waived = frozenset(GATE_OPTIONS) - given if cloud_only else frozenset()
        return cls(given, given if rolling or installs else given - {READY}, waived)

    @property
    def passable(self) -> frozenset[str]:
        return self.checked | self.waived


def is_for_our_install(gates: Collection[str], *, has_kubeconfig: bool) -> bool:
    """Nothing else asks for a Ready node without the user's kubeconfig."""
    return READY in gates and not has_kubeconfig


def gates_note(gates: Iterable[str]) -> str:
    return ",".join(sorted(gates))


def gates_in(note: str) -> frozenset[str]:
    return frozenset(filter(None, note.split(",")))
