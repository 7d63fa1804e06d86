"""Brings back the lone control plane that floor_build.py made, as fast as the cloud and kubeadm allow.

With the argument `lose`, which is not timed, it takes the snapshot and deletes the server.
"""

import sys
from pathlib import Path

import bare_nodes as nodes
from bare import start
from bare_nodes import CONTROL, KUBECTL, NODES, PKI, WORKERS, on
from bare_servers import boot, delete

(NAME,), SNAPSHOT = CONTROL, Path("snapshot")
PROGRAMS = """
image=$(kubeadm config images list --config /root/kubeadm.yaml | grep etcd:)
mkdir /run/etcd; ctr -n k8s.io images mount $image /run/etcd >&2; PATH=/run/etcd/usr/local/bin:$PATH
"""
SAVE = f"""
etcdctl --cacert {PKI}/etcd/ca.crt --cert {PKI}/etcd/peer.crt --key {PKI}/etcd/peer.key snapshot save /root/db >&2
base64 -w0 /root/db
"""
RESTORE = """
base64 -d >/root/db <<END
{snapshot}
END
$(command -v etcdutl || echo etcdctl) snapshot restore /root/db --data-dir=/var/lib/etcd --name={name} \\
    --initial-cluster={name}={peer} --initial-advertise-peer-urls={peer} --bump-revision=1000000000 --mark-compacted
kubeadm init --config /root/kubeadm.yaml --skip-phases=addon --ignore-preflight-errors=DirAvailable--var-lib-etcd
"""
# The snapshot shows each node as Ready, so only a lease that is renewed tells that a kubelet is back.
REPORTED = """
for name in {names}; do
    until [[ $({kubectl} -n kube-node-lease get lease $name -o jsonpath={{.spec.renewTime}}) > $now ]]
    do sleep 0.3; done
done
"""

if sys.argv[1:] == ["lose"]:
    SNAPSHOT.write_text(on(NAME, "snapshot", PROGRAMS + SAVE))
    delete(NAME)
    sys.exit()
boot(NAME)
nodes.prepare(NAME)
nodes.pull_images(NAME)
keys = f"{nodes.unpacking_the_keys()}{nodes.signing(NAME)} | {nodes.SERVE}\n"
restore = RESTORE.format(snapshot=SNAPSHOT.read_text(), name=NAME, peer=f"https://{nodes.address(NAME)}:2380")
now = on(NAME, "restore", f"date -u +%FT%T; {{ {PROGRAMS}{keys}{restore} }} >&2").strip()
for restarted in [start(on, name, "restart", "systemctl restart kubelet") for name in WORKERS]:
    restarted()
on(NAME, "await leases", f"now={now}" + REPORTED.format(names=" ".join(NODES), kubectl=KUBECTL))
nodes.await_ready(*NODES)
for resolved in [start(nodes.resolve, name) for name in NODES]:
    resolved()
