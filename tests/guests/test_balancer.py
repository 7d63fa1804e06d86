"""The API's balancer carries connections to the control plane."""

import pytest
from labcloud.profiles import PROFILES
from support.guests import KUBE, greeting, site_with_guests
from support.runs import eventually

FIRST, SECOND, BASTION = "k-cp-0", "k-cp-1", "k-bastion"


def cluster(site, **api):
    site.cluster(name="k", network={"cidr": "10.6.0.0/24"}, api={"load_balancer": True, **api})


def serve(site):
    serving = "#!/bin/sh\nsystemd-run --unit api socat TCP-LISTEN:6443,fork,reuseaddr EXEC:hostname\n"
    machine = KUBE | {"ssh_public_key": site.public_key}
    cluster(site)
    site.bastion(cluster="k", ssh_user="debian", **machine)
    template = machine | {"user_data": serving, "floating_ip": True}
    site.pool(cluster="k", name="cp", role="control_plane", size=2, template=template)
    site.look()
    return site


@pytest.fixture(scope="module")
def site():
    with site_with_guests() as site:
        yield serve(site)


def answers(site, source="127.0.0.1"):
    return {greeting(site.seen["api_address"], 6443, source).strip() for _ in range(6)}


@pytest.mark.variation
def test_only_the_allowed_cidrs_and_the_clusters_own_machines_reach_the_api(site):
    check_access(site)


@pytest.mark.variation
def test_the_same_holds_with_ovn_which_has_no_list_of_its_own():
    with site_with_guests() as site:
        PROFILES["ovn"](site.project)
        check_access(serve(site))


def check_access(site):
    own_address = site.machines[FIRST]["floating_ip"]
    eventually(lambda: answers(site, "127.0.9.9") == {FIRST, SECOND}, 120)
    assert greeting(own_address, 6443, "127.0.9.9").strip() == FIRST
    cluster(site, allowed_cidrs=["127.0.0.0/24"])
    eventually(lambda: greeting(own_address, 6443, "127.0.9.9") == "")
    eventually(lambda: greeting(site.seen["api_address"], 6443, "127.0.9.9") == "")
    assert greeting(own_address, 6443).strip() == FIRST
    eventually(lambda: answers(site) == {FIRST, SECOND})
    for name in (BASTION, FIRST):  # a member reaches itself too, as kubeadm needs
        script = f"for each in $(seq 24); do socat -u TCP:{site.seen['api_private_address']}:6443 -; done"
        assert set(site.sh(name, script).split()) == {FIRST, SECOND}


@pytest.mark.variation
def test_it_drops_a_dead_member(site):
    eventually(lambda: answers(site) == {FIRST, SECOND}, 120)
    # A member that refuses is passed over at once. One that is silent costs a client 5 s until the monitor drops it.
    site.sh(
        SECOND, "nft 'table ip dead { chain in { type filter hook input priority 0; tcp dport 6443 counter drop; }; }'"
    )

    def attempts():
        return int(site.sh(SECOND, "nft list table dead").partition("packets ")[2].split()[0])

    def is_spared():
        before = attempts()
        assert answers(site) == {FIRST}
        return attempts() - before < 2  # the monitor's own

    eventually(is_spared, 120)
    site.sh(SECOND, "nft delete table dead")
