"""Times `fundus-edge evaluate` on simulated stored results: python -m benchmarks.evaluation [RESULTS ...]"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import openpyxl

SIZES = (1_000, 10_000, 100_000)
FINDINGS = ("glaucoma", "retinopathy", "macula")
HEADER = ("file", "patient", "eye", "camera", *FINDINGS, "glaucoma: A", "glaucoma: B")


def simulate(size: int, folder: Path) -> None:
    """Two photographs a patient, five cameras, two graders, three members a finding and 5% ungradable."""
    random = np.random.default_rng(0)
    ill = random.random((size, len(FINDINGS))) < 0.2
    members = (1 / (1 + np.exp(1.5 - 3 * ill[..., None] - random.normal(0, 1.5, (*ill.shape, 3))))).round(6)
    gradable, read = random.random(size) > 0.05, ill[:, :1] ^ (random.random((size, 2)) < 0.1)
    rows: list[tuple[object, ...]] = [HEADER]
    with (folder / "results.jsonl").open("w") as file:
        for index in range(size):
            name, eye = f"20270102_{index // 2}_{'RL'[index % 2]}_001.JPG", ("right", "left")[index % 2]
            labels = [int(each) * weight for each, weight in zip(ill[index], (1, 2 + index % 3, 1), strict=True)]
            rows.append((name, index // 2, eye, f"room-{index // 2 % 5}", *labels, *map(int, read[index])))
            findings = {
                finding: _finding(finding, members[index, column].tolist(), gradable=bool(gradable[index]))
                for column, finding in enumerate(FINDINGS)
            }
            referred = any(each["positive"] for each in findings.values())
            record = {
                "schema": 1,
                "id": f"{index:032x}",
                "file": f"archive/2027/{name}",
                "patient": str(index // 2),
                "eye": eye,
                "outcome": "refer" if referred else "no_referral" if gradable[index] else "retake",
                "reasons": [] if gradable[index] else ["out_of_focus"],
                "field": {"x": 1288.0, "y": 967.0, "radius": 955.0},
                "anatomy": {"disc": {"x": 1890.2, "y": 921.5, "diameter": 262.0}, "fovea": {"x": 1251.0, "y": 990.4}},
                "quality": {"score": 0.94},
                "findings": findings,
                "bundle": "simulated-1",
                "engine": "openvino",
            }
            print(json.dumps(record), file=file)
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in rows:
        sheet.append(row)
    workbook.save(folder / "labels.xlsx")


def _finding(name: str, members: list[float], *, gradable: bool) -> dict[str, object]:
    if not gradable:
        return {"gradable": False, "score": None, "threshold": 0.5, "positive": None}
    score = round(sum(members) / len(members), 6)
    finding = {"gradable": True, "score": score, "threshold": 0.5, "positive": score >= 0.5}
    grade = {"grade": min(int(4 * score), 4)} if name == "retinopathy" else {}
    return {**finding, **grade, "members": dict(zip("abc", members, strict=True))}


def measure(folder: Path, *arguments: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of the whole command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "edge_runtime", "evaluate", "--results", "results.jsonl", *arguments]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    runs = {"CSV to JSON": ("labels.csv", "--json"), "xlsx to table and HTML": ("labels.xlsx", "--html", "report.html")}
    print("| Results | Run | Wall s | CPU s | Peak MB |\n| --- | --- | --- | --- | --- |")
    for size in [int(each) for each in sys.argv[1:]] or SIZES:
        with tempfile.TemporaryDirectory() as folder:
            simulate(size, Path(folder))
            for name, arguments in runs.items():
                wall, cpu, memory = measure(Path(folder), *arguments)
                print(f"| {size:,} | {name} | {wall:.1f} | {cpu:.1f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
