"""Users, and running programs as them."""

import contextlib
import gc
import os
import select
import shlex
import signal
import subprocess
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import linux
from .paths import PROGRAMS
from .waiting import PATIENCE

Argument = str | Path | int
Process = subprocess.Popen[Any]

PATH = f"{PROGRAMS}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    capabilities: frozenset[str] | None = None  # None is all that the uid gives.

    def with_only(self, *capabilities: str) -> "User":
        """For example ROOT.with_only("BPF", "NET_ADMIN")."""
        return replace(self, capabilities=frozenset(capabilities))

    def become(self) -> None:
        os.setgroups([])
        os.setresgid(self.uid, self.uid, self.uid)
        if self.capabilities is not None:
            linux.keep_only_capabilities(self.capabilities)
        os.setresuid(self.uid, self.uid, self.uid)


ROOT = User("root", 0)
# The least that `weir start` promises to need.
LOCKER = ROOT.with_only("BPF", "NET_ADMIN", "SETUID", "SETGID")
PROXY = User("proxy", 13)
WORKLOAD = User("dev", 4000)


@dataclass(frozen=True)
class Result:
    args: list[str]
    returncode: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def __str__(self) -> str:
        return f"`{shlex.join(self.args)}` exited with {self.returncode}\n{self.output}"


def fork(work: Callable[[], object], keep: Iterable[int] = ()) -> int:
    """Does `work` in a copy of this process, which under emulation is far cheaper than a new one.

    The copy has a session of its own, standard error, and no other descriptors than `keep`: one
    that it held by accident would keep a test's connection open.
    """
    if pid := os.fork():
        return pid
    try:
        gc.disable()  # A finalizer would close a number that now means something else.
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)
        first = 3
        for descriptor in [*sorted(keep), 2**31 - 1]:
            if first < descriptor:
                os.closerange(first, descriptor)
            first = descriptor + 1
        work()
        os._exit(0)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(1)


def has_ended(pid: int, timeout: float = 0) -> bool:
    """True of a process that is gone or a zombie, whoever its parent is."""
    try:
        descriptor = os.pidfd_open(pid)
    except ProcessLookupError:
        return True
    try:
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        return bool(poll.poll(timeout * 1000))
    finally:
        os.close(descriptor)


def run(
    spawn: Callable[..., Process],
    *command: Argument,
    check: bool = True,
    input: str | bytes = b"",
    timeout: float = PATIENCE,
    **options: Any,
) -> Result:
    """Runs a command to its end. Output goes to files, since a daemon would hold a pipe open."""
    with contextlib.ExitStack() as stack:
        stdin, stdout, stderr = (
            stack.enter_context(open(os.memfd_create(name), "a+b", buffering=0))
            for name in ("stdin", "stdout", "stderr")
        )
        stdin.write(input.encode() if isinstance(input, str) else input)
        stdin.seek(0)
        process = spawn(*command, stdin=stdin, stdout=stdout, stderr=stderr, **options)
        ended = has_ended(process.pid, timeout)
        if not ended:
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        stdout.seek(0)
        stderr.seek(0)
        texts = (file.read().decode(errors="backslashreplace") for file in (stdout, stderr))
        result = Result([str(word) for word in command], status, *texts)
    if not ended:
        raise AssertionError(f"still running after {timeout} s: {result}")
    if check and status != 0:
        raise AssertionError(str(result))
    return result


def spawn(
    command: Iterable[Argument], enter: Callable[[], None], env: dict[str, str], **options: Any
) -> Process:
    """Starts a command with a clean environment, after `enter` has run in the new process."""
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True, "umask": 0o022} | options
    return subprocess.Popen(
        [str(word) for word in command],
        env={"PATH": PATH, "LANG": "C.UTF-8"} | env,
        preexec_fn=enter,
        **options,
    )
