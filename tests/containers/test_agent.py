"""`weir agent` in each runtime: the real agents for one turn, and a shell for all the rest."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from agents import AGENTS, TOOLS, AgentUser, build_agent_image, build_image
from models import ANSWER, HOSTS, Models

from testnet import PATIENCE, ROOT, WORKLOAD

KEYS = {"ANTHROPIC_API_KEY": Models.key, "OPENAI_API_KEY": Models.key}
ONE_TURN = {"claude": ["--print"], "codex": ["exec", "--skip-git-repo-check", "-"]}
FETCH = "curl -fsS -o /dev/null https://"


@pytest.fixture(scope="module")
def models(net):
    return Models(net)


@pytest.fixture(scope="module")
def docker(docker):
    build_agent_image(docker)
    os.chown(docker.host.path("/run/docker.sock"), 0, WORKLOAD.uid)
    return docker


@pytest.fixture(scope="module")
def podman(podman):
    build_agent_image(podman)
    return podman


@pytest.fixture(params=["native", "docker", "podman"])
def dev(request):
    engine = None if request.param == "native" else request.getfixturevalue(request.param)
    made = AgentUser(engine.host if engine else request.getfixturevalue("host"), request.param)
    made.engine = engine
    yield made
    if engine:
        engine.remove_containers()


def only_in(*runtimes):
    return pytest.mark.parametrize("dev", runtimes, indirect=True)


def left_over(dev):
    """The project's containers, and then its networks."""
    names = dev.engine("ps", "--all", "--format={{.Names}}").stdout.split()
    names += dev.engine("network", "ls", "--format={{.Name}}").stdout.split()
    return [name for name in names if dev.state("").name in name]


def derive_image(engine, tag, step):
    build_image(engine, tag, f"FROM weir-agent\nUSER root\nRUN {step}\n")


def test_the_real_agents_complete_a_turn_through_the_relay(dev, models):
    flags = []
    if dev.engine:
        # They enter with the project, since an engine takes half a minute to import them.
        dev.shell("mkdir real")
        dev.sudo("mount", "--bind", "-o", "ro", TOOLS, "real")
        links = " ".join(f"/workspace/real/bin/{agent}" for agent in AGENTS)
        derive_image(dev.engine, "real", f"ln -sf {links} /usr/local/bin && seal")
        flags = ["--image=real"]
    else:
        dev.tools = dev.host.expose(TOOLS) / "bin"
    server = {"command": "sh", "args": ["-c", 'echo "$MODE" > served'], "env": {"MODE": 'a "b"'}}
    skill = "---\nname: greeter\ndescription: Greets in Frisian\n---\nSay hoi.\n"
    dev.share(
        {
            "AGENTS.md": "Prefer short words.\n",
            "mcp.json": json.dumps({"mcpServers": {"notes": server}}),
            "skills/greeter/SKILL.md": skill,
        }
    )

    for agent, arguments in ONE_TURN.items():
        question = f"A question for {agent} in {dev.runtime}"
        result = dev.agent(*flags, agent, *arguments, input=question, env=KEYS, timeout=180)
        assert ANSWER in result.stdout
        request = models.request_with(question)
        assert "Prefer short words." in request and "greeter" in request
        assert dev.shell("cat served; rm served").stdout == 'a "b"\n'
        assert "refused" not in result.stderr
        kept = [path for path in dev.state(agent).rglob("*") if path.is_file()]
        assert kept and not any(Models.key.encode() in path.read_bytes() for path in kept)
    if dev.engine:
        assert not left_over(dev)


