"""Watches a project's servers from the side while something else changes them."""

import threading
from contextlib import contextmanager


@contextmanager
def watching(op):
    """Yields a list that grows by one set at a time: the names of the servers that are ACTIVE and not being deleted."""
    seen, stop = [], threading.Event()

    def watch():
        while not stop.wait(0.4):
            servers = op.sdk.compute.get("/servers/detail?status=ACTIVE").json()["servers"]
            seen.append({each["name"] for each in servers if each["OS-EXT-STS:task_state"] != "deleting"})

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


def counts(seen, prefix):
    return [sum(name.startswith(prefix) for name in names) for names in seen]
