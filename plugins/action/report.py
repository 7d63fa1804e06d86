# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

import json
import os
import shlex
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._files import write_privately
from ..module_utils._report.ssh import routes
from ..module_utils._spec.fields import is_blank, to_flag, value_at
from ..plugin_utils._ending import (
    Ending,
    of_a_backup,
    of_a_destroy,
    of_a_failed_call,
    of_a_login,
    of_a_pass,
    of_a_rehearsal,
    of_a_run,
    of_a_status,
    of_a_verification,
    of_an_adoption,
    report_of,
)
from ..plugin_utils._hosts import configured_key_file
from ..plugin_utils._metrics import against_metrics, write_metrics
from ..plugin_utils._own_files import SshConfig, against_reporting
from ..plugin_utils._ssh_config import ssh_config_text
from ..plugin_utils._text import as_text


class ActionModule(ActionBase):
    _supports_check_mode = True
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = json.loads(json.dumps(self._task.args, default=str))
        name, playbook, result = given["name"], given["playbook"], given["result"]
        ending = self._ending(given)
        try:
            if result.get("holds_lease"):
                self._release(given["lease"] | {"run_id": result["run_id"]}, task_vars or {})
            location = result.get("location") or (result.get("cluster") or {}).get("location")
            if given.get("ssh_config_path") and location:
                self._keep_ssh_config(given, location, ending, task_vars or {})
            if given.get("path"):
                self._write_report(given, location, ending)
            if given.get("metrics_path") and not self._task.check_mode:
                self._write_metrics(Path(given["metrics_path"]).expanduser(), name, ending)
        except OSError as error:
            ending.failure = f"Cannot write {error.filename}: {error.strerror}. {ending.failure or ''}".strip()
        if ending.lines and not given.get("quiet"):
            Display().display("\n".join(ending.lines))
        outcome = {"failed": True, "msg": ending.failure} if ending.failure else {}
        return dict(as_text({"changed": False, **outcome, **self._artifacts(name, playbook, ending)}))

    def _ending(self, given: dict[str, Any]) -> Ending:
        playbook, result = given["playbook"], given["result"]
        modes = {"check_mode": bool(self._task.check_mode)}
        if result.get("failed") or not result:
            return of_a_failed_call(result, writes=playbook in ("destroy", "adopt", "rehearse"))
        if playbook == "status":
            fail_on_drift = to_flag(given.get("fail_on_drift") or False)
            return of_a_status(result, fail_on_drift=fail_on_drift, with_values=bool(self._task.diff))
        if playbook == "destroy":
            return of_a_destroy(result, **modes, with_values=bool(self._task.diff))
        if playbook == "adopt":
            return of_an_adoption(result, given.get("dest"), **modes)
        if playbook == "verify":
            return of_a_verification(given["name"], result)
        if playbook == "kubeconfig":
            return of_a_login(result)
        if playbook == "backup":
            return of_a_backup(result)
        if playbook == "rehearse":
            return of_a_rehearsal(result)
        of_it = of_a_pass if playbook == "maintain" else of_a_run
        seen = given["seen"] | {"cluster": json.loads(given["seen"]["cluster"])}
        return of_it(result, seen, finished=given["finished"] == result["run_id"], **modes)

    def _release(self, arguments: dict[str, Any], task_vars: dict[str, Any]) -> None:
        task = self._task.copy()
        task.action, task.args = "capo.infra.os_capo_lease", arguments | {"state": "absent"}
        parts = (self._connection, self._play_context, self._loader, self._templar, self._shared_loader_obj)
        action = self._shared_loader_obj.action_loader.get(task.action, task, *parts)
        # A playbook has given the host its own Python back by now.
        own_python = {"ansible_python_interpreter": sys.executable} if task_vars.get("__capo_interpreter") else {}
        if (result := action.run(task_vars=task_vars | own_python)).get("failed"):
            Display().warning(f"The lease could not be released, and expires by itself. {result['msg']}")

    def _keep_ssh_config(self, given: dict[str, Any], location: str, ending: Ending, task_vars: dict[str, Any]) -> None:
        """It is no change: the file only mirrors the cloud, and an AWX job starts without it every time."""
        if self._task.check_mode or ending.outcome not in ("changed", "unchanged"):
            return
        result = given["result"]
        servers = result.get("servers") or [each["id"] for each in (result.get("cluster") or {}).get("machines", ())]
        config = SshConfig(given["ssh_config_path"], given["name"], location, list(filter(None, servers)))
        obstacle = config.obstacle()
        if given["playbook"] == "destroy":
            if not obstacle:
                config.path.unlink(missing_ok=True)
        elif ending.cluster and (ending.cluster["ssh_config"] or config.path.exists()):
            if obstacle:
                ending.failure = f"capo_bastion_ssh_config_path: {obstacle}"
                return
            config.write(ssh_config_text(ending.cluster, *self._login(task_vars)))
            if ways := routes(ending.cluster["machines"]):
                ending.lines.append(f"Next: ssh -F {shlex.quote(str(config.path))} {ways[-1].name}")

    def _login(self, task_vars: dict[str, Any]) -> tuple[str | None, str | None, str]:
        """The run's SSH user, its key's file, and the name of its cloud."""

        def first(*names: str) -> Any:
            values = (self._templar.template(task_vars.get(name)) for name in names)
            return next((each for each in values if not is_blank(each)), None)

        key = first("capo_cluster_ssh_private_key_file", "ansible_ssh_private_key_file", "ansible_private_key_file")
        cloud = value_at(first("capo_cluster_connection"), "cloud") or os.environ.get("OS_CLOUD")
        return first("capo_cluster_ssh_user"), key or configured_key_file(), cloud if isinstance(cloud, str) else ""

    def _write_report(self, given: dict[str, Any], location: str | None, ending: Ending) -> None:
        path, result = Path(given["path"]).expanduser(), given["result"]
        if obstacle := against_reporting(path, given["name"], location):
            ending.failure = ending.failure or f"capo_cluster_report_path: {obstacle}"
            return
        failed = (each.get("msg") for each in (result, *given.get("calls", ())) if each.get("failed"))
        report = report_of(given["name"], location, given["playbook"], result, ending, next(failed, None))
        report |= {"time": datetime.now(UTC).isoformat(timespec="seconds")}
        write_privately(path, json.dumps(report, indent=2) + "\n")

    def _write_metrics(self, path: Path, name: str, ending: Ending) -> None:
        if not against_metrics(path, name):  # else the run was refused for that
            succeeded = ending.outcome in ("changed", "unchanged") and not ending.failure
            write_metrics(path, name, ending.cluster, succeeded=succeeded, now=datetime.now(UTC))

    def _artifacts(self, name: str, playbook: str, ending: Ending) -> dict[str, Any]:
        """For later jobs, with one entry for each cluster of a fleet."""
        data: dict[str, Any] = {}
        if ending.cluster and ending.outcome != "failed":
            data = {"capo_results": {name: ending.cluster}}
        elif "backup" in ending.more:
            data = {"capo_backups": {name: ending.more["backup"]}}
        elif "checks" in ending.more:
            data = {"capo_checks": {name: ending.more["checks"]}}
        elif playbook == "destroy" and ending.more and not self._task.check_mode:
            data = {"capo_destroyed": {name: ending.more}}
        return {"ansible_stats": {"data": data, "per_host": False, "aggregate": True}} if data else {}
