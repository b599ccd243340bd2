from edge_runtime.capture.reader import read_capture
from edge_runtime.daemon.report import stored_overlay, visit_report
from edge_runtime.ledger.captures import Entry
from edge_runtime.overlay import draw_overlay
from edge_runtime.pipeline import Camera
from edge_runtime.screening.screener import Policy
from tests.support.stored import NOON, new_ledger, record, store


def test_a_referrals_overlay_is_the_one_that_screening_drew(tmp_path, pipeline, retina_jpeg):
    ledger, capture = new_ledger(tmp_path), read_capture(retina_jpeg, "a.jpg", pipeline.field_pixels)
    result = pipeline.process(capture, Camera("room", Policy(thresholds={"retinopathy": 1e-6})))
    ledger.state.write(ledger.state.original("kept"), retina_jpeg)
    stored = ledger.store(Entry({**record(), **result.record}, capture.digest, None, NOON, "kept"), NOON)
    assert stored["outcome"] == "refer"
    assert (stored_overlay(ledger, pipeline, stored) == draw_overlay(capture.content, result)).all()


def test_a_report_stands_without_its_photographs(tmp_path, pipeline):
    ledger = new_ledger(tmp_path)
    store(ledger, eye="left", positive=["glaucoma"], vcdr=0.75), store(ledger, eye="right", vcdr=0.4)
    page = visit_report(ledger, pipeline, next(ledger.visits.latest()))
    assert "Positive for glaucoma." in page and "differ by 0.35" in page
    assert page.count("The photograph has not been kept.") == 2
