"""Repeats a run's list requests: the kinds side by side, and the pages of each in order.

Usage: OS_CLOUD=NAME python floor_lists.py REQUESTS, a file of the sandbox's log entries. It prints the seconds.
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path

from bare import cinder, cloud, neutron, nova, octavia, start

SERVICES = {"nova": nova, "neutron": neutron, "cinder": cinder, "octavia": octavia}


def read(requests):
    for each in requests:
        root = SERVICES[each["service"]]().get_endpoint().split("/v")[0].rstrip("/")
        version = {"OpenStack-API-Version": each["microversion"]} if each["microversion"] else {}
        cloud.session.get(root + each["path"], headers=version, log=False).json()


lists = defaultdict(list)
for request in json.loads(Path(sys.argv[1]).read_text()):
    if request["service"] in SERVICES and request["method"] == "GET" and request["status"] == 200:
        lists[request["service"], request["path"].partition("?")[0]].append(request)
for service in SERVICES.values():
    service()
began = time.monotonic()
for job in [start(read, each) for each in lists.values()]:
    job()
print(time.monotonic() - began)
