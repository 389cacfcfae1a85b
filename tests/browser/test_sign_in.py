"""A team's server: behind a proxy under a path prefix, with a token that it made."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import AXE, violations
from tests.browser.workbench import watched
from tests.support.client import Client
from tests.support.data import blobs, linear_model, npz
from tests.support.jobs import ENDLESS
from tests.support.proxy import PREFIX, proxied
from tests.support.server import Server


@pytest.fixture
def team(browser, tmp_path):
    """A browser and a script that go through the proxy, and the token that the server printed."""
    with (
        Server(tmp_path / "data", options=("--allow-host", "gpu.example.test")) as server,
        proxied(server) as proxy,
        watched(browser, proxy.url) as bench,
    ):
        line = server.process.stdout.readline().decode()
        token = re.fullmatch(rf"Sign in with this link: {server.url}/#token=(\S+)\n", line)[1]
        with Client(proxy.url, token) as api:
            yield bench, api, token
        assert token not in server.log + "".join(proxy.request_lines)


def test_the_link_signs_in_and_events_and_downloads_work_under_a_prefix(team, tmp_path):
    bench, api, token = team
    page = bench.page
    page.goto(f"{bench.url}/#token={token}")
    expect(bench.button("Sign out")).to_be_visible()
    assert page.url == f"{bench.url}/#/"
    [cookie] = page.context.cookies()
    assert (cookie["path"], cookie["httpOnly"]) == (f"{PREFIX}/api", True)
    assert token not in page.evaluate("JSON.stringify([localStorage, sessionStorage, history.state])")
    page.get_by_role("button", name=" theme").click()  # It writes a style element, which needs the nonce.

    job = api.submit(api.model(linear_model()), api.dataset(npz(**blobs(40))), "y", epochs=ENDLESS)
    with page.expect_response(f"{bench.url}/api/jobs/{job['id']}/events") as events:
        bench.open(f"/runs/{job['id']}")
    assert events.value.status == 200
    api.wait(job, lambda now: now["last_checkpoint_id"])
    checkpoint = api.post(f"/jobs/{job['id']}/cancel")["last_checkpoint_id"]
    expect(bench.status("Run status")).to_have_text("Cancelled")
    bench.open(f"/checkpoints/{checkpoint}")
    assert bench.download(page, ".safetensors", tmp_path).read_bytes() == api.download(checkpoint)


@pytest.mark.full
def test_a_wrong_link_a_sign_in_that_ends_during_an_edit_and_signing_out(team):
    bench, api, token = team
    page = bench.page
    page.add_init_script(path=AXE)
    bench.expected_refusals.append("401")
    page.goto(f"{bench.url}/#token=stale")
    expect(bench.text("The link did not work")).to_be_visible()
    assert not violations(bench)
    page.goto(f"{bench.url}/#token={token}")
    expect(bench.button("Sign out")).to_be_visible()

    model = bench.open_model(api, linear_model())
    bench.wait_until_saved()
    page.context.clear_cookies()
    bench.type("Model name", "Edited while signed out\n")
    expect(page.get_by_role("dialog", name="Sign in again")).to_be_visible()
    bench.type("Token", "wrong\n")
    expect(page.get_by_role("dialog")).to_contain_text("not this server's token")
    bench.type("Token", f"{bench.url}/#token={token}\n")
    bench.wait_until_saved()
    assert api.get(model)["name"] == "Edited while signed out"

    bench.button("Sign out").click()
    expect(page.get_by_role("heading", name="Sign in to Layersmith")).to_be_visible()
    assert not page.context.cookies()


def test_the_policy_stops_what_is_slipped_into_the_page_and_fails_the_test(browser, server):
    slip_in = """async () => {
        const stopped = [];
        const done = new Promise((resolve) => addEventListener("securitypolicyviolation", (breach) =>
            stopped.push(breach.effectiveDirective) === 3 && resolve()));
        document.body.insertAdjacentHTML("beforeend", `<style>p {}</style><b onclick="window.ran = 1"></b>`);
        document.querySelector("body > b").click();
        document.body.append(Object.assign(document.createElement("script"), { text: "window.ran = 1" }));
        await done;
        return [stopped.sort(), window.ran];
    }"""
    with pytest.raises(AssertionError, match="Refused by script-src"), watched(browser, server.url) as bench:
        bench.open()
        outcome = bench.page.evaluate(slip_in)
    assert outcome == [["script-src-attr", "script-src-elem", "style-src-elem"], None]
