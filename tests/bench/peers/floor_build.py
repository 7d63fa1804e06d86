"""From an empty project to hardened nodes that resolve a name, as fast as the cloud and kubeadm allow."""

import base64
import json
import os
from pathlib import Path

import bare_nodes as nodes
from bare import call, find, glance, jobs, neutron, nova, octavia, post, start
from bare_nodes import CONTROL, NODES, PKI, PODS, STATE, WORKERS, on
from bare_servers import boot

OPEN = {"bastion": [22], "cp": [6443], "w": []}


def make_rules(role):
    rules = [{"protocol": "tcp", "port_range_min": port, "port_range_max": port} for port in OPEN[role]]
    if role != "bastion":
        rules += [{"remote_group_id": groups[each]()["id"]} for each in groups] + [{"remote_ip_prefix": PODS}]
    rules = [rule | {"security_group_id": groups[role]()["id"], "direction": "ingress"} for rule in rules]
    call(neutron, "POST", "/security-group-rules", {"security_group_rules": rules})


def make_router():
    made = post(neutron, "/routers", "router", name="k", external_gateway_info={"network_id": public()})
    call(neutron, "PUT", f"/routers/{made['id']}/add_router_interface", {"subnet_id": subnet()["id"]})


def make_ports():
    subnet()
    common = {"network_id": network()["id"], "allowed_address_pairs": [{"ip_address": PODS}]}
    wanted = [
        common | {"name": name, "security_groups": [groups[name.split("-")[1]]()["id"]]}
        for name in ("k-bastion", *NODES)
    ]
    made = call(neutron, "POST", "/ports", {"ports": wanted})
    STATE["ports"] = {port["name"]: port for port in made["ports"]}


def make_server(name):
    STATE["boot"] = {"flavorRef": flavor(), "imageRef": image(), "key_name": keypair()["name"]}
    ports()
    boot(name)


def make_floating_ip(port_id):
    router()
    return post(neutron, "/floatingips", "floatingip", floating_network_id=public(), port_id=port_id)


def make_balancer():
    ports()
    monitor = {"type": "HTTPS", "url_path": "/readyz", "delay": 3, "timeout": 3, "max_retries": 1}
    members = [{"address": nodes.address(name), "protocol_port": 6443} for name in CONTROL]
    backend = {"name": "k", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"}
    backend |= {"members": members, "healthmonitor": monitor}
    listener = {"protocol": "TCP", "protocol_port": 6443, "default_pool": backend}
    made = post(octavia, "/lbaas/loadbalancers", "loadbalancer", vip_subnet_id=subnet()["id"], listeners=[listener])
    make_floating_ip(made["vip_port_id"])
    STATE["endpoint"] = f"{made['vip_address']}:6443"


def open_bastion():
    ports()
    STATE["bastion"] = make_floating_ip(STATE["ports"]["k-bastion"]["id"])["floating_ip_address"]
    nodes.bastion()


def prepare(name):
    bastion()
    nodes.prepare(name)
    if name in CONTROL[1:]:
        balancer()
        nodes.pull_images(name)


def initialise():
    key = {"name": "k", "secret": base64.b64encode(os.urandom(32)).decode()}
    encryption = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    encryption["resources"] = [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": [key]}}]}]
    files = STATE["files"] | {f"{PKI}/capo/encryption.json": json.dumps(encryption)}
    balancer()
    prepared[CONTROL[0]]()
    script = [
        f"mkdir -p {PKI}/capo",
        *(f"echo '{text}' >{path}" for path, text in files.items()),
        nodes.configuring_the_cluster(),
        "kubeadm init phase certs ca --config /root/kubeadm.yaml >&2",
        f"{nodes.signing(CONTROL[0])} | {nodes.SERVE}",
        "kubeadm init --config /root/kubeadm.yaml >&2",
        f"tar -C {PKI} -c {nodes.SHARED} | base64 -w0; echo; base64 -w0 {PKI}/ca.crt",
    ]
    STATE["keys"], STATE["authority"] = on(CONTROL[0], "init", "\n".join(script)).split()


def join(name):
    initialised()
    prepared[name]()
    nodes.join(name)


# Each name below is a job under way: calling it waits for its result.
STATE["servers"] = {}
public = start(find, neutron, "/networks?name=public", "networks", "public")
image = start(find, glance, "/images", "images", "debian-12")
flavor = start(find, nova, "/flavors", "flavors", "m1.medium")
network = start(lambda: post(neutron, "/networks", "network", name="k"))
subnet = start(
    lambda: post(neutron, "/subnets", "subnet", network_id=network()["id"], cidr="10.6.0.0/24", ip_version=4)
)
public_key = Path(f"{STATE['key']}.pub").read_text()
keypair = start(lambda: post(nova, "/os-keypairs", "keypair", name="k", public_key=public_key))
groups = {role: start(lambda r: post(neutron, "/security-groups", "security_group", name=r), role) for role in OPEN}
ports, router = start(make_ports), start(make_router)
for machine in ("k-bastion", *NODES):
    start(make_server, machine)
for role in OPEN:
    start(make_rules, role)
balancer, bastion = start(make_balancer), start(open_bastion)
prepared = {name: start(prepare, name) for name in NODES}
initialised = start(initialise)
for machine in WORKERS:
    start(join, machine)
for machine in CONTROL[1:]:  # etcd takes one at a time
    join(machine)
for job in jobs:
    job.result()
nodes.await_ready(*NODES)
for resolved in [start(nodes.resolve, name) for name in NODES]:
    resolved()
nodes.save()
