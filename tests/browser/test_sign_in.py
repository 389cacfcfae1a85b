"""A team's server: behind a proxy under a path prefix, with a token that it made."""

import re

import pytest
import safetensors.numpy
from playwright.sync_api import expect

from tests.browser.accessibility import AXE, violations
from tests.browser.workbench import watched
from tests.support.client import Client
from tests.support.data import blobs, linear_model, npz
from tests.support.proxy import PREFIX, proxied
from tests.support.server import Server


def printed_token(server):
    line = server.process.stdout.readline().decode()
    return re.fullmatch(rf"Sign in with this link: {server.url}/#token=(\S+)\n", line)[1]


def test_a_team_signs_in_once_and_works_under_a_prefix(browser, tmp_path):
    with (
        Server(tmp_path / "data", options=("--allow-host", "gpu.example.test")) as server,
        proxied(server) as proxy,
        watched(browser, proxy.url) as bench,
    ):
        token, page = printed_token(server), bench.page
        page.add_init_script(path=AXE)
        bench.expected_refusals.append("401")
        page.goto(f"{proxy.url}/#token=stale")
        expect(bench.text("The link did not work")).to_be_visible()
        assert not violations(bench)
        page.goto(f"{proxy.url}/#token={token}")
        expect(bench.button("Sign out")).to_be_visible()
        assert page.url == f"{proxy.url}/#/"
        [cookie] = page.context.cookies()
        assert (cookie["path"], cookie["httpOnly"]) == (f"{PREFIX}/api", True)
        assert token not in page.evaluate("JSON.stringify([localStorage, sessionStorage, history.state])")

        with Client(proxy.url, token) as api:
            model = api.model(linear_model())
            job = api.submit(model, api.dataset(npz(**blobs(40))), "y", epochs=10_000)
            with page.expect_response(f"{proxy.url}/api/jobs/{job['id']}/events") as events:
                bench.open(f"/runs/{job['id']}")
            assert events.value.status == 200
            api.wait(job, lambda now: now["last_checkpoint_id"])
            api.post(f"/jobs/{job['id']}/cancel")
            expect(bench.status("Run status")).to_have_text("Cancelled")
            checkpoint = api.wait(job, lambda now: not now["worker_pid"])["last_checkpoint_id"]
            bench.open(f"/checkpoints/{checkpoint}")
            file = bench.download(page, ".safetensors", tmp_path)
            assert safetensors.numpy.load_file(file).keys() == api.weights(checkpoint).keys()

            bench.open(f"/models/{model['id']}")
            expect(bench.status("Save status")).to_have_text("Saved")
            page.context.clear_cookies()
            bench.type("Model name", "Edited while signed out\n")
            expect(page.get_by_role("dialog", name="Sign in again")).to_be_visible()
            bench.type("Token", "wrong\n")
            expect(page.get_by_role("dialog")).to_contain_text("not this server's token")
            bench.type("Token", f"{server.url}/#token={token}\n")
            bench.wait_until_saved()
            assert api.get(f"/models/{model['id']}")["name"] == "Edited while signed out"

        page.get_by_role("button", name=" theme").click()  # It writes a style element.
        bench.button("Sign out").click()
        expect(page.get_by_role("heading", name="Sign in to Layersmith")).to_be_visible()
        assert not page.context.cookies()
        assert token not in server.log + "".join(proxy.request_lines)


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
