import base64
import gzip

import pytest
import yaml
from ansible_collections.capo.infra.plugins.plugin_utils._importers.families import convert

GROUP = "infrastructure.cluster.x-k8s.io"


def resource(kind, spec, version, **metadata):
    return yaml.safe_dump(
        {"apiVersion": f"{GROUP}/{version}", "kind": kind, "metadata": {"name": "one", **metadata}, "spec": spec}
    )


def cluster(spec, version):
    return convert(resource("OpenStackCluster", yaml.safe_load(spec), version))


def machine(spec, version):
    labels = {"cluster.x-k8s.io/cluster-name": "demo"}
    result = convert(resource("OpenStackMachine", yaml.safe_load(spec), version, labels=labels))
    assert not [warning for warning in result.warnings if warning.startswith("line")]
    return result.variables["capo_cluster_pools"][0]["template"]


@pytest.fixture
def capo(sample):
    return sample("capo-v1beta2")


@pytest.mark.parametrize(
    ("version", "spec", "expected"),
    [
        ("v1alpha6", "{imageUUID: i, flavor: f, sshKeyName: k}", "{image: i, flavor: f, key_name: k}"),
        ("v1beta1", "{image: {id: i}, flavorID: f}", "{image: i, flavor: f}"),
        ("v1beta2", "image: {filter: {name: i, tags: [a]}}", "image: {name: i, tags: [a]}"),
        ("v1beta1", "serverGroup: {filter: {name: g}}", "server_group: g"),
        ("v1alpha6", "{subnet: s, floatingIP: 192.0.2.1}", "{access_subnet: s, floating_ip: 192.0.2.1}"),
        (
            "v1alpha6",
            "securityGroups: [{uuid: a}, {name: b}, {filter: {name: c, notTagsAny: 'x,y', projectId: p}}]",
            "security_groups: [a, b, {name: c, not_tags_any: [x, y], project_id: p}]",
        ),
        (
            "v1alpha6",
            "networks: [{uuid: n, fixedIP: 10.0.0.5}, {subnets: [{filter: {gateway_ip: 10.0.0.1, ipVersion: 4}}]}]",
            "networks: [{network: n, fixed_ip: 10.0.0.5}, {subnets: [{gateway_ip: 10.0.0.1, ip_version: 4}]}]",
        ),
        (
            "v1alpha6",
            "ports: [{securityGroups: [a], securityGroupFilters: [{name: b}], hostId: h, profile: {k: v}}]",
            "ports: [{security_groups: [a, b], host_id: h, profile: {k: v}}]",
        ),
        (
            "v1alpha7",
            "ports: [{disablePortSecurity: true, adminStateUp: false, trunk: false, profile: {trustedVF: true}}, {}]",
            "ports: [{port_security: false, admin_state_up: false, trunk: false, profile: {trusted: true}}, {}]",
        ),
        (
            "v1beta2",
            "ports: [{network: {id: n}, fixedIPs: [{subnet: {filter: {ipv6RAMode: slaac}}}], vnicType: direct}]",
            "ports: [{network: n, fixed_ips: [{subnet: {ipv6_ra_mode: slaac}}], vnic_type: direct}]",
        ),
        (
            "v1alpha7",
            "rootVolume: {diskSize: 9, availabilityZone: z}",
            "root_volume: {size: 9, availability_zone: z}",
        ),
        (
            "v1beta1",
            "schedulerHintAdditionalProperties: [{name: a, value: {type: Bool, bool: false}}]",
            "scheduler_hints: {a: false}",
        ),
    ],
)
def test_machine_options(version, spec, expected):
    assert machine(spec, version) == yaml.safe_load(expected)


