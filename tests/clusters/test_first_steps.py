"""The commands of the walkthrough, in one shell. Only what is particular to the sandbox is put in."""

import re

import pytest
import requests
import yaml
from support.clusters import SANDBOX, cluster_site
from support.shell import commands_of, shell
from support.watcher import repeating

OF_THE_SANDBOX = {
    "export OS_CLOUD=mycloud": "",
    "IMAGE=debian-12": "IMAGE=debian-12-kube-1.33",
    "docker.io/library/busybox:1.36": "registry.lab.test/busybox:latest",
    r"s/1\.35\.4/1.36.4/": r"s/1\.33\.4/1.34.3/",
    "{version: 1.35.4, cloud_controller: {}}": yaml.safe_dump(
        SANDBOX | {"version": "1.33.4"}, default_flow_style=True, width=9999
    ).strip(),
}


def sections():
    """The commands under each heading."""
    steps = commands_of("walkthrough")
    for theirs, ours in OF_THE_SANDBOX.items():
        (title,) = (each for each in steps if theirs in steps[each])
        assert steps[title].count(theirs) == 1, theirs
        steps[title] = steps[title].replace(theirs, ours)
    return steps


def fetching(address):
    """Yields the list of all answers. No request is tried twice."""

    def fetch(answers):
        try:
            with requests.Session() as session:
                session.trust_env = False
                answers.append(session.get(f"http://{address}/", timeout=20).text)
        except requests.RequestException as error:
            answers.append(repr(error))

    return repeating(fetch, 0.1)


@pytest.fixture
def site():
    with cluster_site() as site:
        yield site


def test_the_walkthrough_serves_a_page_all_through_a_surge_roll(site):
    steps = sections()
    with shell(site) as run:
        for title in ("Before you start", "Describe the cluster", "Read the plan, and build"):
            output = run(steps.pop(title))
        assert len(re.findall(r"shop-\S+ +Ready .*v1\.33\.4", output)) == 3
        assert run(steps.pop("Serve a page")).endswith("Hello\n")

        before = site.held("servers")
        with fetching(run("echo $ADDRESS").strip()) as answers:
            run(steps.pop("Replace the workers"))
        assert (set(answers), len(answers) > 100) == ({"Hello\n"}, True)
        assert {name for name, each in site.held("servers").items() if each["id"] != before[name]["id"]} == {
            "shop-worker-0",
            "shop-worker-1",
        }
        print(f"{len(answers)} requests")

        assert "The cluster shop works." in run(steps.pop("Upgrade Kubernetes"))
        nodes = re.findall(r"(shop-\S+) +Ready .*v1\.34\.3", run("kubectl get nodes"))
        assert nodes == ["shop-cp-0", "shop-worker-0", "shop-worker-1"]
        for node in nodes:  # by name, since Kubernetes may not yet have collected the spare worker's pod
            pods = f"kubectl -n kube-system get pods -l k8s-app=kube-proxy --field-selector=spec.nodeName={node}"
            assert run(pods + " -o jsonpath='{..spec..image}'; echo").split() == [
                "registry.lab.test/kube-proxy:v1.34.3"
            ]

        run(steps.pop("Destroy it"))
    assert (steps, site.project.census()) == ({}, {})
