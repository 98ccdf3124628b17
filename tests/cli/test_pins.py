import hashlib
import json
import os
import sys

import pytest
import registries
from project import Project

from testnet import WEIR

COMMON_RELEASES = {
    "1.2.0": {"age": 400},
    "1.9.0": {"age": 90},
    "1.10.0": {"age": 7.1},
    "1.11.0": {"age": 8, "withdrawn": True},
    "1.12.0": {"age": 6.9},
    "2.0.0": {"age": 60, "latest": True},
}
CATALOGUE = {
    "@team/agent": COMMON_RELEASES
    | {"1.10.0-linux-arm64": {"age": 8}, "1.13.0-beta.1": {"age": 30}, "3.0.0": {"age": 30}},
    "linter": COMMON_RELEASES | {"1.13.0rc1": {"age": 30}},
    "young": {"1.0.0": {"age": 2}, "1.1.0": {"age": 1, "latest": True}},
    "undated": {"1.0.0": {}, "1.1.0": {"latest": True}},
}
OLD = "ab" * 32


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def online(project, *arguments, **options):
    """`weir pins` with the real npm and pip, in a network that holds the two registries alone."""
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}:/usr/sbin:/sbin"
    return project.run(
        *("unshare", "--map-root-user", "--net", sys.executable, registries.__file__),
        *(json.dumps(CATALOGUE), WEIR, "pins", *arguments),
        PATH=path,
        **options,
    )


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def test_report_shows_pinned_eligible_and_newest(project):
    sources = {"A": "npm:@team/agent", "B": "pip:linter", "C": "pip:young", "D": "npm:undated"}
    pins = "".join(f"{tool}_VERSION=1.0.0\n{tool}_SOURCE={s}\n" for tool, s in sources.items())
    project.write({"tool-pins.env": pins + "BY_HAND_VERSION=19\n"})
    result = online(project, "report", status=1)
    assert [line.split() for line in result.stdout.splitlines()[1:6]] == [
        ["A", "1.0.0", "1.10.0", "2.0.0"],
        ["B", "1.0.0", "1.10.0", "2.0.0"],
        ["C", "1.0.0", "1.0.0", "1.1.0"],
        ["D", "1.0.0", "?", "?"],
        ["BY_HAND", "19", "-", "-"],
    ]
    assert "D: npm's registry gives no dates" in result.stderr


def test_write_moves_versions_and_hashes_in_the_pins_and_the_image(project):
    pins = (
        "# Tools\r\nAGENT_VERSION={0}\r\nAGENT_SOURCE=npm:@team/agent\r\nAGENT_SHA256={1}\r\n"
        "AGENT_SOURCE_ARM64=npm:@team/agent:linux-arm64\r\n"
        "export AGENT_SHA256_ARM64='{2}'\r\n\r\n"
        "LINTER_VERSION='{0}'  # not LINTER_VERSION=2\r\nLINTER_SOURCE=pip:linter\r\n"
        "LINTER_SOURCE_ARM64=pip:linter:manylinux2014_aarch64\r\nLINTER_SHA256_ARM64={3}"
    )
    image = "ARG AGENT_SHA256={1}\nRUN npm install @team/agent@{0} && pip install linter=={0}\n"
    old = ("1.2.0", OLD, "", "")
    project.write(
        {"tool-pins.env": pins.format(*old), ".devcontainer/Dockerfile": image.format(*old)}
    )
    assert "AGENT 1.2.0 -> 1.10.0" in online(project, "write").stdout
    new = (
        "1.10.0",
        sha256(registries.tarball("@team/agent", "1.10.0")),
        sha256(registries.tarball("@team/agent", "1.10.0-linux-arm64")),
        sha256(registries.wheel("linter", "1.10.0", "manylinux2014_aarch64")),
    )
    assert (project / "tool-pins.env").read_bytes().decode() == pins.format(*new)
    assert (project / ".devcontainer/Dockerfile").read_text() == image.format(*new)
    project.weir("pins", "check", PATH="/absent")


def test_write_keeps_the_cool_down_and_never_goes_back_or_rehashes(project):
    pins = f"COOLDOWN_DAYS=30\nA_SOURCE=pip:linter\nA_SHA256={OLD}\nA_VERSION=1.10.0\n"
    project.write({"tool-pins.env": pins})
    online(project, "write")
    assert (project / "tool-pins.env").read_text() == pins
    online(project, "write", COOLDOWN_DAYS=0)
    new = sha256(registries.wheel("linter", "1.12.0", "any"))
    assert (project / "tool-pins.env").read_text() == pins.replace(OLD, new).replace(".10.", ".12.")


