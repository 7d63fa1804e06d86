"""The cloud's side of the cloud controller: what its settings follow, its credential, and what a destroy removes."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from ansible_collections.capo.infra.plugins.module_utils._apply.engine import Engine, Host, Journal
from ansible_collections.capo.infra.plugins.module_utils._jobs.cloud_access import CloudAccess
from ansible_collections.capo.infra.plugins.module_utils._jobs.nodes import context_of
from ansible_collections.capo.infra.plugins.module_utils._spec.connection import ConnectionSpec
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems
from ansible_collections.capo.infra.plugins.module_utils._spec.run import Run
from labcloud.fronts import tls_front
from labcloud.profiles import PROFILES
from support.driver import KEY, SMALL
from support.services import service_balancer


@contextmanager
def cloud_access(connection, cluster="c"):
    with Engine(ConnectionSpec.read(Fields(connection, "", None, Problems())), Run("run"), Host(), Journal()) as engine:
        yield CloudAccess(engine, cluster, lambda: context_of(engine, cluster))


def logging_in_with(op, credential):
    auth = {"auth_url": op.project.auth["auth_url"], "application_credential_id": credential.id}
    return {
        "cloud": {
            "auth_type": "v3applicationcredential",
            "auth": auth | {"application_credential_secret": credential.secret},
        }
    }


@pytest.mark.parametrize(
    ("profile", "provider"),
    [
        ("ovn", "lab"),
        ("no-balancer-role", None),
        ("octavia-down", None),
        ("stock-quotas", "lab"),
        ("oldest-nova", "lab"),
    ],
)
def test_its_provider_follows_the_cloud(op, profile, provider):
    PROFILES[profile](op.project)
    with cloud_access(op.connection) as cloud:
        assert (cloud.facts().provider, cloud.facts().has_cinder) == (provider, True)


def test_its_provider_is_that_of_the_apis_balancer(op):
    PROFILES["ovn"](op.project)
    op.cluster(name="c", network={"cidr": "10.6.0.0/24"}, api={"load_balancer": True})
    with cloud_access(op.connection) as cloud:
        assert cloud.facts().provider == "ovn"


def test_it_follows_a_shared_network_and_a_cloud_with_its_own_authority_and_few_services(op):
    PROFILES["shared-network"](op.project)
    (subnet,) = op.cluster(name="c", network={"network": "shared"}, control_plane_size=0)["cluster"]["subnet_ids"]
    op.project.switch(no_cinder=True, no_octavia=True)
    with tls_front(op.project) as front:
        with cloud_access({"cloud": {"auth": front.auth}, "ca_cert": front.ca_cert, "interface": "internal"}) as cloud:
            facts = cloud.facts()
        assert (facts.authority, facts.interface) == (Path(front.ca_cert).read_text(), "internal")
    assert (facts.provider, facts.has_cinder, facts.subnet_id) == ("", False, subnet)


def test_the_credential_has_no_admins_rights_and_goes_with_the_cluster_as_its_balancers_do(op):
    (subnet,) = op.cluster(name="c", network={"cidr": "10.6.0.0/24"})["cluster"]["subnet_ids"]
    service_balancer(op, "web", subnet, "10.6.0.99")
    text = "Security Group for default/web Service LoadBalancer in cluster c"
    op.sdk.network.create_security_group(name="lb-sg-1-default-web", description=text)
    claimed = {"cinder.csi.openstack.org/cluster": "c"}
    volume = op.sdk.block_storage.create_volume(name="pvc-1", size=1, metadata=claimed)
    op.project.grant_admin()
    with cloud_access(op.connection) as cloud, cloud_access(op.connection, "c-2") as neighbour:
        credential, others = cloud.make_credential(), neighbour.make_credential()
        held = op.sdk.identity.get_application_credential(op.project.user_id, credential.id)
        assert (held.unrestricted, "admin" in str(held.roles), cloud.accepts(credential)) == (False, False, True)

        pools = [{"name": "cp", "role": "control_plane", "size": 1, "template": SMALL}]
        wanted = {"name": "d", "pools": pools, "ssh_public_key": KEY, "bastion": {"ssh_user": "a", **SMALL}}
        wanted |= {"network": {"cidr": "10.7.0.0/24"}, "kubernetes": {"version": "1.36.4", "cloud_controller": {}}}
        assert "application_credential: is required, since this login" in op.refused(
            "plan", **wanted, **logging_in_with(op, credential)
        )

        summary = op.cluster(name="c", state="absent", purge_volumes=True)["summary"]
        assert (cloud.accepts(credential), cloud.accepts(others)) == (False, True)
    assert (list(op.project.census()), summary[-1]) == (["volumes"], f"pvc-1 (1 GiB, {volume.id})")


@pytest.mark.parametrize(("security", "is_open"), [({}, True), ({"cni": "cilium"}, False)])
def test_an_overlay_that_nobody_named_gets_through(op, security, is_open):
    op.cluster(name="c", network={"cidr": "10.6.0.0/24"}, kubernetes={"network": "none"}, security=security)
    rules = op.held("security_groups")["c-worker"]["security_group_rules"]
    for_all = [each for each in rules if each["direction"] == "ingress" and not each["protocol"]]
    assert (bool(for_all), all(each["remote_group_id"] for each in for_all)) == (is_open, True)
