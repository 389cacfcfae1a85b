"""A file of prose, from its import to the text that a model writes and the passages that surprise it."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import AXE, violations
from tests.support.prose import story


@pytest.mark.full
def test_prose_is_learnt_continued_and_scored(bench, api):
    bench.page.add_init_script(path=AXE)
    dataset = api.dataset(("book.txt", story(12_000).encode()))
    bench.open(f"/datasets/{dataset['id']}")
    expect(bench.text("Pretrained DistilGPT2")).to_be_visible()
    bench.tab("Import and types").click()
    expect(bench.field("Read as")).to_have_attribute("placeholder", "Prose")
    bench.button("Open in the editor").click()
    bench.type("Epochs", "6")
    bench.unfold("Preprocessing")
    bench.train()
    expect(bench.region("Written after epoch 6")).to_be_visible()
    bench.page.get_by_role("slider", name="Epoch of the sample").press("ArrowLeft")
    expect(bench.region("Written after epoch 5")).to_be_visible()

    (job,) = api.get("/jobs")["items"]
    ref, prompt = job["best_checkpoint_id"], "<b>Zoë</b> "
    bench.best().get_by_role("link", name="Try").click()
    bench.page.get_by_label("Prompt").fill(prompt)
    held = bench.hold(re.compile("/generate$"))
    bench.button("Write").click()
    held()
    bench.button("Stop").click()
    expect(bench.text("Stopped.")).to_be_visible()
    bench.type("Seed", "3")
    bench.button("Write").click()
    expect(bench.text("200 tokens, with seed 3.")).to_be_visible()
    expected = api.post(f"/checkpoints/{ref}/generate", {"prompt": prompt, "seed": 3})["text"]
    assert bench.status("Written text").text_content() == prompt + expected
    assert violations(bench) == []

    bench.open(f"/evaluations/{api.evaluated(api.queue_evaluation(ref, dataset))['id']}")
    expect(bench.page.get_by_label("Scores", exact=True).get_by_role("term")).to_have_text(
        ["Loss", "Loss per character", "Accuracy"]
    )
    expect(bench.region("The most surprising passages").get_by_role("listitem").first).to_contain_text(
        "book.txt"
    )
    assert violations(bench) == []
    bench.open(f"/runs/{job['id']}")
    expect(bench.region("Written after epoch 6")).to_be_visible()
