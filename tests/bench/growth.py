"""What one more rule, tunnel or name costs, at two sizes, and where the kernel's memory goes.

A total would hide a cost that grows too fast behind the fixed one. So each figure is what a size
adds to an all but empty sandbox, divided by the size: it stays level if growth is linear.
"""

import statistics
from collections.abc import Callable, Iterator

from .experiments import FEW_RULES, MANY_RULES, TUNNELS
from .lab import Lab
from .results import figure, table
from .routes import Direct, Proxy

ROUNDS = 3
NAMES = 10_000

Costs = dict[str, float]
TIME, MEMORY, MAPS = "time, µs", "processes' memory, bytes", "maps' memory, bytes"


def of_rules(lab: Lab, count: int) -> Costs:
    with Direct(lab, max(count, FEW_RULES)) as weir:
        microseconds = weir.start_seconds * 1e6
        return {TIME: microseconds, MEMORY: weir.resident_bytes(), MAPS: weir.map_bytes()}


def of_tunnels(lab: Lab, count: int) -> Costs:
    with Proxy(lab, FEW_RULES) as weir, weir.loading("hold", count) as client:
        assert client.stdout
        seconds = float(client.stdout.readline().split()[1])
        return {TIME: seconds * 1e6, MEMORY: weir.resident_bytes()}


def of_names(lab: Lab, count: int) -> Costs:
    with Direct(lab, FEW_RULES) as weir:
        seconds = weir.look_up(range(count))
        return {TIME: seconds * 1e6, MEMORY: weir.resident_bytes(), MAPS: weir.map_bytes()}


CASES: dict[str, tuple[Callable[[Lab, int], Costs], int]] = {
    "rule": (of_rules, MANY_RULES),
    "tunnel": (of_tunnels, TUNNELS),
    "name": (of_names, NAMES),
}


def growth_rows(lab: Lab, rounds: int) -> Iterator[list[str]]:
    for thing, (measure, large) in CASES.items():
        sizes = 1, large // 10, large
        runs = [[measure(lab, size) for size in sizes] for _ in range(rounds)]
        for cost in runs[0][0]:
            small_cost, large_cost = (
                statistics.median((run[i][cost] - run[0][cost]) / sizes[i] for run in runs)
                for i in (1, 2)
            )
            yield [f"{thing}: {cost}", f"{sizes[1]:,}", figure(small_cost), figure(large_cost)]


def map_rows(lab: Lab) -> Iterator[list[str]]:
    with Direct(lab, FEW_RULES) as weir:
        maps = weir.maps()
    sizes = {name: each["bytes_memlock"] / 1024 for name, each in maps.items()}
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:5]
    others = sizes.keys() - set(largest)
    for name in largest:
        yield [f"`{name}`", figure(sizes[name])]
    yield [f"the other {len(others)}", figure(sum(sizes[name] for name in others))]
    yield ["all", figure(sum(sizes.values()))]
    yield ["and for each socket, in `weir_flows`", figure(maps["weir_flows"]["bytes_value"] / 1024)]


def report(lab: Lab, rounds: int) -> list[str]:
    return [
        table(["Cost of one", "N", "among N", "among 10 N"], growth_rows(lab, rounds)),
        table(["Map, with 10 rules", "KiB"], map_rows(lab)),
    ]
