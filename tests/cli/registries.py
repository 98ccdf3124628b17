"""Runs a command while an npm registry and a Python index serve a catalogue on loopback.

    unshare --map-root-user --net python3 registries.py CATALOGUE COMMAND...

The catalogue is JSON: {package: {version: {"age": DAYS, "withdrawn": BOOL, "latest": BOOL}}}. Both
registries serve every package. A version without an age has no date.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from datetime import UTC, datetime, timedelta
from gzip import compress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

ADDRESS = ("127.0.0.1", 8080)
URL = "http://127.0.0.1:8080"
PLATFORMS = ("any", "manylinux2014_aarch64")


def tarball(name, version):
    manifest = json.dumps({"name": name, "version": version}).encode()
    member = tarfile.TarInfo("package/package.json")
    member.size = len(manifest)
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(member, io.BytesIO(manifest))
    return compress(buffer.getvalue(), mtime=0)


def wheel(name, version, platform):
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-{platform}\n",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for file, text in files.items():
            archive.writestr(zipfile.ZipInfo(f"{name}-{version}.dist-info/{file}"), text)
    return buffer.getvalue()


def date(release):
    return (datetime.now(UTC) - timedelta(days=release["age"])).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def npm_page(name, releases):
    return {
        "name": name,
        "dist-tags": {"latest": next(v for v, r in releases.items() if r.get("latest"))},
        "time": {v: date(release) for v, release in releases.items() if "age" in release},
        "versions": {
            v: {"name": name, "version": v, "dist": {"tarball": f"{URL}/tarball/{v}/{name}"}}
            | ({"deprecated": "broken"} if release.get("withdrawn") else {})
            for v, release in releases.items()
        },
    }


def python_page(name, releases):
    files = [
        {
            "filename": f"{name}-{version}-py3-none-{platform}.whl",
            "url": f"{URL}/wheel/{name}-{version}-py3-none-{platform}.whl",
            "hashes": {},
            "yanked": release.get("withdrawn", False),
        }
        | ({"upload-time": date(release)} if "age" in release else {})
        for version, release in releases.items()
        for platform in PLATFORMS
    ]
    return {"meta": {"api-version": "1.1"}, "name": name, "files": files}


class Registries(BaseHTTPRequestHandler):
    def find(self, kind, rest):
        catalogue = self.server.catalogue
        match kind:
            case "npm":
                return json.dumps(npm_page(rest, catalogue[rest])).encode()
            case "simple":
                return json.dumps(python_page(rest, catalogue[rest])).encode()
            case "tarball":
                return tarball(*reversed(rest.split("/", 1)))
            case "wheel":
                name, version, _, _, platform = rest.removesuffix(".whl").split("-")
                return wheel(name, version, platform)

    def do_GET(self):
        try:
            body = self.find(*unquote(self.path).strip("/").split("/", 1))
        except KeyError:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def main(catalogue, *command):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    server = ThreadingHTTPServer(ADDRESS, Registries)
    server.catalogue = json.loads(catalogue)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {
        "npm_config_registry": f"{URL}/npm/",
        "npm_config_update_notifier": "false",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_INDEX_URL": f"{URL}/simple/",
    }
    return subprocess.run(command, env=os.environ | settings).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
