"""Upgrades what floor_build.py made in place, a node at a time, as fast as kubeadm allows."""

from concurrent.futures import ThreadPoolExecutor

import bare_nodes as nodes
from bare_nodes import CONTROL, KUBECTL, NODES, SETTINGS, on

VERSION = f"v{SETTINGS['version']}"
# A kubelet alone takes up to 20 s to notice a manifest, and an API server a minute to stop.
UPGRADE = """
restart() {{ systemctl stop kubelet; pkill -KILL -x "$1" || true; systemctl start kubelet; }}
mkdir -p /etc/kubernetes/manifests; cp -r /etc/kubernetes/manifests /run/known
while set +e; sleep 0.1; do  # kubeadm moves a manifest away for a moment
    for file in $(ls /etc/kubernetes/manifests); do
        [ "$(</etc/kubernetes/manifests/$file)" = "$(</run/known/$file)" ] && continue
        cp /etc/kubernetes/manifests/$file /run/known || continue
        name=${{file%.yaml}}
        restart "$([ $name = etcd ] && echo 'etcd|kube-apiserver' || echo ${{name:0:15}})"
    done
done &>/dev/null &
/opt/kubeadm upgrade {verb} --ignore-preflight-errors=CreateJob,{ignored}
kill $!
mv /opt/kube* /usr/local/bin
restart 'etcd|kube-apiserver|kube-controller|kube-scheduler'
[ ! -e /run/known/etcd.yaml ] || until curl -skf https://127.0.0.1:6443/readyz; do sleep 0.3; done
"""
RETURN = """
until {kubectl} wait --for=jsonpath={{.status.nodeInfo.kubeletVersion}}={version} node {name}; do sleep 0.3; done
until {kubectl} wait --for=condition=Ready node {name} && {kubectl} uncordon {name}; do sleep 0.3; done
"""


def fetch(name):
    on(name, "fetch", f"{nodes.fetching(name, '/opt')}wait")
    if name in CONTROL:
        nodes.pull_images(name, "/opt/kubeadm")


nodes.bastion()
with ThreadPoolExecutor(len(NODES)) as pool:
    fetched = [pool.submit(fetch, name) for name in NODES]
    for name, job in zip(NODES, fetched, strict=True):
        job.result()
        nodes.drain(name)
        verb = f"apply {VERSION} --yes" if name == CONTROL[0] else "node"
        on(name, "upgrade", UPGRADE.format(verb=verb, ignored=",".join(SETTINGS["ignore_preflight_errors"])))
        on(CONTROL[0], f"uncordon {name}", RETURN.format(kubectl=KUBECTL, name=name, version=VERSION))
    on(CONTROL[0], "await add-ons", f"{KUBECTL} -n kube-system rollout status daemonset/kube-proxy deployment/coredns")
    list(pool.map(nodes.resolve, NODES))
