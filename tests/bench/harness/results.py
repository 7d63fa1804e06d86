"""Stores the measurements, one JSON line each, and takes their medians."""

import json
from collections import defaultdict
from statistics import median

from .layout import RESULTS

FIGURES = ("wall", "requests", "pages", "cpu", "cloud_cpu", "memory")


def append(record):
    with RESULTS.open("a") as file:
        file.write(json.dumps(record) + "\n")
    return record


def read():
    return [json.loads(line) for line in RESULTS.read_text().splitlines()] if RESULTS.exists() else []


def forget(unwanted):
    RESULTS.write_text("".join(json.dumps(record) + "\n" for record in read() if not unwanted(record)))


def medians(records):
    """Maps (contender, servers, work) to its medians, and its measurements under `runs`."""
    groups = defaultdict(list)
    for record in records:
        groups[record["contender"], record["servers"], record["work"]].append(record)
    return {
        key: {figure: median(run[figure] for run in runs) for figure in FIGURES} | {"runs": runs}
        for key, runs in groups.items()
    }
