"""The names and addresses of the outside."""

from typing import NamedTuple


class Host(NamedTuple):
    v4: str | None
    v6: str | None

    @property
    def addresses(self) -> list[str]:
        return [address for address in self if address]


def _public(number: int) -> Host:
    return Host(f"198.51.100.{number}", f"2001:db8:1::{number}")


def numbered(number: int) -> Host:
    """An address pair that is free for a test's own server."""
    return Host(f"203.0.113.{number}", f"2001:db8:2::{number}")


RESOLVER = _public(53)
DEAD = _public(250)

# nginx serves each of these, with a valid certificate, on 443, 8443 and (plain) 80.
WEB_HOSTS = {
    "allowed.example": _public(10),
    "unlisted.example": _public(11),
    "other.example": _public(12),
    "v4.example": _public(13)._replace(v6=None),
    "v6.example": _public(14)._replace(v4=None),
    "git.example": _public(20),
    "pip.example": _public(21),
    "npm.example": _public(22),
    "cdn.example": _public(30),
    "tenant.example": _public(30),  # These two share the address of cdn.example.
    "neighbour.example": _public(30),
    "mirror.corp.example": Host("10.99.0.10", "fd99::10"),
}

# Every name under these resolves too, and the certificate covers one label more.
WILDCARDS = ("allowed.example", "unlisted.example", "cdn.example")

HOSTS = WEB_HOSTS | {
    "dead.example": DEAD,  # Packets to it vanish.
    "loopback.example": Host("127.0.0.1", "::1"),
}

# sN.srv.example is numbered(N); sN-v4.srv.example and sN-v6.srv.example have one address each.
SERVER_DOMAIN = "srv.example"
SERVER_NUMBERS = range(1, 200)

# Every address in these is the outside's own, so a server can bind any.
LOCAL_RANGES = ("203.0.113.0/24", "2001:db8:2::/64", "10.99.0.0/24", "fd99::/64")
