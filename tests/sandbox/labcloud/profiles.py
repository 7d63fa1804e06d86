"""Named clouds that people really have. Each makes the sandbox look like one of them, to one project."""

from collections.abc import Callable

from .client import Project


def shared_network(project: Project) -> None:
    """Another project owns the routed network `shared`, and this one may have no network or floating IP."""
    neutron = Project.create().sdk.network
    network = neutron.create_network(name="shared")
    subnet = neutron.create_subnet(name="shared", network_id=network.id, cidr="10.20.0.0/24", ip_version=4)
    router = neutron.create_router(external_gateway_info={"network_id": neutron.find_network("public").id})
    neutron.add_interface_to_router(router, subnet=subnet.id)
    neutron.create_rbac_policy(
        object_type="network", object_id=network.id, action="access_as_shared", target_project_id=project.id
    )
    project.quota(floatingip=0, network=0, router=0)


def stock_quotas(project: Project) -> None:
    """Cinder ships with no limit for a type, so these two are an operator's."""
    project.stock_quotas()
    project.quota(gigabytes___DEFAULT__=100, volumes_ssd=2)


PROFILES: dict[str, Callable[[Project], object]] = {
    "ovn": lambda project: project.switch(providers=["ovn", "lab"]),
    "no-balancer-role": lambda project: project.fault("^octavia ", 403, times=-1),
    "octavia-down": lambda project: project.fault("^octavia ", 503, times=-1),
    "shared-network": shared_network,
    "stock-quotas": stock_quotas,
    "oldest-nova": lambda project: project.switch(nova_max="2.53"),
}
