"""Strangers are kept out. Every request here goes to a server of the test's own on loopback."""

import os
import re
import socket
import stat
import time
from pathlib import Path

import httpx
import pytest

from app.api.access import SESSION_SECONDS, Access, access_at, asked_access
from app.errors import Refusal
from tests.support.client import Client
from tests.support.data import blobs, linear_model, npz
from tests.support.server import Server

TOKEN = "only-the-team-knows-this-7f3a"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
NAME = "gpu.example.test"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    variables = {"LAYERSMITH_TOKEN": TOKEN, "LAYERSMITH_ALLOW_HOST": f"{NAME},Other.Example.Test"}
    with Server(tmp_path_factory.mktemp("guarded") / "data", env=variables) as running:
        yield running


@pytest.fixture
def http(guarded):
    with httpx.Client(base_url=guarded.url, trust_env=False, timeout=60) as client:
        yield client


def test_every_route_needs_the_token_and_refuses_other_sites(http):
    document = http.get("/openapi.json").json()
    assert (
        document["components"]["securitySchemes"][next(iter(document["security"][0]))]["scheme"] == "bearer"
    )
    paths = document["paths"]
    routes = [(method, re.sub("{.*?}", "99", path)) for path in paths for method in paths[path]]
    assert {("get", "/api/jobs/99/events"), ("get", "/api/checkpoints/99/download")} < set(routes)
    for method, path in [*routes, ("get", "/api/nothing"), ("get", "/not-yet-a-route")]:
        for foreign in ({"Host": "evil.test"}, {"Origin": "http://evil.test"}):
            assert http.request(method, path, headers=BEARER | foreign).status_code == 403, path
        if path == "/api/session":
            continue
        for wrong in ({}, {"Authorization": f"Bearer {TOKEN[:-1]}"}):
            refused = http.request(method, path, headers=wrong, params={"token": TOKEN})
            assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer"), path
            assert set(refused.json()) == {"detail", "problems"}
        # Nothing has that id, and without a body nothing is made or fetched.
        assert http.request(method, path, headers=BEARER).status_code in (200, 404, 415, 422), path


def test_a_browser_is_told_of_an_unknown_name_in_plain_words(http):
    refused = http.get("/", headers={"Host": "other.test", "Accept": "text/html,*/*;q=0.8"})
    assert (refused.status_code, refused.headers["Content-Type"]) == (403, "text/plain; charset=utf-8")
    assert refused.text.endswith("start it with --allow-host other.test.")


@pytest.mark.parametrize("header", [b"Bearer", b"Bearer \xe9", TOKEN.encode(), f"Basic {TOKEN}".encode()])
def test_a_malformed_authorization_is_refused(http, header):
    assert http.get("/api/models", headers={"Authorization": header}).status_code == 401


@pytest.mark.parametrize("path", ["/assets/%2e%2e/api/models", "/assets/%2e%2e/%2e%2e/access.py"])
def test_the_public_folder_leads_nowhere_else(http, path):
    assert http.get(path).status_code == 404


