"""A report as one HTML file that needs nothing else: no script, no font, no network."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import jinja2

from edge_runtime import __version__
from edge_runtime.evaluation import summary
from edge_runtime.evaluation.analysis import Report

GALLERY = 12  # of each kind of error, for each finding
CURVES = 8  # in one plot; there are as many colours

Thumbnail = Callable[[int], bytes | None]  # a JPEG for the number of a row


@dataclass(frozen=True)
class Curve:
    label: str
    points: list[list[float]]
    mark: tuple[float, float] | None  # where the threshold puts it


@dataclass(frozen=True)
class Plot:
    title: str
    curves: list[Curve]
    graders: dict[str, tuple[float, float]]


def render_page(report: Report, thumbnail: Thumbnail) -> str:
    @cache
    def picture(row: int) -> str | None:
        jpeg = thumbnail(row)
        return base64.b64encode(jpeg).decode() if jpeg else None

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        report=report, summary=summary, plots=_plots, picture=picture, gallery=GALLERY, version=__version__
    )


def _plots(finding: Report, report: Report) -> Iterator[Plot]:
    for title, section in summary.levels(finding).items():
        curves = _curves({report["bundle"]: section})
        if curves and (test := section["comparison"]) and test["other_roc"]:
            label = f"Other: {report['other_bundle']}, AUC {summary.number(test['other_auc'])}"
            curves.append(Curve(label, test["other_roc"], None))
        graders = {name: point for name, each in section["graders"].items() if (point := _point(each))}
        if curves:
            yield Plot(title, curves, graders)
    members = {"Combined": finding} | finding["members"]
    for title, sections in {"Cameras": finding["by_camera"], "Members": members}.items():
        if len(curves := _curves(sections)) > 1:
            for start in range(0, len(curves), CURVES):
                yield Plot(title, curves[start : start + CURVES], {})


def _curves(sections: dict[str, Report]) -> list[Curve]:
    return [
        Curve(f"{name}, AUC {summary.number(each['auc']['value'])}", each["roc"], _point(each))
        for name, each in sections.items()
        if each["roc"]
    ]


def _point(figures: Report) -> tuple[float, float] | None:
    sensitivity, specificity = figures["sensitivity"]["value"], figures["specificity"]["value"]
    return None if sensitivity is None or specificity is None else (1 - specificity, sensitivity)
