# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
notes:
  - An omitted machine option leaves an existing machine as it is; an empty list means none. Tags, metadata keys,
    security groups and address pairs that others added stay.
  - A change to an option that O(ignore_drift) can name needs a new server, and is only reported until you ask for the
    replacement. Other changes are made in place. A replaced machine keeps its name, its data volumes, its floating IP
    and the ports that still fit.
options: {}
"""
