"""A scratch folder in which tests write files and run weir, with a home of its own."""

import os
import subprocess

from testnet import WEIR


class Project:
    def __init__(self, path, files=None):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(path.parent)}
        self.write(files or {})

    def __truediv__(self, name):
        return self.path / name

    def write(self, files):
        """A name that ends in a slash makes a folder."""
        for name, content in files.items():
            path = self / name
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def run(self, *command, status=0, cwd=".", **environment):
        result = subprocess.run(
            command,
            cwd=self / cwd,
            env=self.environment | {name: str(value) for name, value in environment.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def weir(self, *arguments, **options):
        return self.run(WEIR, *arguments, **options)

    def snapshot(self):
        """Every file in this folder and beside it. It changes with any write."""
        return {
            path: (path.stat().st_ino, path.read_bytes())
            for path in self.path.parent.rglob("*")
            if path.is_file()
        }
