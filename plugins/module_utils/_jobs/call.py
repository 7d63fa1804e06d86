# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""One call of a module, from its arguments to its result. Knows nothing of Ansible."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._apply.engine import Engine, Host, Job, Journal, Report
from .._model.snapshot import Record
from .._report.changes import describe_changes
from .._report.plan_text import diff_of
from .._spec.connection import CONNECTION_ALIASES, CONNECTION_OPTIONS, ConnectionSpec, secrets_in
from .._spec.fields import Fields
from .._spec.limits import check_shape, shape_of
from .._spec.options import Option
from .._spec.problems import Failure, Problems, Refused
from .._spec.run import Run

_SHORTEST_SECRET = 4  # masking anything shorter would only garble the message


@dataclass(frozen=True)
class Module:
    """`prepare` reads the options, noting faults, and returns the work to do once logged in."""

    options: Mapping[str, Option]
    prepare: Callable[[Fields, Run], Callable[[Engine], Record]]
    writes: bool = True


def converging(make_job: Callable[[Fields, Run], Job[Report]]) -> Callable[[Fields, Run], Callable[[Engine], Record]]:
    def prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
        job = make_job(fields, run)

        def work(engine: Engine) -> Record:
            result = engine.converge(job)
            if ctx := engine.journal.shown:
                engine.journal.changes = engine.reading(lambda: describe_changes(ctx))
            return result

        return work

    return prepare


def call(module: Module, arguments: Mapping[str, Any], host: Host) -> Record:
    """Returns the result, with `failed` and `msg` where it failed, and always with `warnings` and `diff`."""
    journal, problems = Journal(), Problems()
    try:
        _check_shapes(arguments)
        journal.secrets = set(secrets_in(arguments))
        named = {CONNECTION_ALIASES.get(name, name): value for name, value in arguments.items()}
        fields = Fields(named, "", module.options, problems)
        connection, run = ConnectionSpec.read(fields), Run.read(fields)
        if any(map(problems.touch, CONNECTION_OPTIONS)):
            problems.raise_any()
        work = module.prepare(fields, run)
        with Engine(connection, run, host, journal) as engine:
            result = work(engine)
    except Failure as error:
        # Faults in the input are worth telling even if the cloud cannot be reached.
        failure = (
            error if isinstance(error, Refused) or not problems.lines() else Refused([*problems.lines(), str(error)])
        )
        result = {"failed": True, "msg": _scrubbed(str(failure), journal)}
        if isinstance(failure, Refused):
            result["problems"] = [_scrubbed(line, journal) for line in failure.problems]
    steps = journal.planned or journal.events
    result = {"changed": module.writes and any(step["action"] != "wait" for step in steps), **result}
    result |= {"api_requests": journal.api_requests, "diff": diff_of(steps, journal.changes)}
    if module.writes:
        result |= {"events": journal.events, "pending": journal.planned or journal.pending}
    return result | {"warnings": [_scrubbed(text, journal) for text in dict.fromkeys(journal.warnings)]}


def _check_shapes(arguments: Mapping[str, Any]) -> None:
    for name, value in arguments.items():
        try:
            check_shape(shape_of(value))
        except ValueError as error:
            raise Refused([f"{name}: {error}"]) from None


def _scrubbed(text: str, journal: Journal) -> str:
    """A service may quote a request in its error."""
    for secret in sorted(journal.secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "********")
    return text
