"""How long `weir run -- true` takes, against bubblewrap with all its namespaces.

    make bench-run

The commands take turns, on a host of the test network, so both meet the same load.
"""

import argparse
import os
import statistics
import sys
import time

from testnet import ROOT, Network
from testnet.paths import PROGRAMS
from testnet.process import PATH

TARGET = 10
BASELINE = "bwrap --unshare-all"
WEIR = str(PROGRAMS / "weir")
COMMANDS = {
    BASELINE: "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc",
    "weir run": f"{WEIR} run --",
    "weir run --write . --command true": f"{WEIR} run --write . --command true --",
    "weir run --rootless": f"{WEIR} run --rootless --",
}


def milliseconds(command: str) -> float:
    words = [*command.split(), "true"]
    silence = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    began = time.perf_counter()
    _, status = os.waitpid(
        os.posix_spawnp(words[0], words, {"PATH": PATH}, file_actions=silence), 0
    )
    if status != 0:
        raise RuntimeError(f"`{command} true` failed")
    return (time.perf_counter() - began) * 1000


def take_turns(rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in COMMANDS}
    for _ in range(rounds):
        for name, command in COMMANDS.items():
            times[name].append(milliseconds(command))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds = parser.parse_args().rounds

    with Network() as net, net.host() as host:
        times = host.call(lambda: take_turns(rounds), user=ROOT)

    baseline = statistics.median(times[BASELINE])
    print(f"{'command':36} {'median':>9} {'fastest':>9} {'ratio':>6}")
    for name, each in times.items():
        median = statistics.median(each)
        print(f"{name:36} {median:6.1f} ms {min(each):6.1f} ms {median / baseline:5.1f}x")
    return int(statistics.median(times["weir run"]) > TARGET * baseline)


if __name__ == "__main__":
    sys.exit(main())
