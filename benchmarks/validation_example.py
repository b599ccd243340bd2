"""Runs the example of docs/validation.md and rewrites its figures: python -m benchmarks.validation_example [FOLDER]

FOLDER keeps the table, the results and the report. FUNDUS_DATA names the labelled photographs.
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.pages import rewrite

OPTIONS = ("--html", "report.html", "--save-results", "results.jsonl", "--want-sensitivity", "0.95")


def run_example(data: Path, folder: Path) -> str:
    with (data / "photographs.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if (row["source"], row["split"]) == ("deepdrid", "test")]
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["File", "Patient ID", "Eye", "DR grade"])
        table.writerows([Path(row["file"]).name, row["group"], row["eye"], row["dr_grade"]] for row in rows)
    command = [sys.executable, "-m", "edge_runtime", "evaluate", "labels.csv", "--photographs", str(data / "deepdrid")]
    printed = subprocess.run([*command, *OPTIONS], cwd=folder, check=True, stdout=subprocess.PIPE, encoding="utf-8")
    return "".join(f"{line.rstrip()}\n" for line in printed.stdout.splitlines())


def main() -> None:
    if "FUNDUS_DATA" not in os.environ:
        raise SystemExit("Set FUNDUS_DATA to the folder that holds photographs.csv.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        folder.mkdir(parents=True, exist_ok=True)
        printed = run_example(Path(os.environ["FUNDUS_DATA"]).resolve(), folder)
    rewrite("validation.md", "example", f"```text\n{printed}```\n")
    print(printed, end="")


if __name__ == "__main__":
    main()
