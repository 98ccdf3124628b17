"""Faults on a sandbox's link, and second links of other kinds."""

import contextlib
import fcntl
import os
import select
import struct
import threading

from testnet import ROOT

# Classic BPF for tc. A stolen packet vanishes; a dropped one would be reported to its sender.
_LOAD_RANDOM, _LOAD_LENGTH = f"32 0 0 {2**32 - 4096 + 56}", "128 0 0 0"
_STEAL, _PASS = "6 0 0 4", "6 0 0 0"


@contextlib.contextmanager
def _stealing(box, directions, load, above):
    program = f"4,{load},37 0 1 {above},{_STEAL},{_PASS}"
    device = ("dev", box.interface)
    box.net.run("tc", "qdisc", "add", *device, "clsact")
    try:
        for direction in directions:
            box.net.run("tc", "filter", "add", *device, direction, "bpf", "da", "bytecode", program)
        yield
    finally:
        box.net.run("tc", "qdisc", "del", *device, "clsact")


def packet_loss(box, percent):
    return _stealing(box, ("ingress", "egress"), _LOAD_RANDOM, 2**32 * (100 - percent) // 100)


def losing_payload(box):
    """Whatever the sandbox sends with more than a few bytes of payload is lost on the way."""
    return _stealing(box, ("ingress",), _LOAD_LENGTH, 120)


def route_through(box, inner, outer, server):
    """Moves the outside's device `inner` into the sandbox, and sends `server`'s traffic there."""
    near, far = (box.v4.rpartition(".")[0].replace("10.64", "10.80") + end for end in (".2", ".1"))
    outside = f"link set {inner} netns {box.pid}", f"address add {far}/24 dev {outer}"
    inside = f"address add {near}/24 dev {inner}", f"link set {inner} up"
    box.net.run("ip", "-batch", "-", input="\n".join([*outside, f"link set {outer} up"]))
    route = f"route add {server} via {far}"
    box.run("ip", "-batch", "-", input="\n".join([*inside, route]), user=ROOT)


def add_veth(box, server):
    box.net.run("ip", "link", "add", f"b{box.interface}", "type", "veth", "peer", "name", "eth1")
    route_through(box, "eth1", f"b{box.interface}", server)


@contextlib.contextmanager
def tun(box, server):
    """Two tun devices back to back: a link with no Ethernet header."""

    def open_tun(name):
        descriptor = os.open("/dev/net/tun", os.O_RDWR)
        set_interface, tun_without_info = 0x400454CA, 0x1001
        fcntl.ioctl(descriptor, set_interface, struct.pack("16sH", name.encode(), tun_without_info))
        return descriptor

    def carry():
        while stop not in (ready := select.select([stop, *ends], [], [])[0]):
            for end in ready:
                with contextlib.suppress(OSError):
                    os.write(ends[ends[0] == end], os.read(end, 1 << 16))

    ends = open_tun("tun0"), open_tun(f"t{box.interface}")
    stop = os.eventfd(0)
    route_through(box, "tun0", f"t{box.interface}", server)
    carrier = threading.Thread(target=carry)
    carrier.start()
    try:
        yield
    finally:
        os.eventfd_write(stop, 1)
        carrier.join()
        for descriptor in stop, *ends:
            os.close(descriptor)


@contextlib.contextmanager
def wireguard(box, server):
    """The usual container set-up: the device is inside, and its encrypted packets are not."""
    net, names, ports = box.net, ("wg0", f"w{box.interface}"), (51820, 51821)
    keys = [net.run("wg", "genkey").stdout for _ in names]
    for own, name in enumerate(names):
        peer = net.run("wg", "pubkey", input=keys[1 - own]).stdout.strip()
        net.run("ip", "link", "add", name, "type", "wireguard")
        settings = (
            f"[Interface]\nPrivateKey={keys[own]}ListenPort={ports[own]}\n[Peer]\nPublicKey={peer}\n"
            f"Endpoint=127.0.0.1:{ports[1 - own]}\nAllowedIPs=0.0.0.0/0\n"
        )
        net.run("wg", "setconf", name, "/proc/self/fd/0", input=settings)
    route_through(box, *names, server)
    try:
        yield
    finally:
        net.run("ip", "link", "del", names[1])
