"""A stand-in for a campus's network: a Linux bridge that leads only to a DHCP server of its own."""

import random
import subprocess
from contextlib import ExitStack, contextmanager
from uuid import uuid4

# The server has a network namespace to itself. It ends when the pipe is closed.
_SERVER = """
echo && read go
ip address add {subnet}.2/24 dev eth0 && ip link set eth0 up
dnsmasq --no-daemon --conf-file=/dev/null --port=0 --no-resolv --no-ping --leasefile-ro \
    --dhcp-authoritative --dhcp-range={subnet}.10,{subnet}.99 --dhcp-option=3 2>/dev/null &
cat
"""


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@contextmanager
def campus_network(raw):
    """Yields a libvirt network with `forward mode=bridge`. The host has an address on it."""
    bridge = f"bk{uuid4().hex[:8]}"
    subnet = f"198.18.{random.choice(_unused_numbers())}"
    with ExitStack() as cleanup:
        _ip(f"link add {bridge} up type bridge")
        cleanup.callback(_ip, f"link delete {bridge}")
        _ip(f"address add {subnet}.1/24 dev {bridge}")
        server = subprocess.Popen(
            ["unshare", "--net", "--pid", "--fork", "sh", "-ec", _SERVER.format(subnet=subnet)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        cleanup.callback(server.communicate)
        server.stdout.readline()
        _ip(f"link add {bridge}s master {bridge} up type veth peer name eth0 netns {server.pid}")
        server.stdin.write(b"\n")
        server.stdin.flush()
        network = raw.networkCreateXML(
            f"<network><name>test-{bridge}</name><forward mode='bridge'/>"
            f"<bridge name='{bridge}'/></network>"
        )
        cleanup.callback(network.destroy)
        yield network


def _unused_numbers():
    routes = subprocess.run(["ip", "route"], check=True, text=True, capture_output=True).stdout
    return [number for number in range(256) if f"198.18.{number}." not in routes]
