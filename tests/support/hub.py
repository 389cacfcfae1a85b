"""Seeded weights for a backbone, and a loopback stand-in for the Hugging Face Hub."""

import hashlib
import socket
from contextlib import contextmanager
from functools import cache

import safetensors.numpy

from app.pretrained.backbones import BACKBONES
from tests.support.client import until
from tests.support.mirror import Mirror

SMALL, LARGE, *_ = BACKBONES


@cache
def seeded_file(name=SMALL):
    network = BACKBONES[name].recipe.network(BACKBONES[name].graph())
    network.initialize(seed=7)
    return safetensors.numpy.save(network.get_states())


def hub_env(port, home):
    """No cache and no token of the user's is within reach."""
    return {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        "HF_HUB_OFFLINE": "0",
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def closed_port():
    """Held, so that nothing else can come to listen on it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Hub(Mirror):
    """It has the small backbone alone."""

    def __init__(self):
        super().__init__()
        self.files[f"/timm/{SMALL}/resolve/main/model.safetensors"] = seeded_file()
        self.RequestHandlerClass = type("Handler", (self.RequestHandlerClass,), {"do_HEAD": _describe})


def _describe(request):
    if (content := request.server.files.get(request.path)) is None:
        request.send_error(404)
        return
    request.send_response(200)
    request.send_header("Content-Length", str(len(content)))
    request.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
    request.send_header("X-Repo-Commit", "1" * 40)
    request.end_headers()


def settled(api, name=SMALL):
    def look():
        now = api.get(f"/backbones/{name}")
        return now["status"] != "fetching" and now

    return until(look, "a backbone", 900)


def fetched(api, name=SMALL, status="ready"):
    api.post(f"/backbones/{name}/fetch")
    backbone = settled(api, name)
    assert backbone["status"] == status, backbone["error"]
    return backbone
