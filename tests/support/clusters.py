"""An operator with Kubernetes on real guests, which is judged through kubectl and etcdctl."""

import base64
import json
import os
import re
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import yaml
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Note, parse_mark
from kubernetes.control_plane import BIN

from support.driver import ROOT
from support.guests import Site, site_with_guests
from support.runs import eventually, variables
from support.writer import Writer

SANDBOX = yaml.safe_load((ROOT / "tests/sandbox/kubernetes.yml").read_text())["capo_cluster_kubernetes"]
OF_THE_LAST_RELEASE = {key: value for key, value in SANDBOX.items() if key not in ("metrics", "network_policy")}
ETCDCTL = "etcdctl --cacert {0}/ca.crt --cert {0}/peer.crt --key {0}/peer.key".format("/etc/kubernetes/pki/etcd")


def with_programs(desk):
    return desk.env | {"PATH": f"{desk.env['PATH']}:{BIN}"}


class ClusterSite(Site):
    def definition(self, image, pools, kubernetes=None, **more):
        return {
            "name": "k",
            "ssh_public_key": self.public_key,
            "machine_defaults": {"image": image, "flavor": "m1.medium"},
            "network": {"cidr": "10.6.0.0/24"},
            "bastion": {"image": "debian-12", "ssh_user": "debian"},
            "pools": pools,
            "kubernetes": SANDBOX | (kubernetes or {}),
            "node_timeout": 300,
        } | more

    def play(self, playbook, definition, *flags, desk=None, fails=False):
        env = with_programs(desk or self.desk)
        return self.playbook(playbook, variables(definition), "--private-key", self.key, *flags, env=env, fails=fails)

    @property
    def kubeconfig(self):
        return self.desk.home / ".kube/capo/k.yaml"

    def try_kubectl(self, *arguments, body=None, kubeconfig=None):
        """At the API's floating IP."""
        command = [BIN / "kubectl", f"--kubeconfig={kubeconfig or self.kubeconfig}", "--request-timeout=20s"]
        command += [f"--server=https://{self.seen['api_address']}:{self.seen['api_port']}", *arguments]
        return subprocess.run(command, input=json.dumps(body), capture_output=True, text=True, env=self.desk.env)

    def login_with(self, token):
        """A kubeconfig."""
        held = yaml.safe_load(self.kubeconfig.read_text())
        held["users"][0]["user"] = {"token": token}
        return self.desk.write(f"token-{uuid.uuid4().hex}.json", held)

    def stored(self, secret, through="k-cp-0"):
        """A Secret of the default namespace, as etcd holds it."""
        asking = (*ETCDCTL.split(), "get", f"/registry/secrets/default/{secret}", "-w=json")
        answer = self.kubectl("-n", "kube-system", "exec", f"etcd-{through}", "--", *asking)
        return base64.b64decode(json.loads(answer)["kvs"][0]["value"])

    def act(self, wanted, *actions, **more):
        """One call of os_capo_kubernetes, which is quicker than a whole run."""
        return self.call("kubernetes", **wanted | {"ssh_private_key_file": str(self.key)} | more, actions=actions)

    def kubectl(self, *arguments, body=None):
        done = self.try_kubectl(*arguments, body=body)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, *arguments):
        return json.loads(eventually(lambda: self.kubectl("get", *arguments, "--output=json"), 60))

    def nodes(self):
        return {each["metadata"]["name"]: each for each in self.get("nodes")["items"]}

    def versions(self):
        """Of every kubelet, and of the image of each pod that Kubernetes itself brings."""
        pods = self.get("-n", "kube-system", "pods")["items"]
        images = (pod["spec"]["containers"][0]["image"] for pod in pods if pod["metadata"]["name"].startswith("kube-"))
        kubelets = (node["status"]["nodeInfo"]["kubeletVersion"] for node in self.nodes().values())
        return {each.rpartition("v")[2] for each in (*images, *kubelets)}

    def writer(self):
        return Writer(self.kubeconfig, f"https://{self.seen['api_address']}:{self.seen['api_port']}")

    def lost_writes(self, writer):
        assert len(writer.acknowledged) > 10
        held = eventually(lambda: self.kubectl("get", "configmaps", f"--selector=writer={writer.label}", "-o=name"))
        return set(writer.acknowledged) - {each.partition("/")[2] for each in held.split()}

    def check_whole(self, plane, workers):
        """Every node serves and takes work, etcd's members are exactly the control plane, and DNS is on two nodes."""
        self.look()
        nodes = self.nodes()
        assert {name: node["spec"]["providerID"] for name, node in nodes.items()} == {
            name: self.machines[name]["provider_id"] for name in plane + workers
        }
        assert self.ready_nodes() == plane + workers
        assert [name for name, node in nodes.items() if node["spec"].get("unschedulable")] == []
        assert eventually(lambda: self.etcd_members(plane[0])) == plane
        self.check_rolled()

    def check_rotated(self, kubeconfig, token, stored, plane):
        """These are from before. `stored` is the start of the Secret `old`, with its key's name."""
        held = yaml.safe_load(Path(kubeconfig).read_text())
        held["clusters"] = yaml.safe_load(self.kubeconfig.read_text())["clusters"]  # so that only the server can refuse
        for login in (self.desk.write("old-admin.json", held), self.login_with(token)):
            for _each_member in range(2 * len(plane)):
                assert re.search(
                    "Unauthorized|anonymous|certificate", self.try_kubectl("get", "--raw=/api", kubeconfig=login).stderr
                )
        new_token = self.kubectl("create", "token", "default").strip()
        assert self.try_kubectl("get", "--raw=/api", kubeconfig=self.login_with(new_token)).returncode == 0
        old_key, new_key = (each.split(b":")[4].decode() for each in (stored, self.stored("old")))
        for name in plane:
            (resources,) = json.loads(self.sh(name, "cat /etc/kubernetes/pki/capo/encryption.json"))["resources"]
            assert (
                [key["name"] for each in resources["providers"] for key in each.get("secretbox", {}).get("keys", ())]
                == [new_key]
                != [old_key]
            )
            public = self.sh(name, "cd /etc/kubernetes/pki; cat ca.crt etcd/ca.crt front-proxy-ca.crt sa.pub")
            assert public.count("BEGIN") == 4
            assert "rotation" not in self.sh(name, "ls /etc/kubernetes/pki/capo")

    def system_pods(self, app):
        """Without those of a deleted node, which Kubernetes collects only a minute or more later."""
        pods, nodes = self.get("-n", "kube-system", "pods", f"--selector=k8s-app={app}")["items"], [None, *self.nodes()]
        return [
            pod for pod in pods if "deletionTimestamp" not in pod["metadata"] and pod["spec"].get("nodeName") in nodes
        ]

    def dns_nodes(self):
        return {pod["spec"]["nodeName"] for pod in self.system_pods("kube-dns") if condition(pod, "Ready")}

    def check_rolled(self):
        """At once, since a run may end only when this holds. It leaves no pod of its own."""
        nodes, proxies = self.nodes(), self.system_pods("kube-proxy")
        ready = sorted(pod["spec"]["nodeName"] for pod in proxies if condition(pod, "Ready"))
        assert ready == sorted(nodes), [pod["status"] for pod in proxies]
        assert len({pod["metadata"]["labels"]["pod-template-generation"] for pod in proxies}) == 1
        assert len(self.dns_nodes()) == min(len(nodes), 2), self.kubectl("get", "pods", "-A", "--output=wide")
        assert self.probes() == []

    def check_proxy_rolled_last(self):
        """After the last restart of an API server."""
        pods = self.get("-n", "kube-system", "pods", "--selector=component=kube-apiserver")["items"]
        started = max(pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] for pod in pods)
        assert min(pod["metadata"]["creationTimestamp"] for pod in self.system_pods("kube-proxy")) > started

    def probes(self):
        return self.kubectl("get", "-A", "pods,services", "--selector=capo.infra/probe", "--output=name").split()

    def ready_nodes(self):
        return sorted(name for name, node in self.nodes().items() if condition(node, "Ready"))

    def etcd_members(self, through="k-cp-0"):
        """The names of all. A learner, or one that never started, shows as such."""
        listed = self.kubectl(
            "-n", "kube-system", "exec", f"etcd-{through}", "--", *ETCDCTL.split(), "member", "list", "-w=json"
        )
        return sorted(
            each.get("name", "unstarted") + " (learner)" * ("isLearner" in each)
            for each in json.loads(listed)["members"]
        )


def condition(item, kind):
    return any(each["type"] == kind and each["status"] == "True" for each in item["status"].get("conditions", ()))


def taints(node):
    """Their keys, less those that come and go with the node's conditions."""
    return {each["key"] for each in node["spec"].get("taints", ()) if not each["key"].startswith("node.kubernetes.io/")}


@contextmanager
def cluster_site():
    """Calls in this process get the site's home folder too."""
    with site_with_guests(ClusterSite) as site, patch.dict(os.environ, with_programs(site.desk)):
        yield site


@contextmanager
def as_if_not_ours(site):
    """Meanwhile the anchor does not say that the collection manages the cluster's Kubernetes."""
    anchor = site.held("security_groups")["k-control-plane"]
    mark = parse_mark(anchor["description"]).noting({Note.INITIALISED: ""})
    site.sdk.network.update_security_group(anchor["id"], description=str(mark))
    yield
    site.sdk.network.update_security_group(anchor["id"], description=anchor["description"])
