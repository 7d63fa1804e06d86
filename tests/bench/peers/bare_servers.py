"""The servers of the floors of Kubernetes."""

import time

from bare import call, nova, post
from bare_nodes import STATE, logged


def boot(name):
    networks = [{"port": STATE["ports"][name]["id"]}]
    with logged(name, "request"):
        STATE["servers"][name] = post(nova, "/servers", "server", name=name, networks=networks, **STATE["boot"])["id"]


def delete(name):
    with logged(name, "delete"):
        nova().delete(f"/servers/{STATE['servers'][name]}")
        while call(nova, "GET", f"/servers?name=^{name}$")["servers"]:
            time.sleep(0.3)
