"""containers.py VERSION: makes the images that kubeadm expects from packaged programs.

It runs in a guest's root, and leaves them in a containerd store and in the registry's data.
"""

import hashlib
import io
import json
import socket
import subprocess
import sys
import tarfile
import time
from pathlib import Path

VERSION = sys.argv[1]
BUILD = Path("/mnt")
SCRATCH = BUILD / "scratch"
KUBE = SCRATCH / VERSION / "bin"
ETCD_TAG = "3.5.16-0"  # kubeadm picks etcd's flags by the tag, so it must be the true one
BUSYBOX = {"/bin/busybox": BUILD / "tools/bin/busybox"}
# CoreDNS 1.8.4 does not know the `disable` lines in kubeadm's Corefile.
COREDNS = '/bin/busybox grep -v "^ *disable " "$1" >/dev/shm/Corefile; exec /coredns -conf /dev/shm/Corefile'


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def with_libraries(files: dict[str, Path], like: str = "/bin/true") -> dict[str, Path]:
    """conda-forge's static programs still need the loader."""
    return files | {word: Path(word) for word in output("ldd", like).split() if word.startswith("/lib")}


def contents(name: str, tag: str) -> tuple[dict[str, Path], list[str] | None]:
    """An image's files, and its entry point."""
    match name:
        case "pause":
            return {"/pause": SCRATCH / "pause"}, ["/pause"]
        case "busybox":
            return BUSYBOX, ["/bin/busybox", "sleep", "inf"]
        case "coredns":
            files = with_libraries(BUSYBOX | {"/coredns": SCRATCH / "coredns/bin/coredns"})
            return files, ["/bin/busybox", "sh", "-c", COREDNS]
        case "etcd":
            folder = SCRATCH / ("etcd" if tag == ETCD_TAG else "newer") / "usr/bin"
            programs = {f"/usr/local/bin/{each}": folder / each for each in ("etcd", "etcdctl", "etcdutl")}
            return with_libraries(programs), None
        case "kube-proxy":
            files = {"/usr/local/bin/kube-proxy": KUBE / name, "/usr/sbin/nft": Path("/usr/sbin/nft")}
            # Without it nft lists `6` for `tcp`, and each full sync of kube-proxy deletes the entries that stand.
            files["/etc/protocols"] = Path("/etc/protocols")
            return with_libraries(files, like="/usr/sbin/nft"), None
    return with_libraries({f"/usr/local/bin/{name}": KUBE / name}), None


def add(archive: tarfile.TarFile, name: str, data: bytes, mode: int = 0o644) -> None:
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(data), mode
    archive.addfile(info, io.BytesIO(data))


def write_image(path: Path, name: str, tags: list[str]) -> None:
    """In the format of `docker save`."""
    files, entry_point = contents(name, tags[0].rpartition(":")[2])
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for inside, source in files.items():
            add(archive, inside.lstrip("/"), source.read_bytes(), 0o755)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/bin"], "Entrypoint": entry_point},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getbuffer()).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]
    with tarfile.open(path, "w") as archive:
        add(archive, "layer.tar", layer.getvalue())
        add(archive, "config.json", json.dumps(config).encode())
        add(archive, "manifest.json", json.dumps(manifest).encode())


def start_registry() -> None:
    storage = {"filesystem": {"rootdirectory": str(BUILD / "registry/data")}}
    Path("/tmp/registry.yml").write_text(json.dumps({"version": 0.1, "storage": storage, "http": {"addr": ":5000"}}))
    subprocess.Popen([BUILD / "tools/usr/bin/docker-registry", "serve", "/tmp/registry.yml"])
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", 5000)) == 0:
                return
        time.sleep(0.1)


def push_newer_etcd() -> None:
    """Only the registry has it. Its own namespace keeps it from the guests' stores."""
    tag = output(SCRATCH / "newer/usr/bin/etcd", "--version").split()[2] + "-0"
    if not (BUILD / "registry/data/docker/registry/v2/repositories/etcd/_manifests/tags" / tag).exists():
        ctr, name = ["ctr", "--namespace", "newer", "images"], f"127.0.0.1:5000/etcd:{tag}"
        write_image(SCRATCH / "image.tar", "etcd", [name])
        output(*ctr, "import", "--no-unpack", SCRATCH / "image.tar")
        output(*ctr, "push", "--plain-http", name)
        output(*ctr, "remove", "--sync", name)


def main() -> None:
    store = BUILD / "stores" / f"kube-{VERSION.rpartition('.')[0]}"
    containerd = subprocess.Popen(["containerd", "--root", store, "--config", "/dev/null"])
    start_registry()
    ctr = ["ctr", "--namespace", "k8s.io", "images"]
    expected = output(KUBE / "kubeadm", "config", "images", "list", "--kubernetes-version", VERSION).split()
    for upstream in {*expected, "registry.k8s.io/pause:3.10", "docker.io/library/busybox:latest"}:
        repository, tag = upstream.split(":")
        name = repository.rpartition("/")[2]
        tag = ETCD_TAG if name == "etcd" else tag
        write_image(SCRATCH / "image.tar", name, [f"{repository}:{tag}", f"registry.lab.test/{name}:{tag}"])
        output(*ctr, "import", SCRATCH / "image.tar")
        output(*ctr, "push", "--plain-http", f"127.0.0.1:5000/{name}:{tag}", f"{repository}:{tag}")
    push_newer_etcd()
    containerd.terminate()
    containerd.wait()


main()
