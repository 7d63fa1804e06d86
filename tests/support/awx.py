"""AWX cannot run here, so jobs go through ansible-runner, laid out as AWX lays them out."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import yaml
from jinja2.sandbox import ImmutableSandboxedEnvironment

from support.driver import KEY, ROOT

BIN = Path(sys.executable).parent


def load(path):
    return yaml.safe_load((ROOT / path).read_text().replace("!unsafe ", ""))


TEMPLATES = {each["name"]: each for each in load("awx/job_templates.yml")["capo_awx_job_templates"]}
APPLICATION_CREDENTIAL, KUBECONFIG, BACKUP_KEY = load("awx/credential_types.yml")["capo_awx_credential_types"]


def run(home, tool, *arguments, **variables):
    """With no variable of Ansible or OpenStack but those given, and so with no collection installed."""
    environment = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "HOME": str(home), "LANG": "C.UTF-8"} | variables
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run([BIN / tool, *arguments], cwd=home, env=environment, text=True, timeout=600, **streams)


class Awx:
    """The private data directory of a job, and the steps by which AWX fills it."""

    def __init__(self, directory):
        self.directory = directory
        self.environment, self.credential_vars, self.jobs, self.flags = {}, {}, 0, ""
        for name in ("awx", "meta", "playbooks", "plugins", "roles"):
            shutil.copytree(ROOT / name, directory / "project" / name, symlinks=True)
        for name in ("env", "inventory"):
            (directory / name).mkdir()
        definition = load("awx/definition.yml") | {"capo_cluster_ssh_public_key": KEY}
        self.inventory({"all": {"hosts": ["localhost"], "vars": definition}, "_meta": {"hostvars": {}}})

    def inventory(self, content):
        script = self.directory / "inventory/hosts"
        script.write_text(f"#!{sys.executable}\nprint({json.dumps(content)!r})\n")
        script.chmod(0o700)

    def openstack_credential(self, project):
        auth = {key: project.auth[key] for key in ("auth_url", "username", "password", "project_name")}
        cloud = {"auth": auth | {"domain_name": "Default"}, "verify": True}
        path = self.directory / "env/openstack"
        path.write_text(yaml.safe_dump({"clouds": {"devstack": cloud}}))
        self.environment["OS_CLIENT_CONFIG_FILE"] = str(path)

    def machine_credential(self, user, key):
        """The key reaches the job only through an agent."""
        shutil.copy(key, self.directory / "env/ssh_key")
        self.flags = f"-u {user} "

    def custom_credential(self, kind, **inputs):
        assert set(kind["inputs"]["required"]) <= set(inputs) <= {field["id"] for field in kind["inputs"]["fields"]}
        path = self.directory / "env" / kind["name"].split()[0]

        def render(text):
            tower = SimpleNamespace(filename=str(path))
            return ImmutableSandboxedEnvironment().from_string(text).render(tower=tower, **inputs)

        path.write_text(render(kind["injectors"]["file"]["template"]))
        for section, target in (("env", self.environment), ("extra_vars", self.credential_vars)):
            target.update({name: render(text) for name, text in kind["injectors"].get(section, {}).items()})

    def sync(self, source):
        """An inventory source from the project, with the command that AWX runs for one."""
        path = self.directory / "project" / source
        flags = ("--list", "--export", "-i", path, "--playbook-dir", path.parent, "--output", "listed.json")
        done = run(
            self.directory, "ansible-inventory", *flags, ANSIBLE_INVENTORY_UNPARSED_FAILED="1", **self.environment
        )
        assert done.returncode == 0, done.stdout
        return json.loads((self.directory / "listed.json").read_text())

    def launch(self, name, fails=False, **answers):
        """Answers the template's survey. Returns the job's `output`, `artifacts` and raw `events`."""
        survey = {question["variable"]: question for question in TEMPLATES[name]["survey"]}
        answers = {variable: each["default"] for variable, each in survey.items() if "default" in each} | answers
        assert {variable for variable, each in survey.items() if each["required"]} <= set(answers) <= set(survey)
        lines = [f"{key}: !unsafe {json.dumps(text)}\n" for key, text in (answers | self.credential_vars).items()]
        extra_vars = self.directory / "env/answers"
        extra_vars.write_text("".join(lines) or "{}")
        self.jobs += 1
        job = (
            "--playbook",
            TEMPLATES[name]["playbook"],
            "--ident",
            str(self.jobs),
            f"--cmdline={self.flags}-e @{extra_vars}",
        )
        done = run(self.directory, "ansible-runner", "run", ".", *job, **self.environment)
        assert bool(done.returncode) == fails, done.stdout
        assert "DEPRECATION" not in done.stdout, done.stdout
        events = [path.read_text() for path in self.directory.glob(f"artifacts/{self.jobs}/job_events/*.json")]
        (stats,) = (each["event_data"] for each in map(json.loads, events) if each["event"] == "playbook_on_stats")
        return SimpleNamespace(output=done.stdout, artifacts=stats["artifact_data"], events="".join(events))
