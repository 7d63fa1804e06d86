"""Any one key of a standing cluster's definition is omitted, blanked, emptied or misspelt, and the plan is judged.

The cluster stands on the sandbox. Nothing is written after its build, so each read is sent once and then remembered.
"""

import copy
import itertools
import random
from collections import Counter

from ansible_collections.capo.infra.plugins.module_utils._cloud import http, reads
from ansible_collections.capo.infra.plugins.module_utils._jobs import observe as job
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Note, parse_mark
from ansible_collections.capo.infra.plugins.module_utils._model.observation import NodeState, Observation
from ansible_collections.capo.infra.plugins.module_utils._spec.kubernetes import KubernetesSpec
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for
from ansible_collections.capo.infra.plugins.plugin_utils._variables import misspelt
from support.driver import KEY, SMALL
from support.observations import etcd_of, with_ready_nodes
from support.runs import ROLL, build, ids, roll, variables

RULES = [
    {"protocol": "tcp", "port_range_min": 8000, "port_range_max": 8080, "remote_ip_prefix": "192.0.2.0/24"},
    {"protocol": "udp", "port_range_min": 53, "remote_roles": ["bastion"], "roles": ["worker"]},
    {"protocol": "gre", "direction": "egress", "remote_ip_prefix": "198.51.100.0/24", "description": "Tunnel"},
    {"protocol": "sctp", "ether_type": "IPv6"},
]
WEB = {"name": "web", "pools": ["w"], "ports": [{"port": 80, "target_port": 8080}], "proxy_protocol": True}
PLANE = {"root_volume": {"size": 1, "delete_on_termination": False}, "data_volumes": [{"name": "etcd", "size": 1}]}
WORKER = {"floating_ip": True, "ports": [{"name_suffix": "a"}, {"name_suffix": "b"}], "metadata": {"team": "a"}}
CLOUD = {
    "name": "c",
    "ssh_public_key": KEY,
    "machine_defaults": SMALL | {"user_data": "#cloud-config"},
    "network": {"cidr": "10.6.0.0/24", "external_network": "public", "dns_nameservers": ["192.0.2.53"]},
    "api": {"load_balancer": True, "port": 443, "additional_ports": [8132], "allowed_cidrs": ["192.0.2.0/24"]},
    "security": {"managed": True, "cni": "calico", "ssh_cidrs": ["203.0.113.0/24"], "rules": RULES},
    "load_balancers": [WEB | {"allowed_cidrs": ["192.0.2.0/24"], "floating_ip": False}],
    "bastion": {"ssh_user": "ubuntu", "allowed_cidrs": ["127.0.0.0/8"]},
    "tags": ["shop"],
    "pools": [
        {"name": "cp", "role": "control_plane", "size": 3, "policy": "soft-anti-affinity", "template": PLANE},
        {"name": "w", "role": "worker", "size": 2, "max_surge": 1, "availability_zones": ["az2"], "template": WORKER},
    ],
    "before_delete": "hook.yml",
    "after_create": "hook.yml",
}
SETTINGS = {"kind": "KubeletConfiguration", "maxPods": 60}
OURS = {"version": "1.33.4", "network": "none", "kubeadm_config": [SETTINGS], "ignore_preflight_errors": ["NumCPU"]}
# How a node is drained and proven, beside the hooks.
WAYS = {"kubeconfig": ("k", "drained", "ready"), "kubernetes": (OURS, "drain", "ready")}
PENDING = [{}, {"flavor": "m1.medium"}, {"pool_sizes": {"w": 3}}, {"pool_sizes": {"w": 1}}]
# An empty list undoes its entries, which closes doors.
UNDONE = {"security_group_rule", "listener", "balancer_pool"}
GOES_WITH_ITS_SERVER = {"server", "port", "keypair"}
# Neither stands. A roll adds one for a while, after the last slot of a pool of two or of three.
SURGE = {("server", "c-w-2"), ("server", "c-w-3")}


