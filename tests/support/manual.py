"""The manual as a site in .work/site, with the option reference that antsibull-docs writes from the plugins."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".work/packaging"
SETTINGS = """
project = "capo.infra"
extensions = ["myst_parser"]
myst_heading_anchors = 3
suppress_warnings = ["misc.highlighting_failure"]  # a Mermaid chart is shown as text
html_sidebars = {"**": ["searchfield.html", "navigation.html"]}
html_theme_options = {"page_width": "1200px"}
html_show_copyright = False
"""


def install_tools():
    uv = Path(sys.executable).with_name("uv")
    if not (TOOLS / "bin/python").exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, TOOLS], check=True)
    requirements = ROOT / "tests/packaging/requirements.txt"
    subprocess.run([uv, "pip", "sync", "--quiet", "--python", TOOLS, requirements], check=True)


def front_page():
    """The README, with contents in the order in which the manual's first page names the others."""
    named = dict.fromkeys(re.findall(r"\]\(([\w-]+)\.md\)", (ROOT / "docs/README.md").read_text()))
    pages = ["docs/README", *(f"docs/{each}" for each in named), "Option reference <reference/index>", "CONTRIBUTING"]
    return "\n".join([(ROOT / "README.md").read_text(), "```{toctree}", ":hidden:", *pages, "```"])


def run(*command):
    path = f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".work/collections")}
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, check=True)


def write_reference(folder):
    folder.mkdir(mode=0o700)
    options = ["--use-current", "--squash-hierarchy", "--fail-on-error", "--output-format=simplified-rst"]
    run("antsibull-docs", "collection", *options, "--dest-dir", folder, "capo.infra")
    for page in folder.iterdir():  # they link to each other's source, and have no contents
        page.write_text(page.read_text().replace(".rst>`", ".html>`"))
    with (folder / "index.rst").open("a") as index:
        index.write("\n.. toctree::\n   :hidden:\n   :glob:\n\n   *\n")


def build(site):
    """Fails on a link that leads nowhere, and on a page that the manual's first page does not name."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder)
        for name in ("docs", "examples"):
            shutil.copytree(ROOT / name, source / name)
        shutil.copy(ROOT / "CONTRIBUTING.md", source)
        (source / "index.md").write_text(front_page())
        for page in source.glob("docs/*.md"):
            page.write_text(page.read_text().replace("](../README.md", "](../index.md"))
        (source / "conf.py").write_text(SETTINGS)
        write_reference(source / "reference")
        run("sphinx-build", "--quiet", "--fail-on-warning", "--doctree-dir", source / ".trees", source, site)


if __name__ == "__main__":
    install_tools()
    shutil.rmtree(ROOT / ".work/site", ignore_errors=True)
    build(ROOT / ".work/site")
