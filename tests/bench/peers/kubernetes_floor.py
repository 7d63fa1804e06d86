"""Three control-plane nodes and three workers that resolve a name, as fast as the cloud and kubeadm allow.

Usage: OS_CLOUD=NAME python kubernetes_floor.py PRIVATE_KEY SETTINGS
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from bare import call, find, glance, jobs, neutron, nova, octavia, post, start

KEY, SETTINGS = sys.argv[1], yaml.safe_load(Path(sys.argv[2]).read_text())["capo_cluster_kubernetes"]
CONTROL, WORKERS = ([f"k-{pool}-{index}" for index in range(3)] for pool in ("cp", "w"))
NODES, PODS, TOKEN = CONTROL + WORKERS, "10.244.0.0/16", "abcdef.0123456789abcdef"
SSH = [
    "ssh",
    "-i",
    KEY,
    "-ldebian",
    "-oStrictHostKeyChecking=no",
    "-oUserKnownHostsFile=/dev/null",
    "-oConnectTimeout=5",
]
SHARED = f"-oControlPath={tempfile.mkdtemp()}/bastion"
VERSIONS = {
    "KubeletConfiguration": "kubelet.config.k8s.io/v1beta1",
    "KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}
PKI = "ca.crt ca.key sa.key sa.pub front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key"
PREPARE = """
cloud-init status --wait
sysctl net.ipv4.ip_forward=1
for program in {programs}; do
    (cd /usr/local/bin; curl -fsO {download_url}/v{version}/bin/linux/amd64/$program; chmod +x $program) &
done
mkdir -p /etc/containerd /etc/cni/net.d
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image_repository}/pause:3.10.1"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc = {{runtime_type = "io.containerd.runc.v2", options = {{SystemdCgroup = true}}}}
END
apt-get -qq update
apt-get -qq -o Dpkg::Options::=--force-confold install --no-install-recommends \\
    containerd containernetworking-plugins iptables conntrack
wait
echo '{cni}' >/etc/cni/net.d/10.conflist
{routes}
cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
Restart=always
RestartSec=2
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
END
"""
# Asks the cluster's DNS through its Service, from the node itself, until an answer holds the API's address.
RESOLVE = r"""
python3 - <<'END'
import socket, time
query = bytes([0, 1, 1, 0, 0, 1, *[0] * 6]) + b"\x0akubernetes\x07default\x03svc\x07cluster\x05local\0\0\1\0\1"
while True:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asking:
        asking.settimeout(0.3)
        try:
            asking.sendto(query, ("10.96.0.10", 53))
            if asking.recv(512).endswith(socket.inet_aton("10.96.0.1")):
                break
        except OSError:
            time.sleep(0.1)
