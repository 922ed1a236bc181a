"""Hosts in network namespaces, joined by a bridge that is connected to nothing else."""

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .processes import ComparisonError, run, running

HOSTS = 4
SUBNET = "10.77.0"
INTERFACE = "eth0"
"""Each host's link, and the bridge."""


@dataclass(frozen=True)
class Cluster:
    """Each host's namespace is the prefix and its address."""

    prefix: str
    addresses = tuple(f"{SUBNET}.{host + 1}" for host in range(HOSTS))

    def inside(self, place: str) -> list[str]:
        """What to put before a command, for an address or for "hub", where the bridge is."""
        return ["ip", "netns", "exec", self.prefix + place]

    def do(self, place: str, command: str) -> str:
        """Runs a command that is given as words with blanks between."""
        return run([*self.inside(place), *command.split()])

    def stream_rate(self) -> float:
        """Bytes a second of one TCP stream between two hosts."""
        server, client = self.addresses[:2]
        with running([*self.inside(server), "iperf3", "--server", "--one-off"]):
            _wait_until("iperf3", lambda: bool(self.do(server, "ss --no-header --listening --tcp")))
            report = self.do(client, f"iperf3 --client {server} --time 2 --json")
        return float(json.loads(report)["end"]["sum_received"]["bits_per_second"]) / 8


def _wait_until(what: str, is_ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 10
    while not is_ready():
        if time.monotonic() > deadline:
            raise ComparisonError(f"{what} did not come up")
        time.sleep(0.02)


def shape_device(cluster: Cluster, place: str, device: str, megabits: int) -> None:
    """Limits what leaves by the device."""
    shaper = f"tbf rate {megabits}mbit burst 256kb latency 20ms"
    cluster.do(place, f"tc qdisc add dev {device} root {shaper}")


def _shape(cluster: Cluster, address: str, port: str) -> None:
    cluster.do("hub", f"ip link set {port} master {INTERFACE}")
    for place, device in ((address, INTERFACE), ("hub", port)):
        shape_device(cluster, place, device, 1000)


def _delay(cluster: Cluster, address: str, port: str, stack: ExitStack) -> None:
    """Splices wirefilter, between two taps, into the link: not every kernel has netem.

    A host sends no faster than four wirefilters on two cores can follow without dropping packets.
    """
    cluster.do(address, f"tc qdisc add dev {INTERFACE} root tbf rate 64mbit burst 16kb latency 1s")
    near, far, bridge = f"{port}near", f"{port}far", f"{port}bridge"
    cluster.do("hub", f"ip link add {bridge} up type bridge")
    cluster.do("hub", f"ip link set {port} master {bridge}")
    for tap, master in ((near, bridge), (far, INTERFACE)):
        cluster.do("hub", f"ip tuntap add {tap} mode tap")
        cluster.do("hub", f"ip link set {tap} up master {master}")
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "switch"
    # They stand for hardware, so they must not wait for a core behind the ranks.
    start = [*cluster.inside("hub"), "nice", "-n", "-15"]
    stack.enter_context(running([*start, "vde_switch", "--hub", "-t", near, "-s", str(folder)]))
    _wait_until("vde_switch", (folder / "ctl").exists)
    stack.enter_context(running([*start, "wirefilter", "-v", f"{folder}:tap://{far}", "-d", "1"]))
    _wait_until(
        "wirefilter", lambda: "state forwarding" in cluster.do("hub", f"bridge link show dev {far}")
    )


@contextmanager
def make_cluster(delayed: bool) -> Iterator[Cluster]:
    """Links are either delayed by 1 ms, or shaped to 1 Gbit/s, in both directions."""
    cluster = Cluster(f"plait-bench-{os.getpid()}-")
    with ExitStack() as stack:
        for place in ("hub", *cluster.addresses):
            run(["ip", "netns", "add", cluster.prefix + place])
            stack.callback(run, ["ip", "netns", "delete", cluster.prefix + place])
            cluster.do(place, "ip link set lo up")
        cluster.do("hub", f"ip link add {INTERFACE} up address 02:00:00:00:00:fe type bridge")
        cluster.do("hub", f"ip address add {SUBNET}.254/24 dev {INTERFACE}")
        for host, address in enumerate(cluster.addresses):
            port, far_end = f"port{host}", f"name {INTERFACE} netns {cluster.prefix}{address}"
            cluster.do("hub", f"ip link add {port} up type veth peer {far_end}")
            cluster.do(address, f"ip address add {address}/24 dev {INTERFACE}")
            cluster.do(address, f"ip link set {INTERFACE} up")
            if delayed:
                _delay(cluster, address, port, stack)
            else:
                _shape(cluster, address, port)
        yield cluster


def unavailable() -> str | None:
    """Why namespaces can't be made here, if they can't."""
    try:
        run(["unshare", "--net", "--mount", "true"])
    except ComparisonError:
        return "making network namespaces needs root"
    return None
