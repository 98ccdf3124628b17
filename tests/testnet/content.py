"""A git repository, a pip index and an npm registry, as files that any web server can serve."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path


def write_git_repository(folder: Path, run: Callable[..., object]) -> None:
    """One commit, whose README says "hello from git"."""
    readme = "hello from git\n"
    commit = (
        "commit refs/heads/main\ncommitter Test <test@git.example> 0 +0000\ndata 5\nBegin\n"
        f"M 644 inline README\ndata {len(readme)}\n{readme}"
    )
    run("git", "init", "--bare", "--template=", "--initial-branch=main", folder)
    run("git", "-C", folder, "-c", "fastimport.unpackLimit=0", "fast-import", input=commit)
    run("git", "-C", folder, "update-server-info")


def write_pip_package(index: Path, name: str, files_at: str = "") -> None:
    """Version 1.0 of a module that holds NAME. The index links to it on the site `files_at`."""
    folder = index / name
    folder.mkdir(parents=True)
    wheel = f"{name}-1.0-py3-none-any.whl"
    about = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(folder / wheel, "w") as archive:
        archive.writestr(f"{name}.py", f"NAME = {name!r}\n")
        archive.writestr(
            f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        )
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{about}/RECORD", "")
    link = f'<a href="{files_at}/{index.name}/{name}/{wheel}">{wheel}</a>'
    (folder / "index.html").write_text(f"<!DOCTYPE html>\n{link}\n")


def write_npm_package(registry: Path, name: str, files_at: str) -> None:
    """Version 1.0.0 of a module that exports its name, with its archive on the site `files_at`."""
    registry.mkdir(exist_ok=True)
    manifest = {"name": name, "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest), "index.js": f"module.exports = {name!r};\n"}
    tarball = registry / f"{name}-1.0.0.tgz"
    with tarfile.open(tarball, "w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    dist = {
        "tarball": f"{files_at}/{registry.name}/{tarball.name}",
        "integrity": f"sha512-{digest}",
    }
    versions = {"1.0.0": {**manifest, "dist": dist}}
    document = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    (registry / name).write_text(json.dumps(document))