@pytest.mark.parametrize(
    ("version", "spec", "variable", "expected"),
    [
        ("v1alpha7", "{network: {name: n}, subnet: {id: s}}", "network", "{network: n, subnets: [s]}"),
        (
            "v1beta1",
            "{managedSubnets: [{cidr: 10.0.0.0/24}], router: {id: r}}",
            "network",
            "{cidr: 10.0.0.0/24, router: r}",
        ),
        (
            "v1beta1",
            "{network: {id: n}, subnets: [{id: s}], router: {id: r}, disableExternalNetwork: true}",
            "network",
            "{network: n, subnets: [s], router: r, external_network: false}",
        ),
        (
            "v1beta1",
            "{managedSubnets: [{cidr: 10.0.0.0/24, dnsNameservers: ['10.0.0.2, 10.0.0.3']}, {cidr: 'fd00::/64'}]}",
            "network",
            "{cidr: [10.0.0.0/24, 'fd00::/64'], dns_nameservers: [10.0.0.2, 10.0.0.3]}",
        ),
        (
            "v1beta1",
            "{managedSubnets: [{cidr: 10.0.0.0/24}], networkMTU: 1400}",
            "network",
            "{cidr: 10.0.0.0/24, mtu: 1400}",
        ),
        ("v1beta1", "subnets: [{id: a}, {id: b}]", "network", "subnets: [a, b]"),
        ("v1beta1", "subnets: [{id: a}, {id: b}, {id: c}]", "network", "subnets: [a]"),
        ("v1beta2", "{subnets: [{id: a}, {id: b}], primarySubnet: {id: b}}", "network", "subnets: [b]"),
        (
            "v1beta1",
            "subnets: [{filter: {cidr: 10.0.0.0/24}}, {filter: {ipVersion: 4}}, {filter: {ipVersion: 6}}]",
            "network",
            "subnets: [{cidr: 10.0.0.0/24}, {ip_version: 6}]",
        ),
        ("v1alpha6", "{disableFloatingIP: true, bastion: {enabled: true}}", "api", "load_balancer: false"),
        (
            "v1alpha6",
            "{disableFloatingIP: true, bastion: {enabled: true}}",
            "bastion",
            "{enabled: true, floating_ip: false}",
        ),
        (
            "v1beta1",
            "{apiServerLoadBalancer: {provider: ovn}, apiServerFloatingIP: 192.0.2.1, apiServerPort: 443}",
            "api",
            "{load_balancer: true, provider: ovn, floating_ip: 192.0.2.1, port: 443}",
        ),
        (
            "v1beta2",
            "apiServer: {enableFloatingIP: false, fixedIP: 10.0.0.9}",
            "api",
            "{load_balancer: false, floating_ip: false, fixed_ip: 10.0.0.9, vip: true}",
        ),
        ("v1alpha6", "apiServerLoadBalancer: {additionalPorts: [1]}", "api", "load_balancer: false"),
        ("v1alpha6", "{}", "security", "managed: false"),
        ("v1beta1", "managedSecurityGroups: {}", "security", "null"),
        (
            "v1alpha7",
            "{managedSecurityGroups: true, allowAllInClusterTraffic: true}",
            "security",
            "allow_all_in_cluster: true",
        ),
        (
            "v1alpha6",
            "bastion: {enabled: true, userData: IyEvYmluL3No}",
            "bastion",
            "{enabled: true, user_data: '#!/bin/sh'}",
        ),
        ("v1alpha7", "bastion: {instance: {flavor: f}}", "bastion", "null"),
        ("v1beta1", "bastion: {enabled: false, spec: {flavor: f}}", "bastion", "null"),
        ("v1beta1", "identityRef: {name: s, cloudName: c, region: r}", "connection", "{cloud: c, region_name: r}"),
    ],
)
def test_cluster_options(version, spec, variable, expected):
    assert cluster(spec, version).variables.get(f"capo_cluster_{variable}") == yaml.safe_load(expected)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("configDrive: true", "addedNextYear: 1", "spec.template.spec.addedNextYear"),
        ("nameSuffix: main", "valueSpecs: [{name: a}]", "ports[0].valueSpecs"),
        ("nameSuffix: main", "enablePortSecurity: false", "ports[0].allowedAddressPairs"),
        ("type: Volume, volume: {type: ssd}", "type: Local", "additionalBlockDevices[0]"),
        ("key: greeting", "key: a/b", "a/b"),
        ("dnsNameservers: [10.20.0.2]", "allocationPools: [{start: a}]", "managedSubnets[0].allocationPools"),
        ("{mtu: 1400}", "{enablePortSecurity: false}", "managedNetwork.enablePortSecurity"),
        ("additionalPorts: [8132]", "flavor: big", "managedLoadBalancer.flavor"),
        ("tags: [imported]", "controlPlaneEndpoint: {host: 192.0.2.1}", "spec.controlPlaneEndpoint"),
        ("type: RollingUpdate", "type: OnDelete", "strategy.type"),
        ("kind: Secret", "kind: MachinePool", "MachinePool credentials: is not converted"),
    ],
)
def test_what_has_no_counterpart_is_named(capo, old, new, named):
    assert named not in capo.warnings()
    assert named in capo.edit(old, new).edit("${CLOUDS_YAML}", "x").warnings()


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (f"{GROUP}/v1beta2", f"{GROUP}/v1alpha5", f"{GROUP}/v1alpha5 is not supported"),
        ("kind: OpenStackCluster,", "kind: AWSCluster,", "AWSCluster is not supported"),
        ("name: general}", "name: lost}", "OpenStackMachineTemplate lost is not in the file"),
        ("clusterName: ${CLUSTER_NAME}", "clusterName: other", "more than one cluster (demo, other)"),
        ("[controlplane, worker]", "[everyone]", "remoteManagedGroups[0]"),
    ],
)
def test_refusals(capo, old, new, named):
    assert named in capo.edit(old, new).refusal()


