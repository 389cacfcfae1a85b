"""Bringing data, and looking at it."""

import gzip
import re
import struct

import numpy as np
from playwright.sync_api import expect

from tests.browser import made_data
from tests.support.data import linear_model


def upload(bench, files):
    bench.choose_files(bench.page.get_by_text("Drop your data, or browse"), files)


def write_idx(path, array):
    header = struct.pack(f">2xBB{array.ndim}I", 0x08, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))
    return path


def test_a_table_from_upload_to_a_bound_model(bench, tmp_path):
    table = tmp_path / "plants.csv"
    rows = [f"{n},{n % 7 or ''},{n * 0.5},{['<b>fern</b>', '苔', 'moss'][n % 3]}" for n in range(60)]
    table.write_text("\n".join(["id,leaves,height,<i>kind</i>", *rows]), encoding="utf-8")
    bench.open()
    upload(bench, table)
    bench.tab("Rows").click()
    expect(bench.page.get_by_role("row").nth(1).get_by_role("cell")).to_have_text(
        ["0", "missing", "0", "<b>fern</b>"]
    )
    bench.button("next page").click()
    expect(bench.page.get_by_role("row")).to_have_count(11)

    bench.page.get_by_role("button", name="<i>kind</i>").click()
    bench.button("Another network").click()
    bench.page.get_by_role("menuitem", name="Table network").click()
    expect(bench.shape("head")).to_have_text("3")
    width = bench.shape("features").inner_text()
    bench.select("Leave out", "leaves")
    expect(bench.shape("features")).not_to_have_text(width)
    narrower = bench.shape("features").inner_text()
    assert int(narrower) < int(width)
    bench.page.reload()
    expect(bench.shape("features")).to_have_text(narrower)


def test_a_refused_upload_then_four_idx_files(bench, tmp_path):
    bench.expected_refusals.append("4\\d\\d")
    files = []
    for split, count in [("train", 30), ("t10k", 12)]:
        images = np.random.default_rng(count).integers(0, 256, (count, 12, 12))
        files.append(write_idx(tmp_path / f"{split}-images-idx3-ubyte.gz", images))
        files.append(write_idx(tmp_path / f"{split}-labels-idx1-ubyte.gz", np.arange(count) % 4))
    bench.open()
    bench.page.get_by_role("button", name="Small CNN").click()
    bench.tab("Train").click()
    bench.page.get_by_role("link", name="Choose data").first.click()

    upload(bench, [files[0], files[3]])
    expect(bench.page.get_by_role("alert")).to_contain_text("could not be read")
    upload(bench, files)
    expect(bench.page.get_by_role("dialog")).to_contain_text("30 train, 12 test")
    expect(bench.page.get_by_role("heading", name="images", exact=True)).to_be_visible()
    expect(bench.page.get_by_role("table", name="Rows").locator("img").first).to_have_js_property(
        "naturalWidth", 12
    )
    bench.button("Use this data").click()
    expect(bench.shape("image")).to_have_text("1×12×12")
    expect(bench.shape("head")).to_have_text("4")


def test_an_ambiguous_table_is_settled_in_the_preview_then_retyped(bench, api, tmp_path):
    bench.expected_refusals.append("422")
    rows = [["day", "code", "amount", "paid"]]
    rows += [[f"0{n}/02/2024", 100 + n, f"{n},5", ("y", "yes", "no")[n % 3]] for n in range(1, 10)]
    rows.append(["10/02/2024", 101, -9999, "NO"])
    bench.open("/datasets")
    bench.drop_files(
        bench.text("Drop your data, or browse"),
        made_data.saved(tmp_path, "sales.csv", made_data.table(rows, delimiter=";")),
    )
    bench.button("Preview, and set options").click()
    expect(bench.page.get_by_role("dialog").get_by_role("alert")).to_contain_text("day")
    expect(bench.field("Separator")).to_have_attribute("placeholder", "semicolon")
    bench.select("Date order", "Day, month, year")
    rows = bench.page.get_by_role("table", name="Rows").locator("tbody tr")
    expect(rows).to_contain_text(["2024-02-01", "2024-02-02", "2024-02-03"])
    bench.page.get_by_role("button", name=re.compile("^Rename classes +of paid")).click()
    bench.field("New name of y").fill("yes")
    expect(rows.nth(2)).to_contain_text("yes")
    bench.page.get_by_role("button", name=re.compile("^Rename classes +of paid")).click()
    bench.button("Import").click()

    expect(bench.page.get_by_role("article", name="paid")).to_contain_text("2 classes")
    expect(bench.page.get_by_role("main")).to_contain_text("amount has -9999 in row 10")
    bench.button("Treat them as missing").click()
    expect(bench.page.get_by_role("article", name="amount")).to_contain_text("1 missing")

    bench.tab("Import and types").click()
    bench.select("Type of code", "category")
    bench.page.get_by_role("button", name=re.compile("^Rename classes +of paid")).click()
    bench.field("New name of yes").fill("settled")
    bench.page.get_by_role("button", name=re.compile("^Rename classes +of paid")).click()
    bench.button("Make a dataset with these changes").click()
    expect(bench.page.get_by_role("article", name="code")).to_contain_text("9 classes")
    retyped = bench.page.url.rpartition("#")[2]
    row = api.get(f"{retyped}/rows")["items"][2]
    assert row == {"day": "2024-02-03", "code": "103", "amount": 3.5, "paid": "settled"}


