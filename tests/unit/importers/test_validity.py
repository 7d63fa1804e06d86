"""Whatever an importer writes, the cluster role accepts."""

import copy
import json
import random
import re

import pytest
import yaml
from ansible_collections.capo.infra.plugins.plugin_utils._importers.errors import ManifestError
from ansible_collections.capo.infra.plugins.plugin_utils._importers.families import convert

FILES = (
    "capo-v1beta2",
    "capo-v1alpha6-fork",
    "gardener",
    "kops",
    "awkward/old-capo-network",
    "awkward/kops-own-network",
)
VALUES = [
    *(None, "", True, False, 0, 1, 2, -1, 70000, "50%", "a b", "a/b", "x" * 300, "root", "bastion", "${UNSET}"),
    *("10.20.0.0/16", "10.6.0.0/24", "10.6.0.9/24", "10.6.0.9", "fd00::/64", "az2", "v1.35.0", "Public", "Bastion"),
    *([], {}, ["a"], {"a": "b"}),
]
# Settings that clash with others, each beside a key that shows where it belongs.
ADDITIONS = [
    ("managedSubnets", "disableExternalNetwork: true"),
    ("managedSubnets", "managedSubnets: [{cidr: 'fd00::/64'}]"),
    ("managedSubnets", "managedSubnets: [{cidr: 10.6.0.0/24}, {cidr: 10.7.0.0/24}]"),
    ("managedSubnets", "{managedSubnets: [], network: {id: NET}, subnets: [{id: SUBA}, {id: SUBB}, {id: n}]}"),
    ("managedSubnets", "{apiServerFixedIP: 10.6.0.9, disableAPIServerFloatingIP: true}"),
    ("managedSubnets", "apiServerLoadBalancer: {allowedCIDRs: ['::/0', 192.0.2.0/24]}"),
    ("managedSubnets", "bastion: {spec: {flavor: m1.small, image: ubuntu-24.04}}"),
    ("flavor", "ports: [{fixedIPs: [{ipAddress: 10.6.0.9}]}]"),
    ("flavor", "floatingIPPoolRef: {name: pool}"),
    ("flavor", "rootVolume: {sizeGiB: 20, availabilityZone: {from: Machine}}"),
    ("replicas", "version: v1.33.2"),
    ("cloudProvider", "networkID: NET"),
    ("cloudProvider", "kubernetesApiAccess: ['::/0', 192.0.2.0/24]"),
    ("machineType", "{minSize: 3, maxSize: 2}"),
    ("flavorName", "securityGroups: [shoot--lab--one]"),
]
# These depend on what a cloud holds, which no file can tell.
OF_THE_CLOUD = re.compile(r"no [a-z ]+ matches|has no zone|has no route out|is not in 172\.16\.")
# What a file leaves open, the planner asks for, and a warning must have asked for first.
GAPS = {
    "image: is needed": "has no image",
    "flavor: is needed": "has no flavor",
    "needs a network": "has no network",
    "has no network": "has no network",
    "name one subnet": "address family",
    "ssh_public_key: is required": "set capo_cluster_ssh_public_key",
}


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutate(documents, rng):
    holder, key = rng.choice([place for place in places(documents) if place[1] not in ("apiVersion", "kind")])
    fitting = [(holder, text) for holder, key in places(documents) for beside, text in ADDITIONS if key == beside]
    action = rng.choice(["replace", "replace", "remove", "add", "add", "repeat"])
    if action == "add" and fitting:
        holder, text = rng.choice(fitting)
        holder.update(yaml.safe_load(text))
    elif action == "repeat" and isinstance(holder, list):
        holder.append(copy.deepcopy(holder[key]))
    elif action == "remove":
        del holder[key]
    else:
        holder[key] = copy.deepcopy(rng.choice(VALUES))


def is_explained(problem, warnings):
    return OF_THE_CLOUD.search(problem) or any(gap in problem and GAPS[gap] in warnings for gap in GAPS)


@pytest.mark.parametrize("name", FILES)
def test_a_changed_file_is_refused_or_gives_a_definition_that_plans(sample, plan, name):
    filled = re.sub(r"\$\{\w+:=(\w*)\}", r"\1", sample(name).text.replace("${CLUSTER_NAME}", "demo"))
    original, converted, tries = list(yaml.safe_load_all(filled)), 0, 60
    for seed in range(tries):
        rng, documents = random.Random(seed), copy.deepcopy(original)
        for _ in range(rng.randint(1, 3)):
            mutate(documents, rng)
        try:
            result = convert(json.dumps(documents))
        except ManifestError as error:
            assert not str(error).startswith("capo_cluster_"), f"seed {seed}: the refusal has no line"
            continue
        converted += 1
        warnings = "\n".join(result.warnings)
        problems = plan(result.variables)
        if any(re.match(r"network\.\S+: no \w+ matches", each) for each in problems):
            continue  # with its network unknown, nothing more can be planned
        assert [each for each in problems if not is_explained(each, warnings)] == [], f"seed {seed}"
    assert tries / 4 < converted < tries


@pytest.mark.parametrize("name", FILES)
def test_a_fixture_plans_once_it_has_a_key(sample, plan, name):
    variables = sample(name).convert().variables
    variables.setdefault("capo_cluster_machine_defaults", {})["user_data"] = "#cloud-config"
    variables.get("capo_cluster_bastion", {})["user_data"] = "#cloud-config"
    assert plan(variables) == []


@pytest.mark.parametrize(
    ("name", "old", "new", "path"),
    [
        ("capo-v1beta2", "tags: [general]", "tags: [general, a/b]", "spec.template.spec.tags[1]"),
        ("capo-v1beta2", "cidr: 10.20.0.0/24", "cidr: 10.20.0.5/24", "spec.managedSubnets[0].cidr"),
        ("capo-v1beta2", "[10.20.0.2]", "[10.20.0.2, dns]", "spec.managedSubnets[0].dnsNameservers[1]"),
        ("capo-v1beta2", "portRangeMin: 443", "portRangeMin: 70000", "workerNodesSecurityGroupRules[0].portRangeMin"),
        ("capo-v1beta2", "name: etcd", "name: root", "additionalBlockDevices[0].name"),
        ("capo-v1beta2", "nameSuffix: main", "macAddress: fa:16:3e:00:00:01", "ports[0].macAddress"),
        ("capo-v1beta2", "  apiServer:", "  apiServer:\n    fixedIP: 10.9.0.9", "apiServer.fixedIP"),
        ("gardener", "replicas: 2", "replicas: 2000", "spec.replicas"),
        ("kops", "soft-anti-affinity", "spread", "serverGroupAffinity"),
    ],
)
def test_a_value_that_the_role_refuses_gets_its_line_and_path(sample, name, old, new, path):
    edited = sample(name).edit(old, new)
    line = edited.line_of(new) + new.count("\n")
    assert re.match(rf"line {line}: .*{re.escape(path)}: ", edited.refusal())
