"""The cgroup that holds every process of a network, and its removal."""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path

from .process import fork
from .waiting import wait_for

PREFIX = "weir-test-"


def own_cgroup() -> Path:
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    root = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    if root is None:
        raise RuntimeError("the test network needs a mounted cgroup2")
    return Path(root + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())


def processes(cgroup: Path) -> list[int]:
    """Those in the cgroup and under it."""
    found: list[int] = []
    for folder, _, _ in os.walk(cgroup):
        with contextlib.suppress(OSError):  # It was removed meanwhile.
            found += map(int, Path(folder, "cgroup.procs").read_text().split())
    return sorted(found)


def kill(cgroup: Path) -> None:
    (cgroup / "cgroup.kill").write_text("1")


def remove(cgroup: Path) -> None:
    kill(cgroup)
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), f"{cgroup} to empty")
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


def _lock(folder: Path, flags: int = 0) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_abandoned(parent: Path) -> None:
    for cgroup in parent.glob(PREFIX + "*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, _lock(cgroup, fcntl.LOCK_NB))
            remove(cgroup)


class TemporaryCgroup:
    """A child of this process's cgroup that does not outlive the process.

    A janitor in a session of its own removes it once a pipe closes. The janitor also holds a lock
    on it, so if that is killed too, the next run can tell that the cgroup was abandoned.
    """

    def __init__(self) -> None:
        parent = own_cgroup()
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, _lock(parent))
            _remove_abandoned(parent)
            self.path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
            self.path.chmod(0o755)
            lock = _lock(self.path)
            stack.callback(os.close, lock)
            closed, self._alive = os.pipe()
            stack.callback(os.close, closed)
            self._janitor = fork(lambda: self._remove_after(closed), keep=(closed, lock))

    def _remove_after(self, closed: int) -> None:
        os.read(closed, 1)
        remove(self.path)

    def close(self) -> None:
        os.close(self._alive)
        os.waitpid(self._janitor, 0)
