"""A sandbox cluster whose addresses are played by real sshd processes: desk -- bastion -- node."""

import json
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from labcloud.client import Project
from labcloud.fronts import http_proxy
from support.driver import KEY, ROOT, SMALL, Operator

from ssh.namespaces import Computer, make_key, missing_programs, why_not

NODE = "demo-cp-0"
BASTION = {"cluster": "demo", "ssh_public_key": KEY, "allowed_cidrs": ["0.0.0.0/0"], **SMALL}
POOL = {"cluster": "demo", "name": "cp", "role": "control_plane", "size": 1, "template": SMALL}


@pytest.fixture(scope="module")
def cloud():
    if reason := why_not():
        pytest.skip(f"this tester may not make network namespaces: {reason}")
    if missing := missing_programs():
        pytest.fail(f"{', '.join(missing)} not found: run tests/ssh/install", pytrace=False)
    op = Operator(Project.create())
    op.project.timing(boot=0.2)
    op.cluster(name="demo", network={"cidr": "10.6.0.0/24", "external_network": "public"}, api={"load_balancer": False})
    op.bastion(**BASTION)
    op.pool(**POOL)
    return op


class Site:
    """Every command runs at the desk, whose only wire leads to the bastion."""

    def __init__(self, op, stack, bastion_user):
        self.op = op
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # short, for the control sockets
        self.desk, self.bastion, self.node = (
            stack.enter_context(Computer(directory, name, user))
            for name, user in (("desk", "tester"), ("bastion", bastion_user), ("node", "ubuntu"))
        )
        bastion, node = self.machines()
        self.desk.wire("127.78.0.1", self.bastion, bastion["floating_ip"])
        self.bastion.wire(bastion["private_ip"], self.node, node["private_ip"])
        self.key = self.desk.home / "the user's key"  # where ssh would not look by itself
        self.public_key = make_key(self.key)
        self.bastion.boot(self.public_key)
        self.node.boot(self.public_key)
        proxy = stack.enter_context(http_proxy())
        stack.enter_context(self.desk.reaching(urlsplit(proxy.url).port))
        self.env = proxy.env | {
            "OS_CLIENT_CONFIG_FILE": str(op.project.clouds_file),
            "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".work/collections"),
            "ANSIBLE_PYTHON_INTERPRETER": sys.executable,
            "ANSIBLE_HOST_KEY_CHECKING": "false",  # as AWX and Kubespray have it
            "ANSIBLE_TIMEOUT": "60",
        }
        self.write("demo.capo.yml", {"plugin": "capo.infra.cluster", "cluster": "demo"})

    def machines(self):
        return self.op.info(cluster="demo")["clusters"][0]["machines"]

    def write(self, name, data):
        (self.desk.home / name).parent.mkdir(exist_ok=True)
        (self.desk.home / name).write_text(json.dumps(data))

    def ansible(self, program, *arguments):
        done = self.desk.run(Path(sys.executable).with_name(program), *arguments, env=self.env)
        assert "DEPRECATION" not in done.stdout, done.stdout
        return done

    def ping(self, *flags, hosts=NODE):
        return self.ansible("ansible", "-i", "demo.capo.yml", hosts, "-m", "ping", *flags)

    def known_hosts(self):
        """The host key under each of the cluster's server ids. The file's names may be hashed."""
        found = (self.desk.run("ssh-keygen", "-F", machine["id"]).stdout.split() for machine in self.machines())
        return [words[-1] if words else None for words in found]

    def ssh(self, config, host):
        (self.desk.home / "config").write_text(config)
        shutil.copy(self.key, self.desk.home / ".ssh/id_ed25519")
        return self.desk.run("ssh", "-F", "config", host, "hostname")


@pytest.fixture
def site_with(cloud):
    with ExitStack() as stack:

        def build(bastion_user="ubuntu"):
            return Site(cloud, stack, bastion_user)

        yield build


def pongs(done):
    assert done.returncode == 0, done.stdout
    return done.stdout.count('"ping": "pong"')


