"""Replaces the workers that floor_build.py made, one at a time, as fast as the cloud and kubeadm allow."""

import bare_nodes as nodes
from bare import start
from bare_nodes import CONTROL, KUBECTL, WORKERS, on
from bare_servers import boot, delete

for name in WORKERS:
    nodes.drain(name)
    delete(name)
    forgotten = start(on, CONTROL[0], f"forget {name}", f"{KUBECTL} delete node {name}")
    boot(name)
    nodes.prepare(name)
    forgotten()
    nodes.join(name)
    nodes.await_ready(name)
    nodes.resolve(name)
nodes.save()
