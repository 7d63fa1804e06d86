"""Pretend computers: each has its own network, host name and accounts, and shares the tester's files.

The namespaces have no names. Each lives as long as a process that waits on a pipe from the tests, so
nothing is left even if the tests are killed. None has a link to the tester's own network.
"""

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
UNPACKED = Path(__file__).resolve().parents[2] / ".work/sshd"
SSHD = shutil.which("sshd", path=f"{PATH}:{UNPACKED}/usr/sbin")
_NEW = ("--net", "--mount", "--uts")
_OWN_PROCESSES = ("--pid", "--fork", "--kill-child", "--mount-proc")
_CLONE_NEWNET = 0x40000000


def missing_programs():
    names = ("ssh", "ssh-keygen", "ip", "nsenter")
    return [name for name in names if not shutil.which(name, path=PATH)] + ([] if SSHD else ["sshd"])


def why_not():
    """The reason that this tester cannot make namespaces, if there is one."""
    if not shutil.which("unshare", path=PATH):
        return "there is no unshare program"
    probe = "mount -n -t tmpfs none /run && echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet"
    if shutil.which("ip", path=PATH):
        probe += " && ip link add name one type veth peer name two"
    command = ["unshare", *_NEW, *_OWN_PROCESSES, "sh", "-c", probe]
    tried = subprocess.run(command, env={"PATH": PATH}, capture_output=True, text=True)
    return (tried.stderr.strip() or "unshare failed") if tried.returncode else None


def make_key(path):
    for old in (path, Path(f"{path}.pub")):
        old.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


def _hold(*command, script):
    """Runs the script as the first process of a new process namespace, which ends when its input does."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen(
        [*command, *_OWN_PROCESSES, "sh", "-ec", f"{script}\necho ready\nexec cat"], env={"PATH": PATH}, **pipes
    )
    assert process.stdout.readline() == b"ready\n", f"failed in a new namespace: {script}"
    return process


class Computer(contextlib.AbstractContextManager):
    def __init__(self, directory, name, user):
        """`user` is the only account that can log in. It has root's id, so that it can run the tester's Python."""
        self.name, self.home, self._sshd = name, directory / name, None
        (self.home / ".ssh").mkdir(parents=True, mode=0o700)
        (self.home / "passwd").write_text(f"{user}:*:0:0::{self.home}:/bin/sh\nsshd:*:999:999::/run/sshd:/bin/false\n")
        script = f"""
            mount -n --bind {self.home}/passwd /etc/passwd
            mount -n -t tmpfs -o mode=755 none /run
            mkdir -m 755 /run/sshd
            hostname {name}
            ip link set lo up
            # The sandbox's floating IPs are in 127.77.0.0/16, and must travel over a wire here.
            ip address del 127.0.0.1/8 dev lo
            ip address add 127.0.0.1/32 dev lo
            echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet
            echo 0 >/proc/sys/net/ipv4/ip_forward
        """
        self._holder = _hold("unshare", *_NEW, script=script)
        self._enter = ("nsenter", f"--target={self._holder.pid}", *_NEW)

    def __exit__(self, *error):
        self.stop_sshd()
        self._holder.communicate(timeout=30)

    def run(self, *command, env=None):
        """Whatever the command leaves running ends with the computer."""
        processes = f"--pid=/proc/{self._holder.pid}/ns/pid_for_children"
        return subprocess.run(
            [*self._enter, processes, "env", f"--chdir={self.home}", *command],
            env={"PATH": PATH, "HOME": str(self.home), "LC_ALL": "C.UTF-8", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )

    def wire(self, address, other, other_address):
        """A cable between two computers, with a route each way to the one address at its other end."""
        ends = ["name", other.name, "type", "veth", "peer", "name", self.name, "netns", str(other._holder.pid)]
        network = f"--net=/proc/{self._holder.pid}/ns/net"
        subprocess.run(["nsenter", network, "ip", "link", "add", *ends], env={"PATH": PATH}, check=True)
        for computer, own, link, peer in (
            (self, address, other.name, other_address),
            (other, other_address, self.name, address),
        ):
            script = f"""
                ip address add {own}/32 dev {link}
                ip link set dev {link} up
                ip route add {peer}/32 dev {link} src {own}
            """
            done = computer.run("sh", "-ec", script)
            assert done.returncode == 0, done.stdout

    def boot(self, public_key):
        """Starts sshd with a new host key, and ends the connections to the one before."""
        self.stop_sshd()
        self.host_key = make_key(self.home / "host_key").split()[1]
        (self.home / ".ssh/authorized_keys").write_text(public_key)
        listening = self.home / "sshd.pid"
        listening.unlink(missing_ok=True)
        settings = {
            "HostKey": self.home / "host_key",
            "PidFile": listening,
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "Subsystem": "sftp internal-sftp",
        }
        # OpenSSH 9.8 and later come in several programs.
        for option, program in (("SshdSessionPath", "sshd-session"), ("SshdAuthPath", "sshd-auth")):
            if SSHD.startswith(str(UNPACKED)) and (path := UNPACKED / "usr/lib/openssh" / program).exists():
                settings[option] = path
        (self.home / "sshd_config").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
        log = self.home / "sshd.log"
        self._sshd = _hold(*self._enter, "unshare", script=f"{SSHD} -f {self.home}/sshd_config -E {log}")
        deadline = time.monotonic() + 30
        while not listening.exists():
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)

    def stop_sshd(self):
        if self._sshd:
            self._sshd.communicate(timeout=30)
            self._sshd = None

    @contextlib.contextmanager
    def reaching(self, port):
        """Lets this computer reach one loopback port of the tester's, under the same number."""

        def listen():
            with Path(f"/proc/{self._holder.pid}/ns/net").open() as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), "setns")
            return socket.create_server(("127.0.0.1", port))

        with ThreadPoolExecutor(1) as moved:  # setns moves only the calling thread, which then ends
            listener = moved.submit(listen).result()
        with listener:
            threading.Thread(target=_relay, args=(listener, port), daemon=True).start()
            try:
                yield
            finally:
                listener.shutdown(socket.SHUT_RDWR)


def _relay(listener, port):
    with contextlib.suppress(OSError):  # the listener was shut
        while True:
            threading.Thread(target=_join, args=(listener.accept()[0], port), daemon=True).start()


def _join(inside, port):
    with inside, socket.create_connection(("127.0.0.1", port)) as outside:
        back = threading.Thread(target=_copy, args=(outside, inside), daemon=True)
        back.start()
        _copy(inside, outside)
        back.join()


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
