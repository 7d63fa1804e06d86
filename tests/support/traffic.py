"""Clients in pods that resolve a name and fetch a page from a Service with two replicas, without a pause."""

import itertools
import re
import threading
import uuid
from collections import defaultdict

from support.runs import eventually

BUSYBOX = "registry.lab.test/busybox:latest"
# Static busybox cannot resolve a name for wget. All guests share one kernel, and so one uptime.
CLIENT = """
start=$(cut -d' ' -f1 /proc/uptime)
while sleep 0.3; do
  address=$(timeout 1 nslookup -type=a $SERVICE.default.svc.cluster.local | awk '/^Address: / {print $2}')
  echo "$start $(cut -d' ' -f1 /proc/uptime) $(timeout 1 wget -qO- http://${address:-127.0.0.1}/ 2>/dev/null)"
done
"""


def workload(kind, name, script, container=None, **spec):
    command = ["/bin/busybox", "sh", "-c", script]
    main = {"name": "main", "image": BUSYBOX, "imagePullPolicy": "IfNotPresent", "command": command} | (container or {})
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [main], "terminationGracePeriodSeconds": 5}}
    spec |= {"selector": {"matchLabels": {"app": name}}, "template": pod}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


class Traffic:
    """Each worker has a client, which no drain moves. So one node's gap is never hidden by another's answers."""

    def __init__(self, site):
        self.site, self.lines, self.done = site, defaultdict(set), threading.Event()
        self.thread = threading.Thread(target=self.collect, daemon=True)
        self.service = f"page-{uuid.uuid4().hex[:8]}"  # for 30 s, CoreDNS answers with what it knew of a namesake

    def __enter__(self):
        kubectl = self.site.kubectl
        graceful = {"readinessProbe": {"httpGet": {"port": 80}, "periodSeconds": 1}}
        graceful["lifecycle"] = {"preStop": {"sleep": {"seconds": 3}}}
        serve = "mkdir /www; echo Hello >/www/index.html; exec httpd -f -h /www"
        kubectl("create", "-f-", body=workload("Deployment", "page", serve, graceful, replicas=2))
        kubectl("expose", "deployment/page", f"--name={self.service}", "--port=80")
        kubectl("create", "poddisruptionbudget", "page", "--selector=app=page", "--max-unavailable=1")
        kubectl("create", "-f-", body=workload("DaemonSet", "visitor", f"SERVICE={self.service}{CLIENT}"))
        for name in ("deployment/page", "daemonset/visitor"):
            kubectl("rollout", "status", name)
        eventually(lambda: self.read() or (self.lines and all(self.answers(each) for each in self.lines)))
        self.thread.start()
        return self

    def __exit__(self, *error):
        self.done.set()
        self.thread.join()
        self.read()
        objects = ("deployment/page", f"service/{self.service}", "poddisruptionbudget/page", "daemonset/visitor")
        self.site.try_kubectl("delete", "--cascade=foreground", *objects)  # or the next would read these clients too

    def collect(self):
        while not self.done.wait(6):
            self.read()

    def read(self):
        """A client's log goes with its node, so it is read all along. The node's successor has a client of its own."""
        for pod in self.site.try_kubectl("get", "pods", "--selector=app=visitor", "--output=name").stdout.split():
            for line in self.site.try_kubectl("logs", "--tail=1000", pod).stdout.splitlines():
                if found := re.fullmatch(r"([\d.]+) ([\d.]+) (.*)", line):
                    start, time, answer = found.groups()
                    self.lines[pod, start].add((float(time), answer))

    def answers(self, client):
        return sorted(time for time, answer in self.lines[client] if answer == "Hello")

    @property
    def fetched(self):
        return sum(len(self.answers(client)) for client in self.lines)

    @property
    def longest_gap(self):
        """From each client's first answer to its last try. For one that got no answer, all its tries count."""
        assert self.fetched > 20
        spans = ([*(self.answers(client) or [min(lines)[0]]), max(lines)[0]] for client, lines in self.lines.items())
        return max(after - before for times in spans for before, after in itertools.pairwise(times))
