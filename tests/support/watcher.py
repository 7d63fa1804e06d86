"""Watches from the side while something else changes a project or a cluster."""

import threading
from contextlib import contextmanager


@contextmanager
def repeating(look, pause):
    """Yields a list, to which `look` adds in a thread, again and again."""
    seen, stop = [], threading.Event()

    def repeat():
        while not stop.wait(pause):
            look(seen)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


def watching(op):
    """Yields a list that grows by one set at a time: the names of the servers that are ACTIVE and not being deleted."""

    def watch(seen):
        servers = op.sdk.compute.get("/servers/detail?status=ACTIVE").json()["servers"]
        seen.append({each["name"] for each in servers if each["OS-EXT-STS:task_state"] != "deleting"})

    return repeating(watch, 0.4)


def counts(seen, prefix):
    return [sum(name.startswith(prefix) for name in names) for names in seen]
