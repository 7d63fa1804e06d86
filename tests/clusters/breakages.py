"""Ways to break a cluster, each with its repair, and with what verify and the status must then say."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from support.clusters import condition
from support.driver import ROOT
from support.runs import eventually

SYSTEM = ("-n", "kube-system")
MANIFESTS, PKI = "/etc/kubernetes/manifests", "/etc/kubernetes/pki"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
# runc's wrapper in the sandbox's guests.
BREAK_RUNC = (
    """sed -i '2i case "$*" in *create*) echo "no room for a container" >&2; exit 1;; esac' /usr/local/sbin/runc"""
)
MEND_RUNC = "sed -i 2d /usr/local/sbin/runc"


@dataclass
class Breakage:
    cause: Callable
    mend: Callable
    verify: str  # a regular expression for one of its failed checks
    status: str | None = None  # for one of its findings; None where the API does not show it


def on(name, script):
    return lambda site: site.sh(name, script)


def kubectl(*arguments):
    return lambda site: site.kubectl(*arguments)


def without_manifest(component, phase):
    def cause(site):
        site.sh("k-cp-0", f"rm {MANIFESTS}/{component}.yaml")
        eventually(lambda: "NotFound" in site.try_kubectl("get", *SYSTEM, f"pod/{component}-k-cp-0").stderr)

    # The repair is the one that the status advises.
    advised = f"kubeadm init phase control-plane {phase} --config /var/lib/capo/kubeadm.yaml"
    return Breakage(
        cause, on("k-cp-0", advised), f"{component} .*k-cp-0", f"{component} has no pod on k-cp-0.*{advised}"
    )


def spoilt(path, verify, status):
    return Breakage(
        on("k-cp-0", f"cp {path} /root/kept; echo x >{path}"), on("k-cp-0", f"cp /root/kept {path}"), verify, status
    )


def stopped(service, name):
    def cause(site):
        site.sh(name, f"systemctl stop {service}")
        eventually(lambda: name not in site.ready_nodes())

    return Breakage(
        cause, on(name, f"systemctl start {service}"), f"{name} does not run {service}", f"{name} is not Ready"
    )


def dropping(name, hook, match, verify):
    rules = f"table inet fault {{ chain c {{ type filter hook {hook} priority -10; {match} drop; }}; }}"
    return Breakage(on(name, f"nft '{rules}'"), on(name, "nft delete table inet fault"), verify)


def scale_dns(replicas):
    def scale(site):
        site.kubectl("scale", *SYSTEM, "deployment/coredns", f"--replicas={replicas}")
        # One that is ending still answers for five seconds.
        eventually(lambda: len(site.get(*SYSTEM, "pods", "--selector=k8s-app=kube-dns")["items"]) == replicas)

    return scale


def fill_the_disk(site):
    site.sh("k-t-0", "head -c 60M /dev/zero >/var/lib/kubelet/filler")
    eventually(lambda: condition(site.nodes()["k-t-0"], "DiskPressure"))


def free_the_disk(site):
    site.sh("k-t-0", "rm /var/lib/kubelet/filler")
    eventually(lambda: not condition(site.nodes()["k-t-0"], "DiskPressure"))


def remove_a_route(site):
    site.sh("k-w-0", f"systemctl stop capo-routes; ip route del 10.244.{site.address('k-w-1').rpartition('.')[2]}.0/24")


def crowd_dns(site, others=("k-w-0", "k-w-1")):
    site.kubectl("cordon", *others)
    site.kubectl("delete", *SYSTEM, "pods", "--selector=k8s-app=kube-dns", "--wait=false")
    site.kubectl("rollout", "status", *SYSTEM, "deployment/coredns")
    eventually(lambda: [condition(pod, "Ready") for pod in site.system_pods("kube-dns")] == [True, True])
    site.kubectl("uncordon", *others)


def hide_protocols(site):
    """Without that file nft lists `6` for `tcp`, and kube-proxy deletes the entries that it finds when it starts."""
    mount = {"name": "kube-proxy", "volumeMounts": [{"name": "none", "mountPath": "/etc/protocols"}]}
    volume = {"name": "none", "hostPath": {"path": "/root/empty", "type": "FileOrCreate"}}
    patch = {"spec": {"template": {"spec": {"containers": [mount], "volumes": [volume]}}}}
    site.kubectl("patch", *SYSTEM, "daemonset/kube-proxy", f"--patch={json.dumps(patch)}")
    site.kubectl("rollout", "status", *SYSTEM, "daemonset/kube-proxy")


def show_protocols(site):
    site.kubectl("rollout", "undo", *SYSTEM, "daemonset/kube-proxy")
    site.kubectl("rollout", "status", *SYSTEM, "daemonset/kube-proxy")


def fill_etcd(site):
    site.sh("k-cp-0", f"sed -i 's/^    - etcd$/&\\n    - --quota-backend-bytes=4096/' {MANIFESTS}/etcd.yaml")
    eventually(
        lambda: (
            "database space exceeded"
            in site.try_kubectl("annotate", "node", "k-w-0", f"at={time.time()}", "--overwrite").stderr
        ),
        180,
    )


def clear_the_alarm(site):
    """With the manual's own commands."""
    site.sh("k-cp-0", f"sed -i /--quota-backend-bytes/d {MANIFESTS}/etcd.yaml")
    site.sh("k-cp-0", "while pgrep -f 'quota-backend-byte[s]'; do sleep 1; done")
    section = (ROOT / "docs/recover.md").read_text().partition("## Clear an alarm of etcd")[2]
    script = re.search(r"(?s)```sh\n(.*?)```", section)[1].replace("demo-cp-0", "k-cp-0")
    eventually(lambda: site.sh("k-cp-0", f"export KUBECONFIG=/etc/kubernetes/admin.conf\n{script}"), 180)


