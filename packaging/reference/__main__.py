"""python3 -m reference WEIR SHARE: writes manual pages and completions into a share/ folder.

They come from the binary's own help, so they cannot drift from it.
"""

import subprocess
import sys
from pathlib import Path

from . import completions, manual
from .commands import read_commands


def roff(source: str) -> str:
    return subprocess.run(
        ["scdoc"], input=source, stdout=subprocess.PIPE, check=True, encoding="utf-8"
    ).stdout


def main(weir: str, folder: str) -> None:
    commands = read_commands(weir)
    overview = Path(__file__).with_name("weir.1.scd").read_text(encoding="utf-8")
    files = {
        "man/man1/weir.1": roff(overview.replace("@COMMANDS@", manual.command_list(commands))),
        "man/man1/egress-firewall.1": ".so man1/weir.1\n",
        "bash-completion/completions/weir": completions.bash(commands),
        "zsh/site-functions/_weir": completions.zsh(commands),
        "fish/vendor_completions.d/weir.fish": completions.fish(commands),
    } | {f"man/man1/weir-{each.name}.1": roff(manual.command_page(each)) for each in commands}

    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
