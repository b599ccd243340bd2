"""`fundus-edge fleet`."""

import json
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_runtime.cli.options import JsonOption, fail
from edge_runtime.cli.state import ConfigOption, MqttOption

if TYPE_CHECKING:
    from edge_runtime.fleet.watch import Fleet

EXAMPLES = """The broker comes from --mqtt, or from the mqtt table of --config. Examples:

fundus-edge fleet status --config fleet.toml

fundus-edge fleet rollout clinic.bundle --url https://models.example/clinic-2.bundle --config fleet.toml

fundus-edge fleet rollback clinic.bundle --devices 'north/*' --config fleet.toml
"""

command = typer.Typer(no_args_is_help=True, help="See every device, and roll bundles out to them.", epilog=EXAMPLES)

BundleArgument = Annotated[Path, typer.Argument(exists=True, dir_okay=False, metavar="BUNDLE")]
DevicesOption = Annotated[
    list[str] | None, typer.Option(metavar="SITE/DEVICE", help="Only these; * stands for anything. Repeat it for more.")
]


@contextmanager
def _fleet(config: Path | None, mqtt: str | None, patterns: list[str] | None) -> Iterator[tuple["Fleet", list[str]]]:
    from edge_runtime.fleet.watch import Fleet, FleetError
    from edge_runtime.settings.base import SettingsError
    from edge_runtime.settings.load import load_settings

    try:
        if not (broker := load_settings(config, mqtt=mqtt).mqtt):
            fail("give the broker, with --mqtt URL or as [mqtt] in --config FILE.")
        with Fleet(broker) as fleet:
            names = [name for name in fleet.devices if any(fnmatchcase(name, each) for each in patterns or ["*"])]
            if not names:
                fail("the broker has the status of no such device, or its ACL hides fundus/+/+/status.", 1)
            yield fleet, names
    except SettingsError as error:
        fail(error)
    except FleetError as error:
        fail(error, 1)


@command.command()
def status(
    config: ConfigOption = None, mqtt: MqttOption = None, devices: DevicesOption = None, as_json: JsonOption = False
) -> None:
    """Show every device from its retained status. Exits with 1 if any is offline or has a fault."""
    with _fleet(config, mqtt, devices) as (fleet, names):
        known = fleet.devices
    shown = {name: known[name] for name in names if name in known}
    states = Counter(each.state for each in shown.values())
    if as_json:
        for name, device in shown.items():
            print(json.dumps({"name": name} | device.model_dump()))
    else:
        from edge_runtime.cli.records import printable
        from edge_runtime.cli.stored import print_devices

        print_devices(shown)
        typer.echo(printable(", ".join(f"{count} {state}" for state, count in states.most_common())))
    raise typer.Exit(int(bool(states["fault"] or states["offline"])))


@command.command()
def rollout(
    bundle: BundleArgument,
    url: Annotated[str, typer.Option(help="The HTTPS address at which devices find this very file.")],
    config: ConfigOption = None,
    mqtt: MqttOption = None,
    devices: DevicesOption = None,
    stages: Annotated[str, typer.Option(help="How many devices have it after each stage.")] = "1,10%,100%",
    soak: Annotated[float, typer.Option(min=0, help="Seconds for which a stage must stay well.")] = 600,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds that a device has to take it.")] = 1800,
    tolerate: Annotated[int, typer.Option(min=0, help="Failed devices that do not halt it.")] = 0,
    roll_back: Annotated[bool, typer.Option("--roll-back", help="On a halt, undo it where it has arrived.")] = False,
) -> None:
    """Push a signed bundle in stages, and halt if devices fail. Exits with 1 on a halt. Run again, it carries on."""
    from pydantic import ValidationError

    from edge_runtime.bundles.archive import BundleError, read_bundle
    from edge_runtime.cli.records import printable
    from edge_runtime.fleet.rollout import Plan, Rollout, stages_of
    from edge_runtime.updates.announcement import Announcement
    from edge_runtime.updates.store import digest_of

    plan, signers = Plan(stages.replace(" ", "").split(","), soak, timeout, tolerate), list[str]()
    try:
        name = read_bundle(bundle, lambda _, signatures: signers.extend(signatures)).manifest.id
        size = bundle.stat().st_size
        announcement = Announcement(id=uuid.uuid4().hex, action="install", sha256=digest_of(bundle), url=url, size=size)
        stages_of(["one"], plan.stages)
    except BundleError as error:
        fail(error)
    except ValidationError:
        fail("--url must start with https://, and have no spaces.")
    except (ValueError, OverflowError):
        fail("write --stages as counts or shares, as in 1,10%,100%.")
    if not signers:
        fail(f"{bundle} is not signed, so no device would take it. Use `fundus-edge bundle sign`.")
    with _fleet(config, mqtt, devices) as (fleet, names):
        run = Rollout(fleet, announcement, plan, lambda line: typer.echo(printable(line)))
        if not run.run(names):
            if roll_back:
                fleet.announce(
                    run.reached, Announcement(id=uuid.uuid4().hex, action="rollback", sha256=announcement.sha256)
                )
            fail(f"halted after {len(run.reached)} of {len(names)} device(s){', which roll back' * roll_back}.", 1)
    if not run.reached:
        fail("no device was online to take it.", 1)
    typer.echo(f"{name} runs on {len(run.reached) - len(run.failures)} of {len(names)} device(s).")


@command.command()
def rollback(
    bundle: BundleArgument, config: ConfigOption = None, mqtt: MqttOption = None, devices: DevicesOption = None
) -> None:
    """Have every device that runs this bundle go back to the one before, now or when it is next online."""
    from edge_runtime.updates.announcement import Announcement
    from edge_runtime.updates.store import digest_of

    with _fleet(config, mqtt, devices) as (fleet, names):
        fleet.announce(names, Announcement(id=uuid.uuid4().hex, action="rollback", sha256=digest_of(bundle)))
    typer.echo(f"{len(names)} device(s) have been told. `fundus-edge fleet status` shows them go back.")
