# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Requests to the services: counted, logged on demand, retried where that is safe, and stoppable."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeVar

from .._model.kinds import COMPUTE, IDENTITY, SERVICE_NAMES, VOLUME
from .._spec.connection import ConnectionSpec
from .._spec.problems import Failure
from .errors import CloudError, Stopped, TimedOut
from .login import Login

T = TypeVar("T")

NOVA_FLOOR = "2.53"
_PATIENCE = 90  # seconds for which a failing request is tried again
_LOGIN_PATIENCE = 8  # more likely a wrong address than an outage


class Http:
    def __init__(self, spec: ConnectionSpec, timeout: float) -> None:
        self.counts: dict[str, dict[str, int]] = {}
        self.deadline = time.monotonic() + timeout
        self.stopped = threading.Event()
        self.before_write: Callable[[], None] | None = None
        self._lock = threading.Lock()
        self._paused_until = 0.0
        self._clock: tuple[float, float] | None = None
        self._log = Path(spec.request_log).expanduser() if spec.request_log else None
        if self._log:
            try:
                self._log.touch(mode=0o600)
            except OSError as error:
                raise Failure(f"request_log: cannot write to {self._log}: {error.strerror}") from None
        self.login = Login(spec, self._answered)

    def authenticate(self) -> None:
        self.retrying(self.login.authenticate, _LOGIN_PATIENCE)

    def cloud_time(self) -> float:
        """The cloud's own clock, so that a wrong one here cannot expire a lease."""
        return self._clock[0] + time.monotonic() - self._clock[1] if self._clock else time.time()

    def get(self, service: str, path: str, microversion: str | None = None, patience: float = _PATIENCE) -> Any:
        return self.retrying(lambda: self.once(service, "GET", path, microversion=microversion), patience)

    def retrying(self, attempt: Callable[[], T], patience: float = _PATIENCE) -> T:
        """For requests that do no harm when sent twice."""
        pauses = self.pauses(patience)
        while True:
            try:
                return attempt()
            except CloudError as error:
                if not error.transient or not next(pauses, False):
                    raise

    def pauses(self, patience: float = _PATIENCE) -> Iterator[bool]:
        """Each turn sleeps longer, with jitter, until the patience or the run's time is spent."""
        end, pause = min(time.monotonic() + patience, self.deadline), 0.4
        while time.monotonic() < end:
            self.sleep(min(pause * random.uniform(0.7, 1.3), end - time.monotonic()))
            pause = min(pause * 1.8, 8)
            yield True

    def sleep(self, seconds: float) -> None:
        if self.stopped.wait(max(seconds, 0)):
            raise Stopped("The run was stopped.")

    def once(
        self,
        service: str,
        method: str,
        path: str,
        body: Any = None,
        *,
        microversion: str | None = None,
        revision: int | None = None,
        guarded: bool = True,
    ) -> Any:
        """Send a request that the service takes up at most once. A 429 was not taken up, so it is waited out."""
        headers = {"Accept": "application/json", **_version_headers(service, microversion)}
        if revision is not None:
            headers["If-Match"] = f"revision_number={revision}"
        url = path if "://" in path else self.login.endpoints[service] + path
        throttled = 0
        while True:
            self.sleep(self._paused_until - time.monotonic())
            if method != "GET" and guarded and self.before_write:
                self.before_write()
            try:
                response = self.login.send(method, url, body, headers)
            except CloudError as error:
                if error.status is None:
                    self._record(service, method, url, "no answer", failed=True)
                raise
            if response.status_code != 429:
                return _decoded(service, method, path, response)
            throttled += 1
            self._throttle(service, response.headers.get("Retry-After"), throttled)

    def _throttle(self, service: str, retry_after: str | None, times: int) -> None:
        """One 429 holds back every thread."""
        seconds = min(0.5 * 2**times, 30) * random.uniform(0.7, 1.3)
        if retry_after and retry_after.strip().isdigit():
            seconds = max(int(retry_after), 0.5)
        elif until := _parse_date(retry_after):
            seconds = max(until - self.cloud_time(), 0.5)
        if time.monotonic() + seconds > self.deadline:
            raise TimedOut(f"{SERVICE_NAMES[service]} limits the request rate (429) for longer than the timeout.")
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _answered(self, response: Any) -> None:
        url = response.request.url
        known = (
            name for name, root in self.login.endpoints.items() if name != IDENTITY and url.startswith(root_of(root))
        )
        service = next(known, IDENTITY)
        if (date := _parse_date(response.headers.get("Date"))) and service != IDENTITY:
            self._clock = (date, time.monotonic())
        outcome = f"{response.status_code} {response.elapsed.total_seconds():.2f}s {_request_id(response)}"
        self._record(service, response.request.method, url, outcome, failed=response.status_code >= 400)

    def _record(self, service: str, method: str, url: str, outcome: str, *, failed: bool) -> None:
        with self._lock:
            count = self.counts.setdefault(service, {"made": 0, "failed": 0})
            count["made"] += 1
            count["failed"] += failed
            if self._log:  # never a header or a body: those hold the secrets
                with self._log.open("a", encoding="utf-8") as log:
                    log.write(f"{datetime.now(UTC).isoformat(timespec='milliseconds')} {method} {url} {outcome}\n")


def root_of(endpoint: str) -> str:
    """An endpoint without its version and project."""
    return endpoint.rpartition("/v")[0] + "/"


def _version_headers(service: str, microversion: str | None) -> dict[str, str]:
    if service == COMPUTE:
        version = microversion or NOVA_FLOOR
        return {"OpenStack-API-Version": f"compute {version}", "X-OpenStack-Nova-API-Version": version}
    return {"OpenStack-API-Version": f"volume {microversion}"} if service == VOLUME and microversion else {}


def _parse_date(text: str | None) -> float | None:
    try:
        return parsedate_to_datetime(text).timestamp() if text else None
    except ValueError:
        return None


def _request_id(response: Any) -> str:
    return str(response.headers.get("X-OpenStack-Request-Id") or response.headers.get("X-Compute-Request-Id") or "")


def _decoded(service: str, method: str, path: str, response: Any) -> Any:
    request = f"{method} {path.partition('?')[0]}"
    try:
        body = response.json() if response.content else None
    except ValueError:
        body = None
    if response.status_code < 400:
        if body is None and method == "GET":
            raise CloudError(f"{SERVICE_NAMES[service]} answered {request} with something other than JSON", 502)
        return body
    message = _message_in(body) or " ".join(response.text.split())[:300]
    request_id = f" ({_request_id(response)})" if _request_id(response) else ""
    raise CloudError(
        f"{SERVICE_NAMES[service]} answered {response.status_code} to {request}: {message}{request_id}",
        response.status_code,
    )


def _message_in(body: Any) -> str:
    """Each service wraps its message in another way."""
    if not isinstance(body, dict):
        return ""
    for key in ("message", "faultstring"):
        if isinstance(body.get(key), str):
            return " ".join(body[key].split())
    return next(filter(None, map(_message_in, body.values())), "")
