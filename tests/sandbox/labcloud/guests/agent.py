"""Runs the guests for Nova, and keeps their networks as Neutron and Octavia have them.

It is process 1 of a PID and a mount namespace. However it ends, all its processes, mounts and namespaces end with it.
"""

import logging
import threading
import time
from typing import Any

from . import disks, places, state
from .bridge import Bridge
from .guest import Guest
from .link import Link
from .programs import run

LOG = logging.getLogger(__name__)


class Agent:
    def __init__(self) -> None:
        self.guests: dict[str, Guest] = {}
        self.bridges: dict[str, Bridge] = {}
        self._following = threading.Lock()
        self._read_at = 0.0

    def add(self, server_id: str, image: str, root_volume: str | None, ports: list[str]) -> None:
        self.guests[server_id] = Guest(server_id, image, root_volume, ports, self.follow)

    def tell(self, server_id: str, method: str, *arguments: Any) -> Any:
        guest = self.guests.get(server_id)
        return guest and getattr(guest, method)(*arguments)

    def remove(self, server_id: str) -> None:
        if guest := self.guests.pop(server_id, None):
            guest.destroy()
            places.CHANGED.touch()

    def follow(self) -> None:
        """Bring every bridge up to date. Callers that come at once share one reading."""
        asked_at = time.monotonic()
        with self._following:
            if self._read_at > asked_at:
                return
            read_at, guests = time.monotonic(), dict(self.guests)
            networks = {network.id: network for network in state.read(set(guests))}
            for id_ in self.bridges.keys() - networks.keys():
                self.bridges.pop(id_).close()
            for id_, network in networks.items():
                if id_ not in self.bridges:
                    self.bridges[id_] = Bridge(id_)
                self.bridges[id_].follow(network, guests)
            self._read_at = read_at

    def follow_changes(self) -> None:
        while True:
            time.sleep(0.4)
            if places.CHANGED.exists():
                places.CHANGED.unlink()
                try:
                    self.follow()
                except Exception:
                    LOG.exception("cannot follow the networks; trying again")
                    places.CHANGED.touch()


def main() -> None:
    run("mount", "-t", "tmpfs", "-o", "mode=755", "none", "/run")
    disks.CACHE.mkdir(parents=True)
    run("mount", "--bind", places.CACHE, disks.CACHE)
    agent = Agent()
    threading.Thread(target=agent.follow_changes, daemon=True).start()
    Link.register("agent", lambda: agent)
    Link().get_server().serve_forever()


if __name__ == "__main__":
    main()
