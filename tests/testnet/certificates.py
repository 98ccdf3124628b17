"""A certificate authority that lives as long as its network."""

import itertools
import ssl
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple


class Certificate(NamedTuple):
    path: Path
    key: Path

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key)
        return context


class Authority:
    def __init__(self, folder: Path, run: Callable[..., object]) -> None:
        folder.mkdir()
        self._folder = folder
        self._run = run
        self._serials = itertools.count()
        self.path, self._key = self._make(
            "weir test authority", ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"]
        )

    def issue(self, names: Iterable[str]) -> Certificate:
        extensions = [
            "subjectAltName=" + ",".join(f"DNS:{name}" for name in names),
            "extendedKeyUsage=serverAuth",
            "authorityKeyIdentifier=keyid",
        ]
        return self._make("weir test server", extensions, "-CA", self.path, "-CAkey", self._key)

    def client_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.path)

    def _make(self, subject: str, extensions: list[str], *signer: str | Path) -> Certificate:
        stem = self._folder / str(next(self._serials))
        made = Certificate(stem.with_suffix(".crt"), stem.with_suffix(".key"))
        self._run(
            *("openssl", "req", "-x509", "-config", "/dev/null", "-days", "30", "-noenc"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={subject}"),
            *(word for extension in extensions for word in ("-addext", extension)),
            *("-addext", "subjectKeyIdentifier=hash", *signer),
            *("-out", made.path, "-keyout", made.key),
        )
        return made
