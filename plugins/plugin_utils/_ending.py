# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How a playbook ends: what it prints last, and the report that it writes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..module_utils._model.snapshot import Record
from ..module_utils._report.plan_text import done_line, plan_text, total, total_line
from ..module_utils._report.text import address_lines, headline, machine_table, placement_notes, table

FORMAT = 1  # see docs/reports.md
_ONLY_PLANNED = "Nothing was changed. Run again without --check to do this."
_AGAIN = "Run the playbook again to go on from there."


@dataclass
class Ending:
    outcome: str
    lines: list[str] = field(default_factory=list)
    failure: str | None = None  # a reason to fail that no earlier task has given
    cluster: Record | None = None
    findings: list[str] = field(default_factory=list)
    more: Record = field(default_factory=dict)


def of_a_failed_call(result: Mapping[str, Any], *, writes: bool) -> Ending:
    if result.get("problems") or "api_requests" not in result:  # then its variables kept the module from running
        return Ending("refused", ["Nothing was changed."])
    if not writes:
        return Ending("failed", ["Nothing was changed."])
    return Ending("failed", [f"The run stopped. {_AGAIN}"])


def of_a_run(plan: Mapping[str, Any], seen: Mapping[str, Any], *, finished: bool, check_mode: bool) -> Ending:
    """`seen` is the cluster as the run last read it."""
    changes, cluster = plan["changes"], seen["cluster"]
    if not finished:
        return Ending("failed", [f"The run stopped before the end of its plan. {_AGAIN}"], cluster=cluster)
    if check_mode and changes:
        return Ending("planned", [_ONLY_PLANNED], cluster=cluster)
    if seen["left"] and not check_mode:
        failure = f"The run did not converge. Still to do: {'; '.join(seen['left'])}."
        return Ending("failed", failure=failure, cluster=cluster)
    if (why := (cluster["kubernetes"] or {}).get("unreadable")) and not check_mode:
        return Ending("failed", failure=f"Kubernetes could not be read at the end of the run. {why}", cluster=cluster)
    touched = {each["name"] for each in changes if each["kind"] in ("server", "node", "certificates")}
    machines = [each for each in cluster["machines"] if touched & {each["name"], each["slot"]}]
    findings = seen["findings"]
    lines = [headline(cluster), *address_lines(cluster)]
    if machines:
        lines += [*machine_table(machines), ""]
    lines += placement_notes(cluster, {each["pool"] for each in machines})
    lines.append(done_line(changes) if changes else "Nothing to do: the cloud holds what this playbook would make.")
    lines += [f"Next: {each}" for each in findings or _ways_in(cluster)]
    return Ending("changed" if changes else "unchanged", lines, cluster=cluster, findings=findings)


def of_a_pass(plan: Mapping[str, Any], seen: Mapping[str, Any], *, finished: bool, check_mode: bool) -> Ending:
    if holder := plan["busy"]:
        return Ending("unchanged", [f"This pass steps aside, since a run is at work on the cluster: {holder}."])
    ending = of_a_run(plan, seen, finished=finished, check_mode=check_mode)
    if ending.outcome == "unchanged":
        ending.lines = [headline(seen["cluster"]), "Nothing to do.", *(f"Note: {each}" for each in ending.findings)]
    if alarms := list(dict.fromkeys([*plan["alarms"], *seen["alarms"]])):
        ending.outcome, ending.failure = "failed", "\n".join(alarms)
        ending.lines = [each for each in ending.lines if each != "Nothing to do."]
    return ending


def _ways_in(cluster: Record) -> list[str]:
    if kubeconfig := (cluster["kubernetes"] or {}).get("kubeconfig"):
        return [f"kubectl --kubeconfig {kubeconfig} get nodes"]
    return ["the playbook status shows the whole cluster."]


def of_a_status(plan: Mapping[str, Any], *, fail_on_drift: bool, with_values: bool) -> Ending:
    findings, changes, lines = plan["findings"], plan["changes"], list(plan["table"])
    if plan["exists"] and changes:
        lines += ["", "Missing, or not as defined:"]
        lines += plan_text([each | {"stage": None} for each in changes], [], with_values=with_values)
    shown = plan["cluster"]["faults"] if plan["exists"] else findings
    verdict = [each for each in findings if each not in shown] if findings else ["All is healthy, and as defined."]
    lines += ["", *verdict] if verdict else []
    kubernetes = plan["cluster"].get("kubernetes") or {}
    if note := kubernetes.get("support"):
        lines.append(f"Note: {note}")
    if lacks := kubernetes.get("lacks"):
        lines.append(
            f"Note: it was adopted, and lacks these of a new cluster: {', '.join(lacks)}. See docs/security.md."
        )
    failure = f"The cluster {plan['cluster']['name']} has drifted. {' '.join(findings)}"
    outcome = "drifted" if findings else "unchanged"
    return Ending(outcome, lines, failure if findings and fail_on_drift else None, plan["cluster"], findings)


def of_a_destroy(result: Mapping[str, Any], *, check_mode: bool, with_values: bool) -> Ending:
    changes, summary = result["changes"], list(result["summary"])
    more = {"kept_volumes": result["kept_volumes"]}
    if not changes:
        return Ending("unchanged", summary, more=more)
    if not check_mode:
        return Ending("changed", [done_line(changes), *summary], more=more)
    lines = [*plan_text(changes, [], with_values=with_values), "", total_line(changes), *result["leftovers"]]
    return Ending("planned", [*lines, _ONLY_PLANNED], more=more)