def paths(value, path=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if isinstance(key, str):
            yield (*path, key)
        yield from paths(item, (*path, key))


def slipped(definition, path, slip, chance):
    holder = result = copy.deepcopy(definition)
    for step in path[:-1]:
        holder = holder[step]
    key = path[-1]
    value, place = holder.pop(key), chance.randrange(len(key))
    if slip == "blank":
        holder[key] = chance.choice([None, "", " "])
    elif slip == "empty":
        holder[key] = {} if isinstance(value, dict) else []
    elif slip == "misspelt":
        holder[key[:place] + chance.choice(["q", key[place] * 2]) + key[place + 1 :]] = value
    return result


def plan(op, playbook, definition):
    """None if it is refused."""
    if misspelt(variables(definition), None):
        return None
    if playbook == "destroy":
        result = op.call("cluster", check_mode=True, state="absent", **arguments_for("destroy", definition))
    else:
        result = op.call("plan", **arguments_for("plan", definition) | (ROLL if playbook == "rolling_update" else {}))
    assert not result.get("failed") or result.get("problems"), result["msg"]
    return None if result.get("failed") else result


def named(result, action):
    return {(each["kind"], each["name"]) for each in result["changes"] if each["action"] == action}


def faults(result, full, gates, slip):
    stages = result.get("stages", ())
    replaced = {
        name for stage in stages for name in stage["leaving"] if name in stage["arriving"] or name == "c-bastion"
    }
    yield from (
        f"detaches {name}" for kind, name in named(result, "detach") - named(full, "detach") if kind == "volume"
    )
    for kind, name in named(result, "create") - named(full, "create"):
        if kind in ("security_group_rule", "listener"):
            yield f"opens {name}"
    for value in (value for each in result["changes"] for value in each["values"] if value["name"] == "allowed_cidrs"):
        if not set(value["new"].split(", ")) <= set((value["old"] or "").split(", ")):
            yield f"opens {value}"
    for kind, name in (
        (named(result, "delete") | named(result, "replace")) - named(full, "delete") - named(full, "replace")
    ):
        is_replaced = any(name.startswith(each) for each in replaced) or (kind, name) in SURGE
        if not (
            (is_replaced and (kind in GOES_WITH_ITS_SERVER or name.endswith("-root")))
            or (slip == "empty" and kind in UNDONE)
        ):
            yield f"deletes the {kind} {name}"
    for stage in stages:
        done = {word for step in stage["steps"] for word in words_of(step)}
        if set(stage["leaving"]) - {"c-bastion"} and not {"before_delete", gates[0]} <= done:
            yield f"does not drain in {stage['name']}"
        if stage["arriving"] and not {"after_create", *gates[1:] * bool(stage["leaving"])} <= done:
            yield f"does not prove in {stage['name']}"


def words_of(step):
    arguments = step.get("arguments", {})
    return [step.get("hook"), arguments.get("state"), *arguments.get("actions", ())]


def as_installed(op, monkeypatch):
    """Its machines are no guests, so Kubernetes' part is played."""
    anchor = op.held("security_groups")["c-control-plane"]
    mark = parse_mark(anchor["description"]).noting({Note.INITIALISED: "1", Note.POD_NETWORK: "none"})
    mark = mark.noting({Note.POD_CIDR: "10.244.0.0/16", Note.SERVICE_CIDR: "10.96.0.0/12"})
    op.sdk.network.update_security_group(anchor["id"], description=str(mark))
    settings = KubernetesSpec(kubeadm_config=(SETTINGS,)).settings
    nodes = {id_: NodeState(name, True, "1.33.4", True, settings=settings) for name, id_ in ids(op).items()}
    seen = Observation(nodes, has_nodes=True, version="1.33.4", settings=settings, etcd=etcd_of("up up up")[0])
    monkeypatch.setattr(job, "observe", lambda *given: seen)


def remember_reads(monkeypatch):
    answer, answers = reads.answer, {}

    def remembered(client, query):
        if query not in answers:
            answers[query] = answer(client, query)
        return answers[query]

    monkeypatch.setattr(reads, "answer", remembered)
    return answers


def log_in_once(monkeypatch):
    make, logins = http.Login, []

    def login(spec, on_response):
        if not logins:
            logins.append(make(spec, on_response))
            logins[0].close = lambda: None
        return logins[0]

    monkeypatch.setattr(http, "Login", login)


def test_no_slip_of_one_key_loses_or_opens_anything(op, monkeypatch, request, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    whole, outcomes, found = request.config.getoption("--whole-sweep"), Counter(), []
    with with_ready_nodes():
        build(op, CLOUD | {"kubeconfig": "k"})
        roll(op, CLOUD | {"kubeconfig": "k"})  # which proves them
        answers = remember_reads(monkeypatch)
        log_in_once(monkeypatch)
        for way, (value, *gates) in WAYS.items():
            if way == "kubernetes":
                as_installed(op, monkeypatch)
                answers.clear()
            for playbook, seed in itertools.product(("cluster", "rolling_update", "destroy"), range(len(PENDING))):
                chance, definition = random.Random(f"{way} {playbook} {seed}"), CLOUD | {way: value} | PENDING[seed]
                full = plan(op, playbook, definition)
                assert full
                slips = list(itertools.product(paths(CLOUD | {way: value}), ("omitted", "blank", "empty", "misspelt")))
                for path, slip in slips if whole else chance.sample(slips, 12):
                    result = plan(op, playbook, slipped(definition, path, slip, chance))
                    outcomes["planned" if result else "refused"] += 1
                    for fault in faults(result, full, gates, slip) if result else ():
                        found.append(f"{way}, {playbook}, {PENDING[seed]}: {slip} {path} {fault}")
    print(outcomes)
    assert found == []
    assert min(outcomes["planned"], outcomes["refused"]) > 50
