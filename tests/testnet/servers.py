"""Servers in the test's own process that record what reaches them."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Callable
from typing import Self

from . import hosts
from .daemons import bindable
from .waiting import PATIENCE, wait_for


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Connection:
    """The server's end of a connection."""

    def __init__(self, accepted: socket.socket, client: str) -> None:
        self.socket = accepted
        self.client = client
        self.received = b""
        self.server_name: str | None = None
        self.error: OSError | None = None  # ConnectionResetError, for one.
        self.ended = threading.Event()

    def read(self) -> bytes:
        data = self.socket.recv(1 << 16)
        self.received += data
        return data

    def read_to_end(self) -> None:
        while self.read():
            pass

    def echo(self) -> None:
        while data := self.read():
            self.socket.sendall(data)

    def wait_for_end(self) -> bytes:
        """Returns all that ever arrived."""
        assert self.ended.wait(PATIENCE), "the connection is still open at the server"
        return self.received


class _Server:
    """Has names of its own under srv.example, and an address of each family."""

    def __init__(self, number: int, port: int, kind: int, address: str | None) -> None:
        self.name, self.name4, self.name6 = (
            f"s{number}{suffix}.{hosts.SERVER_DOMAIN}" for suffix in ("", "-v4", "-v6")
        )
        self.v4, self.v6 = hosts.numbered(number).addresses
        self.port = port
        self.sockets: list[socket.socket] = []
        self._threads: list[threading.Thread] = []
        for each in bindable([address] if address else [self.v4, self.v6]):
            bound = socket.socket(family_of(each), kind)
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind((each, port))
            self.sockets.append(bound)

    def _start(self, work: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _stop(self, sockets: list[socket.socket]) -> None:
        for each in sockets:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    def close(self) -> None:
        for each in self.sockets:
            each.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class TcpServer(_Server):
    """Calls `handler` with each connection, in a thread, and closes the connection after it."""

    def __init__(
        self,
        number: int,
        port: int,
        handler: Callable[[Connection], object],
        tls: ssl.SSLContext | None,
        address: str | None,
    ) -> None:
        super().__init__(number, port, socket.SOCK_STREAM, address)
        self.connections: list[Connection] = []
        self._handler = handler
        self._tls = tls
        if tls and not tls.sni_callback:
            tls.sni_callback = self._note_server_name
        for listener in self.sockets:
            listener.listen(4096)
            self._start(self._accept, listener)

    def connection(self, index: int = 0) -> Connection:
        """Waits for the connection of that index."""
        return wait_for(lambda: self.connections[index:], f"connection {index} at {self.name}")[0]

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                accepted, client = listener.accept()
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection = Connection(accepted, client[0])
                self.connections.append(connection)
                self._start(self._serve, connection)

    def _serve(self, connection: Connection) -> None:
        try:
            if self._tls:
                connection.socket = secured = self._tls.wrap_socket(
                    connection.socket, server_side=True, do_handshake_on_connect=False
                )
                secured.do_handshake()
            self._handler(connection)
        except OSError as error:
            connection.error = error
        finally:
            connection.socket.close()
            connection.ended.set()

    def _note_server_name(self, secured: object, name: str | None, _: object) -> None:
        for connection in self.connections:
            if connection.socket is secured:
                connection.server_name = name

    def close(self) -> None:
        self._stop(self.sockets)
        for acceptor in self._threads[: len(self.sockets)]:
            acceptor.join()
        self._stop([connection.socket for connection in self.connections])
        super().close()


class UdpServer(_Server):
    """Sends back what `reply` makes of each datagram, unless that is None."""

    def __init__(
        self, number: int, port: int, reply: Callable[[bytes], bytes | None], address: str | None
    ) -> None:
        super().__init__(number, port, socket.SOCK_DGRAM, address)
        self.datagrams: list[bytes] = []
        for bound in self.sockets:
            self._start(self._serve, bound, reply)

    def _serve(self, bound: socket.socket, reply: Callable[[bytes], bytes | None]) -> None:
        while True:
            data, client = bound.recvfrom(1 << 16)
            if client is None:  # The socket was shut down.
                return
            self.datagrams.append(data)
            if (answer := reply(data)) is not None:
                with contextlib.suppress(OSError):
                    bound.sendto(answer, client)

    def close(self) -> None:
        self._stop(self.sockets)
        for thread in self._threads:
            thread.join()
        super().close()
