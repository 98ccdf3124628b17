"""Completions for bash, zsh and fish."""

import re
import shlex

from .commands import Command, Option

# What an option's value is, by its placeholder, in the words of bash, zsh and fish.
_VALUES = {
    "FILE": ("-f", "_files", "--force-files"),
    "DIR": ("-d", "_files -/", "--no-files --arguments '(__fish_complete_directories)'"),
    "USER": ("-u", "_users", "--no-files --arguments '(__fish_complete_users)'"),
}
_FREE_TEXT = ("", "", "--no-files")


def _options(command: Command) -> list[Option]:
    return [*command.options, Option("h", "help", "", "show the options and an example")]


def _bash_case(command: Command) -> str:
    options = " ".join(f"--{option.name}" for option in _options(command))
    values = " ".join(
        f"[{spelling}]='{_VALUES.get(option.value, _FREE_TEXT)[0]}'"
        for option in command.options
        for spelling in option.spellings
        if option.value
    )
    return (
        f"    {command.name}) options='{options}' actions='{' '.join(command.actions)}'"
        f" values=({values}) ;;"
    )


def bash(commands: list[Command]) -> str:
    cases = "\n".join(map(_bash_case, commands))
    return f"""\
# bash completion for weir

_weir() {{
    local word=$2 previous=$3 options actions i
    local -A values=()

    if ((COMP_CWORD == 1)); then
        mapfile -t COMPREPLY < <(compgen -W '{" ".join(c.name for c in commands)}' -- "$word")
        return
    fi
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${{COMP_WORDS[i]}} == -- ]]; then
            declare -F _command_offset >/dev/null && _command_offset $((i + 1))
            return
        fi
    done

    case ${{COMP_WORDS[1]}} in
{cases}
    esac

    if [[ $previous == -* && ${{values[$previous]+set}} ]]; then
        [[ ${{values[$previous]}} ]] || return
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen "${{values[$previous]}}" -- "$word")
    elif [[ $word == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$options" -- "$word")
    elif [[ $actions && $COMP_CWORD == 2 ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$actions" -- "$word")
    else
        compopt -o default 2>/dev/null
    fi
}}

complete -F _weir weir
"""


def _zsh_case(command: Command) -> str:
    specifications = []
    for option in _options(command):
        help = re.sub(r"([][\\:])", r"\\\1", option.help)
        placeholder = option.value.replace(":", r"\:")
        value = f":{placeholder}:{_VALUES.get(option.value, _FREE_TEXT)[1]}" if option.value else ""
        specifications += [f"*{spelling}[{help}]{value}" for spelling in option.spellings]
    if command.actions:
        specifications.append(f"1:action:({' '.join(command.actions)})")
    specifications.append("*:::command:_normal" if command.runs_command else "*:file:_files")
    lines = " \\\n        ".join(map(shlex.quote, specifications))
    return f"{command.name})\n    _arguments -S {lines} ;;"


def zsh(commands: list[Command]) -> str:
    summaries = "\n        ".join(shlex.quote(f"{c.name}:{c.summary}") for c in commands)
    cases = "\n".join(map(_zsh_case, commands))
    return f"""\
#compdef weir

if ((CURRENT == 2)); then
    local -a summaries=(
        {summaries}
    )
    _describe command summaries
    return
fi

shift words
((CURRENT--))
case $words[1] in
{cases}
esac
"""


def fish(commands: list[Command]) -> str:
    lines = ["# fish completion for weir"]
    for command in commands:
        lines.append(
            f"complete -c weir -n __fish_is_first_arg --no-files -a {command.name}"
            f" -d {shlex.quote(command.summary)}"
        )
        within = f"complete -c weir -n 'contains -- {command.name} (commandline -opc)[2]'"
        if command.actions:
            actions = " ".join(command.actions)
            lines.append(
                f"{within} -n 'not __fish_seen_subcommand_from {actions}' -f -a '{actions}'"
            )
        for option in _options(command):
            letter = f" -s {option.letter}" if option.letter else ""
            value = f" -r {_VALUES.get(option.value, _FREE_TEXT)[2]}" if option.value else ""
            lines.append(f"{within} -l {option.name}{letter}{value} -d {shlex.quote(option.help)}")
    return "\n".join(lines) + "\n"