def test_the_cookie_stands_for_the_token_without_holding_it(http):
    assert http.get("/api/session").json() == {"needs_token": True, "signed_in": False}
    for wrong in ("", "é", TOKEN + "x"):
        assert http.post("/api/session", json={"token": wrong}).status_code == 401
    assert not http.cookies

    cookie = http.post("/api/session", json={"token": TOKEN}).headers["Set-Cookie"]
    assert TOKEN not in cookie
    assert set(cookie.split("; ")[1:]) == {"HttpOnly", f"Max-Age={SESSION_SECONDS}", "SameSite=strict"}
    assert http.get("/api/session").json()["signed_in"]
    # A proxy's own sign-in may use the header.
    assert http.get("/api/models", auth=("someone", "else")).status_code == 200
    assert http.get("/api/models", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert http.delete("/api/session").status_code == 204
    assert http.get("/api/models").status_code == 401

    over_tls = {"Host": NAME, "Origin": f"https://{NAME}"}
    assert (
        "; Secure" in http.post("/api/session", json={"token": TOKEN}, headers=over_tls).headers["Set-Cookie"]
    )


def test_a_stranger_cannot_send_a_long_sign_in(http):
    body = b'{"token": "%s"}' % TOKEN.encode()
    for content in (body + b" " * 5000, iter([body])):
        refused = http.post("/api/session", content=content, headers={"Content-Type": "application/json"})
        assert refused.status_code == 401


def test_a_cookie_ends_with_time_or_with_its_token(monkeypatch):
    cookie = Access(TOKEN).new_cookie()
    end, signature = cookie.split(".")
    assert Access(TOKEN).is_cookie(cookie)
    assert not Access(TOKEN + "2").is_cookie(cookie)
    assert not Access(TOKEN).is_cookie(f"{int(end) + 1}.{signature}")
    monkeypatch.setattr(time, "time", lambda: int(end) + 1)
    assert not Access(TOKEN).is_cookie(cookie)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # Through a tunnel.
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": NAME, "Origin": f"https://{NAME}"}, 200),
        ({"Host": "OTHER.example.test.:8443"}, 200),
        ({"Origin": f"https://{NAME}", "Sec-Fetch-Site": "same-origin"}, 200),  # A proxy changed the host.
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),  # A followed link.
        ({"Host": "evil.test", "Origin": "http://evil.test", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": f"{NAME}.evil.test"}, 403),
        ({"Host": "localhost.evil.test"}, 403),
        ({"Host": "localhost:80@evil.test"}, 403),
        ({"Host": "evil.test", "X-Forwarded-Host": NAME}, 403),
        ({"Host": "192.0.2.7"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://evil.test", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8888"}, 403),
        ({"Host": NAME, "Origin": f"https://{NAME}:8888"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
    ],
)
def test_hosts_and_origins(http, headers, status):
    answer = http.get("/api/models", headers=BEARER | headers)
    assert answer.status_code == status
    assert "Access-Control-Allow-Origin" not in answer.headers


def test_a_web_page_cannot_drive_a_server_that_has_no_token(api):
    assert api.get("/session") == {"needs_token": False, "signed_in": True}
    before = api.get("/datasets")["total"]
    form = {"files": {"file": ("t.csv", b"a,b\n1,2\n")}, "status": 403}
    for headers in (
        {"Origin": "http://evil.test"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ):
        assert "did not serve" in api.refusal("POST", "/datasets", headers=headers, **form)
    assert "--allow-host evil.test" in api.refusal(
        "POST", "/datasets", headers={"Host": "evil.test:80"}, **form
    )
    assert api.get("/datasets")["total"] == before


def test_replies_are_inert_and_never_redirect(http):
    for path in ("/api/models", "/api/models/", "/api/<script>"):
        reply = http.get(path, headers=BEARER)
        assert reply.status_code in (200, 404)
        assert reply.headers["Content-Security-Policy"] == "default-src 'none'; frame-ancestors 'none'"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_the_token_reaches_no_log_file_or_child_process(guarded, http):
    http.post("/api/session", json={"token": f"{TOKEN}-mistyped"})
    with Client(guarded.url, TOKEN) as api:
        job = api.submit(api.model(linear_model()), api.dataset(npz(**blobs(40))), "y", epochs=10_000)
        worker = Path(f"/proc/{api.wait(job, lambda now: now['worker_pid'])['worker_pid']}")
        seen = [
            (worker / name).read_bytes() for name in ("environ", "cmdline") if Path("/proc/self").exists()
        ]
        api.post(f"/jobs/{job['id']}/cancel")
    os.set_blocking(guarded.process.stdout.fileno(), False)
    seen += [guarded.process.stdout.read() or b"", guarded.log.encode()]
    seen += [path.read_bytes() for path in guarded.data_dir.iterdir() if path.is_file()]
    assert "gave the wrong token" in guarded.log
    assert not any(TOKEN.encode() in each for each in seen)
    assert stat.S_IMODE(guarded.data_dir.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("address", "names", "needs_token"),
    [("127.0.0.1", [], False), ("::1", [], False), ("127.0.0.1", [NAME], True)]
    + [(address, [], True) for address in ("0.0.0.0", "::", "192.0.2.7")],
)
def test_a_token_is_made_and_kept_where_others_can_reach_the_server(address, names, needs_token, tmp_path):
    first, second = (access_at(address, address, asked_access(None, names), tmp_path) for _ in range(2))
    assert (first.token is not None) == needs_token
    assert first == second
    if needs_token:
        assert len(first.token) >= 43
        assert first.token not in repr(first)
        assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600
        assert access_at(address, address, asked_access(TOKEN, names), tmp_path).token == TOKEN
        (tmp_path / "token").unlink()
        assert access_at(address, address, asked_access(None, names), tmp_path).token != first.token


def test_beyond_loopback_it_answers_to_addresses_and_its_own_name(tmp_path):
    access = access_at("0.0.0.0", "0.0.0.0", Access(), tmp_path)
    assert all(map(access.answers_to, ("192.0.2.7:8000", "[2001:db8::1]", f"{socket.gethostname()}:8000")))
    assert not access.answers_to("evil.test")


def test_an_empty_token_or_a_url_for_a_name_is_refused(tmp_path):
    for token in ("", "two words", "é" * 20):
        with pytest.raises(Refusal, match="no spaces"):
            asked_access(token, [])
    for name in (f"https://{NAME}/", "*"):
        with pytest.raises(Refusal, match="takes a name"):
            asked_access(None, [name])
    (tmp_path / "token").write_text("\n")
    with pytest.raises(Refusal, match="The token in"):
        access_at("0.0.0.0", "0.0.0.0", Access(), tmp_path)