def test_ping_reaches_a_node_through_the_bastion_and_no_other_way(site_with):
    site = site_with()
    flags = ("-u", "ubuntu", "--private-key", site.key)
    assert pongs(site.ping(*flags, hosts="all")) == 2
    assert site.known_hosts() == [site.bastion.host_key, site.node.host_key]

    assert "Network is unreachable" in site.desk.run("ssh", site.machines()[1]["private_ip"], "true").stdout
    site.bastion.stop_sshd()
    assert "UNREACHABLE" in site.ping(*flags).stdout


def test_a_changed_key_is_refused_on_either_hop_until_the_machine_is_replaced(site_with):
    site = site_with()
    site.write("group_vars/all.yml", {"ansible_user": "ubuntu", "ansible_ssh_private_key_file": str(site.key)})
    assert pongs(site.ping()) == 1
    old_bastion, old_node = site.machines()

    site.node.boot(site.public_key)
    assert f"Host key for {old_node['id']} has changed" in site.ping().stdout
    site.op.pool(**POOL, replace=True, members=[NODE], force=True)
    assert pongs(site.ping()) == 1

    site.bastion.boot(site.public_key)
    assert "UNREACHABLE" in site.ping().stdout
    # With ControlPersist, ssh hides what the jump says.
    assert f"Host key for {old_bastion['id']} has changed" in site.ping("-e", "ansible_ssh_args=-C").stdout
    site.op.bastion(**BASTION, replace=True, force=True)
    assert pongs(site.ping()) == 1
    assert site.known_hosts() == [site.bastion.host_key, site.node.host_key]


def test_a_delegated_task_takes_the_key_to_the_bastion(site_with):
    site = site_with()
    task = {"ansible.builtin.command": "hostname", "delegate_to": NODE}
    site.write("play.yml", [{"hosts": "localhost", "gather_facts": False, "tasks": [task]}])
    flags = ("-v", "-u", "ubuntu", "--private-key", site.key)
    assert '"stdout": "node"' in site.ansible("ansible-playbook", "-i", "demo.capo.yml", "play.yml", *flags).stdout


def test_hosts_from_the_filter_are_reached_too(site_with):
    site = site_with()
    read = {"capo.infra.os_capo_info": {"cluster": "demo"}, "register": "found"}
    add = {
        "ansible.builtin.add_host": "{{ item.vars | combine({'name': item.name, 'groups': item.groups}) }}",
        "loop": "{{ found.clusters[0] | capo.infra.cluster_hosts('ubuntu') }}",
    }
    plays = {"localhost": [read, add], "etcd": [{"ansible.builtin.command": "hostname"}]}
    site.write("play.yml", [{"hosts": hosts, "gather_facts": False, "tasks": tasks} for hosts, tasks in plays.items()])
    done = site.ansible("ansible-playbook", "play.yml", "-v", "--private-key", site.key)
    assert '"stdout": "node"' in done.stdout, done.stdout


def test_the_modules_ssh_config_reaches_a_node_and_checks_both_keys(site_with):
    site = site_with()
    config = site.op.bastion(**BASTION)["bastion"]["ssh_config"] + "\nHost *\n  User ubuntu\n"
    assert site.ssh(config, NODE).stdout.splitlines()[-1] == "node"
    assert site.known_hosts() == [site.bastion.host_key, site.node.host_key]
    for computer, machine in zip((site.node, site.bastion), reversed(site.machines()), strict=True):
        computer.boot(site.public_key)
        done = site.ssh(config, NODE)
        assert done.returncode == 255
        assert f"Host key for {machine['id']} has changed" in done.stdout


def test_a_bastion_keeps_its_own_user(site_with, request):
    site = site_with(bastion_user="jumper")
    request.addfinalizer(lambda: site.op.bastion(**BASTION, ssh_user="ubuntu"))
    config = site.op.bastion(**BASTION, ssh_user="jumper")["bastion"]["ssh_config"]
    site.write("demo.capo.yml", {"plugin": "capo.infra.cluster", "ssh_user": "ubuntu"})
    assert pongs(site.ping("--private-key", site.key)) == 1
    assert site.ssh(config, f"ubuntu@{NODE}").stdout.splitlines()[-1] == "node"
