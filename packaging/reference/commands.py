"""weir's commands and options, as its own --help gives them."""

import re
import subprocess
from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    letter: str  # Empty without a short form.
    name: str
    value: str  # The placeholder; empty for a switch.
    help: str

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]


@dataclass(frozen=True)
class Command:
    name: str
    group: str
    summary: str
    usage: str
    paragraphs: list[str]
    options: list[Option]
    example: str

    @property
    def actions(self) -> list[str]:
        """The words that can be its first operand, as in `check|print FILE...`."""
        found = re.search(r"(?<![\w-])[a-z][a-z-]*(\|[a-z][a-z-]*)+", self.usage)
        return found[0].split("|") if found else []

    @property
    def runs_command(self) -> bool:
        return "CMD" in self.usage


def _ask(weir: str, *arguments: str) -> str:
    return subprocess.run([weir, *arguments], check=True, capture_output=True, text=True).stdout


def _parse_option(line: str) -> Option:
    found = re.fullmatch(r"  (?:-(\w), )?--([\w-]+) (\S*) +(.*)", line)
    if not found:
        raise ValueError(f"cannot read the option in {line!r}")
    return Option(*found.groups(default=""))


def _read_command(weir: str, name: str, group: str, summary: str) -> Command:
    text, example = _ask(weir, name, "--help").split("\nExample:\n")
    text, _, options = text.partition("\nOptions:\n")
    usage, _, *paragraphs = text.strip().split("\n\n")
    return Command(
        name,
        group,
        summary,
        usage.removeprefix("Usage: "),
        paragraphs,
        [_parse_option(line) for line in options.splitlines()],
        example,
    )


def read_commands(weir: str) -> list[Command]:
    groups = re.findall(r"^(\w.*):\n((?:  .*\n)+)", _ask(weir, "--help"), re.MULTILINE)
    return [
        _read_command(weir, name, group, summary)
        for group, lines in groups
        for name, summary in re.findall(r"  (\S+) +(.*)", lines)
    ]
