"""Starts the Chromium on the PATH, or else Playwright's own."""

import shutil
from pathlib import Path

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def launch(playwright):
    """The browser, or None where there is no Chromium."""
    path = shutil.which("chromium") or playwright.chromium.executable_path
    return playwright.chromium.launch(executable_path=path, args=QUIET) if Path(path).exists() else None