END
"""


def make_group():
    id_ = post(neutron, "/security-groups", "security_group", name="k")["id"]
    post(neutron, "/security-group-rules", "security_group_rule", security_group_id=id_, direction="ingress")
    return id_


def make_router():
    made = post(neutron, "/routers", "router", name="k", external_gateway_info={"network_id": public()})
    call(neutron, "PUT", f"/routers/{made['id']}/add_router_interface", {"subnet_id": subnet()["id"]})


def make_ports():
    subnet()
    common = {
        "network_id": network()["id"],
        "security_groups": [group()],
        "allowed_address_pairs": [{"ip_address": PODS}],
    }
    made = call(neutron, "POST", "/ports", {"ports": [common | {"name": name} for name in ("k-bastion", *NODES)]})
    return {port["name"]: port for port in made["ports"]}


def address(name):
    return ports()[name]["fixed_ips"][0]["ip_address"]


def make_server(name):
    boot = {"flavorRef": flavor(), "imageRef": image(), "key_name": keypair()["name"]}
    post(nova, "/servers", "server", name=name, networks=[{"port": ports()[name]["id"]}], **boot)


def make_floating_ip(port_id):
    router()
    return post(neutron, "/floatingips", "floatingip", floating_network_id=public(), port_id=port_id)


def make_balancer():
    monitor = {"type": "HTTPS", "url_path": "/readyz", "delay": 3, "timeout": 3, "max_retries": 1}
    members = [{"address": address(name), "protocol_port": 6443} for name in CONTROL]
    backend = {
        "name": "k",
        "protocol": "TCP",
        "lb_algorithm": "ROUND_ROBIN",
        "members": members,
        "healthmonitor": monitor,
    }
    listener = {"protocol": "TCP", "protocol_port": 6443, "default_pool": backend}
    made = post(octavia, "/lbaas/loadbalancers", "loadbalancer", vip_subnet_id=subnet()["id"], listeners=[listener])
    make_floating_ip(made["vip_port_id"])
    return f"{made['vip_address']}:6443"


def open_bastion():
    host = make_floating_ip(ports()["k-bastion"]["id"])["floating_ip_address"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    while subprocess.run([*SSH, SHARED, "-M", "-oControlPersist=30", "-fN", host], **quiet).returncode:
        time.sleep(0.5)
    return host


def on(name, script):
    command = [*SSH, f"-oProxyCommand=ssh {SHARED} -W %h:%p {bastion()}", address(name), "sudo bash -e"]
    while (done := subprocess.run(command, input=script, capture_output=True, text=True)).returncode == 255:
        time.sleep(0.5)
    if done.returncode:
        raise RuntimeError(f"{name}: {done.stderr}")
    return done.stdout


def prepare(name):
    ranges = {each: f"10.244.{address(each).rpartition('.')[2]}.0/24" for each in NODES}
    addresses = {"type": "host-local", "subnet": ranges[name], "routes": [{"dst": "0.0.0.0/0"}]}
    cni = json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]})
    routes = "\n".join(f"ip route add {ranges[each]} via {address(each)}" for each in NODES if each != name)
    programs = "kubeadm kubelet" + " kubectl" * (name in CONTROL)
    on(name, PREPARE.format(programs=programs, cni=cni, routes=routes, **SETTINGS))


def kubeadm(name, verb, *documents, before=""):
    registration = {
        "nodeRegistration": {"ignorePreflightErrors": SETTINGS["ignore_preflight_errors"], "imagePullSerial": False}
    }
    documents = (documents[0] | registration, *documents[1:])
    text = yaml.safe_dump_all(
        {"apiVersion": VERSIONS.get(each["kind"], "kubeadm.k8s.io/v1beta4")} | each for each in documents
    )
    prepared[name]()
    on(name, f"{before}\ncat >/root/kubeadm.yaml <<'END'\n{text}END\nkubeadm {verb} --config /root/kubeadm.yaml")


def initialise():
    """Returns a script that puts the shared certificates and the way to the API on a node."""
    cluster, *others = SETTINGS["kubeadm_config"]
    cluster |= {"kubernetesVersion": SETTINGS["version"], "imageRepository": SETTINGS["image_repository"]}
    cluster |= {"controlPlaneEndpoint": endpoint(), "networking": {"podSubnet": PODS}}
    kubeadm(CONTROL[0], "init", {"kind": "InitConfiguration", "bootstrapTokens": [{"token": TOKEN}]}, cluster, *others)
    return on(
        CONTROL[0], f"tar -C /etc/kubernetes/pki -c {PKI} | base64 -w0; echo; base64 -w0 /etc/kubernetes/pki/ca.crt"
    ).split()


def join(name):
    pki, authority = initialised()
    way_in = {
        "clusters": [
            {"name": "k", "cluster": {"server": f"https://{endpoint()}", "certificate-authority-data": authority}}
        ],
        "users": [{"name": "k", "user": {"token": TOKEN}}],
        "contexts": [{"name": "k", "context": {"cluster": "k", "user": "k"}}],
        "current-context": "k",
    }
    before, config = (
        f"echo '{json.dumps(way_in)}' >/root/way-in\n",
        {"discovery": {"file": {"kubeConfigPath": "/root/way-in"}}},
    )
    if name in CONTROL:
        before += f"mkdir -p /etc/kubernetes/pki; echo {pki} | base64 -d | tar -C /etc/kubernetes/pki -x"
        config["controlPlane"] = {}
    kubeadm(name, "join", {"kind": "JoinConfiguration", **config}, before=before)


# Each name below is a job under way: calling it waits for its result.
public = start(find, neutron, "/networks?name=public", "networks", "public")
image, flavor = (
    start(find, glance, "/images", "images", "debian-12"),
    start(find, nova, "/flavors", "flavors", "m1.medium"),
)
network = start(lambda: post(neutron, "/networks", "network", name="k"))
subnet = start(
    lambda: post(neutron, "/subnets", "subnet", network_id=network()["id"], cidr="10.6.0.0/24", ip_version=4)
)
keypair = start(lambda: post(nova, "/os-keypairs", "keypair", name="k", public_key=Path(f"{KEY}.pub").read_text()))
group = start(make_group)
ports, router = start(make_ports), start(make_router)
for machine in ("k-bastion", *NODES):
    start(make_server, machine)
endpoint, bastion = start(make_balancer), start(open_bastion)
prepared = {name: start(prepare, name) for name in NODES}
initialised = start(initialise)
for machine in WORKERS:
    start(join, machine)
for machine in CONTROL[1:]:  # etcd takes one at a time
    join(machine)
for job in jobs:
    job.result()
on(
    CONTROL[0],
    f"kubectl --kubeconfig /etc/kubernetes/admin.conf wait --for=condition=Ready --timeout=5m node {' '.join(NODES)}",
)
for resolved in [start(on, name, RESOLVE) for name in NODES]:
    resolved()
