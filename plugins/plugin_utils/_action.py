# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs a module's job inside the controller's own worker where it can.

That spares each task a second of imports, and lets progress be shown while machines boot.
Wherever the task asks for another host, user or interpreter, the module runs as usual.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._apply.engine import Host
from ..module_utils._cloud.login import sdk_is_usable
from ..module_utils._edge.ancestors import Ancestors
from ..module_utils._jobs.call import Module, call
from ._text import as_text

_SIGN_OF_LIFE = 14
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
display = Display()
# Ansible loads this before it forks a worker for each task. What is imported by now lives as long as the process, and
# collecting among it would cost each worker its shared pages, and the playbook a third of a second as it ends.
gc.freeze()


def _plain(value: Any) -> str:
    """Bytes, as from `!!binary`, in the form in which a module would get them."""
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


class EngineAction(ActionBase):
    MODULE: ClassVar[Module]
    _supports_check_mode = True
    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        with self._signs_of_life():
            # On macOS, looking up proxies in a forked process can crash it.
            if sys.platform != "darwin" and self._is_for_the_controller(task_vars):
                return self._run_here()
            wrap_async = self._task.async_val and not self._connection.has_native_async
            try:
                return self._execute_module(task_vars=task_vars, wrap_async=wrap_async)
            finally:
                if not wrap_async:
                    self._remove_tmp_path(self._connection._shell.tmpdir)

    def _is_for_the_controller(self, task_vars: Mapping[str, Any]) -> bool:
        local = self._connection.transport.rpartition(".")[2] == "local"
        if not local or self._connection.become or self._task.async_val or not sdk_is_usable():
            return False
        if self._task.delegate_to:
            task_vars = task_vars.get("ansible_delegated_vars", {}).get(self._task.delegate_to, {})
        return self._templar.template(task_vars.get("ansible_python_interpreter")) in (None, sys.executable)

    def _arguments(self) -> dict[str, Any]:
        return json.loads(json.dumps(self._task.args, default=_plain))

    def _run_here(self) -> dict[str, Any]:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # only this worker's, which makes millions for a large cluster
        host = Host(bool(self._task.check_mode), self._log, Ancestors().lost)
        with self._task_environment():
            result = call(self.MODULE, self._arguments(), host)
        for warning in result.pop("warnings"):
            if not self._task.no_log:
                display.warning(warning)
        if not self._task.diff:
            del result["diff"]
        return dict(as_text(result))

    def _log(self, text: str) -> None:
        """Unless the run is verbose, only the latest text is shown, and only as a sign of life."""
        self._latest = "still at work" if self._task.no_log else text
        if display.verbosity:
            self._show_latest()

    def _show_latest(self) -> None:
        self._spoke = time.monotonic()
        display.display(f"  ... {self._latest} ({self._spoke - self._started:.0f} s)")

    @contextmanager
    def _signs_of_life(self) -> Iterator[None]:
        self._started = self._spoke = time.monotonic()
        self._latest = "still at work"
        done = threading.Event()

        def beat() -> None:
            while not done.wait(0.5):
                if time.monotonic() - self._spoke > _SIGN_OF_LIFE:
                    self._show_latest()

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    @contextmanager
    def _task_environment(self) -> Iterator[None]:
        wanted: dict[str, Any] = {}
        self._compute_environment_string(wanted)
        before = dict(os.environ)
        os.environ.update({str(name): str(value) for name, value in wanted.items()})
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)
