"""`create` makes a sandbox project, and `census NAME` lists what one holds. Both print JSON."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "tests/sandbox"))

from labcloud.client import Project

if sys.argv[1] == "create":
    project = Project.create()
    project.timing(boot=0.2, volume=0.1)
    print(json.dumps({"name": project.name, "auth": project.auth}))
else:
    print(json.dumps(Project(sys.argv[2]).census()))
