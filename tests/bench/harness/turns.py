"""Keeps each turn's figure beside the one that it is compared with, and judges the median of the turns' ratios."""

import hashlib
import json
from collections import defaultdict
from statistics import median

from .layout import ROOT, WORK
from .markdown import table

_CODE = b"".join(each.read_bytes() for each in sorted([*ROOT.glob("plugins/**/*.py"), *ROOT.glob("roles/**/*.yml")]))
FILE = WORK / f"turns-{hashlib.sha256(_CODE).hexdigest()[:12]}.jsonl"  # turns of other code do not count


def note(work, ours, other, most, unit="s"):
    """`most` is the largest ratio that meets the target."""
    print(f"{work}: {ours:.1f} {unit}, against {other:.1f} {unit}", flush=True)
    WORK.mkdir(parents=True, exist_ok=True)
    with FILE.open("a") as file:
        file.write(json.dumps({"work": work, "ours": ours, "other": other, "most": most, "unit": unit}) + "\n")


def by_work():
    turns = defaultdict(list)
    for each in map(json.loads, FILE.read_text().splitlines() if FILE.exists() else ()):
        turns[each["work"]].append(each)
    return turns


def report():
    rows = []
    for work, turns in by_work().items():
        ratios, most = sorted(each["ours"] / each["other"] for each in turns), turns[0]["most"]
        figures = (f"{median(each[key] for each in turns):.1f} {turns[0]['unit']}" for key in ("ours", "other"))
        verdict = "met" if median(ratios) <= most else "**missed**"
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        rows.append((work, len(turns), *figures, f"{median(ratios):.2f}", spread, most, verdict))
    return table(("Work", "Turns", "Ours", "Against", "Ratio", "Range", "Target", "Result"), "lrrrrrrl", rows)
