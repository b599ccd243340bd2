"""Stored results, visits and the status, for people."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from edge_runtime.cli.records import OUTCOME_STYLES, printable
from edge_runtime.daemon.status import Status
from edge_runtime.ledger.records import StoredRecord, VisitRecord, local_time

if TYPE_CHECKING:
    from edge_runtime.fleet.watch import Device

Row = Sequence[str | Text | None]

_STYLES = {
    **OUTCOME_STYLES,
    **dict.fromkeys(("fault", "offline", "positive"), "bold red"),
    **dict.fromkeys(("incomplete", "ungradable"), "yellow"),
    **dict.fromkeys(("good", "ready"), "green"),
}


def print_captures(records: Iterable[StoredRecord]) -> None:
    rows = [
        (
            *(local_time(each["received"]), each["id"][:8], each["camera"], each["patient"], each["eye"]),
            *(_word(each["outcome"]), _notes(each)),
        )
        for each in records
    ]
    _print_table(("Received", "Capture", "Camera", "Patient", "Eye", "Outcome", "Notes"), rows)


def print_visits(visits: Iterable[VisitRecord]) -> None:
    rows: list[Row] = []
    for each in visits:
        notes = [*each["reasons"], *each["flags"], *["open"] * (not each["closed"]), *["backlog"] * each["backlog"]]
        eyes = [_word(summary["state"]) for summary in each["eyes"].values()]
        outcome, words = _word(each["outcome"]), ", ".join(notes).replace("_", " ")
        rows.append((local_time(each["opened"]), each["id"][:8], each["patient"], *eyes, outcome, words))
    _print_table(("Opened", "Visit", "Patient", "Right eye", "Left eye", "Outcome", "Notes"), rows)


def print_status(status: Status, *, clear: bool) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if clear:
        console.clear()
    when = local_time(status["time"], "%Y-%m-%d %H:%M:%S")
    console.print(Text.assemble(f"{status['site']}/{status['device']}: ", _word(status["state"]), f"  ({when})"))
    for line in status["faults"]:
        console.print(f"Fault: {line}", style="bold red")
    if status["state"] == "offline":  # the rest would be stale
        return
    for line in status["warnings"]:
        console.print(f"Warning: {line}", style="yellow")
    if not status["cameras"]:
        return
    rows: list[Row] = []
    for name, camera in status["cameras"].items():
        last = camera["last"]
        words = [local_time(last["time"], "%H:%M:%S"), f"{last['gradability']}.", *last["advice"]] if last else []
        counts = (str(camera["queue"]), str(sum(camera["outcomes"].values())))
        rows.append((name, _word(camera["light"]), *counts, camera["calibration"], " ".join(words)))
    console.print()
    _print_table(("Camera", "Light", "Waiting", "Results", "Calibration", "Last capture"), rows)
    update = status["update"]
    facts = {
        "Bundle": status["bundle"],
        "Update": " ".join(str(update[key]) for key in ("bundle", "stage", "detail") if update and update[key]),
        "Engine": status["engine_reason"],
        **{f"Outbox {name}": f"{each['waiting']} waiting" for name, each in status["outbox"].items()},
        "Open visits": str(status["open_visits"]),
        "Held": " ".join(each[:8] for each in status["held"]),
        "Disk": f"{(status['disk_free_mb'] or 0) / 1024:.1f} GB free",
        "Page": status["page"],
    }
    console.print()
    _print_table((), [row for row in facts.items() if row[1]])


def print_devices(devices: Mapping[str, "Device"]) -> None:
    rows: list[Row] = []
    for name, each in devices.items():
        update = f"{each.update.bundle or ''} {each.update.stage}".strip().replace("_", " ") if each.update else None
        counts = (str(each.queue), str(sum(sink.waiting + sink.set_aside for sink in each.outbox.values())))
        notes = " ".join([*each.faults, *each.warnings])[:200]
        rows.append((name, _word(printable(each.state)), each.version, each.bundle, update, *counts, notes))
    _print_table(("Device", "State", "Version", "Bundle", "Update", "Queue", "Outbox", "Notes"), rows)


def _notes(record: StoredRecord) -> str:
    notes = [f"{name} {each['score']:.2f}" for name, each in record["findings"].items() if each["positive"]]
    notes += [each.replace("_", " ") for each in record["reasons"]]
    if held := record["held"]:
        notes.append(f"held: file {held['file'] or 'disagrees with its header'}, trigger {held['trigger'] or 'none'}")
    if record["corrected_by"]:
        notes.append(f"corrected by {record['corrected_by'][:8]}")
    notes += ["eye conflict"] * record["eye_conflict"] + ["backlog"] * record["backlog"]
    return ", ".join([*notes, *[record["file"]] * (record["patient"] is None)])


def _word(code: str) -> Text:
    return Text(code.replace("_", " "), _STYLES.get(code, ""))


def _print_table(headings: Sequence[str], rows: Sequence[Row]) -> None:
    if not rows:
        Console(stderr=True).print("There are none.")
        return
    table = Table(box=None, pad_edge=False, show_header=bool(headings))
    for number, heading in enumerate(headings or ("", ""), 1):
        table.add_column(heading, overflow="fold", no_wrap=number < len(rows[0]) and heading != "Calibration")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell or "-")) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)
