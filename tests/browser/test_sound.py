"""Sound in the page: a dataset's clips, a long recording, and the microphone."""

import base64
import io
import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.app.api.test_sounds import CONCERT, from_suggestion
from tests.browser.accessibility import AXE, violations
from tests.browser.chromium import launch_with
from tests.browser.test_job_form import fill, latest, open_form
from tests.browser.workbench import watched
from tests.support.data import chain, layer
from tests.support.learning import zipped
from tests.support.sounds import call_folders, file_of, recording

pytestmark = pytest.mark.full

# So long a clip cannot end before the test has seen it play.
LONG = {"flat/long.flac": file_of(recording(200, {0: np.sin(np.arange(8000) * 0.7) / 4}), form="FLAC")}


def test_clips_are_played_and_a_long_recording_is_answered_along_its_spectrogram(bench, api):
    calls = api.dataset(zipped(call_folders(24) | LONG))
    bench.page.add_init_script(path=AXE)
    bench.open(f"/datasets/{calls['id']}")
    expect(bench.page.get_by_role("article", name="audio")).to_contain_text("0.25 s to 3:20.0 · 8 kHz · mono")
    bench.tab("Gallery").click()
    expect(bench.region("Sounds").get_by_role("img", name="Spectrogram")).to_have_count(48)
    bench.tab("Rows").click()
    bench.button("Play audio of row 49").click()
    bench.button("Pause audio of row 49").click()

    ref = from_suggestion(api, calls, "label", epochs=25)["last_checkpoint_id"]
    bench.open(f"/checkpoints/{ref}")
    concert = {"name": "concert.wav", "mimeType": "audio/wav", "buffer": file_of(CONCERT)}
    bench.choose_files(bench.text("Drop a sound, or browse"), concert)
    expect(bench.page.get_by_role("list", name="label by time")).to_contain_text(
        re.compile("rise.*fall.*rise")
    )
    expect(bench.page.get_by_role("img", name="Spectrogram of audio")).to_have_js_property(
        "naturalWidth", 601
    )
    bench.button("Explain").click()
    expect(bench.region("Why")).to_contain_text("speaks for rise")
    assert not violations(bench, ".halves")

    evaluation = api.evaluated(api.queue_evaluation(ref, calls))
    bench.open(f"/evaluations/{evaluation['id']}?show=all")
    expect(bench.region("Rows").get_by_role("button", name=re.compile("^Play"))).to_have_count(
        evaluation["rows"]
    )
    bench.region("Rows").locator("img").first.click()
    expect(bench.page.get_by_role("dialog").get_by_role("img", name="Spectrogram of audio")).to_be_visible()


def test_the_microphone_is_sent_as_wav(browser, api, server, tmp_path):
    job = from_suggestion(api, api.dataset(zipped(call_folders(4))), "label", epochs=1)
    (heard := tmp_path / "tone.wav").write_bytes(
        file_of(np.sin(2 * np.pi * np.arange(48_000) / 48) / 4, 48_000)
    )
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with (
        launch_with(browser.browser_type, *flags, f"--use-file-for-fake-audio-capture={heard}") as own,
        watched(own, server.url) as bench,
    ):
        bench.page.context.grant_permissions(["microphone"])
        bench.open(f"/checkpoints/{job['last_checkpoint_id']}")
        bench.button("Record").click()
        expect(bench.page.get_by_role("timer")).to_have_text(re.compile("Recording: [1-9]"))
        with bench.page.expect_request("**/predict") as sent:
            bench.button("Stop").click()
        expect(bench.region("Prediction").get_by_role("list", name="Probabilities")).to_be_visible()
        expect(bench.button("Play audio")).to_be_visible()
        content = base64.b64decode(sent.value.post_data_json["rows"][0]["audio"]["base64"])
    signal, rate = soundfile.read(io.BytesIO(content))
    assert content.startswith(b"RIFF")
    assert np.abs(np.fft.rfft(signal)).argmax() * rate / len(signal) == pytest.approx(1000, abs=100)


def test_the_form_sets_how_sound_is_heard_and_files_are_answered_in_the_page(bench, api):
    graph = chain(
        layer("x", "Input"), layer("flat", "Flatten"), layer("head", "Linear", out_features="$outputs")
    )
    open_form(bench, api, graph, *zipped(call_folders(6), "calls.zip"))
    fill(bench, "Preprocessing", **{"Mel bands": "16", "Seconds": "0.5"})
    fill(bench, "Augmentation", **{"Time mask": "0.1"})
    expect(bench.field("Flip")).to_have_count(0)
    bench.train()
    job = latest(bench, api)
    ref = job["last_checkpoint_id"]
    assert job["augmentation"]["time_mask"] == 0.1
    assert api.get(f"/checkpoints/{ref}/signature")["inputs"][0]["shape"] == [1, 16, 50]
    bench.open(f"/checkpoints/{ref}")
    bench.tab("Predict a file").click()
    concert = {"name": "concert.wav", "mimeType": "audio/wav", "buffer": file_of(CONCERT)}
    bench.choose_files(bench.text("Drop sounds or a zip, or browse"), concert)
    answer = bench.page.get_by_role("article", name="concert.wav")
    expect(answer.get_by_role("img", name="label along the recording")).to_be_visible()
    expect(answer.get_by_role("button", name="Play concert.wav")).to_be_visible()
