"""What the managed groups admit, found by sending to every port and protocol. keepalived shares the cluster."""

import json
from pathlib import Path

import pytest
from support.guests import KUBE, greeting, site_with_guests
from support.runs import eventually

NETWORK = {"name": "k", "network": {"cidr": "10.6.0.0/24"}, "api": {"vip": True}}
BASTION, FIRST, SECOND, WORKER, OTHER = "k-bastion", "k-cp-0", "k-cp-1", "k-w-0", "k-w-1"
# Notes each probe that arrives, and swallows it.
RECORDER = """
flush ruleset
table ip probes {
  set ports { typeof ip saddr . meta l4proto . th dport; flags dynamic; size 200000; }
  set protocols { typeof ip saddr . meta l4proto; flags dynamic; }
  chain note {
    type filter hook prerouting priority raw;
    ip id 0x4242 ip ttl 64 meta l4proto { 6, 17 } add @ports { ip saddr . meta l4proto . th dport } drop
    ip id 0x4242 ip ttl 64 add @protocols { ip saddr . meta l4proto } drop
  }
}"""
NODE_PORTS = {"tcp 30000-32767", "udp 30000-32767"}


def bastion(site, **options):
    site.bastion(cluster="k", ssh_public_key=site.public_key, ssh_user="debian", **KUBE, **options)


def pool(site, name, role="worker", **template):
    site.pool(cluster="k", name=name, role=role, size=2, template=KUBE | {"ssh_public_key": site.public_key} | template)


@pytest.fixture(scope="module")
def site():
    with site_with_guests() as site:
        site.cluster(**NETWORK, security={})
        bastion(site)
        pool(site, "cp", "control_plane")
        pool(site, "w")
        site.look()
        yield site


def spans(numbers):
    firsts, lasts = (sorted(each for each in numbers if each + step not in numbers) for step in (-1, 1))
    return [f"{first}" if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)]


def admitted(site, sender, receiver, source=None):
    """What arrives, as in {"tcp 2379-2380", "protocol 112"}."""
    site.sh(receiver, "nft -f -", RECORDER)
    script = Path(__file__).with_name("send_probes.py").read_text()
    site.sh(sender, f"python3 - {source or site.address(sender)} {site.address(receiver)}", script)
    listed = json.loads(site.sh(receiver, "nft --json --numeric list table probes; nft flush ruleset"))["nftables"]
    seen = [each["concat"] for item in listed for each in item.get("set", {}).get("elem", ())]
    found = {f"protocol {each[1]}" for each in seen if len(each) == 2}
    for name, number in (("tcp", 6), ("udp", 17)):
        found |= {f"{name} {span}" for span in spans({each[2] for each in seen if each[1] == number})}
    return found


@pytest.mark.parametrize(
    ("sender", "receiver", "expected"),
    [
        (FIRST, SECOND, {"tcp 2379-2380", "tcp 6443", "tcp 10250", "protocol 112"}),
        (WORKER, FIRST, {"tcp 6443", "tcp 10250"}),
        (FIRST, WORKER, {"tcp 10250", *NODE_PORTS}),
        (OTHER, WORKER, {"tcp 10250", *NODE_PORTS}),
        (BASTION, FIRST, {"tcp 22", "tcp 6443"}),
        (BASTION, WORKER, {"tcp 22", *NODE_PORTS}),
        (WORKER, BASTION, {"tcp 22"}),
    ],
)
def test_the_managed_rules_admit_what_kubernetes_needs_and_nothing_else(site, sender, receiver, expected):
    assert admitted(site, sender, receiver) == expected


def test_a_forged_source_is_dropped_unless_an_address_pair_allows_it(site):
    assert admitted(site, WORKER, FIRST, source="10.244.0.9") == set()
    assert admitted(site, WORKER, FIRST, source=site.address(SECOND)) == set()
    pool(site, "w", pod_cidrs=["10.244.0.0/16"])
    # Only the API's rule names no group, and a group does not cover its ports' address pairs.
    eventually(lambda: admitted(site, WORKER, FIRST, source="10.244.0.9") == {"tcp 6443"})
    assert admitted(site, WORKER, FIRST, source="10.245.0.9") == set()


def test_keepalived_moves_the_vip_and_its_floating_ip(site):
    vip = site.seen["api_private_address"]
    for name, priority in ((FIRST, 200), (SECOND, 100)):
        config = f"""vrrp_instance api {{
            interface eth0\n virtual_router_id 1\n priority {priority}\n advert_int 0.3
            virtual_ipaddress {{\n {vip}\n }}\n }}"""
        site.sh(name, "mkdir /etc/keepalived; cat >/etc/keepalived/keepalived.conf", config)
        site.sh(name, "apt-get update -qq; apt-get install -qqy keepalived; systemctl restart keepalived")
        site.sh(name, "systemd-run socat TCP-LISTEN:6443,fork,reuseaddr EXEC:hostname")

    def is_held_by(holder):
        assert [name for name in (FIRST, SECOND) if f" {vip}/" in site.sh(name, "ip address")] == [holder]
        assert site.sh(WORKER, f"socat -u TCP:{vip}:6443,connect-timeout=3 -") == holder
        return greeting(site.seen["api_address"], 6443).strip() == holder

    eventually(lambda: is_held_by(FIRST))
    site.sh(FIRST, "systemctl stop keepalived")
    eventually(lambda: is_held_by(SECOND))
    site.sh(FIRST, "systemctl start keepalived")
    eventually(lambda: is_held_by(FIRST))  # the second gives way only if it hears the first


@pytest.mark.variation
@pytest.mark.parametrize(
    ("cni", "expected"),
    [
        ("flannel", {"udp 8472"}),
        pytest.param("cilium", {"udp 8472", "tcp 4240", "protocol 1"}, marks=pytest.mark.variation),
        ("calico", {"tcp 179", "udp 4789", "tcp 5473", "protocol 4"}),
    ],
)
def test_a_cni_preset_admits_its_ports_between_nodes(site, cni, expected):
    site.cluster(**NETWORK, security={"cni": cni})
    eventually(lambda: admitted(site, WORKER, FIRST) == {"tcp 6443", "tcp 10250", *expected})
    assert admitted(site, SECOND, OTHER) == {"tcp 10250", *NODE_PORTS, *expected}


def test_the_bastion_answers_only_its_allowed_cidrs(site, request):
    address = site.machines[BASTION]["floating_ip"]
    request.addfinalizer(lambda: bastion(site, allowed_cidrs=["0.0.0.0/0"]))
    assert greeting(address, 22, source="127.0.9.9").startswith("SSH-2.0")
    bastion(site, allowed_cidrs=["127.0.0.0/24"])
    eventually(lambda: greeting(address, 22, source="127.0.9.9") == "")
    assert greeting(address, 22, source="127.0.0.9").startswith("SSH-2.0")
    assert admitted(site, WORKER, BASTION) == set()
