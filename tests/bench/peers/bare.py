"""What the floors share: jobs that start at once, and requests with no checks or retries."""

import time
from concurrent.futures import ThreadPoolExecutor

import openstack

cloud = openstack.connect()
cloud.authorize()
pool = ThreadPoolExecutor(200)
jobs = []


def start(work, *args):
    jobs.append(pool.submit(work, *args))
    return jobs[-1].result


def call(service, method, path, body=None):
    reply = service().request(path, method, json=body, microversion="2.79" if service is nova else None)
    openstack.exceptions.raise_from_response(reply)
    return reply.json()


def post(service, path, kind, **body):
    return call(service, "POST", path, {kind: body})[kind]


def find(service, path, kind, name):
    return next(item["id"] for item in call(service, "GET", path)[kind] if item["name"] == name)


def wait(statuses, goal):
    while (seen := set(statuses())) != {goal}:
        if seen & {"ERROR", "error"}:
            raise RuntimeError(f"wanted {goal}, found {seen}")
        time.sleep(0.5)


neutron, nova, cinder, glance, octavia = (
    start(getattr, cloud, name) for name in ("network", "compute", "block_storage", "image", "load_balancer")
)
