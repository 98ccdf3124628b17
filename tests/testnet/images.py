"""A root file system for containers, from this machine's own files, since none can be pulled."""

import io
import re
import shutil
import subprocess
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from .process import PATH, PROXY, ROOT, WORKLOAD

TRUST_STORE = "/etc/ssl/certs/ca-certificates.crt"

_FOLDERS = {"/tmp": 0o1777, "/run": 0o755, "/var/log": 0o755, "/root": 0o700, "/home": 0o755}


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def _with_libraries(program: str) -> list[str]:
    path = shutil.which(program, path=PATH.partition(":")[2])
    assert path, f"{program} is not installed"
    return [path, *re.findall(r"(/\S+) \(0x", _output("ldd", path))]


def _accounts() -> dict[str, str]:
    users = ROOT, PROXY, WORKLOAD
    homes = {ROOT: "/root", PROXY: "/", WORKLOAD: f"/home/{WORKLOAD.name}"}
    return {
        "/etc/passwd": "".join(f"{u.name}:x:{u.uid}:{u.uid}::{homes[u]}:/bin/sh\n" for u in users),
        "/etc/group": "".join(f"{user.name}:x:{user.uid}:\n" for user in users),
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


def write_root(archive: Path, programs: Iterable[str], files: Mapping[str, str | Path]) -> None:
    """Writes a tar file of BusyBox, the test users, `programs` with their libraries, and `files`.

    A file is given by its text, or by a path to copy. Text that begins with #! is executable.
    """
    copies = {"/bin/busybox": Path("/bin/busybox")}
    copies |= {path: Path(path) for program in programs for path in _with_libraries(program)}
    contents = {**copies, **_accounts(), **files}
    applets = set(_output("/bin/busybox", "--list").split()) - {Path(p).name for p in contents}

    with tarfile.open(archive, "w") as tar:

        def add(path: str, data: bytes = b"", **fields: object) -> None:
            entry = tarfile.TarInfo(path.lstrip("/"))
            for name, value in {"size": len(data), **fields}.items():
                setattr(entry, name, value)
            tar.addfile(entry, io.BytesIO(data))

        parents = {str(parent) for path in (*contents, *_FOLDERS) for parent in Path(path).parents}
        for folder in sorted({*parents, *_FOLDERS} - {"/"}):
            add(folder, type=tarfile.DIRTYPE, mode=_FOLDERS.get(folder, 0o755))
        add(f"/home/{WORKLOAD.name}", type=tarfile.DIRTYPE, mode=0o755, uid=WORKLOAD.uid)
        for applet in sorted(applets):
            add(f"/bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox", mode=0o777)
        for path, content in contents.items():
            if isinstance(content, Path):
                add(path, content.read_bytes(), mode=content.stat().st_mode & 0o755)
            else:
                add(path, content.encode(), mode=0o755 if content.startswith("#!") else 0o644)
