"""`--ray local`."""

import ipaddress
from pathlib import Path

import psutil

from tests.cluster.inside.work import Work
from tests.cluster.namespace import neighbours
from tests.support.client import Client, until
from tests.support.server import Server


def is_loopback(end):
    address = ipaddress.ip_address(end.ip)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def unroutable():
    """How often anything in this namespace has addressed what is not loopback, even just to find a route."""
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    six = Path("/proc/net/snmp6")
    words = six.read_text().split() if six.exists() else ["Ip6OutNoRoutes", 0]
    return int(counts[names.index("OutNoRoutes")]) + int(words[words.index("Ip6OutNoRoutes") + 1])


def test_it_trains_keeps_to_loopback_and_ends_with_a_killed_server(tmp_path):
    others, before = set(neighbours()), unroutable()
    with Server(tmp_path / "data", env={"LAYERSMITH_RAY": "local"}) as server, Client(server.url) as api:
        work = Work(api)
        job = work.held(work.submit())
        assert [*work.nodes()] == job["nodes"]
        started = set(neighbours()) - others
        assert {"raylet", "gcs_server"} <= {process.name() for process in started}
        sockets = psutil.net_connections("inet")
        assert sum(each.status == psutil.CONN_LISTEN for each in sockets) > 4
        assert [
            each for each in sockets if not all(map(is_loopback, filter(None, (each.laddr, each.raddr))))
        ] == []
        assert unroutable() == before
        folder = next(Path(process.cwd()) for process in started if process.name() == "raylet")
        server.kill()
        until(lambda: not folder.exists(), "Ray's folder to be removed")
        # Left to themselves, some would take a minute.
        until(lambda: set(neighbours()) <= others, "Ray's processes to end with the server", 45)
    assert "Traceback" not in server.log
