"""Sockets that belong to a sandbox's user, in the test's hands.

A socket is in the cgroup and namespace of the process that made it, and weir tells users apart by
who calls connect() or sendmsg(). So a resident process in the sandbox makes those calls, and the
test reads and writes the descriptor itself.
"""

import os
import pickle
import socket
import threading
from collections.abc import Callable
from typing import Any

from . import linux
from .waiting import PATIENCE

PROCESS_NAME = "test-agent"

_MESSAGE_MAX = 1 << 17


def _perform(name: str, arguments: tuple[Any, ...], timeout: float | None, on: list[int]) -> Any:
    if not on:
        return getattr(socket, name)(*arguments)
    with socket.socket(fileno=on[0]) as subject:
        subject.settimeout(timeout)
        return getattr(subject, name)(*arguments)


def _serve(channel: socket.socket) -> None:
    linux.set_process_name(PROCESS_NAME)
    while True:
        request, descriptors, _, _ = socket.recv_fds(channel, _MESSAGE_MAX, 1)
        if not request:
            return
        name, arguments, timeout = pickle.loads(request)
        try:
            result = _perform(name, arguments, timeout, descriptors)
        except Exception as error:
            result = error
        if isinstance(result, socket.socket):
            # Let go of it before answering, so that the test's close() is the last.
            with result:
                socket.send_fds(channel, [b"socket"], [result.fileno()])
            result = None
        channel.send(pickle.dumps(result))


class Agent:
    def __init__(self, fork_inside: Callable[[Callable[[], None], list[int]], int]) -> None:
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        with theirs:
            self.pid = fork_inside(lambda: _serve(theirs), [theirs.fileno()])

    def call(self, name: str, *arguments: Any, on: socket.socket | None = None) -> Any:
        """Calls a method of the socket `on`, or else a function of the socket module."""
        request = pickle.dumps((name, arguments, on.gettimeout() if on else None))
        with self._lock:
            socket.send_fds(self._channel, [request], [on.fileno()] if on else [])
            reply, made, _, _ = socket.recv_fds(self._channel, _MESSAGE_MAX, 1)
            if made:
                os.set_inheritable(made[0], False)
                self._channel.recv(_MESSAGE_MAX)
                return AgentSocket(self, made[0])
        assert reply, "the sandbox's agent is dead"
        result = pickle.loads(reply)
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._channel.close()
        os.waitpid(self.pid, 0)


def _by_agent(name: str) -> Any:
    def method(self: "AgentSocket", *arguments: Any) -> Any:
        return self.agent.call(name, *arguments, on=self)

    return method


class AgentSocket(socket.socket):
    """An ordinary socket, but for the calls in which the caller's identity counts."""

    def __init__(self, agent: Agent, descriptor: int) -> None:
        super().__init__(fileno=descriptor)
        self.agent = agent
        self.settimeout(PATIENCE)

    bind = _by_agent("bind")
    connect = _by_agent("connect")
    connect_ex = _by_agent("connect_ex")
    listen = _by_agent("listen")
    sendmsg = _by_agent("sendmsg")
    sendto = _by_agent("sendto")