@pytest.mark.parametrize("source", ["npm:absent", "pip:undated"])
def test_write_changes_nothing_unless_every_tool_is_known(project, source):
    pins = f"A_VERSION=1.2.0\nA_SOURCE=pip:linter\nB_VERSION=1.0.0\nB_SOURCE={source}\n"
    project.write({"tool-pins.env": pins})
    assert f"B: {source[:3]} failed" in online(project, "write", status=1).stderr
    assert (project / "tool-pins.env").read_text() == pins


def test_check_finds_each_spelling_in_every_managed_image(project):
    spellings = {
        "Dockerfile": 'ARG A_VERSION="{}"',
        "Dockerfile.old": "ENV A_VERSION {}",
        "Containerfile": "RUN npm install --global agent@{}",
        "compose.yaml": "    A_VERSION: {}",
        "compose.test.yaml": "    image: agent:${{A_VERSION:-{}}}",
        "devcontainer.json": '{{"build": {{"args": {{"A_VERSION": "{}"}}}}}}',
        "tool-pins.env": "A_VERSION={}",
    }
    harmless = (
        "# A_VERSION=0 DATA_VERSION=0\nARG DATA_VERSION=0 A_VERSION\nRUN x $A_VERSION agent@$A\n"
    )
    project.write(
        {
            "tool-pins.env": "A_VERSION=1.2.3\nA_SOURCE=npm:agent\n",
            "paths.local.tsv": "../other\n",
            ".devcontainer/Dockerfile": harmless,
        }
    )
    for version, status in (("1.2.3", 0), ("1.2.30", 1)):
        for name, text in spellings.items():
            project.write({f"../other/.devcontainer/{name}": f"\n{text.format(version)}\n"})
        result = project.weir("pins", "check", status=status, PATH="/absent")
    assert result.stdout.splitlines() == [
        f'../other/.devcontainer/{name}:2: A_VERSION is "1.2.30" here and "1.2.3" in tool-pins.env'
        for name in sorted(spellings)
    ]
    project.weir("pins", "check", EGRESS_SELF_ONLY=1)
    project.weir("pins", "check", "../other/.devcontainer/Dockerfile", EGRESS_SELF_ONLY=1, status=1)


@pytest.mark.parametrize(
    "line",
    [
        "A_VERSION=2",
        "B_VERSION = 1",
        "B_VERSION=$(id)",
        'B_VERSION="1',
        "B_VERSION=",
        "B_SOURCE=npm:orphan",
        "A_SHA256=abc",
        "A_SOURCE=cpan:tool",
        "A_SOURCE=npm:--registry",
        "A_SOURCE=npm:someone/repository",
        "A_SOURCE=pip:https://files.example/a.whl",
        "COOLDOWN_DAYS=-1",
    ],
)
def test_a_bad_pin_is_refused_by_line(project, line):
    project.write({"tool-pins.env": f"A_VERSION=1\n{line}\n"})
    assert "tool-pins.env:2: " in project.weir("pins", "report", status=2, PATH="/absent").stderr


def test_verify_names_each_tool_that_drifted(project):
    tools = ["same", "edited", "removed", "piped"]
    project.write({f"my tools/{name}": name * 50_000 for name in tools})
    operands = [f"{name}={project / 'my tools' / name}" for name in tools]
    manifest = project.weir("pins", "record", *operands).stdout
    assert manifest.startswith(f"same\t{project / 'my tools/same'}\t{sha256(b'same' * 50_000)}\n")
    project.write({"manifest": manifest})
    assert "4 pinned tools match" in project.weir("pins", "verify", "manifest").stdout

    project.write({"my tools/edited": "edited" * 50_000 + " "})
    (project / "my tools/removed").unlink()
    (project / "my tools/piped").unlink()
    os.mkfifo(project / "my tools/piped")
    errors = project.weir("pins", "verify", "manifest", status=1).stderr
    assert [name for name in tools if f": {name}: " in errors] == tools[1:]
    assert project.weir("pins", "record", *operands, status=1).stdout == ""


@pytest.mark.parametrize("manifest", ["", "sh\t/bin/sh\n", f"sh\tbin/sh\t{OLD}\n"])
def test_a_manifest_that_proves_nothing_does_not_pass(project, manifest):
    project.write({"manifest": manifest})
    assert "manifest" in project.weir("pins", "verify", "manifest", status=2).stderr
