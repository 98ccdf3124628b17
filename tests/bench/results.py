"""The rows, the targets, and the arithmetic on what was measured."""

import statistics
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# By row and then by contender, a value for each round.
Samples = dict[str, dict[str, list[float]]]

ROWS = {
    "download": ("download", "GiB/s"),
    "upload": ("upload", "GiB/s"),
    "cpu": ("its processes' CPU a GiB", "ms"),
    "connections": ("connections a second", ""),
    "round-trip": ("round trip", "µs"),
    "git": ("`git clone`", "ms"),
    "npm": ("`npm install`", "ms"),
    "memory": ("memory at 9,000 idle tunnels", "MiB"),
    "start": ("start, 10 rules", "ms"),
    "start-large": ("start, 100,000 rules", "ms"),
    "reload": ("reload, 100,000 rules", "ms"),
    "stall": ("longest round trip during that reload", "ms"),
    "verdict": ("a connection's time, 100,000 rules over 10", ""),
}

TITLES = {"none": "no enforcement", "squid": "Squid", "haproxy": "HAProxy"}


class Target(NamedTuple):
    row: str
    contender: str
    baseline: str | None  # None where the row is a ratio already.
    sign: str
    limit: float


TARGETS = [
    Target("download", "direct", "none", "≥", 0.97),
    Target("upload", "direct", "none", "≥", 0.97),
    Target("connections", "direct", "none", "≥", 0.85),
    Target("round-trip", "direct", "none", "≤", 1.05),
    Target("download", "proxy", "haproxy", "≥", 1.0),
    Target("upload", "proxy", "haproxy", "≥", 1.0),
    Target("cpu", "proxy", "squid", "≤", 0.45),
    Target("connections", "proxy", "squid", "≥", 1.7),
    Target("connections", "proxy", "haproxy", "≥", 0.9),
    Target("memory", "proxy", "haproxy", "≤", 0.5),
    Target("start", "direct", "squid", "≤", 0.5),
    Target("start-large", "direct", "squid", "≤", 0.3),
    Target("reload", "direct", "squid", "≤", 1.0),
    Target("verdict", "direct", None, "≤", 1.1),
    Target("verdict", "proxy", None, "≤", 1.1),
]


def title(contender: str) -> str:
    return TITLES.get(contender, contender)


def figure(value: float) -> str:
    """Three significant digits."""
    if value >= 99.95:
        return f"{float(f'{value:.3g}'):,.0f}"
    return f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Markdown that also reads well in a terminal."""
    lines = [list(heads), *map(list, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def medians(samples: Samples) -> str:
    contenders = list(dict.fromkeys(name for row in samples.values() for name in row))

    def cell(values: list[float]) -> str:
        return figure(statistics.median(values)) if any(values) else ""

    return table(
        ["Median", *map(title, contenders)],
        (
            [", ".join(filter(None, words)), *(cell(samples[row].get(c, [])) for c in contenders)]
            for row, words in ROWS.items()
            if row in samples
        ),
    )


def ratios(samples: Samples, target: Target) -> list[float]:
    """One for each round. Empty if the run left a side out."""
    row = samples.get(target.row, {})
    ours = row.get(target.contender, [])
    if target.baseline is None:
        return ours
    return [a / b for a, b in zip(ours, row.get(target.baseline, []), strict=False) if b]


def judge(samples: Samples, targets: Iterable[Target]) -> Iterator[list[str]]:
    for target in targets:
        if not (values := ratios(samples, target)):
            continue
        # Doubling changes no quartile, and gives a single round some.
        low, middle, high = statistics.quantiles(values * 2, method="inclusive")
        is_met = middle >= target.limit if target.sign == "≥" else middle <= target.limit
        yield [
            f"{target.contender}: {ROWS[target.row][0]}",
            f"{target.sign} {target.limit}× {title(target.baseline or '')}".strip(),
            f"{middle:.3f}",
            f"{low:.2f} to {high:.2f}",
            "met" if is_met else "**missed**",
        ]


def verdicts(samples: Samples, targets: Iterable[Target]) -> str:
    return table(["Measure", "Target", "Ratio", "Quartiles", ""], judge(samples, targets))
