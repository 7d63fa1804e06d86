"""What the cloud controller would make."""


def service_balancer(op, name, subnet, address, cluster="c"):
    """As the cloud controller makes one."""
    pool = {
        "name": name,
        "protocol": "TCP",
        "lb_algorithm": "ROUND_ROBIN",
        "members": [{"address": address, "protocol_port": 30080}],
    }
    listeners = [{"protocol": "TCP", "protocol_port": 80, "default_pool": pool}]
    octavia = op.sdk.load_balancer
    made = octavia.create_load_balancer(
        name=f"kube_service_{cluster}_default_{name}", vip_subnet_id=subnet, listeners=listeners
    )
    return octavia.wait_for_load_balancer(made.id, interval=0.3)
