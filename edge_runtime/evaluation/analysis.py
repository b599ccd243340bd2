"""Works out a study's report: the JSON that `evaluate --json` prints, and that the table and the page show."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from edge_runtime.bundles.manifest import Member
from edge_runtime.evaluation.cases import UNKNOWN, Cases, Identities, cases_of, identities_of, opinions_of
from edge_runtime.evaluation.errors import StudyError
from edge_runtime.evaluation.goals import RATES, Goals, Level, judge
from edge_runtime.evaluation.join import PROBLEMS
from edge_runtime.evaluation.roc import DRAWS, SEED, Bootstrap, delong, roc_curve, roc_figures, threshold_for
from edge_runtime.evaluation.statistics import Confusion, Flags, Floats, cross_table, kappa, proportion
from edge_runtime.evaluation.study import Study
from edge_runtime.record import DISCLAIMER

REPORT_SCHEMA = 1

Report = dict[str, Any]


def analyse(study: Study, goals: Goals) -> Report:
    """docs/validation.md describes each key."""
    require_pairs(study)
    if strangers := goals.findings() - study.labels.findings.keys():
        raise StudyError(f"the table has no labels for '{min(strangers)}', only for {', '.join(study.labels.findings)}")
    who = identities_of(study)
    level = goals.level or ("patient" if who.patient_known.all() else "photograph")
    if level != "photograph" and not (who.patient_known & ((who.eye != UNKNOWN) | (level == "patient"))).any():
        raise StudyError(f"no photograph has a known {level}; add the columns 'patient' and 'eye'")
    cameras = [Bootstrap(who.patient[who.camera == number]) for number in range(len(who.cameras))]
    analyst = _Analyst(study, goals, level, who, Bootstrap(who.patient), cameras)
    findings = {name: analyst.finding(name) for name in study.labels.findings}
    outcomes = Counter(result.outcome for result in study.results.values())
    return {
        "schema": REPORT_SCHEMA,
        "bundle": next(iter(study.results.values())).bundle,
        "other_bundle": next(iter(study.other.values())).bundle if study.other else None,
        "level": level,
        "passed": all(section_of(each, level)["endpoints"]["passed"] for each in findings.values()),
        "rows": {
            "total": len(study.labels.rows),
            "matched": len(study.results),
            "unmatched": [_place(study, index) | {"problem": problem} for index, problem in study.problems.items()],
            "results_without_row": list(study.unlabelled),
            "unused_columns": list(study.labels.unused_columns),
            "unknown_patient": int((~who.patient_known).sum()),
            "unknown_eye": int((who.eye == UNKNOWN).sum()),
            "unknown_camera": int((who.camera == UNKNOWN).sum()),
            "missing_from_other": len(study.results.keys() - study.other.keys()) if study.other else 0,
        },
        "patients": len(np.unique(who.patient[who.patient_known])),
        "outcomes": dict(sorted(outcomes.items())),
        "retake_rate": proportion(outcomes["retake"] + outcomes["rejected"] + outcomes["failed"], len(study.results)),
        "reasons": dict(sorted(Counter(each for result in study.results.values() for each in result.reasons).items())),
        "findings": findings,
        "bootstrap": {"draws": DRAWS, "seed": SEED},
        "disclaimer": DISCLAIMER,
    }


def require_pairs(study: Study) -> None:
    if not study.results:
        first: dict[str, int] = {}
        for index, problem in study.problems.items():
            first.setdefault(problem, index)
        rows = ((study.labels.rows[index], PROBLEMS[problem]) for problem, index in first.items())
        examples = "; ".join(f"row {row.number} ({row.file}): {why}" for row, why in rows)
        raise StudyError(f"none of the {len(study.labels.rows):,} rows can be used. For example, {examples}")


def section_of(finding: Report, level: Level) -> Report:
    """A finding's figures by photograph, eye or patient."""
    section: Report = finding if level == "photograph" else finding[f"by_{level}"]
    return section


def _place(study: Study, index: int) -> Report:
    row = study.labels.rows[index]
    return {"row": row.number, "file": row.file}


