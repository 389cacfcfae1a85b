"""Importing the files of transformers, and downloading them again."""

import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.transformer_files import save_tiny


@pytest.mark.full
def test_loose_files_become_a_model_that_downloads_in_its_own_layout(bench, tmp_path):
    save_tiny(tmp_path, "bert")
    page = bench.page
    bench.open("/")
    bench.choose_files(bench.button("Import a model"), [*tmp_path.iterdir()])
    expect(page.get_by_role("article")).to_contain_text("Imported")
    expect(bench.shape("pool")).to_have_text("8")
    bench.button("Download").click()
    expect(page.get_by_role("menuitem", name="Transformers .zip")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("menuitem", name="Transformers .zip").click()
    assert {"config.json", "model.safetensors", "tokenizer.json"} < {
        *zipfile.ZipFile(download.value.path()).namelist()
    }