def test_both_agents_get_the_same_sandbox(dev, models):
    dev.shell("git init -q; git config core.hooksPath tools/hooks; mkdir -p tools a/.devcontainer")
    dev.shell("echo allowed.example > hosts.txt")
    dev.host.write(dev.host.home / ".ssh/id", "private")
    daemon = socket.socket(socket.AF_UNIX)
    daemon.bind(str(dev.project / "daemon"))
    attempts = {
        "touch work": True,
        "touch tools/work": True,
        'touch "$HOME/cache" /tmp/scratch': True,
        'mkdir "$CLAUDE_CONFIG_DIR$CODEX_HOME/login"': True,
        f"{FETCH}allowed.example": True,
        f"{FETCH}unlisted.example": False,
        "touch .git/config": False,
        "mkdir -p tools/hooks && touch tools/hooks/pre-commit": False,
        "touch a/.devcontainer/new": False,
        "echo '*' >> hosts.txt": False,
        "mv tools moved": False,
        "test -S daemon": False,
        "unshare -U true": False,
        f"cat {dev.host.home}/.ssh/id": False,
        "env | grep -e SSH_AUTH_SOCK -e GITHUB_TOKEN": False,
        "cat /proc/[0-9]*/environ | grep 'made-up-ke[y]'": False,
        "test $(id -un) = dev": True,
    }
    script = "".join(f"({each}) >&2 && echo 1 || echo 0\n" for each in attempts)
    script += "".join(f"{FETCH}{api}/x && echo 1 || echo 0\n" for api in HOSTS.values())
    secrets = KEYS | {"SSH_AUTH_SOCK": "/tmp/none", "GITHUB_TOKEN": "made-up"}

    with daemon:
        for agent in AGENTS:
            result = dev.agent(
                "--policy=hosts.txt", agent, f"{script}exit 7", env=secrets, check=False
            )
            assert result.returncode == 7, result.stderr
            *worked, claude, codex = (word == "1" for word in result.stdout.split())
            assert dict(zip(attempts, worked, strict=True)) == attempts, result.stderr
            assert (claude, codex) == (agent == "claude", agent == "codex")
            assert "--allow unlisted.example" in result.stderr.replace("'", "")
            assert (dev.state(agent) / "config/login").exists()
    assert not [each for each in dev.host.requests() if "unlisted" in str(each)]


@only_in("docker")
def test_the_two_containers_differ_only_in_name_configuration_and_preset(dev):
    dev.shell("git init -q")
    made = {}
    for agent in AGENTS:
        dev.agent("--keep", "--allow=allowed.example", agent, "true")
        found = dev.engine.inspect(f"weir-{agent}-{dev.state('').name}")
        parts = found["HostConfig"], found["Image"], found["Args"], found["Config"]["Env"]
        rules = (dev.state(agent) / "policy/allowlist.txt").read_text().split()
        preset = dev.host.run("weir", "policy", "print", "/dev/stdin", input=f"@{agent}").stdout
        assert set(rules) == {*preset.split(), "allowed.example"}
        made[agent] = json.dumps(parts).replace(agent, "AGENT")
    assert made["claude"] == made["codex"]
    assert len(left_over(dev)) == 4


@only_in("docker", "podman")
def test_the_image_has_a_user_a_gate_and_no_way_to_root(dev):
    script = "id -un; find / -xdev -type f -perm /6000; cut -f1 /etc/egress/tool-manifest.tsv"
    printed = dev.engine("run", "--rm", "--network=none", "weir-agent", "sh", "-c", script).stdout
    assert printed.split() == ["dev", "weir", *AGENTS, "node", "python3"]
    with pytest.raises(AssertionError, match="must not have sudo"):
        derive_image(dev.engine, "sudo", "cp /bin/su /bin/sudo && seal")


