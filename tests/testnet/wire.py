"""What really left a sandbox, as seen from the far end of its veth."""

import contextlib
import socket
import struct
from typing import NamedTuple, Self

_ETH_P_ALL, _ETH_P_IP, _ETH_P_IPV6 = 0x3, 0x800, 0x86DD
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_SO_RCVBUFFORCE = 33
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmpv6"}
_NEIGHBOUR_DISCOVERY = range(133, 138)


class Packet(NamedTuple):
    protocol: str  # "tcp", "udp", "icmp", "icmpv6", or the number.
    source: str
    destination: str
    payload: bytes
    source_port: int = 0
    port: int = 0
    flags: str = ""  # TCP's, from "FSRPAU".
    sequence: int = 0


def _parse(kind: int, data: bytes) -> Packet | None:
    """None for link control: ARP, neighbour discovery and MLD."""
    if kind == _ETH_P_IP:
        number, body = data[9], data[(data[0] & 15) * 4 :]
        source, destination = socket.inet_ntoa(data[12:16]), socket.inet_ntoa(data[16:20])
    elif kind == _ETH_P_IPV6:
        number, body = data[6], data[40:]
        source, destination = (socket.inet_ntop(socket.AF_INET6, data[i : i + 16]) for i in (8, 24))
        if number == 58 and body[0] in _NEIGHBOUR_DISCOVERY:
            return None
        if number == 0 and body[0] == 58 and destination.startswith("ff02:"):
            return None
    else:
        return None
    protocol = _PROTOCOLS.get(number, str(number))
    if protocol == "tcp" and len(body) >= 20:
        source_port, port, sequence = struct.unpack_from("!HHI", body)
        flags = "".join(flag for bit, flag in enumerate("FSRPAU") if body[13] >> bit & 1)
        payload = body[(body[12] >> 4) * 4 :]
        return Packet(protocol, source, destination, payload, source_port, port, flags, sequence)
    if protocol == "udp" and len(body) >= 8:
        return Packet(protocol, source, destination, body[8:], *struct.unpack_from("!HH", body))
    return Packet(protocol, source, destination, body)


class Wire:
    """Records from when it is made. It fails rather than miss a packet."""

    def __init__(self, interface: str) -> None:
        self._packets: list[Packet] = []
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 64 << 20)
        self._socket.bind((interface, _ETH_P_ALL))

    def packets(self, **fields: object) -> list[Packet]:
        """What the sandbox has sent, link control aside, that has these values."""
        self._collect()
        return [p for p in self._packets if all(getattr(p, k) == v for k, v in fields.items())]

    def payload(self, **fields: object) -> bytes:
        return b"".join(packet.payload for packet in self.packets(**fields))

    def _collect(self) -> None:
        if self._socket.fileno() < 0:
            return
        with contextlib.suppress(BlockingIOError):
            while True:
                data, (_, kind, direction, *_) = self._socket.recvfrom(1 << 17)
                if direction != socket.PACKET_OUTGOING and (packet := _parse(kind, data)):
                    self._packets.append(packet)
        _, lost = struct.unpack("II", self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))
        assert not lost, f"the capture lost {lost} packets"

    def close(self) -> None:
        """Stops recording. What was recorded stays readable."""
        with self._socket:
            self._collect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
