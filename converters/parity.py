"""Compares two screenings of the same photographs. No I/O."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sklearn.metrics import roc_auc_score

from converters.recipe import Demands
from edge_runtime.bundles.manifest import Manifest, Parity
from edge_runtime.screening.screener import Screening

FEWEST_OF_EACH_DECISION = 5
_ROUNDING = 1e-9

Truth = Mapping[str, Sequence[bool | None]]
"""For each labelled finding, a label for each photograph."""


@dataclass(frozen=True)
class Verdict:
    """What is compared of one screening. A finding that is not gradable has neither a decision nor a score."""

    decisions: dict[str, object]  # outcome, eye, <finding>.gradable and <finding>.positive
    scores: dict[str, float]
    grounds: dict[str, list[float]]  # for each decision, the numbers behind it

    @classmethod
    def of(cls, screening: Screening) -> "Verdict":
        anatomy, radius = screening.anatomy, screening.field.radius
        places = [length / radius for spot in (anatomy.disc, anatomy.fovea) for length in (spot.x, spot.y)]
        decisions: dict[str, object] = {"outcome": screening.outcome, "eye": anatomy.eye}
        scores, grounds = {}, {"eye": places}
        for name, finding in screening.findings.items():
            decisions[f"{name}.gradable"] = finding.gradable
            grounds[f"{name}.gradable"] = [screening.quality.score, *places]
            if finding.score is not None:
                decisions[f"{name}.positive"], scores[name] = finding.positive, finding.score
                grounds[f"{name}.positive"] = [finding.score, *finding.members.values()]
        grounds["outcome"] = [screening.quality.score, *(scores.get(name, 0.0) for name in screening.findings)]
        return cls(decisions, scores, grounds)


def compare(originals: Sequence[Verdict], converted: Sequence[Verdict], truth: Truth) -> Parity:
    pairs = list(zip(originals, converted, strict=True))
    agreement, shifts, aucs = {}, {}, {}
    for kind in dict.fromkeys(kind for each in originals for kind in each.decisions):
        equal = [
            a.decisions[kind] == b.decisions[kind] for a, b in pairs if kind in a.decisions and kind in b.decisions
        ]
        agreement[kind] = sum(equal) / max(len(equal), 1)
    for name in dict.fromkeys(name for each in originals for name in each.scores):
        scored = {
            at: (a.scores[name], b.scores[name])
            for at, (a, b) in enumerate(pairs)
            if name in a.scores and name in b.scores
        }
        shifts[name] = round(max((abs(a - b) for a, b in scored.values()), default=1.0), 6)
        labelled = [
            (truth[name][at], *both) for at, both in scored.items() if name in truth and truth[name][at] is not None
        ]
        if len({label for label, _, _ in labelled}) == 2:
            labels, first, second = zip(*labelled, strict=True)
            aucs[name] = (float(roc_auc_score(labels, first)), float(roc_auc_score(labels, second)))
    return Parity(photographs=len(pairs), agreement=agreement, largest_shift=shifts, auc=aucs)


def shortfalls(parity: Parity, demands: Demands) -> dict[str, str]:
    """The kinds of decision that fail the gate, each with a sentence."""
    moved = {
        f"{name}.positive": f"the AUC of {name} moves from {before:.4f} to {after:.4f}"
        for name, (before, after) in parity.auc.items()
        if abs(before - after) > demands.auc_shift + _ROUNDING
    }
    changed = {
        kind: f"{kind} is equal for {math.floor(share * 1000) / 1000:.1%}"
        for kind, share in parity.agreement.items()
        if share < demands.agreement - _ROUNDING
    }
    return moved | changed


def harm(originals: Sequence[Verdict], converted: Sequence[Verdict], kinds: Collection[str]) -> float:
    """Changed decisions of these kinds, and how far their grounds moved, which tells of changes to come."""
    total = 0.0
    for a, b in zip(originals, converted, strict=True):
        for kind in a.decisions.keys() & b.decisions.keys() & set(kinds):
            moved = max(abs(x - y) for x, y in zip(a.grounds[kind], b.grounds[kind], strict=True))
            total += 0.2 * (a.decisions[kind] != b.decisions[kind]) + min(moved, 0.2)
    return total


def fewest_photographs(demands: Demands) -> int:
    """With fewer, a gate that saw no decision change could not tell the demanded share from a worse one."""
    return math.ceil(1 / max(1 - demands.agreement, 0.01) - _ROUNDING)


def why_gate_is_blind(
    manifest: Manifest, quantised: Collection[str], originals: Sequence[Verdict], demands: Demands
) -> str | None:
    """A sentence, if a model that gave the same answer to everything could pass on these photographs."""
    uses = {place for place, signal, _ in manifest.wiring() if signal.partition(".")[0] in quantised}
    counts = {
        f"{name} positive or negative": Counter(each.decisions[kind] for each in originals if kind in each.decisions)
        for name in manifest.findings
        if f"findings.{name}.members" in uses and (kind := f"{name}.positive")
    }
    if "quality.faults" in uses:
        gradable = [f"{name}.gradable" for name in manifest.findings]
        counts["gradable or not"] = Counter(all(each.decisions[kind] for kind in gradable) for each in originals)
    if any(place.startswith("anatomy.") for place in uses):
        counts["referred or not"] = Counter(each.decisions["outcome"] == "refer" for each in originals)
    for decision, count in counts.items():
        needed = max(FEWEST_OF_EACH_DECISION, math.floor((1 - demands.agreement) * count.total() + _ROUNDING) + 1)
        if min(count[True], count[False]) < needed:
            return f"for '{decision}' PyTorch gives {count[True]} and {count[False]}, and {needed} of each are needed"
    return None
