"""Starts the Chromium on the PATH, preferring its lighter headless shell, or else Playwright's own."""

import shutil
from pathlib import Path

# Chromium heeds only the last list, so this one repeats those of Playwright's that bear on these tests.
UNWANTED_FEATURES = [
    "AimEnabled",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "PreconnectToSearch",
    # Even headless, each window loads its address bar's menus as pages, which costs more than loading ours.
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    "WebUIOmniboxPopup",
    "SpareRendererForSitePerProcess",
]
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-sync",
    "--disable-quic",
    # A page lives for seconds, which is too short to repay optimising its code or keeping its heap small.
    "--js-flags=--no-maglev --no-turbofan --min-semi-space-size=32 --single-threaded-gc",
    f"--disable-features={','.join(UNWANTED_FEATURES)}",
]


def launch(playwright):
    """The browser, or None where there is no Chromium."""
    return launch_with(playwright.chromium)


def launch_with(chromium, *flags):
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium") or chromium.executable_path
    return chromium.launch(executable_path=path, args=[*FLAGS, *flags]) if Path(path).exists() else None
