"""Manual pages, in scdoc's format."""

import re
import textwrap
from itertools import groupby

from .commands import Command


def _prose(text: str) -> str:
    escaped = re.sub(r"([\\*_])", r"\\\1", " ".join(text.split()))
    bold = re.sub(r"`([^`]+)`", r"*\1*", escaped)
    # Punctuation at the start of a line would begin a list, a table or a heading.
    return re.sub(r"^(?=[^\w*\\])", r"\\", bold)


def _verbatim(text: str) -> str:
    return "```\n" + textwrap.dedent(text).strip("\n").replace("\\", "\\\\") + "\n```"


def _paragraph(text: str) -> str:
    return _verbatim(text) if re.search(r"^ ", text, re.MULTILINE) else _prose(text)


def _in_lower_case(summary: str) -> str:
    return summary[0].lower() + summary[1:]


def command_page(command: Command) -> str:
    options = [
        f"*{', '.join(option.spellings)}* {_prose(option.value)}".rstrip()
        + f"\n\t{_prose(option.help)}"
        for option in command.options
    ]
    parts = [
        f"weir-{command.name}(1)",
        "# NAME",
        f"weir-{command.name} - {_prose(_in_lower_case(command.summary))}",
        "# SYNOPSIS",
        _prose(command.usage),
        *(["# DESCRIPTION", *map(_paragraph, command.paragraphs)] if command.paragraphs else []),
        *(["# OPTIONS", *options] if options else []),
        "# EXAMPLE",
        _verbatim(command.example),
        "# SEE ALSO",
        "*weir*(1)",
    ]
    return "\n\n".join(parts) + "\n"


def command_list(commands: list[Command]) -> str:
    parts = []
    for group, members in groupby(commands, lambda command: command.group):
        parts.append(f"## {group}")
        parts += [f"*weir-{each.name}*(1)\n\t{_prose(each.summary)}." for each in members]
    return "\n\n".join(parts)
