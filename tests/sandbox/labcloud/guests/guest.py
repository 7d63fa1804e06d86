"""One guest: a runc container that boots systemd."""

import json
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import container, disks
from .places import ROOT_ID, RUN
from .programs import run

RUNC = ("runc", "--root", str(RUN / "runc"))
POWER_BUTTON = signal.SIGRTMIN + 4  # systemd's


def put_first(cgroups: dict[str, str]) -> None:
    """etcd elects a new leader if it waits a second, so the lab's guests get the CPU before other tests do."""
    for controller, setting, weight in (("cpu", "cpu.shares", 20480), ("", "cpu.weight", 2000)):
        if controller in cgroups and (file := Path(cgroups[controller]).parent / setting).exists():
            file.write_text(str(weight))


class Guest:
    def __init__(
        self,
        id_: str,
        image: str,
        root_volume: str | None,
        ports: list[str],
        plug: Callable[[], None],
        flavor: tuple[int, int],
    ) -> None:
        self.id, self.image, self.ports, self.plug = id_, image, ports, plug
        self.home = disks.DISKS / "servers" / id_
        self.disk = disks.volume(root_volume) if root_volume else self.home / "disk"
        self.pid: int | None = None
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._volumes = disks.guest_folder(self.home / "volumes")
        run("mount", "--bind", "--make-shared", self._volumes, self._volumes)
        self._hardware = disks.write_files(self.home / "hardware", container.hardware(*flavor))
        self._log = self.home / "console.log"
        master, self._console = os.openpty()
        os.fchown(self._console, ROOT_ID, ROOT_ID)
        with self._log.open("ab") as log:
            self._recorder = subprocess.Popen(["cat"], stdin=master, stdout=log)
        os.close(master)

    def write_config_drive(self, files: dict[str, bytes]) -> None:
        disks.write_files(self.home / "drive", files)

    def interface_for(self, port_id: str) -> str:
        if port_id not in self.ports:  # attached since the boot
            self.ports.append(port_id)
        return f"eth{self.ports.index(port_id)}"

    def console_log(self) -> bytes:
        return self._log.read_bytes()

    def attach(self, device: str, volume_id: str) -> None:
        run("mount", "--bind", disks.volume(volume_id), disks.guest_folder(self._volumes / device))

    def detach(self, device: str) -> None:
        run("umount", "--lazy", self._volumes / device)
        (self._volumes / device).rmdir()

    def start(self) -> None:
        with self._lock:
            if self.pid:
                return
            binds = disks.mount_root(self.disk, self.image, self.home / "rootfs") | {
                "/var/lib/cloud/seed/config_drive": self.home / "drive",
                "/volumes": self._volumes,
                "/proc/meminfo": self._hardware / "meminfo",
                "/sys/devices/system": self._hardware / "system",
                "/dev/console": Path(os.ttyname(self._console)),
                "/dev/kmsg": Path("/dev/null"),  # the kubelet needs one
            }
            (self.home / "config.json").write_text(json.dumps(container.specification(self.id, binds)))
            with self._log.open("ab") as log:  # not a pipe: the guest inherits it
                # All guests run as one user, whom the kernel allows only 200 keys.
                create = [*RUNC, "create", "--no-new-keyring", "--bundle", self.home, self.id]
                made = subprocess.run(create, stdout=log, stderr=log)
            if made.returncode:
                run("umount", self.home / "rootfs")
                raise RuntimeError(f"runc could not create the guest: {self._log.read_text()[-500:]}")
            state = json.loads((RUN / "runc" / self.id / "state.json").read_text())
            self.pid = state["init_process_pid"]
            self._ended.clear()
            threading.Thread(target=self._watch, args=(self.pid,), daemon=True).start()
            run("chown", "-R", f"{ROOT_ID}:{ROOT_ID}", *state["cgroup_paths"].values())
            put_first(state["cgroup_paths"])
            self.plug()
            run(*RUNC, "start", self.id)

    def stop(self, patience: float = 0) -> None:
        with self._lock:
            if not self.pid:
                return
            for blow, seconds in ((POWER_BUTTON, patience), (signal.SIGKILL, 60)):
                if not self._ended.is_set():
                    with suppress(ProcessLookupError):
                        os.kill(self.pid, blow)
                    self._ended.wait(seconds)
            self.pid = None
            run(*RUNC, "delete", "--force", self.id)
            run("umount", "--lazy", self.home / "rootfs")

    def destroy(self) -> None:
        with self._lock:
            self.stop()
            for device in list(self._volumes.iterdir()):
                self.detach(device.name)
            run("umount", self._volumes)
            self._recorder.kill()
            self._recorder.wait()
            os.close(self._console)
            shutil.rmtree(self.home)

    def _watch(self, pid: int) -> None:
        _, status = os.waitpid(pid, 0)  # the agent is process 1, so runc's orphan is its child
        self._ended.set()
        with self._lock:
            if self.pid == pid:
                self.stop()
                if os.waitstatus_to_exitcode(status) == -signal.SIGHUP:  # the kernel's word for a reboot
                    self.start()
