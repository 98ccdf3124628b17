"""What the tests ask of a running container."""

import shutil
import uuid

from testnet import HOSTS, REPOSITORY, wait_for
from testnet.paths import PROGRAMS

EXAMPLES = REPOSITORY / "packaging/examples"
ENTRYPOINT = ("weir", "start", "--user", "dev", "--")
IDLE = ("sleep", "600")


def inside(engine, container, *command, user="dev", **options):
    return engine("exec", "--user", user, container, *command, **options)


def fetches(engine, container, name, user="dev"):
    return (
        inside(engine, container, "curl", "-fsS", f"https://{name}/", user=user, check=False).stdout
        == f"hello from {name}\n"
    )


def assert_locked(engine, container, user="dev"):
    """allowed.example answers. Nothing about another name reaches the resolver or the server."""
    secret = f"{uuid.uuid4().hex}.unlisted.example"
    script = f"""
        curl -sS https://{secret}/; echo by name $?
        curl -sS --resolve {secret}:443:{HOSTS["unlisted.example"].v4} https://{secret}/
        echo by address $?
        curl -sS https://allowed.example/
        curl -sS --resolve {secret}:443:{HOSTS["allowed.example"].v4} https://{secret}/
        echo by hello $?
    """
    result = inside(engine, container, "sh", "-c", script, user=user)
    expected = "by name 6\nby address 7\nhello from allowed.example\nby hello 35\n"
    assert result.stdout == expected, result
    assert "allowed.example" in engine.host.queries()
    assert secret not in engine.host.queries()
    assert not engine.host.requests(sni=secret)


def start_locked(engine, *flags, command=IDLE):
    container = engine.start(*engine.lockable, *flags, "box", *ENTRYPOINT, *command)
    inside(engine, container, "weir", "wait-ready")
    return container


def wait_for_output(engine, container, text):
    try:
        wait_for(lambda: text in engine("logs", container).output, repr(text))
    except AssertionError as error:
        error.add_note(str(engine("logs", container)))
        raise


def copy_with_weir(engine, source):
    """A build context that the engine's host can read."""
    folder = shutil.copytree(source, engine.net.folder() / "example")
    shutil.copy(PROGRAMS / "weir", folder)
    return folder


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
