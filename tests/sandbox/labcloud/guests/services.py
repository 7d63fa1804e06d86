"""Turns a network's state into the daemons that serve it."""

import json
import socket
import sys
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address, IPv4Network

import bcrypt

from . import proxy
from .firewall import OUTSIDE, outside_part, protocol_of, sources
from .places import BUILT, MIRROR, REGISTRY_LOGIN, RUN
from .programs import Daemon, inside, tool
from .state import Network, Record, fixed_addresses

BRIDGE = "br0"
# A relay cannot listen on every port, so these stand for a range that is wider than the node ports'.
USUAL_PORTS = (22, 80, 443, 6443)
WIDEST_RANGE = 3000
ALGORITHMS = {"ROUND_ROBIN": "roundrobin", "LEAST_CONNECTIONS": "leastconn"}
PROXY_PROTOCOLS = {"PROXY": " send-proxy", "PROXYV2": " send-proxy-v2"}


def text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def haproxy(lines: Iterable[str], *prefix: str) -> Daemon:
    head = ["global", "nbthread 1", "maxconn 1000", "defaults", "mode tcp"]
    return Daemon([*prefix, *tool("/usr/sbin/haproxy"), "-f", "{config}"], text([*head, *lines]), hands_over=True)


def dhcp_and_dns(network: Network) -> Daemon:
    lines = ["keep-in-foreground", "user=root", "pid-file=", "leasefile-ro", "dhcp-authoritative", "no-ping"]
    lines += ["no-resolv", "no-hosts", "local=/#/", f"dhcp-option=option:mtu,{network.mtu}"]
    lines.append(f"host-record=mirror.lab.test,registry.lab.test,proxy.lab.test,{MIRROR}")
    for subnet in (each for each in network.subnets if each["enable_dhcp"]):
        cidr, tag, gateway = IPv4Network(subnet["cidr"]), subnet["id"], subnet["gateway_ip"]
        lines.append(f"dhcp-range=set:{tag},{cidr[0]},static,{cidr.netmask},infinite")
        if gateway:
            lines.append(f"dhcp-option=tag:{tag},option:router,{gateway}")
        else:
            lines += [f"shared-network={BRIDGE},{cidr[0]}", f"dhcp-option=tag:{tag},option:router"]
    for port in network.ports:
        lines += [f"dhcp-host={port['mac_address']},id:*,{address}" for address in fixed_addresses(port)[:1]]
    return Daemon([*inside(network.id), *tool("/usr/sbin/dnsmasq"), "--conf-file={config}"], text(lines))


def file_mirror(network: Network) -> Daemon:
    command = [f"{BUILT}/tools/bin/busybox", "httpd", "-f", "-h", f"{BUILT}/mirror"]
    return Daemon([*inside(network.id), *command, "-p", "127.0.0.1:80" if network.is_behind_a_proxy else "80"])


def _registry(network: Network, **settings: Record) -> Daemon:
    storage = {
        "filesystem": {"rootdirectory": f"{BUILT}/registry/data"},
        "maintenance": {"readonly": {"enabled": True}},
    }
    config = {"version": 0.1, "log": {"level": "error", "accesslog": {"disabled": True}}, "storage": storage}
    command = [*inside(network.id), *tool("/usr/bin/docker-registry"), "serve", "{config}"]
    return Daemon(command, json.dumps(config | settings))


def image_registry(network: Network) -> Daemon:
    if network.is_behind_a_proxy:
        return _registry(network, http={"addr": f"127.0.0.1:{proxy.PORTS['registry.lab.test']}"})
    keys = {"certificate": f"{BUILT}/registry/certificate.pem", "key": f"{BUILT}/registry/key.pem"}
    return _registry(network, http={"addr": ":443", "tls": keys})


def private_registry(network: Network) -> Daemon:
    logins = RUN / "htpasswd"
    if not logins.exists():
        user, password = REGISTRY_LOGIN
        logins.write_text(f"{user}:{bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)).decode()}\n")
    address = f"127.0.0.1:{proxy.PORTS['private.lab.test']}"
    return _registry(network, http={"addr": address}, auth={"htpasswd": {"realm": "lab", "path": str(logins)}})


def company_proxy(network: Network) -> Daemon:
    return Daemon([*inside(network.id), sys.executable, "-B", "-m", proxy.__name__])


