"""The manual's commands, and a user's shell to run them in."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

from support.clusters import with_programs
from support.driver import ROOT, environment

END = "=== the section is done"
_HEADING_OR_BLOCK = re.compile(r"(?ms)^#+ ([^\n]*)|^ *```(\w*)\n(.*?)^ *```")


def commands_of(page):
    """Those under each heading that has any."""
    found, title = {}, ""
    for heading, language, block in _HEADING_OR_BLOCK.findall((ROOT / f"docs/{page}.md").read_text()):
        title = heading or title
        if language == "sh":
            found[title] = found.get(title, "") + dedent(block)
    return found


@contextmanager
def shell(site):
    env = environment(site.project) | with_programs(site.desk)
    env["PATH"] += f":{Path(sys.executable).parent}"
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["bash", "-e"], cwd=site.desk.home, env=env, text=True, **streams) as bash:

        def run(commands):
            bash.stdin.write(f"{{\n{commands}\n}} </dev/null\necho {END}\n")
            bash.stdin.flush()
            output = ""
            while END not in (line := bash.stdout.readline()):
                assert line, output
                output += line
            print(output)
            return output

        yield run
