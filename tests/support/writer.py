"""A client that writes ConfigMaps through the API's endpoint without a pause, and remembers what was acknowledged."""

import base64
import itertools
import threading
import time
import uuid
from pathlib import Path

import requests
import yaml

from support.scratch import scratch_folder

PATH = "/api/v1/namespaces/default/configmaps"
TIMEOUT = 2  # after which it tries a new connection


class Writer:
    def __init__(self, kubeconfig, server):
        self.server, self.label, self.acknowledged, self.times = server, uuid.uuid4().hex[:8], [], []
        self.kubeconfig = Path(kubeconfig)
        self.log_in()
        self.done, self.thread = threading.Event(), threading.Thread(target=self.write, daemon=True)

    def log_in(self):
        """As kubectl would, it follows a kubeconfig that a rotation writes anew."""
        self.text = self.kubeconfig.read_text()
        held, folder = yaml.safe_load(self.text), scratch_folder()
        for key, text in (held["clusters"][0]["cluster"] | held["users"][0]["user"]).items():
            if key.endswith("-data"):
                (folder / key).write_bytes(base64.b64decode(text))
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.verify = str(folder / "certificate-authority-data")
        self.session.cert = (str(folder / "client-certificate-data"), str(folder / "client-key-data"))

    def __enter__(self):
        self.times.append(time.monotonic())
        self.thread.start()
        return self

    def __exit__(self, *error):
        self.done.set()
        self.thread.join()
        self.times.append(time.monotonic())

    def write(self):
        for number in itertools.takewhile(lambda _: not self.done.wait(0.2), itertools.count()):
            if self.kubeconfig.read_text() != self.text:
                self.log_in()
            name = f"w-{self.label}-{number}"
            body = {"metadata": {"name": name, "labels": {"writer": self.label}}}
            try:
                self.session.post(self.server + PATH, json=body, timeout=TIMEOUT).raise_for_status()
            except requests.RequestException:
                continue
            self.acknowledged.append(name)
            self.times.append(time.monotonic())

    @property
    def longest_gap(self):
        return max(after - before for before, after in itertools.pairwise(self.times))
