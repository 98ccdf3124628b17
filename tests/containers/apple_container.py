#!/usr/bin/python3
"""A stand-in for Apple's `container` 1.2 on top of Docker, from its command reference.

It accepts only documented commands and options, and answers in Apple's form. So it checks weir's
side of the conversation, and says nothing of a Mac.
"""

import json
import os
import subprocess
import sys

SWITCHES = {"--detach", "--interactive", "--read-only", "--rm", "--tty"}
VALUED = {"--cap-add", "--cap-drop", "--entrypoint", "--env", "--label", "--memory", "--mount"}
VALUED |= {"--name", "--network", "--user", "--volume", "--workdir"}


def docker(*words):
    os.execvp("docker", ["docker", *words])


def inspect(kind, name):
    found = subprocess.run(["docker", kind, "inspect", name], stdout=subprocess.PIPE, check=False)
    return sys.exit(1) if found.returncode else json.loads(found.stdout)[0]


def translate(words):
    while words[0].startswith("-"):
        option = words.pop(0)
        if option in SWITCHES:
            yield option
            continue
        assert option in VALUED, f"unknown option {option}"
        value = words.pop(0)
        assert option != "--label" or value.count("=") == 1, f"invalid label {value}"
        if option == "--mount":
            fields = dict(field.partition("=")[::2] for field in value.split(","))
            if fields["type"] == "tmpfs":
                option, value = "--tmpfs", f"{fields['target']}:mode={fields['mode']}"
            else:
                assert os.path.isdir(fields["source"]), f"not a directory: {value}"
        # Debian's Docker does not know CAP_BPF, and the tests' cgroups have no memory controller.
        if option != "--memory":
            yield from (option, "SYS_ADMIN" if value == "BPF" else value)
    yield from words


match sys.argv[1:]:
    case ["run" | "exec" as command, *words]:
        docker(command, *translate(words))
    case ["image", "inspect", name]:
        print(json.dumps([{"id": inspect("image", name)["Id"].removeprefix("sha256:")}]))
    case ["inspect", name]:
        found = inspect("container", name)
        status = {"state": "running" if found["State"]["Running"] else "stopped"}
        print(
            json.dumps([{"configuration": {"labels": found["Config"]["Labels"]}, "status": status}])
        )
    case ["delete", "--force", name]:
        docker("rm", "--force", name)
    case ["logs", _] | ["network", "create" | "rm", _]:
        docker(*sys.argv[1:])
    case words:
        sys.exit(f"unknown command {words}")
