"""A visit on one printable page. Every figure is the stored one; only the outlines are drawn anew."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import simplejpeg

from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.reader import read_file
from edge_runtime.daemon.html import render
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.records import StoredRecord, VisitRecord
from edge_runtime.overlay import SIZE, draw_overlay
from edge_runtime.pipeline import Camera, Pipeline, Result
from edge_runtime.record import DISCLAIMER
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.screener import Policy
from edge_runtime.screening.visits import EyeSummary

PICTURES_PER_EYE = 2


def stored_overlay(ledger: Ledger, pipeline: Pipeline, record: StoredRecord) -> Pixels | None:
    """The overlay of a stored capture, or None if its photograph has not been kept."""
    path = ledger.original(record["id"])
    capture = path and read_file(path, "", pipeline.field_pixels)
    if not capture or not isinstance(capture.content, Photograph):
        return None
    manifest = pipeline.screener.manifest
    # Evidence is marked for what was found then, and for nothing else.
    found = record["findings"] if record["bundle"] == manifest.id else {}
    positive = {name: each["threshold"] for name, each in found.items() if each["positive"]}
    screening = pipeline.process(capture, Camera(policy=Policy(thresholds=positive))).screening
    if screening:
        screening = replace(screening, findings={name: screening.findings[name] for name in positive})
    return draw_overlay(capture.content, Result(record, screening))


def visit_report(ledger: Ledger, pipeline: Pipeline, visit: VisitRecord) -> str:
    """One HTML file that needs nothing else."""
    records = {each["id"]: each for each in ledger.captures.of_visit(visit["id"])}

    def picture(capture: str) -> dict[str, Any]:
        pixels = stored_overlay(ledger, pipeline, records[capture])
        jpeg = None if pixels is None else base64.b64encode(simplejpeg.encode_jpeg(pixels[:SIZE], 88)).decode()
        return {"jpeg": jpeg, "record": records[capture]}

    return render(
        "report.html",
        visit=visit,
        pictures={eye: list(map(picture, _shown(summary, records))) for eye, summary in visit["eyes"].items()},
        findings=list(dict.fromkeys(name for each in records.values() for name in each["findings"])),
        unplaced=[each for each in records.values() if each["eye"] is None and each["findings"]],
        taken=min((each["taken"] for each in records.values() if each["taken"]), default=None),
        drawn_with=pipeline.screener.manifest.id,
        disclaimer=DISCLAIMER,
    )


def _shown(summary: EyeSummary, records: Mapping[str, StoredRecord]) -> list[str]:
    """The photographs that the findings rest on, positive ones first; without any, the last try."""
    evidence = sorted(summary["findings"].values(), key=lambda each: not each["positive"])
    photographs = [each for each in summary["captures"] if "row" not in records[each]]
    grounds = dict.fromkeys(each["capture"] for each in evidence if each["capture"] in photographs)
    return list(grounds)[:PICTURES_PER_EYE] or photographs[-1:]
