"""A study: the labelled rows, each with its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from edge_runtime.bundles.manifest import Manifest
from edge_runtime.evaluation.errors import StudyError
from edge_runtime.evaluation.join import FileIndex, join
from edge_runtime.evaluation.labels import Labels, Scale
from edge_runtime.evaluation.results import Screened


@dataclass(frozen=True)
class Study:
    labels: Labels
    results: dict[int, Screened]  # by the index of the row
    problems: dict[int, str]  # why each other row has no result
    unlabelled: tuple[str, ...] = ()  # results that no row was paired with
    manifest: Manifest | None = None  # unknown for stored results of a bundle that is not at hand
    other: dict[int, Screened] = field(default_factory=dict)  # of a second bundle

    def with_thresholds(self, thresholds: Mapping[str, float]) -> "Study":
        """Stored results, decided again."""

        def decide(result: Screened) -> Screened:
            findings = dict(result.findings)
            for name, threshold in thresholds.items():
                if (old := findings.get(name)) and old.score is not None:
                    findings[name] = replace(old, threshold=threshold, positive=old.score >= threshold)
            return replace(result, findings=findings)

        return replace(self, results={row: decide(each) for row, each in self.results.items()}) if thresholds else self


def scales_of(manifest: Manifest | None, results: Sequence[Screened] = ()) -> dict[str, Scale | None]:
    """The findings that can be labelled, and the grades of those that have any."""
    seen = dict.fromkeys(name for result in results for name in result.findings)
    if manifest and seen.keys() <= manifest.findings.keys():
        return {
            name: Scale(len(each.grades), each.referable_grade) if each.grades else _usual_scale(name)
            for name, each in manifest.findings.items()
        }
    graded = {name for result in results for name, each in result.findings.items() if each.grade is not None}
    return {name: Scale() if name in graded else _usual_scale(name) for name in seen}


def check_usual_scale(study: Study) -> None:
    """Without the bundle, labelled grades were read on the usual scale. The results must not belie it."""
    scale = Scale()
    for name in (name for name, labels in study.labels.findings.items() if labels.grades is not None):
        for result in study.results.values():
            if (opinion := result.findings.get(name)) is None or opinion.grade is None:
                continue
            if opinion.grade >= scale.grades or (opinion.grade >= scale.referable) != opinion.positive:
                raise StudyError(
                    f"{result.bundle} does not grade {name} from 0 to {scale.grades - 1}, referable from "
                    f"{scale.referable}; give its file with --bundle"
                )


def _usual_scale(finding: str) -> Scale | None:
    return Scale() if finding == "retinopathy" else None


def join_results(labels: Labels, results: Sequence[Screened], *, ignore_folders: bool) -> Study:
    # A file that was screened twice with the same answer is one result.
    firsts: dict[str, Screened] = {}
    distinct = [each for each in results if (first := firsts.setdefault(each.file, each)) is each or first != each]
    index = FileIndex([each.file for each in distinct])
    joined = join(labels, lambda name, loose: index.find(name, ignore_folders=loose), ignore_folders=ignore_folders)
    paired = set(joined.pairs.values())
    return Study(
        labels,
        {row: distinct[file] for row, file in joined.pairs.items()},
        joined.problems,
        tuple(each.file for file, each in enumerate(distinct) if file not in paired),
    )
