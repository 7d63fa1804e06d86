# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: os_capo_adopt
short_description: Take over a running cluster that another tool built
version_added: 0.2.0
description:
  - Finds a cluster from its servers, puts the collection's marks on what belongs to it, and writes a definition that
    matches. No server restarts, and no name, address or rule changes.
  - The only resource that it makes is an empty security group, which holds the cluster's settings.
  - The old tool must let go of the cluster first, or it will undo the collection's work or delete the servers.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._options.os_capo_adopt
attributes:
  check_mode:
    support: full
    details:
      - Says what would be adopted, referred to and left out. Nothing is written.
  diff_mode:
    support: full
    details:
      - One line for each mark.
seealso:
  - module: capo.infra.os_capo_plan
"""

EXAMPLES = r"""
- name: Adopt the servers of prod
  capo.infra.os_capo_adopt:
    cloud: mycloud
    name: prod
    dest: prod.yml
    pools:
      - {name: worker, servers: ^prod-md-0-}

- name: Give them back
  capo.infra.os_capo_adopt:
    cloud: mycloud
    name: prod
    undo: true
"""

RETURN = r"""
tool:
  description: V(CAPO), V(kOps) or V(Kubespray), or null if the servers do not show who made them.
  type: str
  returned: success, unless O(undo=true)
adopted:
  description: What is ours from now on, each with C(kind), C(name), C(id) and C(reason).
  type: list
  elements: dict
  returned: success, unless O(undo=true)
referred_to:
  description: What the cluster uses and the collection never changes or deletes, with the same keys.
  type: list
  elements: dict
  returned: success, unless O(undo=true)
left_out:
  description: What was found and is no part of the cluster, with the same keys.
  type: list
  elements: dict
  returned: success, unless O(undo=true)
definition:
  description: The variables that match the cluster, without the prefix C(capo_cluster_).
  type: dict
  returned: success, unless O(undo=true)
notes:
  description: What to check or fill in before a machine is added or replaced.
  type: list
  elements: str
  returned: success, unless O(undo=true)
given_back:
  description: What loses its mark, with the keys of RV(adopted).
  type: list
  elements: dict
  returned: success, with O(undo=true)
events:
  description: The steps that were done, as in RV(capo.infra.os_capo_cluster#module:events).
  type: list
  elements: dict
  returned: always
pending:
  description: The steps that are not done. In check mode, these are all.
  type: list
  elements: dict
  returned: always
api_requests:
  description: For each service that was asked, the number of requests C(made), and how many of them C(failed).
  type: dict
  returned: always
problems:
  description: Every fault that was found, each after the path of its option if it has one.
  type: list
  elements: str
  returned: when the call is refused
"""

from ..module_utils._edge.module import run_module
from ..module_utils._jobs.adopt import ADOPT


def main() -> None:
    run_module(ADOPT)


if __name__ == "__main__":
    main()
