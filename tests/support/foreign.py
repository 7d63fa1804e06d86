"""Clusters in the shapes that the source of other tools gives them, made with plain openstacksdk."""

import base64
from concurrent.futures import ThreadPoolExecutor

from support.driver import KEY, SMALL
from support.steps import wait_until


class Builder:
    """One cluster's network and router, and the parts that stand on them."""

    def __init__(self, op, name, text="", cidr="10.6.0.0/24", key=KEY):
        key_name = f"{name.replace('.', '-')}-key"  # Nova takes no dots there
        self.sdk, self.text, self.key = op.sdk, text, op.sdk.compute.create_keypair(name=key_name, public_key=key)
        neutron = self.neutron = op.sdk.network
        self.public = neutron.find_network("public")
        self.network = neutron.create_network(name=name, description=text)
        self.subnet = neutron.create_subnet(
            name=name, network_id=self.network.id, cidr=cidr, ip_version=4, description=text
        )
        router = neutron.create_router(
            name=name, description=text, external_gateway_info={"network_id": self.public.id}
        )
        neutron.add_interface_to_router(router, subnet=self.subnet.id)
        self.servers, self.addresses = {}, {}

    def group(self, name):
        group = self.neutron.create_security_group(name=name, description="Managed by the old tool")
        self.neutron.create_security_group_rule(security_group_id=group.id, direction="ingress")
        return group

    def port(self, name, group, **options):
        return self.neutron.create_port(
            name=name, network_id=self.network.id, security_group_ids=[group.id], description=self.text, **options
        )

    def floating_ip(self, port_id, text=None):
        made = self.neutron.create_ip(
            floating_network_id=self.public.id, port_id=port_id, description=text or self.text
        )
        return made.floating_ip_address

    def volume(self, name, size=1, **options):
        volume = self.sdk.block_storage.create_volume(name=name, size=size, **options)
        return self.sdk.block_storage.wait_for_status(volume, "available", interval=0.3)

    def server(self, name, port, disks=(), image=SMALL["image"], user_data="#cloud-config\n", **options):
        """`disks` are the names of volumes that go with the server. With no `port`, Nova makes one."""
        image_id, mappings = self.sdk.image.find_image(image).id, []
        for disk in disks:
            volume = self.volume(f"{name}-{disk}", 2, **({"image_id": image_id} if disk == "root" else {}))
            source = {"uuid": volume.id, "source_type": "volume", "destination_type": "volume"}
            source |= {"boot_index": 0} if disk == "root" else {"boot_index": -1, "tag": disk}
            mappings.append(source | {"delete_on_termination": True})
        self.servers[name] = self.sdk.compute.create_server(
            name=name,
            flavor_id=self.sdk.compute.find_flavor(SMALL["flavor"]).id,
            networks=[{"port": port.id} if port else {"uuid": self.network.id}],
            key_name=self.key.name,
            user_data=base64.b64encode(user_data.encode()).decode(),
            **({"block_device_mapping": mappings} if disks else {"image_id": image_id}),
            **options,
        )
        self.addresses[name] = port.fixed_ips[0]["ip_address"] if port else None

    def booted(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda each: self.sdk.compute.wait_for_server(each, interval=0.5), self.servers.values()))
        return self

    def balancer(self, name, port, machines, monitor=True, address_text=None):
        members = [
            {"name": f"{name}-{port}-{each}", "address": self.addresses[each], "protocol_port": port}
            for each in machines
        ]
        pool = {"name": f"{name}-{port}", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": members}
        pool |= {"healthmonitor": {"type": "TCP", "delay": 2, "timeout": 2, "max_retries": 1}} if monitor else {}
        listener = {"name": f"{name}-{port}", "protocol": "TCP", "protocol_port": port, "default_pool": pool}
        octavia = self.sdk.load_balancer
        made = octavia.create_load_balancer(
            name=name, description=self.text, vip_subnet_id=self.subnet.id, listeners=[listener]
        )
        wait_until(lambda: octavia.get_load_balancer(made.id).provisioning_status == "ACTIVE")
        self.vip, self.api_address = made.vip_address, self.floating_ip(made.vip_port_id, address_text)

    def claim(self, server):
        """A volume as Cinder CSI attaches one."""
        volume = self.volume("pvc-0b1c", metadata={"cinder.csi.openstack.org/cluster": "kubernetes"})
        self.sdk.compute.create_volume_attachment(self.servers[server], volume=volume.id)
        return self.sdk.block_storage.wait_for_status(volume, "in-use", interval=0.3)


def capo_base(op, name, namespace=None, **options):
    """Returns the builder, and the security groups by role. With a namespace, it is shaped as since v0.11."""
    whole = f"{namespace or 'default'}-{name}"
    text = f"Created by cluster-api-provider-openstack cluster {name if namespace else whole}"
    made = Builder(op, f"k8s-clusterapi-cluster-{whole}", text, **options)
    return made, {
        role: made.group(f"k8s-cluster-{whole}-secgroup-{role}") for role in ("controlplane", "worker", "bastion")
    }


def capo(op, name, small=False):
    made, groups = capo_base(op, name)
    plane, worker = f"{name}-control-plane-x7k2p", f"{name}-md-0-8f6d5-b4v9q"
    made.server(plane, made.port(f"{plane}-0", groups["controlplane"]), disks=() if small else ("root", "etcd"))
    if not small:
        port = made.port(f"{worker}-0", groups["worker"], allowed_address_pairs=[{"ip_address": "192.168.0.0/16"}])
        made.neutron.create_trunk(name=port.name, port_id=port.id, description=made.text)
        made.server(worker, port, tags=["team-a"], metadata={"owner": "{{ the shop }}"})
        port = made.port(f"default-{name}-bastion-0", groups["bastion"])
        made.server(f"default-{name}-bastion", port)
        made.floating_ip(port.id)
        made.balancer(f"k8s-clusterapi-cluster-default-{name}-kubeapi", 6443, [plane])
    return made.booted()


def kops(op, name, small=False):
    cluster = f"{name}.k8s.local"
    made, dashed = Builder(op, cluster), cluster.replace(".", "-")
    roles = {"control-plane-az1": "ControlPlane", "nodes-az1": "Node", "bastions": "Bastion"}
    for group, role in list(roles.items())[: 1 if small else None]:
        slot, server = f"{group}-1-{dashed}", f"{group}-{name[:2]}{len(name)}q7z"
        port = made.port(f"port-{slot}", made.group(f"{role.lower()}s.{cluster}"))
        spread = op.sdk.compute.create_server_group(name=f"{cluster}-{group}", policy="anti-affinity")
        metadata = {
            "k8s": cluster,
            "KopsInstanceGroup": group,
            "KopsRole": role,
            "KopsName": slot,
            "ig_generation": "1",
        }
        made.server(server, port, metadata=metadata, scheduler_hints={"group": spread.id})
        if role == "Bastion":
            made.floating_ip(port.id, f"fip-{slot}")
        elif role == "ControlPlane" and not small:
            made.balancer(f"api.{cluster}", 443, [server], monitor=False, address_text=f"fip-api.{cluster}")
    return made.booted()


def kubespray(op, name, small=False):
    made = Builder(op, name)
    group = made.group(f"{name}-k8s")
    spread = op.sdk.compute.create_server_group(name="k8s-master-srvgrp", policy="soft-anti-affinity")
    roles = {
        "k8s-master-1": "etcd,kube_control_plane,k8s_cluster",
        "k8s-node-nf-1": "kube_node,k8s_cluster,no_floating",
    }
    for suffix, groups in list((roles | {"bastion-1": "bastion"}).items())[: 1 if small else None]:
        port = made.port(f"{name}-{suffix}", group)
        hints = {"scheduler_hints": {"group": spread.id}} if "master" in suffix else {}
        made.server(f"{name}-{suffix}", port, metadata={"kubespray_groups": groups, "ssh_user": "ubuntu"}, **hints)
        if "-nf-" not in suffix:
            made.floating_ip(port.id)
    return made.booted()


def everything(op):
    """Each resource of the project by id, less the fields that any write changes."""
    octavia, held = op.sdk.load_balancer, op.project.census()
    pools = [each.to_dict(computed=False) for each in octavia.pools()]
    held |= {"listeners": [each.to_dict(computed=False) for each in octavia.listeners()], "pools": pools}
    held["members"] = [each.to_dict(computed=False) for pool in pools for each in octavia.members(pool["id"])]
    changing = ("updated", "updated_at", "revision_number")
    return {
        record.get("id") or record["name"]: {"kind": kind} | {key: record[key] for key in record if key not in changing}
        for kind, records in held.items()
        for record in records
    }
