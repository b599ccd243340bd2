"""One finding's labels and results as arrays, by photograph, by eye and by patient."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.evaluation.errors import StudyError
from edge_runtime.evaluation.results import Opinion
from edge_runtime.evaluation.statistics import Flags, Floats, Integers
from edge_runtime.evaluation.study import Study

MAX_CAMERAS = 200
UNKNOWN = -1
_EYES = {"right": 0, "left": 1, None: UNKNOWN}
_UNSCREENED = Opinion(gradable=False, score=None, threshold=np.nan, positive=None)


@dataclass(frozen=True)
class Identities:
    """Of each paired row. The table's word counts before the record's."""

    patient: Integers  # a photograph of an unknown patient has a number of its own
    patient_known: Flags
    eye: Integers
    camera: Integers
    cameras: tuple[str, ...]


def identities_of(study: Study) -> Identities:
    pairs = [(study.labels.rows[index], result) for index, result in study.results.items()]
    patients = [row.patient or result.patient for row, result in pairs]
    cameras = [row.camera or result.camera for row, result in pairs]
    spelling = {name.casefold(): name for name in sorted(set(filter(None, cameras)), reverse=True)}
    if len(spelling) > MAX_CAMERAS:
        raise StudyError(f"the camera column has more than {MAX_CAMERAS} different names; is it the right column?")
    camera_numbers = {key: number for number, key in enumerate(sorted(spelling))}
    return Identities(
        _numbered(
            (True, patient.casefold()) if patient else (False, result.file)
            for patient, (_, result) in zip(patients, pairs, strict=True)
        ),
        np.array([bool(each) for each in patients]),
        np.array([_EYES[row.eye or result.eye] for row, result in pairs]),
        np.array([camera_numbers[each.casefold()] if each else UNKNOWN for each in cameras]),
        tuple(spelling[key] for key in camera_numbers),
    )


def _numbered(keys: Iterable[tuple[bool, str]]) -> Integers:
    """In sorted order, so that the order of the rows cannot change a bootstrap."""
    listed = list(keys)
    numbers: dict[Hashable, int] = {key: number for number, key in enumerate(sorted(set(listed)))}
    return np.array([numbers[key] for key in listed])


@dataclass(frozen=True)
class Cases:
    """A value for each case, and NaN where there is none. Yes is 1."""

    patient: Integers
    truth: Floats
    score: Floats  # NaN: ungradable
    positive: Floats
    ungated_score: Floats  # gradable or not, from --ignore-quality
    ungated_positive: Floats
    true_grade: Floats
    grade: Floats
    other_score: Floats
    graders: dict[str, Floats]

    @property
    def gradable(self) -> Flags:
        return ~np.isnan(self.score)

    def where(self, chosen: Flags) -> "Cases":
        return self._each(self.patient[chosen], lambda values: values[chosen])

    def by_eye(self, eye: Integers) -> "Cases":
        """An eye is as bad as its worst gradable photograph."""
        _, first, group = np.unique(2 * self.patient + eye, return_index=True, return_inverse=True)
        return self._each(self.patient[first], lambda values: _worst(values, group, len(first)))

    def by_patient(self, eye: Integers) -> "Cases":
        """A patient is as bad as the worse eye, and gradable only if each photographed eye is.

        A photograph of an unknown eye may be the only one of that eye, unless both eyes are there.
        """
        patients, patient = np.unique(self.patient, return_inverse=True)
        keys = np.where(eye == UNKNOWN, -1 - np.arange(len(eye)), 2 * patient + eye)
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        owner, known = patient[first], eye[first] != UNKNOWN
        needed = known | (np.bincount(owner[known], minlength=len(patients)) < 2)[owner]

        def worse_eye(values: Floats) -> Floats:
            eyes = _worst(values, group, len(first))
            worst = _worst(eyes, owner, len(patients))
            worst[owner[needed & np.isnan(eyes)]] = np.nan
            return worst

        return self._each(patients, worse_eye)

    def _each(self, patient: Integers, change: Callable[[Floats], Floats]) -> "Cases":
        arrays = {name: change(each) for name, each in vars(self).items() if name not in ("patient", "graders")}
        return Cases(patient, graders={name: change(each) for name, each in self.graders.items()}, **arrays)


def _worst(values: Floats, group: NDArray[Any], groups: int) -> Floats:
    worst = np.full(groups, np.nan)
    np.fmax.at(worst, group, values)
    return worst


def opinions_of(study: Study, finding: str) -> list[Opinion]:
    """A rejected or failed capture is ungradable."""
    return [result.findings.get(finding, _UNSCREENED) for result in study.results.values()]


def cases_of(study: Study, finding: str, identities: Identities) -> Cases:
    """A case for each paired row, labelled for this finding or not."""
    labels, rows, opinions = study.labels.findings[finding], list(study.results), opinions_of(study, finding)
    gradable = np.array([each.gradable for each in opinions])
    score, positive, grade = np.array([(each.score, each.positive, each.grade) for each in opinions], np.float64).T
    others = (study.other[row].findings.get(finding) if row in study.other else None for row in rows)
    return Cases(
        patient=identities.patient,
        truth=labels.truth[rows],
        score=np.where(gradable, score, np.nan),
        positive=np.where(gradable, positive, np.nan),
        ungated_score=score,
        ungated_positive=positive,
        true_grade=np.full(len(rows), np.nan) if labels.grades is None else labels.grades[rows],
        grade=np.where(gradable, grade, np.nan),
        other_score=np.array([each.score if each and each.gradable else None for each in others], np.float64),
        graders={name: each[rows] for name, each in labels.graders.items()},
    )
