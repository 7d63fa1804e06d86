"""How the services reach the agent."""

from multiprocessing.managers import BaseManager
from typing import Any

from .places import CHANGED, SOCKET, WHY_NOT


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


def reporting_writes(app: Any) -> Any:
    """Wrap a service's WSGI application, so that the agent learns of each change."""

    def reporting(environ: dict[str, Any], start_response: Any) -> Any:
        try:
            return app(environ, start_response)
        finally:
            if environ["REQUEST_METHOD"] != "GET":
                CHANGED.touch()

    return reporting
