"""A cluster with `maintain` as the only command, in a loop."""

import json
import time
from datetime import datetime

from labcloud.client import admin
from support.clusters import with_programs
from support.runs import eventually, ids, variables
from support.traffic import BUSYBOX

# So that a dead node shows after 20 s, and not after 50.
HASTY = {"kind": "ClusterConfiguration", "controllerManager": {"extraArgs": {"node-monitor-grace-period": "20s"}}}
SCALED = {"autoscale": {"idle_after": 10}, "max_size": 3}


def start_pass(site, wanted, *flags):
    given = variables(wanted | {"report_path": str(site.desk.home / "pass.json")})
    return site.start_playbook("maintain", given, "--private-key", site.key, *flags, env=with_programs(site.desk))


def one_pass(site, wanted, *flags):
    """Returns its report, with its `output`, its `stages` in short, and whether it `failed`."""
    process = start_pass(site, wanted, *flags)
    output = process.communicate(timeout=900)[0]
    assert "Traceback" not in output, output
    report = json.loads((site.desk.home / "pass.json").read_text())
    assert (report["outcome"] in ("failed", "refused")) == bool(process.returncode), output
    stages = [each.partition(" (")[0] for each in report["plan"]["stages"] if not each.startswith(("See", "Note"))]
    print(time.strftime("%T"), report["outcome"], report["plan"]["stages"], (report["message"] or "")[:600])
    return report | {"output": output, "stages": stages, "failed": bool(process.returncode)}


def passes_until(site, wanted, is_done, seconds=400):
    """Returns what they did. `is_done` is given that, and the last report."""
    done, deadline = [], time.monotonic() + seconds
    while True:
        report = one_pass(site, wanted)
        done += report["stages"]
        if is_done(done, report):
            return done
        assert time.monotonic() < deadline, f"{done}\n{report['output']}"


def stop_the_kubelet(site, name):
    site.sh(name, "systemctl stop kubelet")


def break_the_kubelet(site, name):
    site.sh(name, "systemctl disable --now kubelet")


def put_in_error(site, name):
    admin().compute.reset_server_state(ids(site)[name], "error")


def delete_the_server(site, name):
    site.delete_by_hand(ids(site)[name])


def check_healing(site, wanted, name, strike, remedies):
    before = ids(site)
    strike(site, name)
    done = passes_until(site, wanted, lambda done, report: report["stages"] and not report["failed"])
    assert done == [f"{each} {name}" for each in remedies], done
    assert [each for each, id_ in ids(site).items() if id_ != before[each]] == [name] * ("Replace" in remedies)
    site.look()


def check_that_it_only_fails(site, wanted, cause):
    before = ids(site)
    assert passes_until(site, wanted, lambda done, report: cause in (report["message"] or "")) == []
    site.project.requests()
    assert cause in one_pass(site, wanted)["message"]
    # Nova takes a read of a console log as an action too, and answers only that with 200.
    writes = [
        each for each in site.project.writes() if not (each["path"].endswith("/action") and each["status"] == 200)
    ]
    assert (writes, ids(site)) == ([], before)


def pod_spec(cpu, **more):
    container = {
        "name": "c",
        "image": BUSYBOX,
        "command": ["/bin/busybox", "sleep", "1d"],
        "resources": {"requests": {"cpu": cpu}},
    }
    return {"containers": [container], "terminationGracePeriodSeconds": 0, **more}


def deploy(site, name, spec, replicas=1):
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    body = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    site.kubectl(
        "create", "-f-", body={"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": body}
    )


def nodes_of(site, name):
    """Of its running pods."""
    pods = site.get("pods", f"--selector=app={name}")["items"]
    return sorted(each["spec"]["nodeName"] for each in pods if each["status"]["phase"] == "Running")


def check_growing_and_shrinking(site, wanted, cpu, machine):
    before = set(ids(site))
    deploy(site, "big", pod_spec(cpu))
    assert passes_until(site, wanted, lambda done, report: done) == [f"Add {machine}"]
    assert eventually(lambda: nodes_of(site, "big")) == [machine]
    (pod,) = site.get("pods", "--selector=app=big")["items"]
    ready = next(each for each in site.nodes()[machine]["status"]["conditions"] if each["type"] == "Ready")
    running = pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
    pending, booting = pod["metadata"]["creationTimestamp"], site.held("servers")[machine]["created"]
    print(f"{_seconds(pending, running)} s from Pending to Running")
    print(f"{_seconds(booting, ready['lastTransitionTime'])} s from the server's request to a Ready node")
    site.kubectl("delete", "deployment/big")
    assert passes_until(site, wanted, lambda done, report: done and not report["failed"]) == [f"Remove {machine}"]
    assert (set(ids(site)), machine in site.nodes(), f"{machine}-0" in site.held("ports")) == (before, False, False)


def _seconds(start, end):
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).seconds
