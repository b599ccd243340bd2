"""The figures of docs/model-card.md, from `fundus-edge evaluate`. FUNDUS_DATA names the labelled photographs.

python -m benchmarks.model_card [--bundle FILE] [--held-out FILE] [--float FILE] [--write]
"""

import argparse
import csv
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.pages import markdown, show
from edge_runtime.bundles.archive import REFERENCE_BUNDLE, Bundle, read_bundle, write_bundle
from edge_runtime.evaluation.summary import interval
from training.data import Example, data_folder, examples
from training.fit import LABELS
from training.quality import spoilt_share

Json = dict[str, Any]

TESTED = ("deepdrid", "idrid", "vietai", "hygd", "acrima", "drishti", "grape")
UNSEEN = {"idrid": ("retinopathy", "macula"), "acrima": ("glaucoma",), "drishti": ("glaucoma",)}
HEADER = ("Finding", "Source", "Photographs", "AUC", "Sensitivity", "Specificity", "Retake rate", "AUC with no gate")
USABLE, UNUSABLE = 0.1, 0.7  # shares spoilt, as DeepDRiD's scores for clarity and artefact tell


def evaluate(chosen: Sequence[Example], bundle: Path | None) -> tuple[Json, list[Json]]:
    """The report, and the record of each photograph."""
    with tempfile.TemporaryDirectory() as folder:
        labels, results = Path(folder, "labels.csv"), Path(folder, "results.jsonl")
        names = [name for name, label in LABELS.items() if any(not math.isnan(label(each)) for each in chosen)]
        with labels.open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["file", "patient", *names])
            for each in chosen:
                cells = ("" if math.isnan(label := LABELS[name](each)) else int(label) for name in names)
                table.writerow([each.file, each.row["group"], *cells])
        command = [sys.executable, "-m", "edge_runtime", "evaluate", labels, "--photographs", data_folder(), "--json"]
        command += ["--ignore-quality", "--save-results", results, *(["--bundle", bundle] if bundle else [])]
        report = json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)
        return report, list(map(json.loads, results.read_text().splitlines()))


def finding_row(name: str, source: str, report: Json) -> list[str]:
    finding = report["findings"][name]
    rates = [interval(finding[key]) for key in ("auc", "sensitivity", "specificity")]
    retakes, ungated = (
        f"{finding['retake_rate']['value']:.1%}",
        interval((finding["ignoring_quality"] or finding)["auc"]),
    )
    return [name, f"`{source}`", str(finding["count"] + finding["ungradable"]), *rates, retakes, ungated]


def anatomy_rows(records: dict[Example, Json]) -> Iterator[list[str]]:
    for part in ("disc", "fovea"):
        errors = [
            math.dist((each.label(f"{part}_x"), each.label(f"{part}_y")), (found["x"], found["y"]))
            / (2 * record["field"]["radius"])
            for each, record in records.items()
            if each.source == "idrid" and each.row[f"{part}_x"] and (found := record["anatomy"][part])
        ]
        yield [f"Mean error of the {part}'s centre", f"`idrid`, {len(errors)}", f"{np.mean(errors):.2%} of the field"]
    # The eye is read from the anatomy here, since a record prefers the one that the file's name states.
    sides = [
        (record["anatomy"]["disc"]["x"] > record["anatomy"]["fovea"]["x"]) == (each.row["eye"] == "right")
        for each, record in records.items()
        if each.row["eye"] and each.is_full_field and any(one["gradable"] for one in record["findings"].values())
    ]
    yield ["The eye is right", f"all with a stated eye, {len(sides)}", f"{np.mean(sides):.1%}"]


def quality_rows(records: dict[Example, Json]) -> Iterator[list[str]]:
    scored = {each: record for each, record in records.items() if each.row["clarity"]}
    good = [record for each, record in scored.items() if spoilt_share(each) < USABLE]
    bad = [record for each, record in scored.items() if spoilt_share(each) > UNUSABLE]

    def stopped(chosen: list[Json], but: set[str]) -> float:
        return float(np.mean([bool(set(record["reasons"]) - but) for record in chosen]))

    scores = ([record["quality"]["score"] for record in each] for each in (good, bad))
    auc = stats.mannwhitneyu(*scores).statistic / (len(good) * len(bad))
    yield ["Quality score, AUC", f"`deepdrid`, {len(good)} good and {len(bad)} unusable", f"{auc:.3f}"]
    # Half of these are centred on the disc by design, and their scores say nothing of the macula's place or light.
    place, light = {"macula_not_visible"}, {"macula_underexposed"}
    yield ["Good ones kept, the macula's place aside", f"`deepdrid`, {len(good)}", f"{1 - stopped(good, place):.1%}"]
    yield ["The same, its shadow aside too", f"`deepdrid`, {len(good)}", f"{1 - stopped(good, place | light):.1%}"]
    yield ["Unusable ones stopped, its place aside", f"`deepdrid`, {len(bad)}", f"{stopped(bad, place):.1%}"]


def parity_rows(records: dict[Example, Json], floats: Path) -> Iterator[list[str]]:
    """The same networks in float, under the shipped bundle's thresholds."""
    original = read_bundle(floats)
    manifest = read_bundle(REFERENCE_BUNDLE).manifest.model_copy(update={"models": original.manifest.models})
    with tempfile.TemporaryDirectory() as folder:
        write_bundle(Bundle(manifest, original.graphs), Path(folder, "float.bundle"))
        pairs = list(zip(records.values(), evaluate(list(records), Path(folder, "float.bundle"))[1], strict=True))
    equal = {"outcome": [a["outcome"] == b["outcome"] for a, b in pairs]}
    for name in LABELS:
        found = [(a["findings"][name], b["findings"][name]) for a, b in pairs]
        equal[name] = [a["positive"] == b["positive"] for a, b in found if a["gradable"] and b["gradable"]]
    for name, same in equal.items():
        yield [f"INT8 decides as float does: {name}", f"all, {len(same)}", f"{np.mean(same):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--held-out", type=Path, help="measure this bundle, from `python -m training --held-out`")
    parser.add_argument("--float", type=Path, help="training/recipe.toml converted with --float, to compare with")
    parser.add_argument("--write", action="store_true", help="put the tables into the model card")
    options = parser.parse_args()
    rows, records = [], dict[Example, Json]()
    for source in UNSEEN if options.held_out else TESTED:
        chosen = [each for each in examples(None if options.held_out else "test") if each.source == source]
        report, screened = evaluate(chosen, options.held_out or options.bundle)
        records |= zip(chosen, screened, strict=True)
        rows += [
            finding_row(name, source, report) for name in (UNSEEN[source] if options.held_out else report["findings"])
        ]
    tables = {"held out" if options.held_out else "test splits": markdown(HEADER, sorted(rows))}
    if not options.held_out:
        parity = parity_rows(records, options.float) if options.float else ()
        measures = [*anatomy_rows(records), *quality_rows(records), *parity]
        tables["anatomy"] = markdown(("Measure", "On", "Figure"), measures)
    show(tables, "model-card.md" if options.write else None)


if __name__ == "__main__":
    main()
