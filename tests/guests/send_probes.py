"""Runs in a guest. send_probes.py SOURCE TARGET...: a packet for each TCP and UDP port and each other protocol."""

import socket
import struct
import sys

PROBE = 0x4242  # in the IP header's id


def checksum(data):
    total = sum(struct.unpack(f"!{len(data) // 2}H", data)) % 0xFFFF
    return struct.pack("!H", 0xFFFF - total)


def payloads(source):
    own = 60000 + source[3]  # so that no probe looks like the reply to another machine's
    for port in range(1, 65536):
        yield socket.IPPROTO_TCP, struct.pack("!HHIIBBHHH", own, port, 0, 0, 0x50, 0x02, 1024, 0, 0)
        yield socket.IPPROTO_UDP, struct.pack("!HHHH", own, port, 8, 0)
    yield socket.IPPROTO_ICMP, b"\x08\x00" + checksum(b"\x08\x00") + bytes(4)
    for protocol in set(range(2, 143)) - {socket.IPPROTO_TCP, socket.IPPROTO_UDP}:
        yield protocol, bytes(40)


with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
    source = socket.inet_aton(sys.argv[1])
    for target in sys.argv[2:]:
        addresses = source + socket.inet_aton(target)
        for protocol, payload in payloads(source):
            raw.sendto(
                struct.pack("!BBHHHBBH", 0x45, 0, 0, PROBE, 0, 64, protocol, 0) + addresses + payload, (target, 0)
            )
