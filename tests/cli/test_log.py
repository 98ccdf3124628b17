"""`weir log` and `weir why` on files."""

import json
import subprocess

import pytest

from testnet import PATIENCE

UNLISTED = "blocked-by-allowlist"


def line(minute, host, reason=UNLISTED, **fields):
    verdict = "allowed" if reason == "allowed" else "refused"
    known = {"time": f"2020-01-31T14:{minute:02}:00.000Z", "verdict": verdict, "route": "proxy"}
    known |= {"host": host, "port": 443, "reason": reason, "process": "curl"}
    return json.dumps(known | fields) + "\n"


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "egress.jsonl"
    path.with_suffix(".jsonl.1").write_text(
        line(0, "old.example") + line(1, "ok.example", "allowed", address="2001:db8::1")
    )
    path.write_text(
        line(2, "a.cdn.example", count=5)
        + line(3, "evilcdn.example", verdict="would-refuse", process="pip")
        + line(4, "a.cdn.example")
        + line(5, "cdn.example", "ech", rule="list.txt:3")
        + line(6, "bad.example", "denied-by-rule", rule="floor.txt:1")
    )
    return path


@pytest.fixture
def run(weir, log):
    def run(command, *arguments, status=0):
        words = [weir, command, "--file", log, *arguments]
        result = subprocess.run(words, capture_output=True, text=True, env={"TZ": "UTC"})
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.mark.parametrize(
    ("options", "minutes"),
    [
        ("", "0123456"),
        ("--refused", "023456"),
        ("-n 3", "456"),
        ("-n 0", ""),
        ("-n 99", "0123456"),
        ("--host CDN.example.", "245"),
        ("--host cdn.example -n 2", "45"),
        ("--host 2001:db8:0::1", "1"),
        ("--process pip", "3"),
        ("--since 2020-01-31T15:05+01:00", "56"),
        ("--since 1h", ""),
    ],
)
def test_filters(run, options, minutes):
    lines = run("log", "--json", *options.split()).stdout.splitlines()
    assert "".join(json.loads(each)["time"][15] for each in lines) == minutes
    assert len(run("log", *options.split()).stdout.splitlines()) == len(minutes)


@pytest.mark.parametrize("options", ["-n x", "--since 01/02/2020", "--host a/b", "--summary -f"])
def test_wrong_usage(run, options):
    assert "weir log --help" in run("log", *options.split(), status=2).stderr


def test_the_summary_groups_and_gives_rules(run):
    rows = [json.loads(each) for each in run("log", "--summary", "--json").stdout.splitlines()]
    assert [(row["count"], row["host"], row["process"], row.get("allow")) for row in rows] == [
        (6, "a.cdn.example", "curl", "a.cdn.example"),
        (1, "bad.example", "curl", None),
        (1, "cdn.example", "curl", "cdn.example ech"),
        (1, "evilcdn.example", "pip", "evilcdn.example"),
        (1, "old.example", "curl", "old.example"),
    ]
    assert run("log", "--summary", "--host", "ok.example").stdout == "Nothing was refused.\n"


def test_why_gives_the_cause_and_the_fix(run, log):
    assert run("why", "a.cdn.example").stdout == (
        "a.cdn.example:443 was refused at 2020-01-31 14:04:00 for curl (6 times)\n"
        "  Why:  no rule allows this name and port (blocked-by-allowlist)\n"
        "  Fix:  as root, weir allow 'a.cdn.example'\n"
    )
    latest = run("why").stdout.split("\n\n")[0]
    assert "Rule: floor.txt:1" in latest and "weir allow" not in latest
    assert "no refusal of ok.example" in run("why", "ok.example", status=1).stdout

    log.write_text(log.read_text() + line(7, "old.example", "allowed"))
    assert "allowed since" in run("why", "old.example").stdout


def test_a_damaged_or_forged_file_cannot_drive_the_terminal(run, log):
    hostile = "\x1b]0;x\x07\x9b2J\u202e\nforged"
    damage = "[]\n{not json\n" + "x" * 100_000 + "\n"
    last = line(9, hostile, process=hostile, rule=hostile).replace("\n", "\r\n")
    log.write_text(damage + last + '{"time": "2020-01-3')
    for command in "log", "log --json", "log --summary", "log --summary --json", "why":
        output = run(*command.split()).stdout
        assert "forged" in output and "\nforged" not in output
        assert output.isascii() and output.replace("\n", "").isprintable()
    assert "skipped 3 line" in run("log").stderr


def test_following_goes_through_rotation_and_ends_with_its_reader(weir, log):
    command = ["timeout", str(PATIENCE), weir, "log", "--file", log, "-f", "-n", "1", "--refused"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        assert "bad.example" in follower.stdout.readline()
        with log.open("a") as old:
            old.write(line(7, "quiet.example", "allowed") + line(8, "before.example"))
        log.rename(log.with_suffix(".jsonl.1"))
        log.write_text(line(9, "after.example"))
        assert "before.example" in follower.stdout.readline()
        assert "after.example" in follower.stdout.readline()
        follower.stdout.close()
        assert follower.wait() == 0
