"""A guest that is a virtual machine: QEMU under software emulation, in a network namespace of its own."""

import json
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import disks
from .programs import run

IMAGE = disks.BUILT / "vm"
VOLUME_SIZE = "4G"
DETACH_SECONDS = 60
# The bridge plugs a veth named eth0 into the namespace. The port's MAC address has to move on to the machine.
WIRE = """
read -r _
mac=$(ip -brief link show eth0 | awk '{print $3}')
mtu=$(ip -oneline link show eth0 | awk '{print $5}')
sysctl -q net.ipv6.conf.all.disable_ipv6=1 net.ipv6.conf.default.disable_ipv6=1
ip link set eth0 address 02:00:00:00:00:01 up
ip tuntap add tap0 mode tap
ip link add br0 up type bridge mcast_snooping 0
ip link set eth0 master br0
ip link set tap0 mtu "$mtu" master br0 up
exec "$@" -netdev tap,id=net,ifname=tap0,script=no,downscript=no -device "virtio-net-pci,netdev=net,mac=$mac,addr=2"
"""


class VirtualMachine:
    """It has one port, and boots from its image."""

    def __init__(self, id_: str, ports: list[str], plug: Callable[[], None]) -> None:
        if not (IMAGE / "recipe").exists():
            raise RuntimeError("the virtual machine's image is not built; run `lab vm`")
        self.ports, self.plug = ports, plug
        self.home = disks.guest_folder(disks.DISKS / "servers" / id_)
        self._process: subprocess.Popen[bytes] | None = None
        self._volumes: dict[str, str] = {}  # their ids, by device
        (self.home / "console.log").touch()
        run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", IMAGE / "disk.raw", self.home / "disk")

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.poll() is None else None

    def write_config_drive(self, files: dict[str, bytes]) -> None:
        drive = disks.write_files(self.home / "drive", files)
        run("genisoimage", "-quiet", "-J", "-r", "-V", "config-2", "-o", self.home / "drive.iso", drive)

    def interface_for(self, port_id: str) -> str:
        return f"eth{self.ports.index(port_id)}"

    def console_log(self) -> bytes:
        return (self.home / "console.log").read_bytes()

    def attach(self, device: str, volume_id: str) -> None:
        if not _file_of(volume_id).exists():
            run("qemu-img", "create", "-f", "raw", _file_of(volume_id), VOLUME_SIZE)
        self._volumes[device] = volume_id
        if self.pid:
            backend, frontend = _disk(device, volume_id)
            self._ask("blockdev-add", backend)
            self._ask("device_add", frontend)

    def detach(self, device: str) -> None:
        if self.pid:
            self._ask("device_del", {"id": device}, until="DEVICE_DELETED")
            self._ask("blockdev-del", {"node-name": f"{device}-file"})
        del self._volumes[device]

    def start(self) -> None:
        if self.pid:
            return
        process = subprocess.Popen(["unshare", "--net", "sh", "-ec", WIRE, "-", *self._qemu()], stdin=subprocess.PIPE)
        while Path(f"/proc/{process.pid}/ns/net").samefile("/proc/self/ns/net"):
            time.sleep(0.01)
        self._process = process
        self.plug()
        assert process.stdin
        with process.stdin as go_ahead:
            go_ahead.write(b"\n")

    def stop(self, patience: float = 0) -> None:
        if not (self._process and self.pid):
            return
        with suppress(subprocess.TimeoutExpired, OSError):
            if patience:
                self._ask("system_powerdown", {})
                self._process.wait(patience)
        self._process.kill()
        self._process.wait()

    def destroy(self) -> None:
        self.stop()
        shutil.rmtree(self.home)

    def _qemu(self) -> list[str]:
        qemu = ["qemu-system-x86_64", "-accel", "tcg,thread=multi", "-cpu", "Nehalem", "-smp", "2", "-m", "3072"]
        qemu += ["-nodefaults", "-display", "none", "-device", "virtio-rng-pci,addr=3"]
        qemu += ["-smbios", "type=1,product=OpenStack Nova", "-qmp", f"unix:{self.home}/qmp,server,wait=off"]
        qemu += ["-chardev", f"file,id=log,path={self.home}/console.log,append=on", "-serial", "chardev:log"]
        qemu += ["-kernel", f"{IMAGE}/kernel", "-initrd", f"{IMAGE}/initrd"]
        qemu += ["-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off"]
        # The kernel names disks in the order of their slots, so the config drive has the last.
        for name, kind, slot in (("disk", "qcow2,cache=unsafe", "4"), ("drive.iso", "raw,readonly=on", "1f")):
            qemu += ["-drive", f"file={self.home / name},if=none,id=slot{slot},format={kind}"]
            qemu += ["-device", f"virtio-blk-pci,drive=slot{slot},addr={slot}"]
        for device, volume_id in self._volumes.items():
            backend, frontend = _disk(device, volume_id)
            qemu += ["-blockdev", json.dumps(backend), "-device", json.dumps(frontend)]
        return qemu

    def _ask(self, command: str, arguments: dict[str, Any], until: str | None = None) -> None:
        """Through QEMU's machine protocol. `until` is an event to wait for."""
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(DETACH_SECONDS)
            monitor.connect(str(self.home / "qmp"))
            requests = ({"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments, "id": 1})
            monitor.sendall("".join(map(json.dumps, requests)).encode())
            for answer in map(json.loads, monitor.makefile()):
                if "error" in answer:
                    raise RuntimeError(f"QEMU refused {command}: {answer['error']['desc']}")
                if until is None and "id" in answer:
                    return
                if answer.get("event", "") == until and "device" in answer["data"]:
                    return


def _file_of(volume_id: str) -> Path:
    return disks.volume(volume_id) / "disk"


def _disk(device: str, volume_id: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """QEMU's two halves of it. As with Nova, the serial number starts the volume's id."""
    node, slot = f"{device}-file", 4 + ord(device[-1]) - ord("a")
    backend = {"driver": "file", "node-name": node, "filename": str(_file_of(volume_id)), "cache": {"no-flush": True}}
    return backend, {
        "driver": "virtio-blk-pci",
        "id": device,
        "drive": node,
        "serial": volume_id[:20],
        "addr": f"{slot:x}",
    }
