"""Puts a report into words and rows of text, once, for both the terminal and the page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edge_runtime.evaluation.analysis import Report, section_of
from edge_runtime.evaluation.goals import RATES
from edge_runtime.evaluation.join import PROBLEMS
from edge_runtime.evaluation.statistics import Estimate

PASS, FAIL, NOTHING = "PASS", "FAIL", "-"


@dataclass(frozen=True)
class Grid:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def number(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.3f}"


def interval(estimate: Estimate) -> str:
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if value is None or low is None:
        return NOTHING
    return f"{number(value)} ({number(low)}{' to ' if low < 0 else '-'}{number(high)})"


def verdict(passed: bool) -> str:
    return PASS if passed else FAIL


def overview(report: Report) -> list[str]:
    rows = report["rows"]
    patients = f", from {report['patients']:,} patients" if report["patients"] else ""
    lines = [
        f"Bundle {report['bundle']}: {rows['matched']:,} of {rows['total']:,} rows matched{patients}.",
        f"As screened: {_counts(report['outcomes'])}. Retake rate {interval(report['retake_rate'])}.",
    ]
    if report["reasons"]:
        lines.append(f"Reasons: {_counts(report['reasons'])}.")
    for what in ("patient", "eye", "camera"):
        if 0 < (count := rows[f"unknown_{what}"]) < rows["matched"] and (what != "eye" or report["patients"]):
            lines.append(f"Photographs with no known {what}, left out of the figures by {what}: {count:,}.")
    if not report["patients"]:
        lines.append("No patient is known, so each photograph counts as independent. Add a column 'patient'.")
    if rows["missing_from_other"]:
        lines.append(f"Photographs with no result from {report['other_bundle']}: {rows['missing_from_other']:,}.")
    if rows["unused_columns"]:
        lines.append(f"Columns not used: {', '.join(rows['unused_columns'])}.")
    return lines


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def left_out(report: Report) -> dict[str, list[str]]:
    """The names of what was not matched, under a sentence for each cause."""
    groups = defaultdict(list)
    for each in report["rows"]["unmatched"]:
        groups[f"Rows left out because {PROBLEMS[each['problem']]}"].append(f"row {each['row']} {each['file']}".strip())
    if files := report["rows"]["results_without_row"]:
        groups["Results paired with no row"] = files
    return dict(groups)


def endpoints(report: Report) -> Grid:
    rows = []
    for name, finding in report["findings"].items():
        section = section_of(finding, report["level"])
        for rate in RATES:
            point = section["endpoints"][rate]
            planned, observed = point["planned"], point["observed"]
            needed = f"{planned['two_sided']:,} if {planned['expected']:g}"
            rows.append(
                [
                    f"{name} {rate}",
                    interval(section[rate]),
                    f"{point['floor']:g}",
                    verdict(point["passed"]),
                    f"{point['cases']:,}",
                    needed + (f"; {observed['two_sided']:,} as seen" if observed else ""),
                ]
            )
    header = ["", "Rate (95% interval)", "Floor", "Result", "Cases", "Cases needed"]
    return Grid(f"End points by {report['level']}: the interval must lie above the floor", header, rows)


def caption(finding: Report) -> str:
    threshold = "No single threshold" if finding["threshold"] is None else f"Threshold {finding['threshold']:g}"
    unlabelled = f" Matched rows without this label: {finding['unlabelled']:,}." if finding["unlabelled"] else ""
    return f"{threshold}. Labels from {finding['labels']}.{unlabelled}"


def levels(finding: Report) -> dict[str, Report]:
    sections = {"Photographs": finding, "Eyes": finding["by_eye"], "Patients": finding["by_patient"]}
    return {name: each for name, each in sections.items() if each and (each["count"] or each is finding)}


def finding_grids(finding: Report, report: Report) -> Iterator[Grid]:
    yield _side_by_side("Gradable cases first, then the ungradable", levels(finding))
    if cameras := finding["by_camera"]:
        header = ["", "Count", "Retake", "Sensitivity", "Specificity", "AUC", "Result"]
        rows = [
            [
                name,
                f"{each['count']:,}",
                number(each["retake_rate"]["value"]),
                *(interval(each[key]) for key in (*RATES, "auc")),
                verdict(each["endpoints"]["passed"]),
            ]
            for name, each in cameras.items()
            if each["count"] or each["ungradable"]
        ]
        yield Grid("Gradable photographs by camera", header, rows)
    if members := finding["members"]:
        named = {f"{name} at {each['threshold']:g}": each for name, each in members.items()} | {"Combined": finding}
        rows = [
            [
                name,
                *(number(each[key]["value"]) for key in (*RATES, "accuracy", "precision")),
                number(each["f1"]),
                interval(each["auc"]),
            ]
            for name, each in named.items()
        ]
        yield Grid(
            "Members, by photograph", ["", "Sensitivity", "Specificity", "Accuracy", "Precision", "F1", "AUC"], rows
        )
    yield from _graders(finding)
    if report["other_bundle"]:
        rows = [
            [
                name,
                f"{test['count']:,}",
                number(test["auc"]),
                number(test["other_auc"]),
                interval(test["difference"]),
                NOTHING if test["p"] is None else f"{test['p']:.2g}",
            ]
            for name, test in ((name, each["comparison"]) for name, each in levels(finding).items())
        ]
        header = ["", "Cases", report["bundle"], f"Other: {report['other_bundle']}", "Difference", "p"]
        yield Grid("AUC against the other bundle (DeLong), on cases that both can grade", header, rows)


def _side_by_side(title: str, sections: dict[str, Report]) -> Grid:
    columns = [_column(each) for each in sections.values()]
    names = dict.fromkeys(name for each in columns for name in each)
    return Grid(title, ["", *sections], [[name, *(each.get(name, NOTHING) for each in columns)] for name in names])


def _column(section: Report) -> dict[str, str]:
    cells = {
        "Count": f"{section['count']:,}",
        "TP, FN, FP, TN": ", ".join(map(str, section["confusion"].values())),
        "Sensitivity": interval(section["sensitivity"]),
        "Specificity": interval(section["specificity"]),
        "AUC": interval(section["auc"]),
        "Sens at 95% spec": interval(section["sensitivity_at_95_specificity"]),
        "Accuracy": interval(section["accuracy"]),
        "Precision": interval(section["precision"]),
        "F1": number(section["f1"]),
    }
    if section["grades"]:
        cells["Weighted kappa"] = interval(section["grades"]["weighted_kappa"])
    cells["Ungradable"] = f"{section['ungradable']:,}"
    cells["Retake rate"] = interval(section["retake_rate"])
    cells |= {f"If referred: {rate[:4]}": interval(section["ungradable_as_referral"][rate]) for rate in RATES}
    if ungated := section["ignoring_quality"]:
        cells |= {f"If scored: {rate[:4]}": interval(ungated[rate]) for rate in RATES}
        cells["If scored: AUC"] = interval(ungated["auc"])
    return cells


def _graders(finding: Report) -> Iterator[Grid]:
    if graders := finding["graders"]:
        rows = [
            [
                name,
                f"{each['count']:,}",
                *(interval(each[key]) for key in (*RATES, "kappa")),
                number(each["kappa_with_bundle"]["value"]),
            ]
            for name, each in graders.items()
        ]
        header = ["", "Count", "Sensitivity", "Specificity", "Kappa with labels", "With bundle"]
        yield Grid("Graders, on gradable photographs", header, rows)
    if pairs := finding["grader_pairs"]:
        rows = [[" and ".join(each["graders"]), f"{each['count']:,}", interval(each["kappa"])] for each in pairs]
        yield Grid("Agreement between graders", ["", "Count", "Kappa"], rows)


def grade_grid(finding: Report) -> Grid | None:
    if not finding["grades"]:
        return None
    table = finding["grades"]["confusion"]
    rows = [[f"Labelled {grade}", *(f"{count:,}" for count in row)] for grade, row in enumerate(table)]
    return Grid("Grades, by photograph", ["", *(f"Screened {grade}" for grade in range(len(table)))], rows)


def settings(report: Report) -> list[str]:
    """For each rate that was asked for, lines to paste into a camera's table of the settings file."""
    tables = []
    for rate in RATES:
        lines = []
        for name, finding in report["findings"].items():
            if not (found := finding["suggested_thresholds"].get(rate)):
                continue
            if found["threshold"] is None:
                lines.append(f"# {name}: these cases give no threshold for a {rate} of {found['wanted']:g}")
            else:
                rates = ", ".join(f"{each} {interval(found[each])}" for each in RATES)
                lines.append(f"thresholds.{name} = {found['threshold']}  # {rates}")
        if lines:
            head = f"# For the wanted {rate}, by {report['level']}. Chosen on these cases: confirm on others."
            tables.append(
                "\n".join([head, "# Paste under each camera's [cameras.NAME] heading in the settings file.", *lines])
            )
    return tables
