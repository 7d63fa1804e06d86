"""Backs up and restores a small etcd and one of 2 GB, through an encrypted store, and weighs both ends meanwhile."""

import shutil

from support.clusters import SANDBOX, cluster_site
from support.guests import KUBE
from support.runs import ids
from support.stores import age_key

from . import timed
from .node_programs import node_programs

QUOTA = {"name": "quota-backend-bytes", "value": str(8 * 2**30)}
# Random values of 1 MB, which nothing can compress, under a key that no API server caches.
ETCD = """
import base64, hashlib, http.client, json, os, ssl
context = ssl.create_default_context(cafile="/etc/kubernetes/pki/etcd/ca.crt")
context.load_cert_chain("/etc/kubernetes/pki/etcd/peer.crt", "/etc/kubernetes/pki/etcd/peer.key")
etcd, checksum = http.client.HTTPSConnection("127.0.0.1", 2379, context=context), hashlib.sha256()
def ask(verb, number, **more):
    body = {name: base64.b64encode(data).decode() for name, data in {"key": b"/filler/%d" % number, **more}.items()}
    etcd.request("POST", f"/v3/kv/{verb}", json.dumps(body))
    return json.load(etcd.getresponse())
"""
FILL = "for number in range({}, {}): assert 'header' in ask('put', number, value=os.urandom(10**6))"
SUM = "for number in range(0, {}, 10): checksum.update(ask('range', number)['kvs'][0]['value'].encode())"


def main():
    def play(playbook):
        with node_programs() as on_the_node:
            cost = timed.play(site, playbook, wanted, "-v")
        print(f"{playbook} of {megabytes} MB: {cost['wall']:.0f} s; ", end="")
        print(f"{cost['memory']:.0f} MB on the controller, {on_the_node.memory:.0f} MB on the node", flush=True)

    def in_etcd(script):
        return site.sh("k-cp-0", "python3 -", f"{ETCD}{script}\nprint(checksum.hexdigest())")

    with cluster_site() as site:
        etcd = {"kind": "ClusterConfiguration", "etcd": {"local": {"extraArgs": [QUOTA]}}}
        pools = [{"name": "cp", "role": "control_plane", "size": 1, "taints": []}]
        pools[0]["template"] = {"flavor": "m1.large"}  # etcd keeps its latest writes in memory too
        wanted = site.definition(KUBE["image"], pools, {"kubeadm_config": [*SANDBOX["kubeadm_config"], etcd]})
        key = site.desk.home / "age.key"
        wanted["backups"] = {"destination": str(site.desk.home / "store"), "recipients": [age_key(key)]}
        wanted["backup_identity_file"] = str(key)
        timed.play(site, "cluster", wanted)
        site.look()
        for held, megabytes in ((0, 200), (200, 2000)):
            in_etcd(FILL.format(held, megabytes))
            before = in_etcd(SUM.format(megabytes))
            play("backup")
            site.delete_by_hand(ids(site)["k-cp-0"])
            play("restore")
            site.check_whole(["k-cp-0"], [])
            assert in_etcd(SUM.format(megabytes)) == before
        shutil.rmtree(wanted["backups"]["destination"])


if __name__ == "__main__":
    main()
