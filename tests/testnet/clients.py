"""Small clients, for when a test needs the socket in its own hands."""

import contextlib
import http.client
import io
import socket
import ssl


class ProxyRefusal(Exception):
    def __init__(self, status: int, headers: http.client.HTTPMessage, body: str) -> None:
        super().__init__(f"{status} {headers['X-Proxy-Error']}: {body}")
        self.status = status
        self.headers = headers
        self.reason = headers["X-Proxy-Error"]
        self.body = body


def request_tunnel(proxy: socket.socket, host: str, port: int) -> None:
    """Asks for CONNECT, and reads no further than the answer. Raises ProxyRefusal unless 200."""
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    proxy.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (byte := proxy.recv(1)):
            raise ConnectionResetError(f"the proxy closed the connection after {head!r}")
        head += byte
    status = int(head.split()[1])
    if status != 200:
        headers = http.client.parse_headers(io.BytesIO(head.partition(b"\r\n")[2]))
        with proxy, proxy.makefile("rb") as rest:
            body = rest.read(int(headers.get("Content-Length", -1)))
        raise ProxyRefusal(status, headers, body.decode(errors="replace"))


def client_hello(name: str | None) -> bytes:
    """The first flight of OpenSSL for that server name, or for none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


def http_get(connection: socket.socket, host: str, path: str = "/") -> str:
    """The body of one request. The connection stays open for the next."""
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        assert response.status == 200, f"{host}{path} answered {response.status}"
        return response.read().decode()
