"""A capture in, its record out. `screen`, `evaluate` and the daemon all come through here."""

import logging
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

from edge_runtime.bundles import manifest
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.reader import Capture
from edge_runtime.capture.scan import Scan
from edge_runtime.record import RNFL, SCHEMA, FindingRecord, Record
from edge_runtime.screening.anatomy import Anatomy
from edge_runtime.screening.findings import Finding
from edge_runtime.screening.heads import ModelFault
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.rnfl import screen_scan
from edge_runtime.screening.screener import Policy, PolicyError, Screener, Screening

log = logging.getLogger(__name__)


class Calibration(Protocol):
    """A camera's colour profile, fitted to the bundle's colour reference."""

    @property
    def name(self) -> str: ...

    def apply(self, pixels: Pixels) -> Pixels: ...


@dataclass(frozen=True)
class Camera:
    """How one camera's captures are screened."""

    name: str | None = None
    policy: Policy = field(default_factory=Policy)
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Result:
    record: Record
    screening: Screening | None  # for overlays and calibration; None if no photograph was screened


@dataclass(frozen=True)
class Pipeline:
    screener: Screener
    engine: str

    @property
    def field_pixels(self) -> int:
        return self.screener.manifest.field_pixels

    def process(self, capture: Capture, camera: Camera) -> Result:
        """Never raises: whatever goes wrong is the capture's outcome."""
        record = self.failure(capture, camera, None)
        if isinstance(capture.content, Rejected):
            record.update(
                {"outcome": "rejected", "reasons": [capture.content.reason], "detail": capture.content.detail}
            )
            return Result(record, None)
        try:
            if isinstance(capture.content, Scan):
                return Result(self._with_scan(record, capture.content, camera.policy), None)
            recolour = camera.calibration.apply if camera.calibration else None
            screening = self.screener.screen(capture.content.pixels, camera.policy, recolour)
            return Result(self._filled(record, screening, capture.content.scale, camera), screening)
        except (ModelFault, PolicyError) as error:
            return Result(self.failure(capture, camera, f"Screening failed: {error}."), None)
        except Exception as error:
            log.exception("screening of capture %s failed", capture.id)
            return Result(self.failure(capture, camera, f"Screening failed with {type(error).__name__}."), None)

    def failure(self, capture: Capture, camera: Camera, detail: str | None) -> Record:
        """The record of a capture that has no verdict through our own fault."""
        identity = capture.identity
        record: Record = {
            "schema": SCHEMA,
            "id": capture.id,
            "file": capture.name,
            "camera": camera.name,
            "patient": identity.patient,
            "eye": identity.eye,
            "eye_conflict": False,
            "taken": identity.taken.isoformat() if identity.taken else None,
            "outcome": "failed",
            "reasons": [],
            "detail": detail,
            "field": None,
            "anatomy": None,
            "quality": None,
            "findings": {},
            "bundle": self.screener.manifest.id,
            "engine": self.engine,
            "calibration": None,
        }
        if capture.row:
            record["row"] = capture.row
        return record

    def _with_scan(self, record: Record, scan: Scan, policy: Policy) -> Record:
        bundle = self.screener.manifest
        if not bundle.rnfl:
            detail = f"Bundle {bundle.id} has no model for RNFL tables."
            record.update({"outcome": "rejected", "reasons": ["unsupported"], "detail": detail})
            return record
        classify, threshold = self.screener.runners.get(RNFL), policy.thresholds_for(bundle)[RNFL]
        screening = screen_scan(scan, bundle.rnfl, classify, threshold, ungated=policy.ignore_quality)
        found = screening.finding
        record["outcome"] = "retake" if not found.gradable else "refer" if found.positive else "no_referral"
        record.update({"reasons": list(screening.reasons), "detail": screening.detail})
        record["findings"][RNFL] = _finding(found, None)
        record["findings"][RNFL].update({"method": bundle.rnfl.title, "thickness": scan.thickness.get("average")})
        if scan.signal_strength is not None and scan.signal_strength >= 0:
            record["quality"] = {"score": scan.signal_strength / 10}
        return record

    def _filled(self, record: Record, screening: Screening, scale: float, camera: Camera) -> Record:
        specs, guess = self.screener.manifest.findings, camera.policy.ignore_quality
        record.update({"outcome": screening.outcome, "reasons": list(screening.reasons), "detail": screening.detail})
        record["findings"] = {name: _finding(each, specs[name]) for name, each in screening.findings.items()}
        if screening.outcome == "rejected" and not guess:
            return record
        seen, lit = screening.anatomy.eye, screening.field
        record["eye_conflict"] = None not in (seen, record["eye"]) and seen != record["eye"]
        record["eye"] = record["eye"] or seen or (screening.anatomy.likelier_eye if guess else None)
        record["field"] = _in_source(scale, x=lit.x, y=lit.y, radius=lit.radius)
        disc_gradable = not screening.quality.blocks.get("disc")
        record["anatomy"] = _anatomy(screening.anatomy, scale, measurable=guess or disc_gradable, guess=guess)
        record["quality"] = {"score": round(screening.quality.score, 4)}
        if camera.calibration and any(model.view.calibrated for model in self.screener.manifest.models.values()):
            record["calibration"] = camera.calibration.name
        return record


def _in_source(scale: float, **lengths: float) -> dict[str, float]:
    return {name: round(length * scale, 1) for name, length in lengths.items()}


def _anatomy(anatomy: Anatomy, scale: float, *, measurable: bool, guess: bool) -> dict[str, Any]:
    disc, fovea, cupping = anatomy.disc, anatomy.fovea, anatomy.cupping if measurable else None
    return {
        "disc": _in_source(scale, x=disc.x, y=disc.y, diameter=anatomy.diameter) if disc.found or guess else None,
        "fovea": _in_source(scale, x=fovea.x, y=fovea.y) if fovea.found or guess else None,
        "vcdr": round(cupping.vcdr, 3) if cupping else None,
        "rims": {side: round(width, 3) for side, width in asdict(cupping.rims).items()} if cupping else None,
        "isnt": cupping.rims.obey_isnt if cupping else None,
    }


def _finding(finding: Finding, spec: manifest.Finding | None) -> FindingRecord:
    record: FindingRecord = {
        "gradable": finding.gradable,
        "score": finding.score,
        "threshold": finding.threshold,
        "positive": finding.positive,
    }
    if spec and spec.grades:
        record["grade"] = finding.grade
    if len(finding.members) > 1:
        record["members"] = {name: round(opinion, 6) for name, opinion in finding.members.items()}
    if spec and not spec.referable:
        record["referable"] = False
    return record