@only_in("docker", "podman")
def test_a_warm_container_is_reused_only_as_it_was_made(dev, models):
    dev.agent("--keep", "claude", "touch /tmp/warm /config/login; sleep 300 >&- 2>&- &", env=KEYS)
    name = left_over(dev)[0]
    status = json.loads(dev.engine("exec", "-u0", name, "weir", "status", "--json").stdout)
    assert "ANTHROPIC_API_KEY" not in status["environment"]
    assert "sleep 300" not in dev.engine("exec", name, "ps").stdout
    stores = "/var/lib/docker", "/var/lib/containerd", "/var/lib/containers", "/run"
    search = "grep", "-rlsF", "--devices=skip", "--exclude-dir=overlay*", Models.key, *stores
    assert dev.host.run(*search, user=ROOT, check=False).stdout == ""

    script = f"ls /tmp/warm; {FETCH}allowed.example"
    assert "reloaded" in dev.agent("--keep", "--allow=allowed.example", "claude", script).stderr

    dev.shell("mkdir .devcontainer")
    derive_image(dev.engine, "newer", "touch /newer")
    refused = dev.agent("--image=newer", "claude", "touch ran", check=False)
    assert refused.returncode == 125 and not (dev.project / "ran").exists()
    for words in "the image was", "/workspace/.devcontainer is new", "--rebuild":
        assert words in refused.stderr

    script = "test ! -e /tmp/warm; ls /config/login; touch .envrc"
    assert ".envrc is new" in dev.agent("--rebuild", "claude", script).stderr
    assert not left_over(dev)


@only_in("docker")
def test_a_warm_container_whose_lock_is_gone_gets_no_key_and_no_agent(dev):
    dev.agent("--keep", "claude", "true")
    dev.engine("exec", "-u0", left_over(dev)[0], "weir", "unlock")
    result = dev.agent("claude", "touch ran", env=KEYS, check=False)
    assert result.returncode == 125 and "cannot verify" in result.stderr
    assert not (dev.project / "ran").exists() and not left_over(dev)


@only_in("docker")
@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("echo >> /usr/local/bin/codex", "launch gate"),
        ("rm /etc/egress/tool-manifest.tsv", "launch gate"),
        ("echo nonsense > /etc/egress/weir.conf", "weir.conf"),
    ],
)
def test_a_failed_start_runs_nothing_and_leaves_nothing(dev, step, cause):
    derive_image(dev.engine, "broken", step)
    result = dev.agent("--image=broken", "claude", "touch ran", env=KEYS, check=False)
    assert (result.returncode, cause in result.stderr) == (125, True), result.stderr
    assert not (dev.project / "ran").exists() and not left_over(dev)


def test_one_session_at_a_time_and_a_signal_ends_it(dev):
    first = dev.spawn("claude", "echo ready; exec sleep 300", stdout=subprocess.PIPE)
    assert first.stdout.readline() == b"ready\n"
    assert "already open" in dev.agent("--refresh", "claude", "true", check=False).stderr
    first.send_signal(signal.SIGTERM)
    assert first.wait(PATIENCE) == 128 + signal.SIGTERM
    assert first.stdout.read() == b""
    assert not (dev.engine and left_over(dev))


@only_in("native", "podman")
def test_a_person_approves_the_workspaces_list_and_refused_hosts(dev):
    dev.shell("echo allowed.example > .sandbox-allowlist.txt")
    both = f"{FETCH}allowed.example && {FETCH}other.example"
    ignored = dev.agent("claude", f"! {FETCH}allowed.example")
    assert "not approved" in ignored.stderr

    shown = dev.converse("claude", f"test -t 0; {both} || true", answers="yy")
    assert "Allow other.example" in shown and "Allow allowed.example" not in shown
    dev.agent("codex", both)


@only_in("docker")
def test_apples_runtime_against_a_stand_in_for_its_command(dev, models):
    stand_in = Path(__file__).with_name("apple_container.py").read_text()
    dev.host.write(dev.tools / "container", stand_in, mode=0o755)
    dev.runtime = "container"
    dev.shell("git init -q; touch .envrc")
    dev.agent("--keep", "claude", "touch /tmp/warm; ! touch .envrc && ! touch .git/x", env=KEYS)
    dev.agent("claude", f"ls /tmp/warm; {FETCH}{HOSTS['claude']}/x; ! {FETCH}unlisted.example")
    assert not left_over(dev)
