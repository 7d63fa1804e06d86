"""Add-ons follow the definition."""

import base64
import json
import subprocess
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
from labcloud.fronts import Server, serving
from support.runs import build
from support.traffic import BUSYBOX


def thing(kind, name, api="v1", **body):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **body}


def pod(command, **spec):
    container = {
        "name": "main",
        "image": BUSYBOX,
        "imagePullPolicy": "IfNotPresent",
        "command": ["/bin/busybox", *command],
    }
    return {
        "metadata": {"labels": {"app": "idle"}},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 1, **spec},
    }


def deployment(name, **spec):
    settings = {"replicas": 1, "selector": {"matchLabels": {"app": "idle"}}, "template": pod(["sleep", "inf"], **spec)}
    return thing("Deployment", name, "apps/v1", spec=settings)


def job(release):
    return thing("Job", "set-up", "batch/v1", spec={"template": pod(["echo", release], restartPolicy="Never")})


CLAIM = thing(
    "PersistentVolumeClaim",
    "data",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
)
VIEW = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}
BINDING = thing(
    "RoleBinding", "guest", "rbac.authorization.k8s.io/v1", roleRef=VIEW, subjects=[{"kind": "User", "name": "guest"}]
)


def having(site, *addons):
    return site.wanted | {
        "ssh_private_key_file": str(site.key),
        "kubernetes": site.wanted["kubernetes"] | {"addons": list(addons)},
    }


def apply(site, *addons, waiting=False):
    """Returns whether it changed anything."""
    result = site.act(having(site, *addons), "addons", *["workloads"] * waiting)
    assert not result.get("failed"), result["msg"]
    return result["changed"]


def standing(site, *names):
    return site.kubectl("get", *names, "--ignore-not-found", "--output=name").count("\n")


def autoscale(site, name):
    """As Kubernetes' own autoscaler writes."""
    site.kubectl(
        "patch",
        "deployment",
        name,
        "--subresource=scale",
        "--type=merge",
        "--field-manager=kube-controller-manager",
        '-p={"spec":{"replicas":2}}',
    )


def test_manifests_are_pruned_reverted_and_removed_and_their_jobs_run_once(site, tmp_path):
    shared = thing("ServiceAccount", "theirs", automountServiceAccountToken=False)
    site.kubectl("create", "serviceaccount", "theirs")
    objects = {"binding": BINDING, "claim": CLAIM, "job": job("1"), "idle": deployment("idle"), "shared": shared}
    for name, each in objects.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(each))
    moving = thing("ConfigMap", "moving", data={"colour": "red"})
    app = {"name": "app", "manifests": [str(tmp_path), moving]}
    apply(site, app, waiting=True)
    first, uid = site.get("job/set-up"), site.get("configmap/moving")["metadata"]["uid"]
    assert first["status"]["succeeded"] == 1

    autoscale(site, "idle")
    site.kubectl("patch", "configmap/moving", '-p={"data":{"colour":"blue"}}')
    for name in ("binding", "claim", "shared"):
        (tmp_path / f"{name}.json").unlink()
    (tmp_path / "job.json").write_text(json.dumps(job("2")))
    (tmp_path / "built").mkdir()
    (tmp_path / "built/moving.json").write_text(json.dumps(moving))
    (tmp_path / "built/kustomization.yaml").write_text("resources: [moving.json]\ncommonAnnotations: {built: 'yes'}\n")
    both = [app | {"manifests": [str(tmp_path)]}, {"name": "built", "manifests": [str(tmp_path / "built")]}]
    build(site, having(site, *both))
    assert (standing(site, "rolebinding/guest"), standing(site, "pvc/data", "serviceaccount/theirs")) == (0, 2)
    moved, second = site.get("configmap/moving"), site.get("job/set-up")
    assert (moved["metadata"]["uid"], moved["data"], moved["metadata"]["annotations"]["built"]) == (
        uid,
        {"colour": "red"},
        "yes",
    )
    assert (second["metadata"]["uid"] != first["metadata"]["uid"], second["status"]["succeeded"]) == (True, 1)
    assert site.get("deployment/idle")["spec"]["replicas"] == 2

    site.kubectl("delete", "job/set-up")  # as its time to live would
    plan = site.plan(**having(site, both[0]), on_problem="warn")
    assert (plan["stages"], "and stay: built, greeting, widgets. List each" in plan["findings"][0]) == ([], True)
    apply(site, {"name": "app", "state": "absent"}, {"name": "built", "state": "absent"})
    assert (standing(site, "deployment/idle", "configmap/moving"), standing(site, "pvc/data")) == (0, 1)
    apply(site, {"name": "app", "state": "absent", "purge": True})
    site.kubectl("wait", "pvc/data", "--for=delete")


