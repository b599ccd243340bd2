"""The figures of docs/oct.md, which it rewrites. FUNDUS_DATA names the folder that holds `rnfl`."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.pages import markdown, show
from converters.rnfl import Case, fit_rnfl
from converters.rnfl_report import judge
from edge_runtime.capture.scan import HOURS, Scan, completed
from edge_runtime.evaluation.statistics import proportion
from edge_runtime.evaluation.summary import interval

_HEALTHY = np.array([112, 82, 58, 66, 100, 133, 138, 66, 51, 76, 125, 118])
_LOSS = np.array([0.5, 0.3, 0.1, 0.2, 0.5, 0.9, 1.0, 0.5, 0.2, 0.5, 0.9, 0.7])  # glaucoma takes the poles first


def run(program: str, *arguments: object, folder: str = ".") -> str:
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, cwd=folder).stdout


def rule_on(table: Path) -> Iterator[list[str]]:
    for point, options in {"default": (), "`sensitive`": ("rnfl=sensitive",), "`specific`": ("rnfl=specific",)}.items():
        printed = run("fundus-edge", "screen", table, "--json", *(f"--threshold={each}" for each in options))
        outcomes = [json.loads(line)["outcome"] for line in printed.splitlines()]
        graded = outcomes.count("refer") + outcomes.count("no_referral")
        yield [point, str(len(outcomes)), str(graded), interval(proportion(outcomes.count("refer"), graded))]


def simulated(seed: int, refraction: float, disc_area: float, spread: float) -> list[Case]:
    """600 eyes, whose thickness follows their age, refraction and disc. Two in five have lost some to glaucoma."""
    rng, cases = np.random.default_rng(seed), []
    for number in range(600):
        factors = {
            "age": rng.normal(60, 10 * spread),
            "refraction": rng.normal(refraction, 2 * spread),
            "disc_area": max(rng.normal(disc_area, 0.3 * spread), 0.8),
        }
        anatomy = 1 - 0.003 * (factors["age"] - 60) + 0.015 * factors["refraction"] + 0.12 * (factors["disc_area"] - 2)
        sick = bool(rng.random() < 0.4)
        hours = _HEALTHY * (anatomy + rng.normal(0, 0.05) - sick * rng.uniform(0.05, 0.35) * _LOSS) + rng.normal(
            0, 11, 12
        )
        cases.append(Case(number, str(number), Scan(completed(dict(zip(HOURS, hours, strict=True))), factors), sick))
    return cases


def main() -> None:
    data = Path(os.environ["FUNDUS_DATA"], "rnfl").resolve()
    blocks = {"rule": markdown(("Operating point", "Eyes", "Gradable", "Sensitivity"), rule_on(data / "grape.csv"))}
    with tempfile.TemporaryDirectory() as scratch:
        tables = (data / "kim2017_train.csv", "--test", data / "kim2017_test.csv")
        blocks["example"] = (
            f"```text\n{run('fundus-convert', 'rnfl', *tables, '--output', 'clinic.bundle', folder=scratch)}```\n"
        )
    home, abroad = simulated(1, 0, 2.1, 1), simulated(2, -2, 1.8, 1.5)
    rows = [
        [title, [*judge(fit_rnfl(home, title, compensate=compensate).spec, abroad)][-1].split(maxsplit=1)[1]]
        for title, compensate in {"Measured": False, "Compensated": True}.items()
    ]
    blocks["simulation"] = markdown(("Thickness", "On the second population"), rows)
    show(blocks, "oct.md")


if __name__ == "__main__":
    main()
