"""What is compared. Each contender has a sandbox of its own."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import PIPE
from typing import Any, Self

from testnet import HOSTS, LOCKER, PATIENCE, PROXY, PROXY_VARIABLES, ROOT, User
from testnet.process import PATH, Argument, Process, Result, run
from testnet.sandbox import POLICY, SETTINGS

from .lab import LOAD_ADDRESS, LOAD_HOST, WEB_HOST, Lab, rules, share_priority


def launch(*words: str) -> int:
    """For use inside a sandbox, where it costs far less than a fork of Python."""
    silence = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    os.environ["PATH"] = PATH
    return os.posix_spawnp(words[0], words, {"PATH": PATH}, file_actions=silence)


def execute(*words: str) -> None:
    if os.waitpid(launch(*words), 0)[1] != 0:
        raise RuntimeError(f"`{' '.join(words)}` failed")


def poll(condition: Callable[[], bool]) -> None:
    """Unlike wait_for, does not slow down, so it can end a timing."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("a contender did not become ready")
        time.sleep(0.002)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Contender:
    """No enforcement. The others add to it."""

    user: User = ROOT
    environment: dict[str, str] = {}

    def __init__(self, lab: Lab, rule_count: int) -> None:
        self.lab = lab
        self.box = lab.sandbox()
        self.rule_count = rule_count
        self._reloads = 0
        self.write_rules(rules(rule_count))
        self.configure()
        self.start_seconds = self.time(self.start, self.user)
        for pid in self.box.processes():
            share_priority(pid)

    def write_rules(self, lines: list[str]) -> None:
        self.box.write_policy(lines)

    def configure(self) -> None:
        pass

    def start(self) -> None:
        """Runs inside the sandbox, and returns once clients would be served."""

    def reload(self) -> None:
        """Runs inside the sandbox, and returns once the new rules are in force."""
        raise NotImplementedError

    def time(self, work: Callable[[], None], user: User) -> float:
        def timed() -> float:
            began = time.perf_counter()
            work()
            return time.perf_counter() - began

        return self.box.call(timed, user)

    def change_rules(self) -> None:
        self._reloads += 1
        self.write_rules([*rules(self.rule_count), f"added-{self._reloads}.example"])

    def spawn(self, *command: Argument, **options: Any) -> Process:
        client = self.box.spawn(*command, env=self.environment, **options)
        share_priority(client.pid)
        return client

    def run(self, *command: Argument) -> Result:
        return run(self.spawn, *command)

    def load(self, job: str, amount: int) -> tuple[float, float]:
        """Runs a job of load.c, and returns its two numbers."""
        done, seconds = self.run("load", LOAD_HOST, self.lab.hello, job, amount).stdout.split()
        return float(done), float(seconds)

    @contextlib.contextmanager
    def loading(self, job: str, amount: int) -> Iterator[Process]:
        """Runs a job of load.c that lasts until its input ends."""
        command = "load", LOAD_HOST, self.lab.hello, job, amount
        with self.spawn(*command, stdin=PIPE, stdout=PIPE, text=True) as client:
            yield client
        if client.returncode != 0:
            raise RuntimeError(f"`load {job}` failed")

    def _read_of_each(self, file: str) -> Iterator[str]:
        for pid in self.box.processes():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if Path(f"/proc/{pid}/comm").read_text() != "load\n":
                    yield from (each.read_text() for each in Path(f"/proc/{pid}").glob(file))

    def cpu_seconds(self) -> float:
        """Of its processes, in the kernel too."""
        return sum(int(text.split()[0]) for text in self._read_of_each("task/*/schedstat")) / 1e9

    def resident_bytes(self) -> int:
        texts = self._read_of_each("smaps_rollup")
        return sum(int(text.split("Rss:")[1].split()[0]) for text in texts) * 1024

    def descriptors(self) -> int:
        return sum(1 for _ in self._read_of_each("fdinfo/*"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.box.close()


class Direct(Contender):
    user = LOCKER
    program = "weir"
    flags: tuple[str, ...] = ()

    def start(self) -> None:
        execute(self.program, "start", *self.flags)

    def reload(self) -> None:
        execute(self.program, "reload")

    def map_bytes(self) -> dict[str, int]:
        """What the kernel charges for each map. The rules' trie hangs in weir_policy."""
        ids = self.box.map_ids()
        for entry in self.box.bpftool("map", "dump", "id", ids["weir_policy"]):
            inner = bytes(int(byte, 16) for byte in entry["value"]) if "value" in entry else b""
            ids["weir_rules"] = entry.get("inner_map_id") or int.from_bytes(inner, "little")
        maps = {name: self.box.bpftool("map", "show", "id", id) for name, id in ids.items()}
        return {name: each["bytes_memlock"] for name, each in maps.items()}


class Proxy(Direct):
    flags = ("--proxy-only",)
    environment = PROXY_VARIABLES


class StandIn(Direct):
    def configure(self) -> None:
        self.box.write(SETTINGS, "route = stand-in\n")


class Squid(Contender):
    """Peeks at the hello and splices, behind a firewall that lets only its user out."""

    environment = PROXY_VARIABLES
    LOG = Path("/var/log/squid/cache.log")

    def configure(self) -> None:
        certificate = self.lab.certificate
        # It decrypts nothing, but will not peek without a key.
        key_pair = certificate.path.read_text() + certificate.key.read_text()
        self.box.write("/etc/squid/key.pem", key_pair)
        self.box.path(self.LOG.parent).mkdir()
        os.chown(self.box.path(self.LOG.parent), PROXY.uid, PROXY.uid)
        self.box.write(
            "/etc/squid/squid.conf",
            f"""
            http_port 127.0.0.1:3128 ssl-bump generate-host-certificates=off \\
                tls-cert=/etc/squid/key.pem
            acl listed dstdomain -n "{POLICY}"
            acl listed_name ssl::server_name "{POLICY}"
            acl first_step at_step SslBump1
            http_access allow CONNECT listed
            http_access deny all
            ssl_bump peek first_step
            ssl_bump splice listed_name
            ssl_bump terminate all
            cache deny all
            cache_mem 0
            pinger_enable off
            max_filedescriptors 20000
            visible_hostname sandbox
            access_log stdio:/var/log/squid/access.log
            """,
        )
        self.box.write(
            "/etc/firewall",
            "*filter\n:INPUT DROP\n:FORWARD DROP\n:OUTPUT DROP\n"
            "-A INPUT -i lo -j ACCEPT\n"
            "-A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT\n"
            "-A OUTPUT -o lo -j ACCEPT\n"
            "-A OUTPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT\n"
            f"-A OUTPUT -m owner --uid-owner {PROXY.uid} -j ACCEPT\n"
            "COMMIT\n",
        )

    def start(self) -> None:
        execute("iptables-restore", "/etc/firewall")
        execute("ip6tables-restore", "/etc/firewall")
        launch("squid", "-N")
        poll(lambda: is_listening(3128))

    def reload(self) -> None:
        """By signal, since `squid -k reconfigure` would first read the rules once more itself."""

        def openings() -> int:
            return self.LOG.read_text().count("Accepting ")

        before = openings()
        os.kill(int(Path("/run/squid.pid").read_text()), signal.SIGHUP)
        poll(lambda: openings() > before)


class HAProxy(Contender):
    """Checks the SNI and splices. Clients dial it as the host; it has no log and no firewall."""

    def write_rules(self, lines: list[str]) -> None:
        self.box.write_policy(line.lstrip(".") for line in lines)

    def configure(self) -> None:
        self.box.write("/etc/hosts", f"127.0.0.1 localhost sandbox {LOAD_HOST} {WEB_HOST}\n")
        self.box.write(
            "/etc/haproxy.cfg",
            f"""
            global
                nbthread 1
                maxconn 9500
                maxpipes 64
                tune.pipesize 1048576
            defaults
                mode tcp
                option splice-request
                option splice-response
                timeout connect 10s
                timeout client 1h
                timeout server 1h
            frontend egress
                bind 127.0.0.1:443
                tcp-request inspect-delay 10s
                tcp-request content accept if {{ req.ssl_sni -f {POLICY} }}
                tcp-request content reject
                use_backend web if {{ req.ssl_sni {WEB_HOST} }}
                default_backend load
            backend load
                server load {LOAD_ADDRESS}:443
            backend web
                server web {HOSTS[WEB_HOST].v4}:443
            """.rstrip(" "),
        )

    def start(self) -> None:
        launch("haproxy", "-db", "-f", "/etc/haproxy.cfg")
        poll(lambda: is_listening(443))


CONTENDERS: dict[str, type[Contender]] = {
    "none": Contender,
    "direct": Direct,
    "proxy": Proxy,
    "stand-in": StandIn,
    "squid": Squid,
    "haproxy": HAProxy,
}
