"""Runs the guests for Nova, and keeps their networks as Neutron and Octavia have them.

It is process 1 of a PID and a mount namespace. However it ends, all its processes, mounts and namespaces end with it.
"""

import logging
import threading
import time
from functools import partial
from typing import Any

from . import disks, places, state
from .bridge import Bridge
from .guest import Guest
from .link import Link, report
from .programs import run
from .vm import VirtualMachine

LOG = logging.getLogger(__name__)


class Agent:
    def __init__(self) -> None:
        self.guests: dict[str, Guest | VirtualMachine] = {}
        self.bridges: dict[str, Bridge] = {}
        self._following = threading.Lock()
        self._concerns: dict[str, set[str]] = {}  # by network: its own id, and those of its projects, ports and servers

    def add(
        self, server_id: str, image: str, root_volume: str | None, ports: list[str], flavor: tuple[int, int]
    ) -> None:
        plug = partial(self.follow, {server_id})
        if image == places.VIRTUAL_IMAGE:
            self.guests[server_id] = VirtualMachine(server_id, ports, plug)
        else:
            self.guests[server_id] = Guest(server_id, image, root_volume, ports, plug, flavor)

    def tell(self, server_id: str, method: str, *arguments: Any) -> Any:
        guest = self.guests.get(server_id)
        return guest and getattr(guest, method)(*arguments)

    def remove(self, server_id: str) -> None:
        if guest := self.guests.pop(server_id, None):
            guest.destroy()
            report(server_id)

    def follow(self, changed: set[str]) -> None:
        """Bring up to date the bridges that have to do with these ids. Other tests' writes thus cost nothing."""
        with self._following:
            guests = dict(self.guests)
            stale = {id_ for id_, concerns in self._concerns.items() if concerns & changed}
            servers = guests.keys() & changed.union(*(self._concerns[each] for each in stale))
            networks = {network.id: network for network in state.read(servers)}
            for id_ in stale - networks.keys():
                del self._concerns[id_]
                self.bridges.pop(id_).close()
            for id_, network in networks.items():
                if id_ not in self.bridges:
                    self.bridges[id_] = Bridge(id_)
                ports = (port[key] for port in network.ports for key in ("id", "project_id", "device_id"))
                self._concerns[id_] = {id_, *ports}
                self.bridges[id_].follow(network, guests)

    def follow_changes(self) -> None:
        while True:
            time.sleep(0.4)
            changed = set()
            for file in places.CHANGED.glob("*"):
                file.unlink()
                changed.add(file.name)
            try:
                self.follow(changed)
            except Exception:
                LOG.exception("cannot follow the networks; trying again")
                report(*changed)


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
