"""The commands of the job pages, in one shell, as a new user meets them. Each other command says why it is not run."""

import json
import re

import pytest
import yaml
from support.clusters import SANDBOX, cluster_site
from support.driver import ROOT
from support.runs import ids
from support.shell import commands_of, shell

# By page, the headings that are run here.
RUN = {
    "build": ["Build a cluster"],
    "grow": ["Grow and shrink", "Remove one machine"],
    "health": ["See whether a cluster works"],
    "inventory": ["Inventory and SSH"],
    "security": ["Secure a cluster", "Clusters from before", "Logins for people", "Rotation"],
    "backups": ["Back up and rehearse", "A store", "One file", "Rehearse"],
    "upgrade": ["Upgrade Kubernetes"],
    "replace": ["Replace machines"],
    "patch": ["Patch the machines"],
    "unattended": ["Run unattended"],
    "recipes": ["A nightly drift check"],
    "recover": ["Recover", "Restore"],
    "destroy": ["Destroy a cluster"],
}
NOT_RUN = {
    "walkthrough": "test_first_steps.py runs it",
    "recover/Clear an alarm of etcd": "breakages.py runs it",
    "migrating": "it needs the other tools; test_adoption.py and test_adopted.py run the playbook",
    "importing": "it needs the other tools; test_imported.py runs the playbook",
    "other-modes": "test_roll.py runs the playbook with that variable",
    "awx": "it needs AWX, and a container engine",
    "inventory/Kubespray": "it needs Kubespray",
    "unattended/Starting it": "it would change this machine's own services",
    "unattended/Healing": "test_unattended.py reads that Secret",
    "sandbox": "the Makefile runs these",
    "performance": "the benchmark",
}
OF_THE_SANDBOX = {"worker_size=8": "worker_size=3", "worker_size=4": "worker_size=2", "1.36.4": "1.34.3"}


def test_no_command_of_the_manual_is_passed_over_in_silence():
    pages = (each.stem for each in (ROOT / "docs").glob("*.md") if each.stem not in NOT_RUN)
    found = {f"{page}/{title}" for page in pages for title in commands_of(page)}
    run = {f"{page}/{title}" for page, titles in RUN.items() for title in titles}
    assert found == run | {each for each in NOT_RUN if "/" in each}


class User:
    def __init__(self, site, run):
        self.site, self.run, self.home = site, run, site.desk.home
        self.left = {(page, title) for page, titles in RUN.items() for title in titles}
        self.definition = yaml.safe_load((ROOT / "examples/kubernetes.yml").read_text())
        self.kubernetes = self.definition["capo_cluster_kubernetes"] = SANDBOX | {"version": "1.33.4"}
        self.plane, self.workers = self.definition["capo_cluster_pools"]
        self.plane["size"] = 1
        run("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519; ln ~/.ssh/id_ed25519 ~/.ssh/demo")
        run(f"echo '  IdentityFile {self.home}/.ssh/id_ed25519' >>~/.ssh/config")  # ssh ignores $HOME

    def follow(self, page, title=None, **more):
        """The first heading, unless one is named."""
        commands = commands_of(page)[title or RUN[page][0]]
        for theirs, ours in (OF_THE_SANDBOX | more).items():
            commands = commands.replace(theirs, ours)
        self.site.desk.write("cluster.yml", self.definition)
        self.left.discard((page, title or RUN[page][0]))
        return self.run(commands)

    def nodes(self):
        """The version of each that is Ready."""
        return dict(re.findall(r"demo-(\S+) +Ready .*v(\S+)", self.run("kubectl get nodes")))


def build_and_grow(user):
    assert len(re.findall(r"demo-\S+ +Ready .*v1\.33\.4", user.follow("build"))) == 3
    user.run("export KUBECONFIG=~/.kube/capo/demo.yaml")
    user.follow("grow")
    assert len(user.nodes()) == 4
    user.follow("grow", "Remove one machine")
    assert set(user.nodes()) == {"cp-0", "worker-0", "worker-2"}
    assert "The cluster demo works." in user.follow("health")
    user.site.desk.write("demo.capo.yml", {"plugin": "capo.infra.cluster", "cluster": "demo"})
    assert user.follow("inventory").count('"pong"') == 4


def add_a_colleague(user):
    assert "The cluster demo works." in user.follow("security")
    assert "namespace/default labeled" in user.follow("security", "Clusters from before")
    user.kubernetes["access"] = [{"user": "on-call", "role": "view"}]
    user.follow("build")
    user.follow("security", "Logins for people")
    asking = "for verb in list delete; do kubectl --kubeconfig on-call.yaml auth can-i $verb pods || true; done"
    assert user.run(asking).split() == ["yes", "no"]


def back_up(user):
    recipient = user.run("age-keygen -o key.txt").split()[-1]
    user.definition["capo_cluster_backups"] = {"destination": str(user.home), "recipients": [recipient]}
    user.follow("backups")
    (stored,) = user.home.glob("demo-*.age")
    assert "etcd.db" in user.follow("backups", "A store", **{"demo-20260102T030405Z-0123abcd.tar.gz.age": stored.name})
    user.follow("backups", "One file")
    assert "etcd.db" in user.run("tar tf demo.tar.gz")
    assert "upgrade to 1.34.3 has passed" in user.follow("backups", "Rehearse")


def keep_it(user):
    user.kubernetes["version"] = "1.34.3"
    user.follow("upgrade")
    assert list(user.nodes().values()) == ["1.34.3"] * 3
    before, user.workers["template"] = ids(user.site), {"flavor": "m1.large"}
    user.follow("replace")
    assert {name for name, _ in ids(user.site).items() - before.items()} == {"demo-worker-0", "demo-worker-2"}
    user.follow("patch")
    assert "Nothing to do." in user.follow("unattended")
    user.follow("recipes")
    assert json.loads((user.home / "status.json").read_text())["findings"] == []
    user.follow("security", "Rotation")
    asking = "kubectl --kubeconfig on-call.yaml --insecure-skip-tls-verify auth can-i list pods || true"
    assert re.search("Unauthorized|must be logged in", user.run(asking))  # so that only the server can refuse


def lose_the_control_plane(user):
    user.run("kubectl create configmap kept")
    user.follow("backups")
    user.site.delete_by_hand(ids(user.site)["demo-cp-0"])
    assert "capo.infra.restore" in user.follow("recover")
    user.follow("recover", "Restore")
    assert ("kept" in user.run("kubectl get configmaps"), len(user.nodes())) == (True, 3)
    assert "The cluster demo works." in user.follow("health")


@pytest.mark.variation
def test_a_new_user_gets_through_every_job_with_the_manual_alone():
    with cluster_site() as site, shell(site) as run:
        user = User(site, run)
        for work in (build_and_grow, add_a_colleague, back_up, keep_it, lose_the_control_plane):
            work(user)
        user.follow("destroy")
        assert (user.left, site.project.census()) == (set(), {})
