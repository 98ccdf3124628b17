"""`make demo`: locks a sandbox on the test network, and shows what gets out and what does not.

Every command shown is really run, and the demo fails if one does not end as it says.
"""

import os
import sys
import textwrap

from testnet import HOSTS, LOCKER, PROXY, ROOT, WORKLOAD, Network, Sandbox, User, wait_for

POLICY = """\
allowed.example
git.example
tenant.example    # shares its address with neighbour.example
"""


def paint(code: str, text: str) -> str:
    plain = not sys.stdout.isatty() or os.environ.get("NO_COLOR")
    return text if plain else f"\033[{code}m{text}\033[0m"


def say(text: str) -> None:
    print(paint("2", textwrap.fill(text, 96, initial_indent="  ", subsequent_indent="  ")))


def heading(title: str, text: str) -> None:
    print("\n" + paint("1;36", title))
    say(text)


def conclude(holds: object, claim: str) -> None:
    print("  " + (paint("32", f"ok: {claim}") if holds else paint("1;31", f"FAILED: {claim}")))
    if not holds:
        sys.exit(1)


def shell(box: Sandbox, line: str, user: User = WORKLOAD, fails: bool = False) -> str:
    """Shows a command line and what it prints in the sandbox."""
    print(f"\n  {user.name}{'$' if user.uid else '#'} {paint('1', line)}")
    result = box.run("sh", "-c", f"exec 2>&1; {line}", user=user, check=False)
    print(textwrap.indent(result.stdout, "  "), end="")
    if (result.returncode != 0) != fails:
        conclude(False, "that should have " + ("failed" if fails else "succeeded"))
    return result.stdout


def lock(box: Sandbox) -> None:
    heading(
        "1. Lock a sandbox",
        "The sandbox is a network namespace and a cgroup, as a container is. Its only link leads to"
        " nginx and dnsmasq in another namespace, which has no uplink. weir gets four capabilities:"
        " BPF, NET_ADMIN, SETUID and SETGID.",
    )
    shell(box, "curl -sS https://unlisted.example/")
    conclude(True, "before the lock, anything can be reached")
    box.write_policy(POLICY.rstrip())
    shell(box, "cat /etc/egress/allowlist.txt", LOCKER)
    shell(box, "weir start", LOCKER)
    conclude(
        box.sentinel(), "the sentinel, /run/egress-firewall-ok, says that the lock is verified"
    )


def reach_allowed_hosts(box: Sandbox) -> None:
    heading("2. Allowed hosts work", "Clients need no setting. Those that want a proxy have one.")
    shell(box, "curl -sS https://allowed.example/")
    shell(box, "curl -sS --proxy 127.0.0.1:3128 https://tenant.example/")
    cloned = shell(box, f"git clone {box.net.git_url} && cat project/README")
    conclude("hello from git" in cloned, "curl and git got through")


def refuse_unlisted_hosts(box: Sandbox) -> None:
    heading("3. An unlisted host is refused", "At once, with or without the proxy, or by address.")
    with box.watch() as wire:
        shell(box, "curl -sS https://unlisted.example/", fails=True)
        shell(box, "curl -sS --proxy 127.0.0.1:3128 https://unlisted.example/", fails=True)
        shell(box, f"curl -sS https://{HOSTS['unlisted.example'].v4}/", fails=True)
    conclude(
        not wire.packets(flags="S") and not wire.packets(protocol="udp"),
        "nothing left the sandbox: no connection, and no DNS question",
    )


def forge_a_name(box: Sandbox, user: User) -> None:
    forged = f"--resolve neighbour.example:443:{HOSTS['tenant.example'].v4}"
    with box.watch() as wire:
        shell(box, f"curl -sS {forged} https://neighbour.example/", user, fails=True)
    conclude(
        wire.packets(flags="S") and not wire.payload(port=443),
        "the server saw a connection open, and no byte of the ClientHello",
    )


def refuse_a_forged_name(box: Sandbox) -> None:
    heading(
        "4. A forged server name is reset in the kernel",
        "One address serves tenant.example, which is allowed, and neighbour.example, which is not."
        " The client connects to that address and names the neighbour. It runs as the proxy's own"
        " user, so only the TC program stands in its way.",
    )
    forge_a_name(box, PROXY)


def show_the_records(box: Sandbox) -> None:
    heading("5. The log, and the kernel's own counters", "The log is JSON, one object a line.")
    wait_for(lambda: box.log(verdict="refused", host="neighbour.example"))
    shell(box, "weir log", LOCKER)
    shell(box, "tail -n 1 /var/log/weir/egress.jsonl", LOCKER)
    maps = box.map_ids()
    print()
    say("The maps have names and types. These are the ids of weir_counters and weir_grants.")
    counted = "jq -c '.[].value | select(.count > 0)'"
    shell(box, f"bpftool map dump id {maps['weir_counters']} | {counted}", ROOT)
    shell(box, f"bpftool map dump id {maps['weir_grants']} | jq -c '.[].key'", ROOT)


def kill_weir(box: Sandbox) -> None:
    heading("6. Kill weir, and the lock holds", "The programs and their maps stay in the kernel.")
    shell(box, "kill -9 " + " ".join(map(str, box.weir_pids(PROXY) + box.weir_pids(ROOT))), ROOT)
    wait_for(lambda: not box.weir_pids())
    granted = f"--resolve tenant.example:443:{HOSTS['tenant.example'].v4}"
    shell(box, f"curl -sS {granted} https://tenant.example/")
    conclude(True, "with no weir process left, a name that was resolved before still connects")
    with box.watch() as wire:
        shell(box, f"curl -sS https://{HOSTS['unlisted.example'].v4}/", fails=True)
    conclude(not wire.packets(flags="S"), "an unlisted address is still refused")
    forge_a_name(box, WORKLOAD)


def main() -> None:
    with Network() as net, net.sandbox() as box:
        lock(box)
        reach_allowed_hosts(box)
        refuse_unlisted_hosts(box)
        refuse_a_forged_name(box)
        show_the_records(box)
        kill_weir(box)
    heading("Done", "The namespaces, the cgroup and the BPF programs are gone again.")


if __name__ == "__main__":
    main()