def test_a_picker_reaches_past_the_first_page(bench, api):
    """The page asks for 1,000 datasets at a time, so here six newer ones fill its first page."""
    oldest = api.dataset(("rows.csv", b"a,b\n1,2\n3,4\n"), name="oldest of all")
    newer = [oldest | {"id": oldest["id"] + number, "name": f"newer {number}"} for number in range(1, 7)]
    bench.page.route("**/api/datasets?*offset=0", lambda r: r.fulfill(json={"items": newer, "total": 7}))
    bench.page.route("**/api/datasets?*offset=6", lambda r: r.fulfill(json={"items": [oldest], "total": 7}))
    bench.open(f"/models/{api.model(linear_model())['id']}/data")
    bench.type("Search datasets", "oldest of")
    bench.page.get_by_role("button", name="oldest of all").click()
    expect(bench.page.get_by_role("heading", name="oldest of all")).to_be_visible()


def test_deleting_says_what_stands_in_the_way_and_what_goes_too(bench, api):
    model = api.model(linear_model(), "Trained once")
    dataset = api.dataset(("plants.csv", made_data.plants()), name="Used once")
    job = api.train(model, dataset, "kind", epochs=1)
    api.patch(f"/checkpoints/{job['last_checkpoint_id']}", {"name": "vintage"})
    bench.open(f"/datasets/{dataset['id']}")
    bench.button("Delete “Used once”").click()
    bench.link("1 run").click()
    expect(bench.page.get_by_role("link", name=re.compile(r"^Run \d"))).to_have_text([f"Run {job['id']}"])

    bench.open()
    bench.button("Delete “Trained once”").click()
    expect(bench.page.get_by_role("dialog")).to_contain_text(
        "1 run and 1 checkpoint will go with it, including “vintage”"
    )
    bench.button("Delete").click()
    expect(bench.page.get_by_text("Trained once")).to_have_count(0)
    api.refusal("GET", "/checkpoints/vintage", status=404)

    bench.link("Datasets").click()
    bench.button("Rename “Used once”").click()
    bench.type("Dataset name", "Used no more\n")
    bench.button("Delete “Used no more”").click()
    bench.button("Delete").click()
    expect(bench.link("Used no more")).to_be_hidden()
    api.refusal("GET", f"/datasets/{dataset['id']}", status=404)


def test_a_refusal_shows_each_reading_and_one_click_imports_it(bench, api, tmp_path):
    bench.expected_refusals.append("422")
    rows = [["shop", "day", "amount"], *([f"s{n % 2}", f"0{n}/02/2024", f"{n},234"] for n in range(1, 10))]
    bench.open("/datasets")
    file = made_data.saved(tmp_path, "sales.csv", made_data.table(rows, delimiter=";"))
    bench.drop_files(bench.text("Drop your data, or browse"), file)
    for label, reading in (("Day, month, year", "2024-02-01"), ("Month, day, year", "2024-01-02")):
        expect(bench.page.get_by_role("group", name=label)).to_contain_text(reading)
    bench.button("Month, day, year").click()
    expect(bench.page.get_by_role("group", name="Decimal comma")).to_contain_text("1.234")
    bench.button("Decimal comma").click()
    expect(bench.page.get_by_role("article", name="amount")).to_be_visible()
    row = api.get(f"{bench.page.url.rpartition('#')[2]}/rows")["items"][0]
    assert (row["day"], row["amount"]) == ("2024-01-02", 1.234)


def test_an_upload_that_is_too_large_is_not_offered_a_preview(bench, tmp_path):
    bench.expected_refusals.append("413")
    bench.open()
    bench.page.route("**/api/datasets", lambda route: route.fulfill(status=413, json={"detail": "Past it."}))
    bench.drop_files(
        bench.text("Drop your data, or browse"), made_data.saved(tmp_path, "plants.csv", made_data.plants())
    )
    expect(bench.page.get_by_role("alert", name="These files are too large")).to_contain_text("Past it.")
    expect(bench.button("Preview, and set options")).to_have_count(0)


def test_a_column_of_a_wide_table_is_found_and_chosen(bench, tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 1100)).round(2)
    values[:, 1050] = 7
    header = ",".join(f"gene_{index}" for index in range(1100))
    np.savetxt(table := tmp_path / "genes.csv", values, "%g", ",", header=header, comments="")
    bench.open()
    upload(bench, table)
    expect(bench.page.get_by_text("gene_1050 is 7 in every row").first).to_be_visible()
    bench.page.get_by_label("Find a column").fill("GENE_1099")
    expect(bench.page.get_by_role("article")).to_have_count(1)
    bench.tab("Rows").click()
    bench.page.get_by_role("table", name="Rows").wait_for()
    bench.page.get_by_label("Find a column").fill("gene_1098")
    bench.page.get_by_role("button", name="gene_1098").click()
    expect(bench.page.get_by_role("combobox", name="Column to predict")).to_have_value("gene_1098")
