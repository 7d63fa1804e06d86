"""Shows where one measurement's time went: its requests by pattern, and its Ansible tasks."""

import json
import re
from collections import defaultdict
from itertools import pairwise
from urllib.parse import parse_qs

from .layout import RUNS
from .markdown import table

ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
BANNER = re.compile(r"^ *([\d.]+) (?:TASK \[(.*)\]|PLAY RECAP) \*+$", re.MULTILINE)
TELLING = ("status",)  # filters whose value says what a poll is for


def render(record):
    directory, work = RUNS / record["run"], record["work"]
    requests = json.loads((directory / f"{work}.requests.json").read_text())
    title = f"## {record['contender']} {work}, {record['servers']} servers: {record['wall']:.1f} s, in {directory}"
    parts = [title, by_pattern(requests, record["started"])]
    if banners := BANNER.findall((directory / f"{work}.log").read_text()):
        parts.append(by_task(banners, requests, record))
    return "\n\n".join(parts)


def pattern(path):
    path, _, query = path.partition("?")
    filters = parse_qs(query, keep_blank_values=True)
    keys = [f"{key}={values[0]}" if key in TELLING else key for key, values in sorted(filters.items())]
    return ID.sub("{id}", path) + ("?" + "&".join(keys) if keys else "")


def by_pattern(requests, started):
    groups = defaultdict(list)
    for request in requests:
        groups[request["service"], request["method"], f"`{pattern(request['path'])}`"].append(request)
    rows = []
    for key, sent in sorted(groups.items(), key=lambda item: -sum(each["seconds"] for each in item[1])):
        first, last = min(each["time"] for each in sent), max(each["time"] + each["seconds"] for each in sent)
        seconds = (sum(each["seconds"] for each in sent), first - started, last - started)
        rows.append((*key, len(sent), *(f"{value:.2f}" for value in seconds)))
    return table(("Service", "Method", "Path", "Requests", "Summed seconds", "From", "To"), "lllrrrr", rows)


def by_task(banners, requests, record):
    """A task lasts until the next banner, which is exact under the linear strategy and rough under `free`."""
    marks = [(0, "(start-up)"), *((float(at), name or "(exit)") for at, name in banners)]
    marks.append((max(record["wall"], marks[-1][0]), None))
    times = [request["time"] - record["started"] for request in requests]
    rows = [
        (name, f"{start:.2f}", f"{end - start:.2f}", sum(start <= at < end for at in times))
        for (start, name), (end, _) in pairwise(marks)
    ]
    return table(("Task", "From", "Seconds", "Requests"), "lrrr", rows)
