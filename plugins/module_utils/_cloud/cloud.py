# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The cloud as the engine sees it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from .._model.snapshot import Query, Record, Snapshot
from .._model.steps import Amend, Await, Create, Delete, Send
from .._spec.connection import ConnectionSpec
from . import changes, creates, polls, reads
from .http import Http


class Cloud:
    def __init__(self, connection: ConnectionSpec, timeout: float, concurrency: int) -> None:
        self.http = Http(connection, timeout)
        self.pool = ThreadPoolExecutor(concurrency, thread_name_prefix="capo")

    def open(self) -> Snapshot:
        self.http.authenticate()
        login = self.http.login
        return Snapshot(login.project_id, frozenset(login.endpoints), login.region, login.is_admin, login.is_restricted)

    def close(self) -> None:
        self.http.stopped.set()
        self.pool.shutdown(wait=False, cancel_futures=True)
        self.http.login.close()

    def read_into(self, snapshot: Snapshot, queries: Sequence[Query]) -> None:
        answers = self.pool.map(lambda query: reads.answer(self.http, query), queries)
        snapshot.answers.update(zip(queries, answers, strict=True))

    def create(self, kind: str, operations: Sequence[Create]) -> list[Record]:
        if kind == "load_balancer":
            return creates.create_balancer(self.http, operations[0])
        return creates.create(self.http, kind, operations)

    def change(self, kind: str, operation: Send | Amend | Delete) -> str | None:
        """Returns a warning, if there is one."""
        if isinstance(operation, Delete):
            return changes.delete(self.http, kind, operation)
        if isinstance(operation, Amend):
            changes.amend(self.http, kind, operation)
        else:
            changes.send(self.http, kind, operation)
        return None

    def poll(self, kind: str, waits: Sequence[Await], turn: int) -> polls.News:
        return polls.poll(self.http, kind, waits, turn)

    def console_log(self, server_id: str) -> str:
        return reads.console_log(self.http, server_id)

    def explain(self, kind: str, record: Record) -> str:
        return reads.explain(self.http, kind, record)
