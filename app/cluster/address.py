"""Checks the value of `--ray`."""

import re
import sys
from importlib.util import find_spec

from app.cluster.messages import LOCAL
from app.errors import Refusal


def check_ray(address: str) -> None:
    if address != LOCAL:
        host_and_port(address)
    if sys.platform == "win32":
        raise Refusal("--ray needs Linux or macOS. On Windows, run the server in WSL.")
    if find_spec("ray") is None:
        raise Refusal('--ray needs Ray. Install Layersmith with the extra `ray`: pip install ".[ray]"')


def host_and_port(address: str) -> tuple[str, int]:
    found = re.fullmatch(
        r"(?:((?:[\w-]{1,63}\.)*[\w-]{1,63})|\[([0-9a-fA-F:]+)\]):(\d{1,5})", address, re.ASCII
    )
    if not found or not 0 < int(found[3]) < 1 << 16:
        raise Refusal(
            f"--ray takes `local`, or the head's HOST:PORT as `ray start --address` does, not {address!r}."
        )
    return found[1] or found[2], int(found[3])