@dataclass(frozen=True)
class _Analyst:
    study: Study
    goals: Goals
    level: Level
    who: Identities
    bootstrap: Bootstrap
    camera_bootstraps: list[Bootstrap]

    def finding(self, name: str) -> Report:
        who, paired = self.who, cases_of(self.study, name, self.who)
        labelled = ~np.isnan(paired.truth)
        of_patient = labelled & who.patient_known
        of_eye = of_patient & (who.eye != UNKNOWN)
        levels = {"photograph": paired.where(labelled)}
        if who.patient_known.any():
            levels["eye"] = paired.where(of_eye).by_eye(who.eye[of_eye])
            levels["patient"] = paired.where(of_patient).by_patient(who.eye[of_patient])
        sections = {level: self._section(name, cases, self.bootstrap) for level, cases in levels.items()}
        thresholds = {each.threshold for each in opinions_of(self.study, name) if each.score is not None}
        return {
            "labels": self.study.labels.findings[name].reading,
            "unlabelled": int((~labelled).sum()),
            "threshold": thresholds.pop() if len(thresholds) == 1 else None,
            **sections["photograph"],
            "by_eye": sections.get("eye"),
            "by_patient": sections.get("patient"),
            "by_camera": {
                camera: self._section(name, paired.where(labelled & (who.camera == number)), bootstrap)
                for number, (camera, bootstrap) in enumerate(zip(who.cameras, self.camera_bootstraps, strict=True))
            },
            "members": self._members(name, paired, labelled & paired.gradable),
            "grader_pairs": _grader_pairs(levels["photograph"]),
            "suggested_thresholds": self._suggestions(name, levels[self.level]),
            "errors": self._errors(paired),
        }

    def _section(self, name: str, cases: Cases, bootstrap: Bootstrap) -> Report:
        graded = cases.where(cases.gradable)
        truth, ungradable = graded.truth == 1, len(cases.truth) - len(graded.truth)
        section = Confusion.of(truth, graded.positive == 1).figures()
        section |= roc_figures(truth, graded.score, graded.patient, bootstrap)
        section |= {
            "ungradable": ungradable,
            "retake_rate": proportion(ungradable, len(cases.truth)),
            "ungradable_as_referral": Confusion.of(cases.truth == 1, cases.positive != 0).figures(),
            "ignoring_quality": None,
            "grades": _grades(graded),
            "endpoints": judge(section, name, self.goals),
            "graders": {grader: _grader(graded, answers) for grader, answers in graded.graders.items()},
            "comparison": None,
        }
        if not np.array_equal(cases.ungated_score, cases.score, equal_nan=True):
            scored = cases.where(~np.isnan(cases.ungated_score))
            section["ignoring_quality"] = Confusion.of(scored.truth == 1, scored.ungated_positive == 1).figures()
            section["ignoring_quality"] |= roc_figures(
                scored.truth == 1, scored.ungated_score, scored.patient, bootstrap
            )
        if self.study.other:
            both = graded.where(~np.isnan(graded.other_score))
            section["comparison"] = delong(both.truth == 1, both.score, both.other_score, both.patient)
            section["comparison"]["other_roc"] = roc_curve(both.truth == 1, both.other_score)
        return section

    def _members(self, name: str, cases: Cases, usable: Flags) -> Report:
        opinions = [each.members or {} for each in opinions_of(self.study, name)]
        spec = self.study.manifest.findings.get(name) if self.study.manifest else None
        members = {}
        for member in dict.fromkeys(member for each in opinions for member in each):
            scores = np.array([each.get(member) for each in opinions], np.float64)
            chosen = usable & ~np.isnan(scores)
            stated = spec.members.get(member) if spec else None
            threshold = stated.threshold if stated else Member.model_fields["threshold"].default
            truth = cases.truth[chosen] == 1
            members[member] = {
                "threshold": threshold,
                **Confusion.of(truth, scores[chosen] >= threshold).figures(),
                **roc_figures(truth, scores[chosen], cases.patient[chosen], self.bootstrap),
            }
        return members

    def _suggestions(self, name: str, cases: Cases) -> Report:
        truth, scores = cases.truth[cases.gradable] == 1, cases.score[cases.gradable]
        suggestions: Report = {}
        for rate in RATES:
            if wanted := self.goals.wanted_rate(name, rate):
                threshold = threshold_for(truth, scores, rate, wanted)
                figures = {} if threshold is None else Confusion.of(truth, scores >= threshold).figures()
                suggestions[rate] = {"wanted": wanted, "threshold": threshold, **figures}
        return suggestions

    def _errors(self, cases: Cases) -> Report:
        """The photographs that were decided wrongly, the most confident first."""
        rows, errors = list(self.study.results), {}
        for kind, truth, sign in (("false_negatives", 1, 1), ("false_positives", 0, -1)):
            wrong = np.flatnonzero((cases.truth == truth) & (cases.positive == 1 - truth))
            wrong = wrong[np.argsort(sign * cases.score[wrong], kind="stable")]
            errors[kind] = [_place(self.study, rows[each]) | {"score": float(cases.score[each])} for each in wrong]
        return errors


def _grades(cases: Cases) -> Report | None:
    both = ~np.isnan(cases.true_grade + cases.grade)
    table = cross_table(cases.true_grade[both], cases.grade[both])
    return {"weighted_kappa": kappa(table), "confusion": table.tolist()} if both.any() else None


def _grader(cases: Cases, answers: Floats) -> Report:
    read = ~np.isnan(answers)
    return {
        **Confusion.of(cases.truth[read] == 1, answers[read] == 1).figures(),
        "kappa": kappa(cross_table(cases.truth[read], answers[read])),
        "kappa_with_bundle": kappa(cross_table(cases.positive[read], answers[read])),
    }


def _grader_pairs(cases: Cases) -> list[Report]:
    pairs = []
    for (first, one), (second, two) in combinations(cases.graders.items(), 2):
        both = ~np.isnan(one + two)
        if both.any():
            agreement = kappa(cross_table(one[both], two[both]))
            pairs.append({"graders": [first, second], "count": int(both.sum()), "kappa": agreement})
    return pairs
