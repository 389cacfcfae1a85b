"""Predicting a contest's test rows from the page."""

from playwright.sync_api import expect

from tests.browser.views import CONVOLUTION
from tests.support.images import image_files, zipped


def test_a_finished_run_offers_the_test_images_back_with_their_ids(bench, api):
    labels = "id,breed\n" + "".join(f"p{n},{'pug' if n % 2 else 'collie'}\n" for n in range(12))
    files = image_files([*(f"train/p{n}.png" for n in range(12)), "test/q1.png", "test/q2.png"])
    dataset = api.dataset(zipped(files | {"labels.csv": labels, "sample_submission.csv": "id,pug\nq1,0.5\n"}))
    job = api.train(api.model(CONVOLUTION), dataset, "breed", epochs=1)
    bench.open(f"/runs/{job['id']}")
    with bench.page.expect_download() as saved:
        bench.button("Predict 2 test rows").click()
    header, *rows = (line.split(",") for line in saved.value.path().read_text("utf-8-sig").splitlines())
    assert (header[:2], [row[0] for row in rows]) == (["id", "predicted breed"], ["q1", "q2"])
    expect(bench.region("Rows with no target")).to_contain_text("Saved test-predictions.csv")
