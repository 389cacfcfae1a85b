"""A pytest plugin: in CI a skip is a failure, so that a missing browser or compiler cannot pass unseen."""

import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
NO_NAMESPACE = "Ray is only started in a network namespace, and none can be made here"


def fail_if_skipped(report):
    if not (os.environ.get("CI") and report.skipped) or hasattr(report, "wasxfail"):
        return
    _, _, reason = report.longrepr
    if "shared/data" in reason and not SHARED_DATA.is_dir():
        return
    if NO_NAMESPACE in reason:
        return
    report.outcome = "failed"
    report.longrepr = f"CI allows no skips. {reason}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("gpu"):
        fail_if_skipped(report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    report = yield
    fail_if_skipped(report)
    return report
