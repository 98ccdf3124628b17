"""The test network, set up alike for every contender, with the benchmarks' server on it."""

import functools
import os
import random
import shutil
import string
from pathlib import Path
from typing import Any

from testnet import ROOT, WEIR, Network, Sandbox, client_hello
from testnet.content import write_npm_package
from testnet.daemons import wait_until_listening
from testnet.paths import PROGRAMS

BUILT = WEIR.parent / "bench"

LOAD_HOST, LOAD_ADDRESS = "s199-v4.srv.example", "203.0.113.199"
WEB_HOST = "v4.example"
WILDCARD = "allowed.example"

FILE_MIB = 128
PACKAGES = [f"package-{number}" for number in range(30)]

# Settings of each network namespace. Reno is the one congestion control that any namespace may
# choose, and the one that weir's listeners use anyway. Without TIME_WAIT, no round runs short of
# ports because of an earlier one.
SYSCTLS = {
    "tcp_congestion_control": "reno",
    "tcp_max_tw_buckets": "0",
    "ip_local_port_range": "10000 65000",
}


def _set_sysctls() -> None:
    for name, value in SYSCTLS.items():
        Path("/proc/sys/net/ipv4", name).write_text(value)


def share_priority(pid: int) -> None:
    """Gives this process's nice value to the session that `pid` leads.

    Where Linux groups by session, a process's own value counts only within its session.
    """
    group = Path(f"/proc/{pid}/autogroup")
    if (nice := os.getpriority(os.PRIO_PROCESS, 0)) < 0 and group.exists():
        group.write_text(str(nice))


@functools.cache
def rules(count: int) -> list[str]:
    """An allowlist that weir and Squid both read: the hosts in use among seeded random names."""
    chance = random.Random(count)

    def label() -> str:
        return "".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 12)))

    names = [LOAD_HOST, WEB_HOST, f".{WILDCARD}"]
    names += [
        f"{chance.choice(('.', 'api.', 'cdn.', ''))}{label()}{number}.example"
        for number in range(count - len(names))
    ]
    chance.shuffle(names)
    return names


class Lab(Network):
    def __init__(self) -> None:
        super().__init__()
        _set_sysctls()
        for program in BUILT.iterdir():
            if program.is_file():
                shutil.copy(program, PROGRAMS)
        self.hello = self.folder() / "hello"
        self.hello.write_bytes(client_hello(LOAD_HOST))
        self.forged_hello = self.hello.with_name("forged")
        self.forged_hello.write_bytes(client_hello("unlisted.example"))
        self.key_pair = self.certificate.path.read_text() + self.certificate.key.read_text()
        server = self.spawn("serve", LOAD_ADDRESS, 443)
        wait_until_listening(server, LOAD_ADDRESS, 443)
        for daemon in server, self.web.process, self.dns.process:
            share_priority(daemon.pid)

    def sandbox(self, **options: Any) -> Sandbox:
        box = super().sandbox(**options)
        box.call(_set_sysctls, ROOT)
        return box

    @functools.cached_property
    def file_url(self) -> str:
        (self.web.root / "file").write_bytes(random.Random(0).randbytes(1 << 20) * FILE_MIB)
        return f"https://{WEB_HOST}/file"

    @functools.cached_property
    def repository_url(self) -> str:
        """500 files of 32 KiB that do not compress."""
        chance = random.Random(0)
        stream = b"commit refs/heads/main\ncommitter Test <test@git.example> 0 +0000\ndata 0\n"
        for number in range(500):
            stream += b"M 644 inline %d\ndata 32768\n%b\n" % (number, chance.randbytes(32768))
        folder = self.web.root / "large.git"
        self.run("git", "init", "--bare", "--template=", "--initial-branch=main", folder)
        self.run("git", "-C", folder, "fast-import", input=stream)
        self.run("git", "-C", folder, "update-server-info")
        return f"https://{WEB_HOST}/large.git"

    @functools.cached_property
    def registry_url(self) -> str:
        for name in PACKAGES:
            write_npm_package(self.web.root / "packages", name, f"https://{WEB_HOST}")
        return f"https://{WEB_HOST}/packages/"
