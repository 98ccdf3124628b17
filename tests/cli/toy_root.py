"""Runs the static binary with a folder as its root, so that a test has /etc and /var to itself."""

import os
import shutil
import subprocess

USER = 1000
PRIVILEGED = os.geteuid() == 0


class ToyRoot:
    def __init__(self, path, weir):
        self.path = path
        path.chmod(0o755)
        try:
            os.link(weir, path / "weir")
        except OSError:
            shutil.copy(weir, path / "weir")
        (path / "home").mkdir()
        if PRIVILEGED:
            os.chown(path / "home", USER, USER)

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def spawn(self, *arguments, user=False, **streams):
        """Starts weir as root, or as an ordinary user whose home is /home."""
        uid = USER if user else 0
        if PRIVILEGED:
            identity = [f"--setuid={uid}", f"--setgid={uid}"]
        else:
            identity = [f"--map-user={uid}", f"--map-group={uid}"]
        command = [shutil.which("unshare"), f"--root={self.path}", *identity, "/weir", *arguments]
        return subprocess.Popen(command, env={"HOME": "/home"}, text=True, **streams)

    def weir(self, *arguments, user=False, typed=""):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with self.spawn(*arguments, user=user, **pipes) as process:
            try:
                output = process.communicate(typed, timeout=60)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, *output)
