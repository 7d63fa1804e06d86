"""A kubeadm cluster that is set up without the collection, on servers in CAPO's shape."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import yaml
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeconfig import Kubeconfig
from support.clusters import SANDBOX
from support.foreign import capo_base
from support.runs import eventually

IMAGE, PODS, TOKEN = "debian-12-kube-1.33", "10.244.0.0/16", "abcdef.0123456789abcdef"
VERSIONS = {
    "KubeletConfiguration": "kubelet.config.k8s.io/v1beta1",
    "KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}
SHARED = "ca.crt ca.key sa.key sa.pub front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key"
# The cluster's own pod network: a DaemonSet that gives each node a range by its address, and routes the others'.
CNI = """{"cniVersion": "0.4.0", "name": "own", "plugins": [{"type": "ptp", "ipam": {"type": "host-local",
    "subnet": "10.244.${ADDRESS##*.}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}"""
ROUTES = "for n in $(seq 2 254); do ip route replace 10.244.$n.0/24 via 10.6.0.$n; done"
WRITER = {
    "name": "write",
    "image": "registry.lab.test/busybox:latest",
    "command": ["/bin/busybox", "sh", "-c", f"{ROUTES}\ncat >/cni/10-own.conflist <<END\n{CNI}\nEND\nexec sleep inf"],
    "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
    "env": [{"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}],
    "volumeMounts": [{"name": "cni", "mountPath": "/cni"}],
}
POD = {
    "hostNetwork": True,
    "terminationGracePeriodSeconds": 1,
    "tolerations": [{"operator": "Exists"}],
    "containers": [WRITER],
    "volumes": [{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}],
}
LABELS = {"app": "own-cni"}
DAEMON_SET = {
    "apiVersion": "apps/v1",
    "kind": "DaemonSet",
    "metadata": {"name": "own-cni", "namespace": "kube-system"},
    "spec": {"selector": {"matchLabels": LABELS}, "template": {"metadata": {"labels": LABELS}, "spec": POD}},
}


def set_up(site, control_plane):
    """Returns the builder. The admin's kubeconfig is where the collection would write it."""
    made, groups = capo_base(site, "k", key=site.public_key)
    plane, worker = [f"k-control-plane-x7k2{each}" for each in "pqr"[:control_plane]], "k-md-0-8f6d5-b4v9q"
    for name, role in (dict.fromkeys(plane, "controlplane") | {worker: "worker"}).items():
        port = made.port(f"{name}-0", groups[role], allowed_address_pairs=[{"ip_address": PODS}])
        made.server(name, port, image=IMAGE)
    port = made.port("default-k-bastion-0", groups["bastion"])
    made.server("default-k-bastion", port, image=IMAGE)
    bastion = made.floating_ip(port.id)
    made.balancer("k8s-clusterapi-cluster-default-k-kubeapi", 6443, plane)
    made.booted()

    def on(name, script):
        ssh = [
            "ssh",
            "-F/dev/null",
            "-i",
            site.key,
            "-ldebian",
            "-oStrictHostKeyChecking=no",
            "-oUserKnownHostsFile=/dev/null",
        ]
        jump = f"-oProxyCommand={subprocess.list2cmdline(map(str, ssh))} -W %h:%p {bastion}"
        done = subprocess.run(
            [*ssh, jump, made.addresses[name], "sudo bash -e"], input=script, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kubeadm(name, verb, first, *others, before=""):
        flags = {"provider-id": f"openstack:///{made.servers[name].id}", "housekeeping-interval": "11s"}
        node = {"kubeletExtraArgs": [{"name": key, "value": text} for key, text in flags.items()]}
        node["ignorePreflightErrors"] = SANDBOX["ignore_preflight_errors"]
        documents = (first | {"nodeRegistration": node}, *others)
        text = yaml.safe_dump_all(
            {"apiVersion": VERSIONS.get(each["kind"], "kubeadm.k8s.io/v1beta4")} | each for each in documents
        )
        eventually(lambda: on(name, "cloud-init status --wait"))
        on(name, f"{before}\ncat >/root/kubeadm.yaml <<'END'\n{text}END\nkubeadm {verb} --config /root/kubeadm.yaml")

    shared, *components = SANDBOX["kubeadm_config"]
    shared = shared | {"kubernetesVersion": "1.33.4", "imageRepository": SANDBOX["image_repository"]}
    shared |= {"controlPlaneEndpoint": f"{made.vip}:6443", "networking": {"podSubnet": PODS}}
    shared |= {"apiServer": {"certSANs": [made.api_address], "extraArgs": [{"name": "event-ttl", "value": "2h"}]}}
    kubeadm(plane[0], "init", {"kind": "InitConfiguration", "bootstrapTokens": [{"token": TOKEN}]}, shared, *components)
    kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf"
    on(plane[0], f"{kubectl} apply -f - <<'END'\n{json.dumps(DAEMON_SET)}\nEND")
    pki = on(plane[0], f"tar -C /etc/kubernetes/pki -c {SHARED} | base64 -w0")
    discovery = {"apiServerEndpoint": f"{made.vip}:6443", "token": TOKEN, "unsafeSkipCAVerification": True}
    join = {"kind": "JoinConfiguration", "discovery": {"bootstrapToken": discovery}}
    with ThreadPoolExecutor() as pool:
        joined = pool.submit(kubeadm, worker, "join", join)
        for name in plane[1:]:
            unpack = f"mkdir -p /etc/kubernetes/pki; echo {pki} | base64 -d | tar -C /etc/kubernetes/pki -x"
            kubeadm(name, "join", join | {"controlPlane": {}}, before=unpack)
        joined.result()
    on(
        plane[0],
        f"{kubectl} label node {worker} team=shop; {kubectl} wait --for=condition=Ready --timeout=3m node --all",
    )
    site.kubeconfig.parent.mkdir(parents=True)
    login = yaml.safe_load(on(plane[0], "cat /etc/kubernetes/admin.conf"))
    authority, user = login["clusters"][0]["cluster"]["certificate-authority-data"], login["users"][0]["user"]
    ours = Kubeconfig("k", f"{site.project.id}/RegionOne", ())
    site.kubeconfig.write_text(ours.text(f"https://{made.vip}:6443", authority, user))
    made.on = on
    site.seen = {"api_address": made.api_address, "api_port": 6443}
    return made
