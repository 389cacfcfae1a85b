"""Embeddings of a file, and an evaluation's map and nearest training rows."""

import numpy as np
from playwright.sync_api import expect

from tests.app.api.test_evaluation_maps import ADAM, PLANTED, evaluation_of, table
from tests.browser.accessibility import AXE, violations
from tests.support.data import noisy_model


def test_the_map_leads_to_wrong_labels_and_a_file_is_embedded(bench, api):
    name, text = table("planted.csv")
    dataset = api.dataset((name, text))
    job = api.train(api.model(noisy_model()), dataset, "kind", epochs=10, folds=3, optimizer=ADAM)
    bench.page.add_init_script(path=AXE)
    bench.open(evaluation_of(api, job, dataset))
    bench.button("Draw the map").click()
    expect(bench.region("Labels to check").get_by_role("button")).to_have_count(len(PLANTED))
    expect(marked := bench.page.locator(".map [data-marked]")).to_have_count(len(PLANTED))
    marked.last.hover(force=True)
    expect(bench.page.locator(".map").get_by_role("tooltip")).to_contain_text("of planted.csv")
    assert not violations(bench, "[aria-label='Embedding map']")
    bench.page.mouse.down()
    bench.page.mouse.up()
    expect(bench.region("Neighbours").locator(".row-preview")).to_have_count(8)

    bench.open(f"/checkpoints/{job['best_checkpoint_id']}/embed")
    bench.select("Format", "NumPy (.npy)")
    with bench.page.expect_download() as download:
        bench.choose_files(
            bench.text("Drop a table, or browse"), {"name": name, "mimeType": "text/csv", "buffer": text}
        )
    assert np.load(download.value.path()).shape == (120, 3 * 16)
