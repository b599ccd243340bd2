"""Prints a report for people."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from edge_runtime.evaluation import summary
from edge_runtime.evaluation.analysis import Report

NAMES_SHOWN = 10
PIPED_WIDTH = 200
_STYLES = {summary.PASS: "bold green", summary.FAIL: "bold red"}


def printable(text: str) -> str:
    """A cell of the user's table must not steer the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def print_report(report: Report) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH

    def text(words: str, style: str = "") -> Text:
        return Text(printable(words).encode(console.encoding, "replace").decode(console.encoding), style)

    def say(line: str = "", style: str = "") -> None:
        console.print(text(line, style), soft_wrap=True)

    def show(grid: summary.Grid) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for heading in grid.header:
            table.add_column(text(heading), overflow="fold")
        for row in grid.rows:
            table.add_row(*(text(cell, _STYLES.get(cell, "")) for cell in row))
        say()
        say(grid.title, "bold")
        console.print(table)

    for name, finding in report["findings"].items():
        say(name.upper(), "bold underline")
        say(summary.caption(finding))
        for grid in summary.finding_grids(finding, report):
            show(grid)
        say()
    # What matters most comes last, where the terminal leaves it in view.
    say("STUDY", "bold underline")
    for line in summary.overview(report):
        say(line)
    for cause, names in summary.left_out(report).items():
        say(f"{cause}: {len(names):,}", "yellow")
        for name in names[:NAMES_SHOWN]:
            say(f"  {name}")
        if len(names) > NAMES_SHOWN:
            say(f"  and {len(names) - NAMES_SHOWN:,} more, which --json and --html name")
    show(summary.endpoints(report))
    for table in summary.settings(report):
        for line in ("", *table.splitlines()):
            say(line)
    say()
    say(report["disclaimer"], "dim")