def _monitor(monitor: Record) -> Iterator[str]:
    check = "default-server check inter {delay}s rise {max_retries} fall {max_retries_down}".format_map(monitor)
    yield check + (" check-ssl verify none" if monitor["type"] in ("HTTPS", "TLS-HELLO") else "")
    yield f"timeout check {monitor['timeout']}s"
    if monitor["type"] in ("HTTP", "HTTPS"):
        yield f"option httpchk {monitor['http_method']} {json.dumps(monitor['url_path'])}"
        yield f"http-check expect status {monitor['expected_codes'].replace(' ', '')}"


def load_balancer(balancer: Record) -> Daemon:
    lines = ["retries 3", "option redispatch"]
    for listener in balancer["listeners"]:
        pool = listener["pool"]
        lines += [
            f"listen {listener['id']}",
            f"bind :{listener['protocol_port']}",
            f"balance {ALGORITHMS.get(pool['lb_algorithm'], 'source')}",
            f"timeout connect {listener['timeout_member_connect']}",
            f"timeout client {listener['timeout_client_data']}",
            f"timeout server {listener['timeout_member_data']}",
            *(_monitor(pool["monitor"]) if pool["monitor"] else ()),
        ]
        for member in sorted(pool["members"], key=lambda each: each["id"]):
            line = f"server {member['id']} {member['address']}:{member['protocol_port']} weight {member['weight']}"
            line += f" port {member['monitor_port']}" if member["monitor_port"] else ""
            line += "" if member["admin_state_up"] else " disabled"
            lines.append(line + PROXY_PROTOCOLS.get(pool["protocol"], ""))
    return haproxy(lines, *inside(balancer["id"]))


def relayed_ports(address: str, ports: Iterable[Record]) -> list[int]:
    """The TCP ports that some loopback client may reach at an address, whichever port holds it."""
    numbers: set[int] = set()
    for port in ports:
        if not any(IPv4Address(address) in prefix for _, prefix in sources(port)):
            continue
        if not port["port_security_enabled"]:
            numbers.update(USUAL_PORTS)
        for rule in port["rules"]:
            tcp = rule["direction"] == "ingress" and protocol_of(rule) in (None, socket.IPPROTO_TCP)
            if tcp and any(map(outside_part, rule["remotes"])):
                span = range(rule["port_range_min"] or 1, (rule["port_range_max"] or 65535) + 1)
                numbers.update(span if len(span) <= WIDEST_RANGE else (each for each in USUAL_PORTS if each in span))
    return sorted(numbers)


def relay(network: Network, floating_ip: Record, numbers: list[int]) -> Daemon:
    """Listens on this machine's loopback, and connects from inside the network's namespace."""
    return haproxy(
        [
            *("retries 0", "timeout connect 3s", "timeout client 1d", "timeout server 1d", "listen relay"),
            *(f"bind {floating_ip['floating_ip_address']}:{number}" for number in numbers),
            f"tcp-request connection set-src src,regsub(^127,{OUTSIDE[0].packed[0]})",
            f"server port {floating_ip['fixed_ip_address']} namespace {network.id} source 0.0.0.0 usesrc clientip",
        ]
    )


def way_to_the_cloud(network: Network) -> Daemon:
    """Listens inside the network's namespace, and leads to nothing but the APIs' front on this machine's loopback."""
    lines = ["timeout connect 3s", "timeout client 5m", "timeout server 5m"]
    for number in network.front_ports:
        lines += [
            f"listen front-{number}",
            f"bind :{number} namespace {network.id}",
            f"server front 127.0.0.1:{number}",
        ]
    return haproxy(lines)


def for_network(network: Network, plugged: list[Record]) -> dict[str, Daemon]:
    makers = [dhcp_and_dns, file_mirror, image_registry]
    if network.is_behind_a_proxy:
        makers += [private_registry, company_proxy]
    if network.front_ports:
        makers.append(way_to_the_cloud)
    wanted = {f"{make.__name__}-{network.id}": make(network) for make in makers}
    wanted |= {each["id"]: load_balancer(each) for each in network.balancers if each["listeners"]}
    for floating_ip in network.floating_ips:
        address = floating_ip["fixed_ip_address"]
        listeners = (
            each for ovn in network.ovn_balancers if ovn["vip_address"] == address for each in ovn["listeners"]
        )
        if numbers := relayed_ports(address, plugged) or [each["protocol_port"] for each in listeners]:
            wanted[floating_ip["id"]] = relay(network, floating_ip, numbers)
    return wanted
