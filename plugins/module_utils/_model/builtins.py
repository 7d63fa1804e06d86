# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The names of the built-in add-ons. No add-on of the user's can have one, since they hold a dot."""

from __future__ import annotations

PREFIX = "builtin."
CLOUD_CONFIG, CLOUD_CONTROLLER, STORAGE = (PREFIX + each for each in ("cloud-config", "cloud-controller", "cinder-csi"))
NETWORK_POLICY, METRICS, ACCESS = (PREFIX + each for each in ("network-policy", "metrics", "access"))