def set_pause_image(old, new):
    return on("k-w-1", f"sed -i 's,{old},{new},' /etc/containerd/config.toml; systemctl restart containerd")


BREAKAGES = {
    "no scheduler": without_manifest("kube-scheduler", "scheduler"),
    "no controller manager": without_manifest("kube-controller-manager", "controller-manager"),
    "no DNS": Breakage(scale_dns(0), scale_dns(2), "k-w-0 resolves no name", "CoreDNS is scaled to 0.*--replicas=2"),
    "DNS on one node": Breakage(
        crowd_dns, lambda site: None, "CoreDNS stands on k-cp-0 alone", "CoreDNS stands on k-cp-0 alone"
    ),
    "a cordon": Breakage(
        kubectl("cordon", "k-w-1"), kubectl("uncordon", "k-w-1"), "k-w-1 is cordoned", "k-w-1 is cordoned.*uncordon"
    ),
    "unreadable etcd": spoilt(f"{PKI}/etcd/healthcheck-client.key", "etcd could not be read", "etcd could not be read"),
    "unreadable certificates": spoilt(
        f"{PKI}/front-proxy-client.crt", "k-cp-0 has certificates that could not", "certificates of k-cp-0 could not"
    ),
    "an alarm of etcd": Breakage(fill_etcd, clear_the_alarm, "etcd has raised the alarm NOSPACE", "alarm: NOSPACE"),
    "disk pressure": Breakage(
        fill_the_disk, free_the_disk, "k-t-0 is under DiskPressure", "k-t-0 is under DiskPressure"
    ),
    "a blocking taint": Breakage(
        kubectl("taint", "node", "k-w-0", f"{UNINITIALIZED}=true:NoSchedule"),
        kubectl("taint", "node", "k-w-0", f"{UNINITIALIZED}-"),
        f"k-w-0 takes no pods.*{UNINITIALIZED}",
        f"k-w-0 takes no pods.*{UNINITIALIZED}",
    ),
    "a foreign pause image": Breakage(
        set_pause_image("pause:3.10", "pause:3.6"),
        set_pause_image("pause:3.6", "pause:3.10"),
        "k-w-1 has not started a pod.*sandbox image.*pause:3.6",
    ),
    "a runc that fails": Breakage(
        on("k-w-0", BREAK_RUNC), on("k-w-0", MEND_RUNC), "k-w-0 has not started a pod.*OCI runtime create failed"
    ),
    "a kube-proxy that loses its rules": Breakage(hide_protocols, show_protocols, "k-w-0 does not reach the Service"),
    "a frozen kube-proxy": Breakage(
        on("k-w-1", "pkill -STOP -x kube-proxy"), on("k-w-1", "pkill -CONT -x kube-proxy"), "k-w-1 does not reach a new"
    ),
    "a stopped kubelet": stopped("kubelet", "k-w-1"),
    "a stopped containerd": stopped("containerd", "k-w-0"),
    "a removed route": Breakage(
        remove_a_route, on("k-w-0", "systemctl restart capo-routes"), "k-w-0 does not reach a pod on k-w-1"
    ),
    "a closed kubelet port": dropping("k-w-1", "input", "tcp dport 10250", "k-w-1 fails `kubectl logs`"),
    "a path that loses large packets": dropping(
        "k-cp-0", "forward", "meta length > 1300", "k-w-0 loses full packets to a pod on k-cp-0"
    ),
}
