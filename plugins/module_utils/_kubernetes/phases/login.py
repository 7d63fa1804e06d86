# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Writes a kubeconfig for a person. Its certificate names no group, so all its rights come from `access`."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from ..._node import certificates
from ..._spec.problems import Failure
from ..kubeadm.config import init_config
from ..kubeadm.recorded_settings import version_in
from ..session import doing
from ..yaml_text import load
from .call import PhaseCall


def write_login(call: PhaseCall) -> None:
    cluster, login = call.cluster, call.login
    if not cluster.initialised:
        raise Failure(f"The cluster {cluster.name} has no Kubernetes yet; run the playbook cluster.")
    control, kubeconfig = call.control, cluster.kubeconfig.of_a_person(login.login_user, login.login_dest)
    with doing(control.machine, f"making a login for {login.login_user}"):
        configuration = control.configuration()
        config = init_config(cluster, control.machine, version_in(configuration))
        who = {"user": login.login_user, "groups": [], "hours": login.login_hours}
        user = load(control.remote.ask(certificates.login_for, config=config, **who))["users"][0]["user"]
        kubeconfig.write(kubeconfig.text(*control.way_in(configuration), user))
    if cluster.spec.access is not None and all(each.user != login.login_user for each in cluster.spec.access):
        call.session.warn(
            f"kubernetes.access has no entry for the user {login.login_user}, so the login may do nothing."
        )
    until = (datetime.now(UTC) + timedelta(hours=login.login_hours)).isoformat(timespec="seconds")
    call.session.record("create", "login", login.login_user, f"until {until}")
    call.result["login"] = {"user": login.login_user, "path": str(kubeconfig.path), "until": until}
