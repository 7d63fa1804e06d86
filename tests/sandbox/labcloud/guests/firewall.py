"""Turns ports and their security groups into an nftables ruleset for one bridge."""

import socket
from collections.abc import Iterator
from ipaddress import IPv4Network, collapse_addresses

from .state import Record, fixed_addresses, is_ipv4

LOOPBACK = IPv4Network("127.0.0.0/8")
# No guest would answer a loopback address, so a client at 127.a.b.c appears to it as 240.a.b.c.
OUTSIDE = IPv4Network("240.0.0.0/8")

# Not every kernel tracks connections in the bridge family, so the ip family marks the replies. All else
# meets the rules, so a connection ends with the rule that admitted it.
FRAME = """\
flush ruleset
table ip track {{
  chain replies {{ ct state established ct direction reply meta mark set 1; ct state related meta mark set 1; }}
  chain entering {{ type filter hook prerouting priority 0; jump replies; }}
  chain own {{ type filter hook output priority 0; jump replies; }}
}}
table bridge ports {{
  chain egress {{ type filter hook prerouting priority 100; policy drop; {egress} }}
  chain ingress {{ type filter hook postrouting priority 0; policy drop; {ingress} }}
{chains}
}}
"""


def outside_part(prefix: str) -> list[IPv4Network]:
    """How the loopback addresses within a prefix appear on the bridge."""
    network = IPv4Network(prefix, strict=False)
    if not network.subnet_of(LOOPBACK):
        return [OUTSIDE] if network.supernet_of(LOOPBACK) else []
    return [IPv4Network((int(OUTSIDE[0]) + int(network[0]) - int(LOOPBACK[0]), network.prefixlen))]


def protocol_of(rule: Record) -> int | None:
    name = rule["protocol"]
    if name is None or name.isdigit():
        return int(name or 0) or None
    return socket.getprotobyname({"ipip": "ipencap"}.get(name, name))


def admitted(rule: Record) -> str:
    prefixes = [
        each for prefix in rule["remotes"] for each in (IPv4Network(prefix, strict=False), *outside_part(prefix))
    ]
    side = "saddr" if rule["direction"] == "ingress" else "daddr"
    words = [f"ip {side} {{ {', '.join(map(str, collapse_addresses(prefixes)))} }}"]
    protocol, low, high = protocol_of(rule), rule["port_range_min"], rule["port_range_max"]
    if protocol:
        words.append(f"ip protocol {protocol}")
    if protocol == socket.IPPROTO_ICMP:
        words += [f"icmp {field} {value}" for field, value in (("type", low), ("code", high)) if value is not None]
    elif low is not None:
        words.append(f"th dport {low}" if low == high else f"th dport {low}-{high}")
    return " ".join([*words, "accept"])


def sources(port: Record) -> list[tuple[str, IPv4Network]]:
    """The MAC and IP addresses that a port may send from."""
    pairs = [(each["mac_address"], each["ip_address"]) for each in port["allowed_address_pairs"]]
    pairs += [(port["mac_address"], address) for address in fixed_addresses(port)]
    return [(mac, IPv4Network(prefix, strict=False)) for mac, prefix in pairs if is_ipv4(prefix)]


def chains(link: str, port: Record) -> Iterator[tuple[str, list[str]]]:
    def by_rules(direction: str) -> list[str]:
        rules = (rule for rule in port["rules"] if rule["direction"] == direction and rule["remotes"])
        return ["meta mark 1 accept", *map(admitted, rules), "drop"]

    if not (port["admin_state_up"] and port["port_security_enabled"]):
        for way in ("from", "to"):
            yield f"{way}-{link}", ["accept" if port["admin_state_up"] else "drop"]
        return
    genuine = [f"ether saddr {port['mac_address']} ip protocol 17 th sport 68 th dport 67 accept"]
    for mac, prefix in sources(port):
        genuine.append(f"ether saddr {mac} arp saddr ether {mac} arp saddr ip {prefix} accept")
        genuine.append(f"ether saddr {mac} ip saddr {prefix} goto sent-{link}")
    yield f"sent-{link}", ["ip protocol 17 th sport 67 drop", *by_rules("egress")]
    yield f"from-{link}", [*genuine, "drop"]
    yield f"to-{link}", ["ether type arp accept", "ip protocol 17 th sport 67 th dport 68 accept", *by_rules("ingress")]


def ruleset(links: dict[str, Record]) -> str:
    """`links` gives the port behind each of the bridge's interfaces."""
    every = (chain for link, port in links.items() for chain in chains(link, port))
    return FRAME.format(
        egress="".join(f"iifname {link} goto from-{link}; " for link in links),
        ingress="".join(f"oifname {link} goto to-{link}; " for link in links),
        chains="\n".join(f"  chain {name} {{ {'; '.join(lines)}; }}" for name, lines in every),
    )


def balancer_port(balancer: Record, vip_port: Record) -> Record:
    """As with an amphora, a listener's allowed CIDRs are rules on the balancer's port."""
    rules = [
        {
            "direction": "egress",
            "protocol": None,
            "remotes": ["0.0.0.0/0"],
            "port_range_min": None,
            "port_range_max": None,
        }
    ]
    for listener in balancer["listeners"]:
        port = listener["protocol_port"]
        remotes = listener["allowed_cidrs"] or ["0.0.0.0/0"]
        rules.append(
            {
                "direction": "ingress",
                "protocol": "tcp",
                "remotes": remotes,
                "port_range_min": port,
                "port_range_max": port,
            }
        )
    return vip_port | {"rules": rules, "admin_state_up": True, "port_security_enabled": True}


def ovn_ruleset(balancers: list[Record]) -> str:
    """OVN rewrites only the destination. A member that reaches itself gets the VIP as its source too."""
    towards, back = [], []
    for balancer in balancers:
        for listener in balancer["listeners"]:
            vip, members = balancer["vip_address"], listener["pool"]["members"]
            for index, member in enumerate(members):
                address = member["address"]
                towards.append(
                    f"ip daddr {vip} tcp dport {listener['protocol_port']} numgen random mod {len(members) - index} 0 "
                    f"dnat to {address}:{member['protocol_port']}"
                )
                back.append(f"ct original ip daddr {vip} ip saddr {address} ip daddr {address} snat to {vip}")
    hooks = {"prerouting": (-100, towards), "output": (-100, towards), "postrouting": (100, back)}
    hooked = (
        f"  chain {hook} {{ type nat hook {hook} priority {priority}; {''.join(f'{line}; ' for line in lines)}}}\n"
        for hook, (priority, lines) in hooks.items()
    )
    return f"table ip ovn {{\n{''.join(hooked)}}}\n" if towards else ""
