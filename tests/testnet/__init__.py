"""A private network with real servers, and sandboxes on it for weir to lock.

    sandbox N: network, mount and            outside: a network namespace with no uplink,
    cgroup namespaces, and a cgroup          where the test itself runs
    +-----------------------+                +-------------------------------------------------+
    | weir, clients         |                | 198.51.100.10-49  2001:db8:1::10-49   nginx     |
    |                  eth0 |------veth------| 198.51.100.53     2001:db8:1::53      dnsmasq   |
    | 10.64.N.2             |    10.64.N.1   | 198.51.100.250    2001:db8:1::250     silence   |
    | 2001:db8:5:N::2       |  2001:db8:5:N::1 203.0.113.0/24    2001:db8:2::/64     a test's  |
    +-----------------------+                | 10.99.0.0/24      fd99::/64           private   |
                                             +-------------------------------------------------+

    with Network() as net, net.sandbox() as box:
        box.start(policy="allowed.example")
        box.run("curl", "https://allowed.example/")

hosts.py lists the names. Nothing has a name in the machine's own namespaces but one cgroup, which
is removed even if the process is killed, so any number of networks can run side by side.
"""

from .clients import ProxyRefusal, client_hello, http_get
from .hosts import HOSTS, RESOLVER, Host
from .network import Network
from .paths import REPOSITORY, WEIR
from .process import LOCKER, PROXY, ROOT, WORKLOAD, Result, User
from .sandbox import PROXY_ADDRESS, PROXY_VARIABLES, Sandbox
from .servers import Connection, TcpServer, UdpServer
from .waiting import IN_VM, PATIENCE, wait_for
from .wire import Packet, Wire

__all__ = [
    "HOSTS",
    "IN_VM",
    "LOCKER",
    "PATIENCE",
    "PROXY",
    "PROXY_ADDRESS",
    "PROXY_VARIABLES",
    "REPOSITORY",
    "RESOLVER",
    "ROOT",
    "WEIR",
    "WORKLOAD",
    "Connection",
    "Host",
    "Network",
    "Packet",
    "ProxyRefusal",
    "Result",
    "Sandbox",
    "TcpServer",
    "UdpServer",
    "User",
    "Wire",
    "client_hello",
    "http_get",
    "wait_for",
]
