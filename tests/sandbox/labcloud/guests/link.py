"""How the services reach the agent."""

import re
from multiprocessing.managers import BaseManager
from typing import Any

from .places import CHANGED, SOCKET, WHY_NOT

_ID = re.compile("[0-9a-f-]{36}")


class Link(BaseManager):
    def __init__(self) -> None:
        super().__init__(str(SOCKET), authkey=b"lab")  # the socket's folder is what keeps others out


def why_not() -> str | None:
    """The reason that this lab runs no guests, if there is one."""
    return WHY_NOT.read_text() if WHY_NOT.exists() else None


def agent() -> Any:
    if reason := why_not():
        raise RuntimeError(f"this sandbox cannot run guests: {reason}")
    Link.register("agent")
    link = Link()
    link.connect()
    return link.agent()


def report(*ids: str) -> None:
    """Something of these projects, ports or networks has changed."""
    CHANGED.mkdir(exist_ok=True)
    for each in filter(None, ids):
        (CHANGED / each).touch()


def reporting_writes(app: Any) -> Any:
    """Wrap a service's WSGI application, so that the agent learns of each change."""

    def reporting(environ: dict[str, Any], start_response: Any) -> Any:
        path = environ["PATH_INFO"]
        try:
            return app(environ, start_response)
        finally:
            if environ["REQUEST_METHOD"] != "GET":
                report(environ.get("HTTP_X_PROJECT_ID", ""), *_ID.findall(path)[:1])

    return reporting
