"""Times a guest from its create request to SSH, and weighs it when idle."""

import os
import subprocess
import time
from pathlib import Path
from statistics import median

from support.guests import site_with_guests

RUNS, SETTLE_SECONDS = 3, 8


def measure(site, image, network, group):
    compute, public = site.sdk.compute, site.sdk.network.find_network("public")
    port = site.sdk.network.create_port(network_id=network.id, security_group_ids=[group.id])
    address = site.sdk.network.create_ip(floating_network_id=public.id, port_id=port.id).floating_ip_address
    boot = {"image_id": site.sdk.image.find_image(image).id, "flavor_id": compute.find_flavor("m1.small").id}
    ssh = ["ssh", "-i", site.key, "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", f"debian@{address}"]
    start = time.monotonic()
    server = compute.create_server(name="guest", networks=[{"port": port.id}], key_name="key", **boot)
    while subprocess.run([*ssh, "true"], capture_output=True).returncode:
        time.sleep(0.1)
    seconds = time.monotonic() - start
    time.sleep(SETTLE_SECONDS)
    own = (path for path, _, _ in os.walk("/sys/fs/cgroup") if path.endswith(server.id))
    files = (Path(path, name) for path in own for name in ("memory.usage_in_bytes", "memory.current"))
    megabytes = int(next(each for each in files if each.exists()).read_text()) / 1e6
    site.delete_by_hand(server.id)
    return seconds, megabytes


with site_with_guests() as site:
    network, _ = site.network(routed=True)
    group = site.sdk.network.create_security_group(name="open")
    site.sdk.network.create_security_group_rule(security_group_id=group.id, direction="ingress")
    site.sdk.compute.create_keypair(name="key", public_key=site.public_key)
    for image in ("debian-12", "debian-12-kube-1.34"):
        seconds, megabytes = zip(*(measure(site, image, network, group) for _ in range(RUNS)), strict=True)
        print(
            f"{image}: SSH after {median(seconds):.1f} s, at most {max(seconds):.1f}; at most {max(megabytes):.0f} MB"
        )
