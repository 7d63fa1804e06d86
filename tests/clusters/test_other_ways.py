"""What the shared cluster does not try: add-ons from a web server, consoles without keys, and hooks."""

import base64
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler
from typing import ClassVar

import pytest
from kubernetes.control_plane import BIN
from labcloud.fronts import Server, serving
from support.clusters import cluster_site
from support.driver import changed_count
from support.runs import ids

from .conftest import HERE

pytestmark = pytest.mark.variation
WORKERS = ["k-w-0", "k-w-1", "k-w-2"]
QUIET = "#cloud-config\nssh: {emit_keys_to_console: false}\n"


class Repository(SimpleHTTPRequestHandler):
    """Asks Helm for a login, and notes what anyone can see of its command line meanwhile."""

    command_lines: ClassVar = []

    def do_GET(self):
        if "Helm" in self.headers["User-Agent"]:
            self.command_lines.append(subprocess.check_output(["pgrep", "-ax", "helm"], text=True))
            if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:hush').decode()}":
                return self.send_error(401)
        return super().do_GET()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "a.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: fetched}, data: {a: b}}")
    for arguments in (["package", HERE / "addons/chart"], ["repo", "index", "."]):
        subprocess.run([BIN / "helm", *arguments], cwd=folder, check=True)
    with serving(Server(partial(Repository, directory=folder))) as web, cluster_site() as site:
        chart = {
            "repo": web.url.replace("//", "//me:hush@"),
            "chart": "greeting",
            "version": "0.1.0",
            "values": {"text": "hello"},
        }
        addons = [{"name": "fetched", "manifests": [f"{web.url}/a.yaml?token=hush"]}, {"name": "chart", "helm": chart}]
        plane = {"name": "cp", "role": "control_plane", "size": 1, "template": {"user_data": QUIET}}
        site.wanted = site.definition(
            "debian-12-kube-1.33", [plane, {"name": "w", "size": 3}], {"version": "1.33.4", "addons": addons}
        )
        site.refusal = site.play("cluster", site.wanted, fails=True)
        site.output = site.play("cluster", site.wanted | {"trust_first_host_key": True})
        site.look()
        yield site


def test_add_ons_come_from_a_url_and_a_chart_repository(site):
    assert site.get("configmap/fetched")["data"] == {"a": "b"}
    (secret,) = site.get("-A", "secrets", "--field-selector=metadata.name=greeting")["items"]
    assert base64.b64decode(secret["data"]["text"]) == b"hello"
    assert "/greeting" in "".join(Repository.command_lines)  # it was seen as it fetched the chart
    assert "hush" not in site.output + "".join(Repository.command_lines)
    assert changed_count(site.play("cluster", site.wanted)) == 0


def test_a_key_that_no_console_shows_is_trusted_only_when_asked(site):
    assert "Neither the cloud nor the console log has the host key of k-cp-0" in site.refusal
    key = site.sh("k-cp-0", "cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub")
    assert site.machines["k-cp-0"]["host_key"] == key


def test_a_roll_of_three_nodes_prints_at_most_80_lines(site):
    before = ids(site)
    output = site.play("rolling_update", site.wanted | {"replace_machines": WORKERS})
    assert sorted(name for name, id_ in ids(site).items() if id_ != before[name]) == WORKERS
    site.check_whole(["k-cp-0"], WORKERS)
    print(f"{len(output.splitlines())} lines")
    assert len(output.splitlines()) <= 80, output


def test_the_users_hooks_see_a_drained_node_and_a_joined_one(site):
    log, wanted = site.desk.home / "log", site.wanted | {"replace_machines": ["k-w-0"]}
    look = f"kubectl --kubeconfig {site.kubeconfig} get node k-w-0 -o jsonpath"
    for hook in ("before_delete", "after_create"):
        script = f"{look}='{hook} {{.spec.providerID}} {{.spec.unschedulable}};' >>{log}"
        wanted[hook] = str(site.desk.write(f"{hook}.yml", [{"shell": {"cmd": script}}]))
    old = site.nodes()["k-w-0"]["spec"]["providerID"]
    site.play("rolling_update", wanted)
    site.check_whole(["k-cp-0"], WORKERS)
    assert log.read_text() == f"before_delete {old} true;after_create {site.machines['k-w-0']['provider_id']} ;"