def of_a_backup(result: Mapping[str, Any]) -> Ending:
    if not (backup := result.get("backup")):
        return Ending("planned", ["Nothing was written. Run again without --check to write the backup."])
    lines = [f"Done: the backup is in {backup['stored']}, and was read back."] if backup.get("stored") else []
    if backup["path"]:
        earlier = f" The one that stood there is now {backup['earlier']}." if backup["earlier"] else ""
        lines.append(f"Done: the backup is in {backup['path']}.{earlier}")
        lines.append("Next: it holds the cluster's keys and all its Secrets, so encrypt it, and keep it elsewhere.")
    return Ending("changed", lines, more={"backup": backup})


def of_a_login(result: Mapping[str, Any]) -> Ending:
    if not (login := result.get("login")):
        return Ending("planned", ["Nothing was written. Run again without --check to write the login."])
    done = f"Done: the login of {login['user']} is in {login['path']}, and holds until {login['until']}."
    return Ending(
        "changed", [done, "Next: hand it over. Taking the user out of access ends it sooner."], more={"login": login}
    )


def of_a_verification(name: str, result: Mapping[str, Any]) -> Ending:
    if not (checks := result.get("checks")):
        return Ending("planned", ["Nothing was tried, since that starts pods. Run again without --check."])
    rows = [[each["name"], "ok" if each["passed"] else "FAILED", " ".join(each["detail"].split())] for each in checks]
    rows += [[each["name"], "not met", f"{each['detail']} This is advice."] for each in result["advice"]]
    lines, more = table("CHECK RESULT DETAIL", rows)[1:], {"checks": checks, "advice": result["advice"]}
    if not (failed := [each for each in checks if not each["passed"]]):
        return Ending("unchanged", [*lines, "", f"The cluster {name} works."], more=more)
    names, subjects = (", ".join(dict.fromkeys(each[key] for each in failed)) for key in ("name", "subject"))
    failure = f"The cluster {name} does not work as it should. Failed checks: {names}. At fault: {subjects}."
    return Ending("failed", lines, failure, findings=[each["detail"] for each in failed], more=more)


def of_a_rehearsal(result: Mapping[str, Any]) -> Ending:
    told, checks = result["rehearsal"], result["checks"]
    what = told["backup"] + (f" and the upgrade to {told['to']}" if told["to"] != told["from"] else "")
    if not checks:
        return Ending(
            "planned", [f"It would try {what} on a copy. Run again without --check."], more={"rehearsal": told}
        )
    rows = [
        [
            each["name"],
            "ok" if each["passed"] else "FAILED",
            f"{told['seconds'].get(each['name'], 0):.0f}",
            " ".join(each["detail"].split()),
        ]
        for each in checks
    ]
    lines, more = [*table("CHECK RESULT SECONDS DETAIL", rows)[1:], ""], {"checks": checks, "rehearsal": told}
    if told["webhooks"]:
        lines.append(f"Note: these webhooks were turned off, and so not tried: {', '.join(told['webhooks'])}.")
    lines.append(f"The copy is gone. All took {told['seconds']['all']:.0f} s.")
    if not (failed := [each["detail"] for each in checks if not each["passed"]]):
        return Ending("unchanged", [*lines, f"The rehearsal of {what} has passed."], more=more)
    return Ending("failed", lines, f"The rehearsal of {what} has failed. {failed[0]}", findings=failed, more=more)


def of_an_adoption(result: Mapping[str, Any], dest: str | None, *, check_mode: bool) -> Ending:
    headings = {"adopted": "ADOPTED", "referred_to": "REFERRED-TO", "left_out": "LEFT-OUT", "given_back": "GIVEN-BACK"}
    lists = {key: result[key] for key in headings if key in result}
    lines = []
    for key, entries in lists.items():
        rows = [[" ".join(each["name"].split()), each["kind"].replace("_", " "), each["reason"]] for each in entries]
        lines += table(f"{headings[key]} KIND REASON", rows)
    lines += ["", *(f"Note: {each}" for each in result.get("notes", ()))]
    outcome = "unchanged" if not result["changed"] else "planned" if check_mode else "changed"
    if outcome == "planned":
        lines.append(_ONLY_PLANNED)
    elif "given_back" in result:
        lines.append(
            "Done: the marks are off." if result["changed"] else "Nothing to do: nothing has that cluster's mark."
        )
    else:
        lines.append(
            f"Done: it is adopted. Next: read the comments in {dest}, and run the playbook status with that file."
        )
    return Ending(outcome, lines[1:], more={"adoption": lists})


def report_of(
    name: str, location: str | None, playbook: str, plan: Mapping[str, Any], ending: Ending, message: str | None
) -> Record:
    changes = plan.get("changes", [])
    return {
        "format": FORMAT,
        "name": name,
        "location": location,
        "playbook": playbook,
        "outcome": ending.outcome,
        "message": ending.failure or message,
        "problems": plan.get("problems", []),
        "plan": {
            "stages": [each["name"] for each in plan.get("stages", ())],
            "changes": changes,
            "total": total(changes),
        },
        "findings": ending.findings,
        "cluster": ending.cluster,
        "kept_volumes": (ending.cluster or {}).get("kept_volumes", []),
        "backup": None,
        "adoption": None,
        "checks": None,
        "advice": None,
        "login": None,
        "rehearsal": None,
    } | ending.more
