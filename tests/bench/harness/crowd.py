"""Fills a real API server with copies of one worker's Node and of its pods, as if a kubelet stood behind each."""

import json
import ssl
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection

import yaml
from support.runs import eventually, ids

ORIGINAL, PODS_OF_A_NODE = "k-w-0", 30
_ASSIGNED = ("uid", "resourceVersion", "managedFields", "creationTimestamp", "generateName")


def _workload():
    container = {"name": "app", "image": "registry.lab.test/pause:3.10.1", "ports": [{"containerPort": 8080}]}
    container["env"] = [{"name": f"SETTING_{n}", "value": f"the value of the setting {n}"} for n in range(10)]
    container["resources"] = {"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}}
    container["volumeMounts"] = [{"name": "scratch", "mountPath": "/scratch"}]
    pod = {"containers": [container], "volumes": [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]}
    labels = {f"app.kubernetes.io/{key}": "shop" for key in ("name", "instance", "component", "part-of")}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "shop"}, "spec": spec}


class Crowd:
    def __init__(self, site):
        self._site, self._threads, self._size = site, threading.local(), 1
        site.kubectl("create", "--filename=-", body=_workload())
        site.kubectl("wait", "--for=condition=Available", "--timeout=60s", "deployment/shop")
        self._node = site.nodes()[ORIGINAL]
        (self._pod,) = site.get("pods")["items"]
        (self._proxy,) = (each for each in site.system_pods("kube-proxy") if each["spec"]["nodeName"] == ORIGINAL)
        # The controllers would find the copies dead, and remove their pods.
        manifest = "/etc/kubernetes/manifests/kube-controller-manager.yaml"
        site.sh("k-cp-0", f"sed -i 's/--controllers=.*/--controllers=bootstrapsigner/' {manifest}")
        site.sh("k-cp-0", "systemctl restart kubelet")
        eventually(lambda: site.sh("k-cp-0", "pgrep -f -- '--controllers=bootstrapsigne[r]'"))
        site.kubectl("create", "serviceaccount", "crowd")
        binding = ("--clusterrole=cluster-admin", "--serviceaccount=default:crowd")
        site.kubectl("create", "clusterrolebinding", "crowd", *binding)
        self._token = site.kubectl("create", "token", "crowd", "--duration=2h").strip()

    def grow_to(self, size):
        """The servers are there already."""
        servers = ids(self._site)
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda index: self._add(f"k-w-{index}", servers), range(self._size, size)))
        self._size = size

    def _add(self, name, servers):
        def copy_of(item, own_name):
            item = json.loads(json.dumps(item).replace(ORIGINAL, name).replace(servers[ORIGINAL], servers[name]))
            kept = {key: value for key, value in item["metadata"].items() if key not in _ASSIGNED}
            return item | {"metadata": kept | {"name": own_name}}

        self._send("POST", "/api/v1/nodes", copy_of(self._node, name))
        self._send("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})
        for number, original in enumerate([self._proxy, *[self._pod] * (PODS_OF_A_NODE - 1)]):
            pod = copy_of(original, f"{original['metadata']['generateName']}{name}-{number}")
            path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
            self._send("POST", path, pod)
            self._send("PATCH", f"{path}/{pod['metadata']['name']}/status", {"status": pod["status"]})

    def _send(self, method, path, body):
        if not hasattr(self._threads, "connection"):
            authority = yaml.safe_load(self._site.kubeconfig.read_text())["clusters"][0]["cluster"]
            context = ssl.create_default_context(cadata=b64decode(authority["certificate-authority-data"]).decode())
            place = (self._site.seen["api_address"], self._site.seen["api_port"])
            self._threads.connection = HTTPSConnection(*place, context=context)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        self._threads.connection.request(method, f"{path}?fieldValidation=Ignore", json.dumps(body).encode(), headers)
        reply = self._threads.connection.getresponse()
        text = reply.read()
        assert reply.status < 300, text
