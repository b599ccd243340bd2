"""`fundus-edge bundle`."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import JsonOption, fail
from edge_runtime.cli.state import StateOption, opened_state

EXAMPLES = """Examples:

fundus-edge bundle keygen clinic-2027

fundus-edge bundle sign clinic.bundle --key clinic-2027.key

sudo fundus-edge bundle install clinic.bundle
"""
PASSPHRASE = "FUNDUS_KEY_PASSPHRASE"

command = typer.Typer(no_args_is_help=True, help="Sign, check, install and roll back bundles.", epilog=EXAMPLES)

BundleArgument = Annotated[Path, typer.Argument(exists=True, dir_okay=False, metavar="BUNDLE")]


@contextmanager
def _ending_with(status: int) -> Iterator[None]:
    from edge_runtime.bundles.archive import BundleError

    try:
        yield
    except (BundleError, OSError) as error:
        fail(error, status)


@command.command()
def keygen(name: Annotated[Path, typer.Argument(help="NAME.key and NAME.pub are written.")]) -> None:
    """Make a signing key. It is encrypted if $FUNDUS_KEY_PASSPHRASE is set."""
    from edge_runtime.bundles.signature import make_keys

    private, public = Path(f"{name}.key"), Path(f"{name}.pub")
    if private.exists() or public.exists():
        fail(f"{private} or {public} exists already, and a key is never overwritten")
    with _ending_with(2):
        key = make_keys(private, public, os.environ.get(PASSPHRASE))
    typer.echo(f"Key {key}. Keep {private} off the devices, and put {public} in their updates.trusted_keys.")


@command.command()
def sign(
    bundle: BundleArgument, key: Annotated[Path, typer.Option(exists=True, dir_okay=False, metavar="FILE")]
) -> None:
    """Add a signature to a bundle. Those of other keys stay, so that keys can be changed a device at a time."""
    from edge_runtime.bundles.archive import add_signature
    from edge_runtime.bundles.signature import key_id, read_private_key, signature_of

    with _ending_with(2):
        private = read_private_key(key, os.environ.get(PASSPHRASE))
        add_signature(bundle, lambda manifest: signature_of(manifest, private))
    typer.echo(f"Signed {bundle} with key {key_id(private.public_key())}.")


@command.command()
def verify(
    bundle: BundleArgument,
    keys: Annotated[Path, typer.Option("--keys", "--key", exists=True, help="A public key, or a folder of *.pub.")],
) -> None:
    """Check that a trusted key signed a bundle, and that it gives its known answers here. Exits with 1 if not."""
    from edge_runtime.bundles.archive import read_bundle
    from edge_runtime.bundles.signature import read_trusted, vouch
    from edge_runtime.engines.selection import EngineError, select_engine

    with _ending_with(2):
        trusted, signers = read_trusted(keys), []
    with _ending_with(1):
        opened = read_bundle(bundle, lambda *signed: signers.append(vouch(trusted, *signed)))
    try:
        typer.echo(f"{opened.manifest.id} is signed by key {signers[0]}. {select_engine(opened).reason}")
    except EngineError as error:
        fail(error, 1)


@command.command()
def inspect(
    bundle: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, help="Else the reference.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a bundle holds. This trusts nothing and runs nothing."""
    from edge_runtime.bundles.archive import REFERENCE_BUNDLE, read_bundle
    from edge_runtime.cli.records import printable
    from edge_runtime.updates.store import digest_of

    path, signers = bundle or REFERENCE_BUNDLE, list[str]()
    with _ending_with(1):
        opened, sha256 = read_bundle(path, lambda _, signatures: signers.extend(signatures)), digest_of(path)
    manifest = opened.manifest
    if as_json:
        typer.echo(
            json.dumps({"id": manifest.id, "sha256": sha256, "signers": signers} | manifest.model_dump(mode="json"))
        )
        return
    lines = [
        f"{manifest.id}: {manifest.description}",
        f"SHA-256 {sha256}",
        f"Signed by {', '.join(signers) or 'no one'}",
    ]
    for name, model in manifest.models.items():
        size = len(opened.graphs[name]) / 1e6
        lines.append(f"Model {name}: {model.view.region} at {model.view.size}, {model.precision}, {size:.1f} MB")
    for name, finding in manifest.decisions.items():
        points = "".join(f", {point} {value:g}" for point, value in finding.operating_points.items())
        lines.append(f"Finding {name}: threshold {finding.threshold:g}{points}")
    for engine, parity in manifest.parity.items():
        equal = min(parity.agreement.values(), default=0)
        lines.append(f"Parity, {engine}: each decision equal for {equal:.1%} or more of {parity.photographs}")
    typer.echo("\n".join(map(printable, lines)))


@command.command()
def install(bundle: BundleArgument, state: StateOption = None) -> None:
    """Hand a signed bundle to this device's daemon, and wait for its answer. Exits with 1 if it is refused."""
    _ask(bundle, state)


@command.command()
def rollback(state: StateOption = None) -> None:
    """Have this device's daemon go back to the bundle that ran before."""
    _ask(None, state)


def _ask(bundle: Path | None, state: Path | None) -> None:
    from edge_runtime.daemon.status import read_status
    from edge_runtime.updates.store import Store

    with _ending_with(1), bundle.open("rb") if bundle else nullcontext() as file, opened_state(state) as folder:
        if not folder.ledger.exists():
            fail(f"no daemon has run on {folder.root}. Give the --state that `fundus-edge run` uses.")
        store = Store(folder)
        request = store.request(file)
        while request.exists():
            if not folder.is_claimed:
                typer.echo("The daemon is not running. It will see to this when it starts.")
                return
            progress = read_status(folder)["update"] if folder.status.exists() else None
            if progress and (progress["request"], progress["stage"]) == (request.stem, "shadow"):
                typer.echo(f"{progress['bundle']} runs in shadow. `fundus-edge status` shows how it goes on.")
                return
            time.sleep(0.1)
        last = store.read().last
    if not last or last.stage == "refused" or (bundle and last.stage == "rolled_back"):
        fail(f"refused. {last.detail if last else ''}", 1)
    typer.echo(f"{last.bundle}: {last.stage.replace('_', ' ')}.")
