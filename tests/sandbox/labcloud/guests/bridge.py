"""One Neutron network: a bridge in a namespace of its own, which leads nowhere else."""

import itertools
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network

from . import firewall, services
from .guest import Guest
from .programs import Daemons, inside, run, tool
from .services import BRIDGE, MIRROR
from .state import Network, Record, is_ipv4
from .vm import VirtualMachine


def ip(namespace: str, *commands: str) -> None:
    run(*inside(namespace), "ip", "-batch", "-", text="\n".join(commands))


class Bridge:
    def __init__(self, network_id: str) -> None:
        self.id = network_id
        # By port and holder, which is a guest's process id or a balancer's namespace.
        self.links: dict[tuple[str, int | str], str] = {}
        self.names = (f"tap{number}" for number in itertools.count())
        self.addresses: set[str] = set()
        self.ruleset = ""
        self.daemons = Daemons()
        run("ip", "netns", "add", self.id)
        # These settings are the namespace's own.
        run(*inside(self.id), "sysctl", "net.ipv4.ip_forward=1", "net.ipv4.conf.all.arp_announce=2")
        ip(
            self.id,
            "link set lo up",
            f"link add {BRIDGE} address fa:16:3f:00:00:01 up type bridge mcast_snooping 0 nf_call_iptables 1",
            f"route add local {firewall.OUTSIDE} dev lo",
        )

    def follow(self, network: Network, guests: dict[str, Guest | VirtualMachine]) -> None:
        wanted = self._holders(network, guests)
        for key in self.links.keys() - wanted.keys():
            self._unplug(key)
        new = {key: next(self.names) for key in wanted if key not in self.links}
        ruleset = firewall.ruleset({link: wanted[key] for key, link in (self.links | new).items()})
        ruleset += firewall.ovn_ruleset(network.ovn_balancers)
        if ruleset != self.ruleset:
            run(*inside(self.id), *tool("/usr/sbin/nft"), "--file", "-", text=ruleset)
            self.ruleset = ruleset
        self._hold_addresses(network)
        for key, link in new.items():
            self._plug(network, wanted[key], key[1], link)
            self.links[key] = link
        if network.ovn_balancers and self.links:  # a member's packet may have to go back the way it came
            ip(self.id, *(f"link set {link} type bridge_slave hairpin on" for link in self.links.values()))
        self.daemons.keep(services.for_network(network, list(wanted.values())))

    def close(self) -> None:
        self.daemons.keep({})
        for key in list(self.links):
            self._unplug(key)
        run("ip", "netns", "delete", self.id)

    def _holders(
        self, network: Network, guests: dict[str, Guest | VirtualMachine]
    ) -> dict[tuple[str, int | str], Record]:
        ports = {port["id"]: port for port in network.ports}
        wanted: dict[tuple[str, int | str], Record] = {}
        for id_, port in ports.items():
            if pid := getattr(guests.get(port["device_id"]), "pid", None):
                wanted[id_, pid] = port | {"interface": guests[port["device_id"]].interface_for(id_)}
        for balancer in network.balancers:
            if port := ports.get(balancer["vip_port_id"]):
                wanted[port["id"], balancer["id"]] = firewall.balancer_port(balancer, port) | {"interface": "eth0"}
        return wanted

    def _hold_addresses(self, network: Network) -> None:
        """The bridge is each subnet's gateway. It also answers for the name servers that a subnet names elsewhere."""
        wanted = {f"{each}/32" for each in (MIRROR, *(balancer["vip_address"] for balancer in network.ovn_balancers))}
        for subnet in network.subnets:
            cidr = IPv4Network(subnet["cidr"])
            if subnet["gateway_ip"]:
                wanted.add(f"{subnet['gateway_ip']}/{cidr.prefixlen}")
            servers = filter(is_ipv4, subnet["dns_nameservers"])
            wanted |= {f"{each}/32" for each in servers if IPv4Address(each) not in cidr}
        if wanted != self.addresses:
            ip(
                self.id,
                *(f"address delete {each} dev {BRIDGE}" for each in self.addresses - wanted),
                *(f"address add {each} dev {BRIDGE}" for each in wanted - self.addresses),
            )
            self.addresses = wanted

    def _plug(self, network: Network, port: Record, holder: int | str, link: str) -> None:
        if isinstance(holder, str):
            run("ip", "netns", "add", holder)
        far_end = f"name {port['interface']} address {port['mac_address']} mtu {network.mtu} netns {holder}"
        ip(self.id, f"link add {link} mtu {network.mtu} master {BRIDGE} up type veth peer {far_end}")
        if isinstance(holder, str):  # a guest asks DHCP
            fixed = port["fixed_ips"][0]
            subnet = next(each for each in network.subnets if each["id"] == fixed["subnet_id"])
            ip(
                holder,
                "link set lo up",
                "link set eth0 up",
                f"address add {fixed['ip_address']}/{IPv4Network(subnet['cidr']).prefixlen} dev eth0",
                *([f"route add default via {subnet['gateway_ip']}"] if subnet["gateway_ip"] else []),
            )

    def _unplug(self, key: tuple[str, int | str]) -> None:
        with suppress(RuntimeError):  # it went with its guest
            ip(self.id, f"link delete {self.links.pop(key)}")
        if isinstance(key[1], str):
            run("ip", "netns", "delete", key[1])