def test_a_chart_comes_back_from_bad_values_and_goes_without_its_data(site, tmp_path):
    chart = tmp_path / "shop"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    templates = {
        "1": thing("ConfigMap", "shop", data={"colour": "{{ .Values.colour }}"}),
        "2": deployment("shop"),
        "3": CLAIM,
    }
    templates["4"] = thing("Service", "shop", spec={"type": "{{ .Values.type }}", "ports": [{"port": 80}]})
    for name, each in templates.items():
        (chart / f"templates/{name}.yaml").write_text(json.dumps(each))
    (tmp_path / "values.yaml").write_bytes(b"\xef\xbb\xbfcolour: green\r\ntype: ClusterIP\r\n")

    def shop(**values):
        return {
            "name": "shop",
            "helm": {"chart": str(chart), "values_files": [str(tmp_path / "values.yaml")], "values": values},
        }

    def colour():
        return site.get("configmap/shop")["data"]["colour"]

    apply(site, shop())
    autoscale(site, "shop")
    assert "Unsupported value" in site.act(having(site, shop(colour="red", type="Bad")), "addons")["msg"]
    assert colour() == "red"
    apply(site, shop())
    assert (colour(), site.get("deployment/shop")["spec"]["replicas"]) == ("green", 2)
    site.kubectl("patch", "configmap/shop", '-p={"data":{"colour":"blue"}}')
    assert (apply(site, shop()), colour(), apply(site, shop())) == (True, "green", False)

    apply(site, {"name": "shop", "state": "absent"})
    assert (standing(site, "configmap/shop", "deployment/shop", "service/shop"), standing(site, "pvc/data")) == (0, 1)
    assert standing(site, "secrets", "--selector=owner=helm") == 0
    apply(site, {"name": "shop", "state": "absent", "purge": True})
    site.kubectl("wait", "pvc/data", "--for=delete")


@contextmanager
def repository(folder, user, password):
    """Yields its URL, and a function that publishes a version of its chart."""

    class Charts(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}":
                return super().do_GET()
            return self.send_error(401)

    def publish(version):
        (folder / "notes/templates").mkdir(parents=True, exist_ok=True)
        (folder / "notes/Chart.yaml").write_text(f"{{apiVersion: v2, name: notes, version: {version}}}")
        notes = thing("ConfigMap", "notes", data={"version": version, "text": "{{ .Values.text }}"})
        (folder / "notes/templates/notes.yaml").write_text(json.dumps(notes))
        subprocess.run("helm package notes && helm repo index .", shell=True, cwd=folder, check=True)

    with serving(Server(partial(Charts, directory=folder))) as server:
        yield server.url, publish


@pytest.mark.variation
def test_a_chart_with_no_version_keeps_the_one_it_has_and_its_login_is_used(site, tmp_path):
    with repository(tmp_path, "the user", "p@ss: word") as (url, publish):
        publish("1.0.0")
        helm = {"chart": "notes", "repo": url, "username": "the user", "password": "p@ss: word"}
        assert (
            "Check its URL and its login"
            in site.act(having(site, {"name": "notes", "helm": helm | {"password": "wrong"}}), "addons")["msg"]
        )
        apply(site, {"name": "notes", "helm": helm})
        publish("2.0.0")
        apply(site, {"name": "notes", "helm": helm | {"values": {"text": "new"}}})
    assert site.get("configmap/notes")["data"] == {"version": "1.0.0", "text": "new"}
    apply(site, {"name": "notes", "state": "absent"})
    assert standing(site, "configmap/notes") == 0


@pytest.mark.variation
def test_an_add_on_that_needs_the_host_is_told_how_to_get_it(site):
    agent = deployment("agent", hostNetwork=True)
    agent["metadata"]["namespace"] = "agents"
    addon = {"name": "agent", "manifests": [thing("Namespace", "agents"), agent]}
    message = site.act(having(site, addon), "addons", "workloads", node_timeout=12)["msg"]
    assert "violates PodSecurity" in message
    assert "give the add-on `pod_security: privileged`" in message
    apply(site, addon | {"pod_security": "privileged"}, waiting=True)
    assert site.get("-n", "agents", "deployment/agent")["status"]["readyReplicas"] == 1
    apply(site, {"name": "agent", "state": "absent", "purge": True})
    site.kubectl("wait", "namespace/agents", "--for=delete", "--timeout=60s")
