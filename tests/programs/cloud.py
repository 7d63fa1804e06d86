"""A cluster whose guests reach the sandbox's APIs, over TLS with the cloud's own authority."""

from contextlib import contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

from labcloud.fronts import tls_front
from labcloud.guests.places import MIRROR, TO_THE_FRONT
from support.clusters import cluster_site

from .images import DRIVE, IMAGES, published

CONTAINER = f"#!/bin/sh\nmount --make-rshared /; mkdir -p {DRIVE}; cp -r /var/lib/cloud/seed/config_drive/. {DRIVE}\n"


@contextmanager
def site_with_a_cloud_controller(pools, kubernetes, **more):
    """Its definition is `site.wanted`."""
    with published(*IMAGES), cluster_site() as site, tls_front(site.project) as front:
        site.connection = {"cloud": {"auth": front.auth}, "ca_cert": front.ca_cert}
        config = {
            "Global": {"auth-url": front.auth["auth_url"].replace("127.0.0.1", MIRROR)},
            "Metadata": {"search-order": "configDrive"},  # no guest may look for a metadata service
        }
        more |= {"tags": [f"{TO_THE_FRONT}{urlsplit(front.url).port}"], "ssh_private_key_file": str(site.key)}
        kubernetes = {"cloud_controller": {"config": config}, "metrics": None} | kubernetes
        site.wanted = site.definition("debian-12-kube-1.34", pools, kubernetes, api={"vip": True}, **more)
        with patch.object(site.project, "clouds_file", front.clouds_file):
            yield site


def credentials(site):
    return {each.id: each for each in site.sdk.identity.application_credentials(site.project.user_id)}
