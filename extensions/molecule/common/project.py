"""`create` makes a sandbox project, and `census NAME` lists what one holds. Both print JSON.

`foreign NAME CLUSTER` builds a cluster there as another tool would.
"""

import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
sys.path[:0] = [str(ROOT / each) for each in ("tests/sandbox", "tests", ".work/collections")]

from labcloud.client import Project  # noqa: E402

if sys.argv[1] == "create":
    project = Project.create()
    project.timing(boot=0.2, volume=0.1)
    print(json.dumps({"name": project.name, "auth": project.auth}))
elif sys.argv[1] == "foreign":
    from support.driver import Operator
    from support.foreign import kubespray

    kubespray(Operator(Project(sys.argv[2])), sys.argv[3], small=True)
else:
    print(json.dumps(Project(sys.argv[2]).census()))
