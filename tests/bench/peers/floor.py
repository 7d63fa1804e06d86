"""Creates the reference cluster as fast as the cloud allows: no checks, no retries, no rerun.

Usage: OS_CLOUD=NAME python floor.py [WORKERS]
"""

import sys

from bare import call, cinder, find, glance, jobs, neutron, nova, octavia, post, start, wait

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPWWe0grCP0vitYcFWX4W9Xdv3g48nP+bDDwGDJs8DjH bench"
CIDR = "10.6.0.0/24"
ANYWHERE = "0.0.0.0/0"
SIZES = {"control": 3, "worker": int(sys.argv[1]) if sys.argv[1:] else 16, "bastion": 1}
POLICIES = {"control": "anti-affinity", "worker": "soft-anti-affinity"}
NODE_RULES = [("tcp", 22, 22, "bastion"), ("tcp", 10250, 10250, "control"), ("tcp", 10250, 10250, "worker")]
RULES = {
    "bastion": [("tcp", 22, 22, ANYWHERE)],
    "control": [*NODE_RULES, ("tcp", 6443, 6443, ANYWHERE), ("tcp", 2379, 2380, "control")],
    "worker": [*NODE_RULES, ("tcp", 30000, 32767, CIDR), ("udp", 30000, 32767, CIDR)],
}


def make_router():
    made = post(neutron, "/routers", "router", name="k8s", external_gateway_info={"network_id": public()})
    call(neutron, "PUT", f"/routers/{made['id']}/add_router_interface", {"subnet_id": subnet()["id"]})


def make_rules(role):
    rules = [
        {"security_group_id": groups[role]()["id"], "direction": "ingress", "protocol": protocol}
        | {"port_range_min": low, "port_range_max": high}
        | ({"remote_group_id": groups[source]()["id"]} if source in groups else {"remote_ip_prefix": source})
        for protocol, low, high, source in RULES[role]
    ]
    call(neutron, "POST", "/security-group-rules", {"security_group_rules": rules})


def make_volume(name):
    return post(cinder, "/volumes", "volume", name=name, size=10)["id"]


def make_ports():
    subnet()
    wanted = [
        {"name": name, "network_id": network()["id"], "security_groups": [groups[role]()["id"]]}
        for name, (role, _) in servers.items()
    ]
    return {port["name"]: port for port in call(neutron, "POST", "/ports", {"ports": wanted})["ports"]}


def make_server(name, role, index):
    server = {"name": name, "key_name": keypair()["name"], "networks": [{"port": ports()[name]["id"]}]}
    if role == "bastion":
        return post(nova, "/servers", "server", **server, flavorRef=small(), imageRef=image())
    disks = [
        {"source_type": "image", "uuid": image(), "volume_size": 20, "boot_index": 0, "delete_on_termination": True}
    ]
    if role == "control":
        wait(lambda: [call(cinder, "GET", f"/volumes/{data[index]()}")["volume"]["status"]], "available")
        disks.append({"source_type": "volume", "uuid": data[index](), "boot_index": -1})
    server |= {
        "flavorRef": medium(),
        "availability_zone": f"az{index % 3 + 1}",
        "block_device_mapping_v2": [disk | {"destination_type": "volume"} for disk in disks],
    }
    return call(nova, "POST", "/servers", {"server": server, "os:scheduler_hints": {"group": placement[role]()["id"]}})


def make_floating_ip(port_id):
    router()
    post(neutron, "/floatingips", "floatingip", floating_network_id=public(), port_id=port_id)


def make_balancer():
    members = [
        {"name": name, "address": port["fixed_ips"][0]["ip_address"], "protocol_port": 6443}
        for name, port in ports().items()
        if "control" in name
    ]
    monitor = {"name": "k8s", "type": "TCP", "delay": 10, "timeout": 5, "max_retries": 3}
    backend = {
        "name": "k8s",
        "protocol": "TCP",
        "lb_algorithm": "ROUND_ROBIN",
        "members": members,
        "healthmonitor": monitor,
    }
    listener = {"name": "k8s", "protocol": "TCP", "protocol_port": 6443, "default_pool": backend}
    path = "/lbaas/loadbalancers"
    made = post(octavia, path, "loadbalancer", name="k8s", vip_subnet_id=subnet()["id"], listeners=[listener])
    make_floating_ip(made["vip_port_id"])
    wait(lambda: [call(octavia, "GET", f"{path}/{made['id']}")["loadbalancer"]["provisioning_status"]], "ACTIVE")


# Each name below is a job under way: calling it waits for its result.
servers = {f"k8s-{role}-{index}": (role, index) for role, size in SIZES.items() for index in range(size)}
public = start(find, neutron, "/networks?name=public", "networks", "public")
image = start(find, glance, "/images", "images", "ubuntu-24.04")
small, medium = (start(find, nova, "/flavors", "flavors", name) for name in ("m1.small", "m1.medium"))
data = [start(make_volume, f"k8s-control-{index}-data") for index in range(SIZES["control"])]
network = start(lambda: post(neutron, "/networks", "network", name="k8s"))
subnet = start(
    lambda: post(neutron, "/subnets", "subnet", name="k8s", network_id=network()["id"], cidr=CIDR, ip_version=4)
)
keypair = start(lambda: post(nova, "/os-keypairs", "keypair", name="k8s", public_key=KEY))
groups = {
    role: start(lambda r: post(neutron, "/security-groups", "security_group", name=f"k8s-{r}"), role) for role in RULES
}
placement = {
    role: start(lambda r: post(nova, "/os-server-groups", "server_group", name=f"k8s-{r}", policy=POLICIES[r]), role)
    for role in POLICIES
}
ports = start(make_ports)
router = start(make_router)
for role in RULES:
    start(make_rules, role)
for name, (role, index) in servers.items():
    start(make_server, name, role, index)
start(make_balancer)
start(lambda: make_floating_ip(ports()["k8s-bastion-0"]["id"]))
for job in jobs:
    job.result()
# Listing names alone is far cheaper for Nova than listing details.
wait(lambda: [len(call(nova, "GET", "/servers?status=BUILD")["servers"])], 0)
wait(lambda: [server["status"] for server in call(nova, "GET", "/servers/detail")["servers"]], "ACTIVE")
