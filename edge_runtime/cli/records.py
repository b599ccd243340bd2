"""Records as a table for people."""

from collections import Counter
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from edge_runtime.record import FindingRecord, Record
from edge_runtime.screening.reasons import ADVICE

OUTCOME_STYLES = {
    "refer": "bold red",
    "no_referral": "green",
    "retake": "yellow",
    "rejected": "magenta",
    "failed": "reverse red",
}
_UNLIMITED = 10_000  # columns, where no terminal sets a width


def print_records(records: Sequence[Record]) -> None:
    """The table, then what each reason in it means, then a count of outcomes."""
    findings = list(dict.fromkeys(name for record in records for name in record["findings"]))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column("File", overflow="fold", min_width=14)
    for heading in (
        "Eye",
        "Outcome",
        *(name.upper() if name == "rnfl" else name.capitalize() for name in findings),
        "Cup",
    ):
        table.add_column(heading, no_wrap=True)
    table.add_column("Reasons", overflow="fold", min_width=10)
    for record in records:
        vcdr = (record["anatomy"] or {}).get("vcdr")
        table.add_row(
            Text(printable(record["file"]) + (f", row {record['row']}" if "row" in record else "")),
            (record["eye"] or "-") + ("?" if record["eye_conflict"] else ""),
            Text(record["outcome"].replace("_", " "), OUTCOME_STYLES[record["outcome"]]),
            *(_cell(record["findings"].get(name)) for name in findings),
            "-" if vcdr is None else f"{vcdr:.2f}",
            " ".join(record["reasons"]),
        )
    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = _UNLIMITED
    console.print(table)
    notes = [
        f"{reason}: {record['detail'] or ADVICE[reason]}"
        for record in records
        for reason in (["failed"] if record["outcome"] == "failed" else record["reasons"])
    ]
    if any(record["eye_conflict"] for record in records):
        notes.append("?: The stated eye and the anatomy disagree.")
    counts = Counter(record["outcome"].replace("_", " ") for record in records)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    console.print("", *dict.fromkeys(notes), f"{summary}. A + marks a score at or over its threshold.", sep="\n")


def printable(text: str) -> str:
    """A file name may hold escape codes, or bytes that are no text."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _cell(finding: FindingRecord | None) -> Text:
    if finding is None or finding["score"] is None:
        return Text("-")
    grade = "" if finding.get("grade") is None else f" g{finding['grade']}"
    shown = f"{finding['score']:.2f}{'+' if finding['positive'] else ' '}{grade}"
    return (
        Text(shown, "bold red" if finding["positive"] else "")
        if finding["gradable"]
        else Text(f"({shown.strip()})", "dim")
    )
