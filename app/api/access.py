"""Decides who may use a server, by its host names, its token and the cookie that stands for it."""

import hmac
import ipaddress
import logging
import os
import re
import secrets
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from app.errors import Refusal

logger = logging.getLogger(__name__)

TOKEN_FILE = "token"
SESSION_SECONDS = 30 * 24 * 3600
MAX_TOKEN_LENGTH = 512
_GUESSABLE_LENGTH = 16

_AUTHORITY = re.compile(r"(?:([a-z0-9_.-]+?)\.?|\[([0-9a-f:.]+)\])(?::[0-9]{1,5})?")
_COOKIE = re.compile(r"([0-9]{1,12})\.([0-9a-f]{64})")


@dataclass(frozen=True)
class Access:
    """Says who may use the server. By default that is anyone on this machine, and nobody else."""

    token: str | None = field(default=None, repr=False)
    names: frozenset[str] = frozenset()
    """The server answers to these names, besides `localhost` and the loopback addresses."""
    any_address: bool = False
    """If true, any IP address is accepted as the host. Unlike a name, a stranger cannot point one here."""

    def answers_to(self, authority: str) -> bool:
        name = host_name(authority)
        if name is None:
            return False
        if name in ("127.0.0.1", "localhost") or name in self.names:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or self.any_address
        except ValueError:
            return False

    def is_token(self, offered: str) -> bool:
        return self.token is not None and offered.isascii() and hmac.compare_digest(offered, self.token)

    def new_cookie(self) -> str:
        """Returns a signed expiry time, which outlasts a restart but not a new token, and reveals none."""
        end = str(int(time.time()) + SESSION_SECONDS)
        return f"{end}.{self._signature(end)}"

    def is_cookie(self, offered: str) -> bool:
        parts = _COOKIE.fullmatch(offered)
        if self.token is None or parts is None:
            return False
        return hmac.compare_digest(parts[2], self._signature(parts[1])) and time.time() < int(parts[1])

    def _signature(self, end: str) -> str:
        return hmac.digest(f"{self.token}".encode(), f"session until {end}".encode(), "sha256").hex()


def host_name(authority: str) -> str | None:
    """Returns the name or address in a `Host` header without its port, or None if it is malformed."""
    parts = _AUTHORITY.fullmatch(authority.lower())
    return (parts[1] or parts[2]) if parts else None


def asked_access(token: str | None, allowed_hosts: Iterable[str]) -> Access:
    """Checks what the command line gave. A host may be several, with commas between them."""
    if token is not None:
        _check_token(token, "The token")
    names = set()
    for given in (name for hosts in allowed_hosts for name in hosts.split(",") if name):
        if (name := host_name(given)) is None:
            raise Refusal(f"--allow-host takes a name such as gpu.example.com, but was given `{given}`.")
        names.add(name)
    return Access(token, frozenset(names))


def access_at(address: str, host: str, asked: Access, data_dir: Path) -> Access:
    """Returns the access of a server that listens at `address`. If others can reach it, it gets a token."""
    exposed = not ipaddress.ip_address(address).is_loopback
    machine = socket.gethostname().lower()
    short = machine.partition(".")[0]
    names = asked.names | {host.lower()} | ({machine, short, f"{short}.local"} if exposed else set())
    # On loopback, further names mean that a proxy lets others in.
    needs_token = asked.token is None and (exposed or asked.names)
    return Access(_kept_token(data_dir / TOKEN_FILE) if needs_token else asked.token, names, exposed)


def _kept_token(path: Path) -> str:
    if not path.exists():
        draft = path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"{secrets.token_urlsafe(32)}\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    token = path.read_text("ascii", errors="replace").strip()
    _check_token(token, f"The token in {path}")
    return token


def _check_token(token: str, subject: str) -> None:
    if not re.fullmatch(rf"[!-~]{{1,{MAX_TOKEN_LENGTH}}}", token):
        raise Refusal(f"{subject} must be 1 to {MAX_TOKEN_LENGTH} ASCII characters, with no spaces.")
    if len(token) < _GUESSABLE_LENGTH:
        logger.warning("%s has under %d characters, so it could be guessed.", subject, _GUESSABLE_LENGTH)
