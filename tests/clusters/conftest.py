"""Three control-plane nodes behind a balancer and two workers, from the stock image."""

from pathlib import Path

import pytest
from support.clusters import SANDBOX, cluster_site

from .issuer import Issuer

HERE = Path(__file__).parent
PASSWORD = "a-password-for-the-chart"


@pytest.fixture(scope="session")
def site():
    """The last files share it. The others have clusters of their own, which are gone by then."""
    with cluster_site() as site:
        site.issuer = Issuer()
        kubernetes = {
            "version": "1.33.4",
            "oidc": site.issuer.settings,
            "kubeadm_config": [
                *SANDBOX["kubeadm_config"],
                {"kind": "ClusterConfiguration", "apiServer": {"extraArgs": [{"name": "event-ttl", "value": "2h"}]}},
                {"kind": "KubeletConfiguration", "serverTLSBootstrap": True},  # whose requests nobody approves
                {"kind": "ClusterConfiguration", "etcd": {"local": {"dataDir": "/volumes/vdb/etcd"}}},
            ],
            "addons": [
                {"name": "widgets", "manifests": [str(HERE / "addons/widgets")]},
                {
                    "name": "greeting",
                    "helm": {
                        "chart": str(HERE / "addons/chart"),
                        "namespace": "apps",
                        "values": {"password": PASSWORD},
                    },
                },
            ],
        }
        pools = [
            {
                "name": "cp",
                "role": "control_plane",
                "size": 3,
                "template": {"data_volumes": [{"name": "etcd", "size": 1}]},
            },
            {"name": "w", "size": 2, "labels": {"team": "a", "old": "x"}, "taints": ["slow=true:PreferNoSchedule"]},
        ]
        site.wanted = site.definition(
            "debian-12", pools, kubernetes, api={"load_balancer": True, "dns_name": "api.example.org"}
        )
        site.foretold = site.play("cluster", site.wanted, "--check")
        assert site.project.census() == {}
        site.output = site.play("cluster", site.wanted, "-vvvv")
        site.look()
        for name in ("k-cp-0", "k-cp-1", "k-cp-2"):
            site.issuer.start_on(site, name)
        yield site
