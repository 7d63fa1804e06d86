"""Output that people read, held against files in tests/fixtures/golden. CAPO_TEST_BLESS=1 writes those anew."""

import os
import re

from support.driver import ROOT

# What differs from run to run.
CHANCE = {
    r"127\.77\.\d+\.\d+": "203.0.113.x",
    r"10\.6\.0\.\d+(?![\d/])": "10.6.0.x",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "<id>",
    r"-[0-9a-f]{10}-[0-9a-f]{10}": "-<hash>",
    r"(?m)^  \.\.\. .*\n": "",
    r"(?m)^included: \S+/": "included: ",
    r"ssh -F \S+/\.ssh/": "ssh -F ~/.ssh/",
    r"(?m) +$": "",
}


def assert_golden(name, output):
    for pattern, text in CHANCE.items():
        if text.endswith(".x"):  # in a table, an address keeps its column's width
            output = re.sub(f"{pattern}  +", lambda found, text=text: f"{text}  ".ljust(len(found[0])), output)
        output = re.sub(pattern, text, output)
    path, output = ROOT / f"tests/fixtures/golden/{name}.txt", output.strip() + "\n"
    if os.environ.get("CAPO_TEST_BLESS"):
        path.write_text(output)

    def lines(text):
        """Columns are as wide as addresses, and the cloud's pace decides which call of a loop finds work."""
        text = re.sub(r"(?m)^changed(?=: .*item=)", "ok", text)
        return [re.sub(r"(?<=\S)  +", "  ", line) for line in text.splitlines()]

    assert lines(output) == lines(path.read_text())
