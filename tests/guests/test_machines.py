"""The playbooks build machines that boot, and the inventory reaches them through the bastion."""

import re
import subprocess

import pytest
from support.guests import STOCK, site_with_guests
from support.runs import eventually, variables

NODE, WORKER, BASTION = "demo-cp-0", "demo-worker-0", "demo-bastion"
JUMPER = """#cloud-config
system_info: {default_user: {name: jumper}}
"""


def definition(site, **changes):
    user_data = {"user_data": "#!/bin/sh\necho @name@ >>/root/user-data-ran\n", "user_data_placeholders": True}
    disks = {"root_volume": {"size": 2}, "data_volumes": [{"name": "etcd", "size": 1}]}
    return variables(
        {
            "name": "demo",
            "ssh_public_key": site.public_key,
            "machine_defaults": STOCK | user_data,
            "network": {"cidr": "10.6.0.0/24"},
            "bastion": {"ssh_user": "debian", **user_data},
            "pools": [
                {"name": "cp", "role": "control_plane", "size": 1, "template": disks},
                {"name": "worker", "size": 1},
            ],
        }
        | changes
    )


@pytest.fixture(scope="module")
def site():
    with site_with_guests() as site:
        site.playbook("cluster", definition(site))
        site.look()
        site.desk.write("demo.capo.yml", {"plugin": "capo.infra.cluster", "cluster": "demo"})
        yield site


def ping(site, *flags, hosts=NODE):
    env = {"ANSIBLE_HOST_KEY_CHECKING": "false", "ANSIBLE_TIMEOUT": "60"}  # the first as AWX and Kubespray have it
    unshared = ("--private-key", site.key, "-e", "ansible_ssh_args=-C")  # a shared connection would hide a new key
    return site.ansible("ansible", "-i", "demo.capo.yml", hosts, "-m", "ping", *unshared, *flags, env=env).stdout


def pongs(output):
    return output.count('"ping": "pong"')


def known_key(site, name):
    command = ["ssh-keygen", "-f", site.desk.known_hosts, "-F", site.machines[name]["id"]]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1]


def console_log(site, name):
    return site.sdk.compute.get_server_console_output(site.machines[name]["id"])["output"]


def change_host_keys(site, name):
    site.sh(name, "rm /etc/ssh/ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key")


def shell(site, config, host):
    file = site.desk.home / "users.conf"
    file.write_text(f'{config}\n{site.desk.settings}  IdentityFile "{site.key}"\n')
    command = ["ssh", "-F", file, host, "hostname"]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def test_ping_reaches_each_machine_and_each_has_run_its_own_user_data(site):
    output = ping(site, hosts="all")
    assert pongs(output) == 3, output
    for name in (BASTION, NODE, WORKER):
        assert site.sh(name, "cat /root/user-data-ran; hostname").split() == [name, name]
        assert re.search(rf"^ssh-ed25519 {re.escape(known_key(site, name))} ", console_log(site, name), re.MULTILINE)


def test_a_delegated_task_and_hosts_from_the_filter_are_reached_too(site):
    def hostnames(plays, *flags):
        site.desk.write("play.yml", [{"hosts": hosts, "gather_facts": False, "tasks": plays[hosts]} for hosts in plays])
        done = site.ansible("ansible-playbook", "play.yml", "-v", "--private-key", site.key, *flags)
        return re.findall(r'"stdout": "(.*?)"', done.stdout) or done.stdout

    hostname = {"ansible.builtin.command": "hostname"}
    assert hostnames({"localhost": [hostname | {"delegate_to": WORKER}]}, "-i", "demo.capo.yml") == [WORKER]
    read = {"capo.infra.os_capo_info": {"cluster": "demo"}, "register": "found"}
    add = {
        "ansible.builtin.add_host": "{{ item.vars | combine({'name': item.name, 'groups': item.groups}) }}",
        "loop": "{{ found.clusters[0] | capo.infra.cluster_hosts('debian') }}",
    }
    assert hostnames({"localhost": [read, add], "etcd": [hostname]}) == [NODE]


