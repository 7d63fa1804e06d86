# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""News of many resources from few requests."""

from __future__ import annotations

from collections.abc import Sequence

from .._model.snapshot import Record
from .._model.steps import GONE, Await
from .http import Http
from .reads import answer, get, list_all

News = dict[str, Record | None]  # pylint: disable=unsupported-binary-operation
_FEW = 2
_THOROUGH_EVERY = 4


def poll(http: Http, kind: str, waits: Sequence[Await], turn: int) -> News:
    """By id: the record, or None if it is gone. An id that is left out has no news."""
    ids = list(dict.fromkeys(wait.id for wait in waits))
    news: News = {}
    if len(ids) > _FEW and kind == "server":
        news, ids = _servers(http, waits, turn)
        ids += [wait.id for wait in waits if wait.host]
    elif len(ids) > _FEW:
        for query in {wait.among for wait in waits if wait.among}:
            news |= {record["id"]: record for record in answer(http, query)}
    # A list that omits something proves nothing; only a 404 does.
    return news | {each: get(http, kind, each) for each in ids if each not in news}


def _servers(http: Http, waits: Sequence[Await], turn: int) -> tuple[News, list[str]]:
    """Lists of ids are far cheaper for Nova than lists of details. Also returns whom to ask one by one."""

    def listed(**filters: str) -> set[str]:
        return {server["id"] for server in list_all(http, "server", filters, whole=False)}

    going = {wait.id for wait in waits if wait.done == (GONE,)}
    booting = {wait.id for wait in waits} - going
    active = booting & listed(status="ACTIVE") if booting else set()
    unclear = going - listed() if going else set()
    if going - unclear and turn % _THOROUGH_EVERY == _THOROUGH_EVERY - 1:
        unclear |= going & listed(status="ERROR")
    if booting - active and turn % _THOROUGH_EVERY == _THOROUGH_EVERY - 1:
        unclear |= booting - active - listed(status="BUILD")
    return {each: {"id": each, "status": "ACTIVE"} for each in active}, sorted(unclear)
