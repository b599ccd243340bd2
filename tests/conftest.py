"""Fixtures for every test. Those of one package are in its own conftest.py."""

import os
from pathlib import Path

import cv2
import pytest

from edge_runtime.bundles.archive import REFERENCE_BUNDLE, read_bundle
from edge_runtime.demo import PHOTOGRAPH
from edge_runtime.engines.selection import select_engine
from edge_runtime.pipeline import Pipeline
from edge_runtime.screening.screener import Screener


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs everything, so there a skip means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("FUNDUS_FORBID_SKIPS") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Only GPU tests may skip here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped and os.environ.get("FUNDUS_FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", f"No test file may skip here: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps compiled engines out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("FUNDUS_DATA", ""))
    if not (folder / "photographs.csv").exists():
        pytest.skip("needs the labelled photographs: set FUNDUS_DATA to their folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def retina_jpeg():
    """A healthy left eye, 1411 pixels square."""
    return PHOTOGRAPH.read_bytes()


@pytest.fixture
def retina():
    """The same photograph as RGB pixels."""
    return cv2.imread(str(PHOTOGRAPH), cv2.IMREAD_COLOR_RGB)


@pytest.fixture(scope="session")
def reference():
    return read_bundle(REFERENCE_BUNDLE)


@pytest.fixture(scope="session")
def pipeline(reference, private_cache):
    selection = select_engine(reference)
    return Pipeline(Screener(reference.manifest, selection.runners), selection.engine)