def test_a_guest_has_a_mirror_and_no_way_out(site):
    site.sh(WORKER, "apt-get update -qq; apt-get install -qqy containerd; ctr images pull registry.lab.test/pause:3.10")
    for version in ("v1.33.4", "v1.34.3"):
        script = f"""
            release=http://mirror.lab.test/release/{version}/bin/linux/amd64
            curl -fsO $release/kubectl
            echo "$(curl -fs $release/kubectl.sha256)  kubectl" | sha256sum --check --quiet
            install kubectl /tmp; /tmp/kubectl version --client"""
        assert version in site.sh(WORKER, script)
    assert site.try_sh(WORKER, "getent hosts example.org").returncode == 2
    # The gateway itself says so: the packet never leaves the network's namespace.
    assert "From 10.6.0.1 icmp_seq=1 Destination Net Unreachable" in site.try_sh(WORKER, "ping -c1 192.0.2.99").stdout


@pytest.mark.variation
def test_stop_start_and_reboot_act_on_the_guest(site):
    compute, server = site.sdk.compute, site.machines[WORKER]["id"]

    def has_booted(times):
        eventually(lambda: console_log(site, WORKER).count("Reached target cloud-init.target") == times)
        eventually(lambda: compute.get_server(server).task_state is None)
        assert site.sh(WORKER, "cat /root/user-data-ran") == WORKER

    site.stop_by_hand(server)
    assert "Reached target poweroff.target" in console_log(site, WORKER)
    assert site.try_sh(BASTION, f"timeout 1 bash -c ': </dev/tcp/{site.address(WORKER)}/22'").returncode
    compute.start_server(server)
    has_booted(2)
    compute.reboot_server(server, "HARD")
    has_booted(3)
    site.try_sh(WORKER, "reboot")
    has_booted(4)


def test_a_volume_takes_its_data_from_one_guest_to_the_next(site):
    compute, storage = site.sdk.compute, site.sdk.block_storage
    volume = storage.wait_for_status(storage.create_volume(size=1), "available", interval=0.3)
    for name, script in ((WORKER, "echo moved >/volumes/vdb/file"), (BASTION, "grep moved /volumes/vdb/file")):
        server = site.machines[name]["id"]
        compute.create_volume_attachment(server, volume)
        storage.wait_for_status(volume.fetch(storage), "in-use", interval=0.3)
        site.sh(name, script)
        compute.delete_volume_attachment(server, volume)
        storage.wait_for_status(volume.fetch(storage), "available", interval=0.3)
        assert site.sh(name, "ls /volumes") == ""


@pytest.mark.variation
def test_a_changed_key_is_refused_on_either_hop_until_a_roll_which_keeps_the_data_volume(site):
    config = site.info()["clusters"][0]["ssh_config"]
    assert pongs(ping(site)) == 1
    assert shell(site, config, NODE).strip() == NODE
    site.sh(NODE, "echo kept >/volumes/vdb/file; touch /root/lost")
    for name in (NODE, BASTION):
        change_host_keys(site, name)
        refusal = f"Host key for {site.machines[name]['id']} has changed"
        assert refusal in ping(site)
        assert refusal in shell(site, config, NODE)

    jumper = {"ssh_user": "jumper", "user_data": JUMPER}
    site.playbook(
        "rolling_update", definition(site, bastion=jumper, flavor="m1.medium", ignore_quorum=True, cloud_only=True)
    )
    config = site.info()["clusters"][0]["ssh_config"]
    assert eventually(lambda: shell(site, config, f"debian@{NODE}").endswith(f"{NODE}\n"))
    site.desk.write("demo.capo.yml", {"plugin": "capo.infra.cluster", "ssh_user": "debian"})
    read = ("-m", "shell", "-a", "sudo cat /volumes/vdb/file; sudo ls /root", "--private-key", site.key)
    eventually(lambda: "kept\nuser-data-ran" in site.ansible("ansible", "-i", "demo.capo.yml", NODE, *read).stdout)
