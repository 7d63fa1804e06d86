"""What the floors of Kubernetes share: the scripts that make a hardened node, with no checks or retries.

They run in a folder that holds `floor.json`. The benchmark writes the settings there, and the build adds what it made.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import yaml

STATE = json.loads(Path("floor.json").read_text())
SETTINGS = STATE["kubernetes"]
CONTROL, WORKERS = ([f"k-{pool}-{index}" for index in range(STATE[pool])] for pool in ("cp", "w"))
NODES, PODS, TOKEN = CONTROL + WORKERS, "10.244.0.0/16", "abcdef.0123456789abcdef"
SSH = ["ssh", "-i", STATE["key"], "-ldebian", "-oConnectTimeout=5"]
SSH += ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
SOCKETS = tempfile.TemporaryDirectory()
VERSIONS = {
    "KubeletConfiguration": "kubelet.config.k8s.io/v1beta1",
    "KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}
PKI = "/etc/kubernetes/pki"
SHARED = "ca.crt ca.key sa.key sa.pub front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key capo"
KUBECTL = "kubectl --kubeconfig=/etc/kubernetes/admin.conf"
FETCH = """
for program in {programs}; do
    (cd {folder}; curl -fsO {download_url}/v{version}/bin/linux/amd64/$program; chmod +x $program) &
done
"""
PREPARE = """
cloud-init status --wait
sysctl net.ipv4.ip_forward=1
{fetch}
mkdir -p /etc/containerd /etc/cni/net.d /var/lib/kubelet/pki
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
iptables -t raw -I PREROUTING -d 169.254.169.254 -j DROP
echo '{cni}' >/etc/cni/net.d/10.conflist
{routes}
cat >/etc/systemd/system/kubelet.service <<'END'
[Unit]
StartLimitIntervalSec=0
[Service]
Restart=always
RestartSec=2
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
END
"""
SIGN = """
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN={name} \\
    -CA {pki}/ca.crt -CAkey {pki}/ca.key -addext subjectAltName=IP:{address}"""
SERVE = "tee /var/lib/kubelet/pki/kubelet.crt >/var/lib/kubelet/pki/kubelet.key"
# A kubelet that joins the control plane waits ever longer for the API server that it has yet to start.
HURRY = "(until curl -skf https://127.0.0.1:6443/readyz; do sleep 0.3; done; systemctl restart kubelet) &>/dev/null &"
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


@contextmanager
def logged(name, step):
    """Logs a step as it ends, in one write, since many threads share the log."""
    start = time.monotonic()
    yield
    sys.stdout.write(f"{name}: {step} took {time.monotonic() - start:.1f} s\n")


@cache
def bastion():
    shared = f"-oControlPath={SOCKETS.name}/bastion"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    while subprocess.run([*SSH, shared, "-M", "-oControlPersist=30", "-fN", STATE["bastion"]], **quiet).returncode:
        time.sleep(0.5)
    return f"-oProxyCommand=ssh {shared} -W %h:%p {STATE['bastion']}"


def address(name):
    return STATE["ports"][name]["fixed_ips"][0]["ip_address"]


def on(name, step, script):
    command = [*SSH, bastion(), address(name), "sudo bash -e"]
    with logged(name, step):
        while (done := subprocess.run(command, input=script, capture_output=True, text=True)).returncode == 255:
            time.sleep(0.5)
    if done.returncode:
        raise RuntimeError(f"{name}: {done.stderr}")
    return done.stdout


def fetching(name, folder):
    return FETCH.format(programs="kubeadm kubelet" + " kubectl" * (name in CONTROL), folder=folder, **SETTINGS)


def prepare(name):
    ranges = {each: f"10.244.{address(each).rpartition('.')[2]}.0/24" for each in NODES}
    addresses = {"type": "host-local", "subnet": ranges[name], "routes": [{"dst": "0.0.0.0/0"}]}
    cni = json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]})
    routes = "\n".join(f"ip route add {ranges[each]} via {address(each)}" for each in NODES if each != name)
    on(name, "prepare", PREPARE.format(fetch=fetching(name, "/usr/local/bin"), cni=cni, routes=routes, **SETTINGS))


def configuring(*documents):
    """A script that writes kubeadm's file."""
    text = yaml.safe_dump_all(
        {"apiVersion": VERSIONS.get(each["kind"], "kubeadm.k8s.io/v1beta4")} | each for each in documents
    )
    return f"cat >/root/kubeadm.yaml <<'END'\n{text}END\n"


def registration(kind, **more):
    node = {"ignorePreflightErrors": SETTINGS["ignore_preflight_errors"], "imagePullSerial": False}
    return {"kind": kind, "nodeRegistration": node, **more}


def configuring_the_cluster():
    own = {"kubernetesVersion": SETTINGS["version"], "imageRepository": SETTINGS["image_repository"]}
    own |= {"controlPlaneEndpoint": STATE["endpoint"], "networking": {"podSubnet": PODS}}
    more = STATE["hardening"] | {"ClusterConfiguration": STATE["hardening"]["ClusterConfiguration"] | own}
    documents = (each | more.get(each["kind"], {}) for each in SETTINGS["kubeadm_config"])
    return configuring(registration("InitConfiguration", bootstrapTokens=[{"token": TOKEN}]), *documents)


def pull_images(name, kubeadm="kubeadm"):
    on(name, "pull", f"{configuring_the_cluster()}{kubeadm} config images pull --config /root/kubeadm.yaml")


def signing(name):
    return SIGN.format(name=name, address=address(name), pki=PKI)


def unpacking_the_keys():
    return f"mkdir -p {PKI}; echo {STATE['keys']} | base64 -d | tar -C {PKI} -x\n"


def join(name):
    cluster = {"server": f"https://{STATE['endpoint']}", "certificate-authority-data": STATE["authority"]}
    way_in = {
        "clusters": [{"name": "k", "cluster": cluster}],
        "users": [{"name": "k", "user": {"token": TOKEN}}],
        "contexts": [{"name": "k", "context": {"cluster": "k", "user": "k"}}],
        "current-context": "k",
    }
    config = registration("JoinConfiguration", discovery={"file": {"kubeConfigPath": "/root/way-in"}})
    script = f"echo '{json.dumps(way_in)}' >/root/way-in\n"
    if name in CONTROL:
        script += f"{unpacking_the_keys()}{signing(name)} | {SERVE}\n{HURRY}\n"
        config["controlPlane"] = {}
    else:
        script += f"echo '{on(CONTROL[0], 'sign', signing(name))}' | {SERVE}\n"
    on(name, "join", f"{script}{configuring(config)}kubeadm join --config /root/kubeadm.yaml")


def await_ready(*names):
    waiting = f"{KUBECTL} wait --for=condition=Ready --timeout=5m node {' '.join(names)}"
    # It fails at once for a node that has yet to register.
    on(CONTROL[0], "await Ready", f"timeout 5m sh -c 'until {waiting}; do sleep 0.3; done'")


def drain(name):
    on(CONTROL[0], f"drain {name}", f"{KUBECTL} drain --ignore-daemonsets {name}")


def resolve(name):
    on(name, "resolve", RESOLVE)


def save():
    Path("floor.json").write_text(json.dumps(STATE))
