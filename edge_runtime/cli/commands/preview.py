"""`fundus-edge preview`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_runtime.cli.options import JsonOption, fail

if TYPE_CHECKING:
    from edge_runtime.capture.survey import Entry


def command(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, metavar="FOLDER", help="A camera's folder.")],
    pattern: Annotated[
        str | None, typer.Option(help="A preset's name or your own pattern. Without it, every preset is tried.")
    ] = None,
    newest: Annotated[int, typer.Option(min=0, metavar="N", help="Read the newest N files; 0 reads all.")] = 200,
    as_json: JsonOption = False,
) -> None:
    """Show how a folder would be read: each file's patient, eye and time. Nothing is screened or written.

    Examples:

    fundus-edge preview /srv/camera

    fundus-edge preview /srv/camera --pattern topcon-nw400 --newest 0 --json

    fundus-edge preview /srv/camera --pattern '{patient}/{date}-{eye}-{number}'
    """
    from edge_runtime.capture.names import PatternError, check_pattern
    from edge_runtime.capture.survey import names_in, survey
    from edge_runtime.cli.progress import with_progress

    try:
        if pattern is not None:
            check_pattern(pattern)
        names = names_in(folder)
    except (PatternError, OSError) as error:
        fail(error)
    if not names:
        fail(f"there are no files in {folder}")
    chosen = names[-newest:]
    entries = with_progress(survey(folder, chosen, pattern), len(chosen), "Reading")
    if as_json:
        for entry in entries:
            print(json.dumps(_row(entry)), flush=True)
    else:
        _print_table(list(entries))
    if len(chosen) < len(names):
        typer.echo(f"These are the newest {len(chosen)} of {len(names)} files; --newest 0 reads all.", err=True)


def _row(entry: "Entry") -> dict[str, Any]:
    identity = entry.identity
    return {
        "file": entry.name,
        "patterns": entry.patterns,
        "patient": identity.patient,
        "eye": identity.eye,
        "taken": identity.taken.isoformat() if identity.taken else None,
        "treatment": entry.treatment,
        "detail": entry.detail,
    }


def _print_table(entries: "list[Entry]") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from edge_runtime.cli.records import printable

    headings = ("File", "Pattern", "Patient", "Eye", "Taken", "Would be", "Why")
    table = Table(*(Column(each, overflow="fold") for each in headings), box=box.SIMPLE_HEAD, show_edge=False)
    for entry in entries:
        cells = {**_row(entry), "patterns": " or ".join(entry.patterns)}
        table.add_row(*(printable(cell or "-") for cell in cells.values()))
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000
    counts = Counter(entry.treatment for entry in entries)
    console.print(table, "", ", ".join(f"{count} {each}" for each, count in counts.most_common()) + ".", sep="\n")
    if nameless := sum(entry.treatment == "screened" and not entry.identity.patient for entry in entries):
        console.print(
            f"{nameless} would have no patient, and so join no visit. If their names hold one, "
            "say where with --pattern, and put the same in the camera's `pattern` setting."
        )
