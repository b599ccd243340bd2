"""One photograph through field, anatomy, quality gate and findings, to an outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from edge_runtime.bundles.manifest import Manifest
from edge_runtime.screening.anatomy import Anatomy, read_anatomy
from edge_runtime.screening.field import Field, find_field
from edge_runtime.screening.findings import Finding, score_finding
from edge_runtime.screening.pyramid import Pixels, Pyramid
from edge_runtime.screening.quality import Quality, judge_quality, why_not_a_fundus
from edge_runtime.screening.reasons import RETAKE_ADVICE
from edge_runtime.screening.signals import Runner, Signals
from edge_runtime.screening.views import Recolour


class PolicyError(ValueError):
    """A site asks for a finding or an operating point that the bundle lacks."""


@dataclass(frozen=True)
class Policy:
    """What a site decides, as against what the bundle does."""

    required: tuple[str, ...] = ()  # empty: every finding of a photograph
    thresholds: Mapping[str, float | str] = field(default_factory=dict)  # a number, or an operating point's name
    ignore_quality: bool = False

    def thresholds_for(self, manifest: Manifest) -> dict[str, float]:
        """Each finding's threshold. Raises PolicyError if the policy does not fit the bundle."""
        for name in (*self.required, *self.thresholds):
            if name not in manifest.decisions:
                raise PolicyError(
                    f"bundle {manifest.id} has no finding '{name}'; it has {', '.join(manifest.decisions)}"
                )
        thresholds = {}
        for name, finding in manifest.decisions.items():
            choice = self.thresholds.get(name, finding.threshold)
            if isinstance(choice, str) and choice not in finding.operating_points:
                points = ", ".join(finding.operating_points) or "none"
                raise PolicyError(f"{name} has no operating point '{choice}'; give a number, or one of: {points}")
            thresholds[name] = finding.operating_points[choice] if isinstance(choice, str) else choice
            if not 0 < thresholds[name] < 1:
                raise PolicyError(f"the threshold of {name} must lie between 0 and 1, not at {choice}")
        return thresholds


@dataclass(frozen=True)
class Screening:
    """Coordinates are those of the pixels that were screened."""

    outcome: Literal["refer", "no_referral", "retake", "rejected"]
    reasons: tuple[str, ...]  # what keeps a required finding from being graded; empty for a good photograph
    detail: str | None
    field: Field
    anatomy: Anatomy
    quality: Quality
    findings: dict[str, Finding]


@dataclass(frozen=True)
class Screener:
    manifest: Manifest
    runners: Mapping[str, Runner]

    def screen(self, pixels: Pixels, policy: Policy | None = None, recolour: Recolour | None = None) -> Screening:
        policy, manifest = policy or Policy(), self.manifest
        thresholds = policy.thresholds_for(manifest)
        picture = Pyramid(pixels)
        signals = Signals(manifest, self.runners, picture, find_field(picture), recolour)
        anatomy = read_anatomy(signals, manifest.anatomy)
        objection = why_not_a_fundus(signals, anatomy, manifest.quality)
        quality = Quality(0.0, {}) if objection else judge_quality(signals, anatomy, manifest.quality)

        findings = {}
        for name, spec in manifest.findings.items():
            gradable = not objection and not quality.blocks[spec.region]
            if gradable or policy.ignore_quality:
                findings[name] = score_finding(signals, spec, thresholds[name], gradable=gradable)
            else:
                findings[name] = Finding(gradable=False, threshold=thresholds[name])
        if objection:
            return Screening("rejected", ("not_a_fundus",), objection, signals.field, anatomy, quality, findings)

        required = [name for name in policy.required if name in manifest.findings] or manifest.findings
        regions = {manifest.findings[name].region for name in required}
        reasons = tuple(each for each in RETAKE_ADVICE if any(each in quality.blocks[region] for region in regions))
        referred = any(
            each.gradable and each.positive and manifest.findings[name].referable for name, each in findings.items()
        )
        outcome: Literal["refer", "no_referral", "retake"] = (
            "refer" if referred else "retake" if reasons else "no_referral"
        )
        return Screening(outcome, reasons, None, signals.field, anatomy, quality, findings)