def test_a_server_group_of_the_users_turns_the_pools_own_off(capo):
    assert capo.edit("configDrive: true", "serverGroup: {id: g}").pool("general")["policy"] == "none"


def test_no_replicas_stay_no_replicas(capo):
    assert capo.pool("general", WORKERS=0)["size"] == 0
    assert "node-group-min-size: is left out" in "".join(capo.convert(WORKERS=0).warnings)


def test_a_volume_can_insist_on_its_machines_zone_only_if_that_is_known(capo):
    insisting = capo.edit("sizeGiB: 20,", "sizeGiB: 20, availabilityZone: {from: Machine},")
    assert insisting.pool("cp")["template"]["root_volume"]["availability_zone"] == "machine"
    anywhere = insisting.edit("[az1, az2, az3]", "[]")
    assert "availability_zone" not in anywhere.pool("cp")["template"]["root_volume"]


def test_listed_zones_beat_the_switch_that_omits_them(capo):
    both = capo.edit("  bastion:", "  controlPlaneOmitAvailabilityZone: true\n  bastion:")
    assert both.pool("cp")["availability_zones"] == ["az1", "az2", "az3"]


@pytest.mark.parametrize(
    ("data", "text"), [(gzip.compress(b"#!/bin/sh"), "#!/bin/sh"), (b"\xff\xfe", None)], ids=["gzip", "binary"]
)
def test_the_bastions_user_data_in_base64(data, text):
    result = cluster(f"bastion: {{enabled: true, userData: '{base64.b64encode(data).decode()}'}}", "v1alpha6")
    assert result.variables["capo_cluster_bastion"].get("user_data") == text
    assert any("userData" in warning for warning in result.warnings) == (text is None)


def test_the_live_machines_of_a_pool_are_not_pools_again(capo):
    labels = {"cluster.x-k8s.io/deployment-name": "demo-general"}
    live = capo.plus(resource("OpenStackMachine", {"flavor": "f"}, "v1beta2", labels=labels))
    assert live.convert() == capo.convert()


def test_a_single_machine_takes_role_and_zone_from_its_machine(capo):
    owner = """
        apiVersion: cluster.x-k8s.io/v1beta2
        kind: Machine
        metadata: {name: m, labels: {cluster.x-k8s.io/control-plane: ""}}
        spec: {failureDomain: az3, infrastructureRef: {kind: OpenStackMachine, name: one}}
    """
    pool = capo.plus(owner, resource("OpenStackMachine", {"flavor": "f"}, "v1beta2")).pool("one")
    assert (pool["role"], pool["size"], pool["availability_zones"]) == ("control_plane", 1, ["az3"])


@pytest.mark.parametrize("name", ["bastion", "cp", "w" * 70, "a b"])
def test_a_pool_name_that_the_role_would_refuse_is_changed(capo, name):
    renamed = capo.edit("${CLUSTER_NAME}-general", name)
    pool = renamed.get("pools")[1]["name"]
    assert pool != name
    assert len(f"demo-{pool}-99") <= 63
    assert f"its pool is {pool}" in renamed.warnings()
