"""The bundle as a file: a zip archive of `manifest.json` and `models/<name>.onnx`.

Under `files`, manifest.json pins the SHA-256 of every other member, so whoever trusts its bytes can trust them all.
A signed bundle also has `signatures.json`.
"""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from calibration.storage import write_atomically
from edge_runtime.bundles.manifest import FORMAT, Manifest

REFERENCE_BUNDLE = Path(__file__).with_name("reference.bundle")
MANIFEST, SIGNATURES = "manifest.json", "signatures.json"

MAX_BUNDLE_BYTES = 2 * 1024**3  # as a file, and unpacked
MAX_MANIFEST_BYTES = 4 * 1024**2
MAX_MEMBERS = 64
MAX_SIGNATURE_BYTES = 16 * 1024
_MAX_READ_AT_OPENING = 128 * 1024  # zip's list of members, or its search for the end of that list


class BundleError(Exception):
    """A bundle that cannot be used, and why. `cause` is the part that names no path."""

    def __init__(self, cause: str, path: Path | None = None) -> None:
        super().__init__(f"{path} is not a usable bundle: {cause}" if path else cause)
        self.cause = cause


Signatures = dict[str, str]  # in hex, by the id of the key
Vouch = Callable[[bytes, Signatures], object]
"""Takes the manifest's bytes before anything in them is read, and raises BundleError if they cannot be trusted."""


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graphs: Mapping[str, bytes]  # ONNX, by the name of the model


def read_bundle(path: Path, vouch: Vouch | None = None) -> Bundle:
    with _opened(path) as archive:
        return _unpack(archive, vouch)


def add_signature(path: Path, sign: Callable[[bytes], Signatures]) -> None:
    """`sign` takes the manifest's bytes."""
    signatures: Signatures = {}
    with _opened(path) as archive:
        _unpack(archive, lambda manifest, earlier: signatures.update(earlier | sign(manifest)))
        members = {entry.filename: _read_member(archive, entry) for entry in archive.infolist()}
    _write_members(members | {SIGNATURES: json.dumps(signatures, indent=1).encode()}, path)


def write_bundle(bundle: Bundle, path: Path) -> None:
    """The same bundle always gives the same bytes. The file appears whole or not at all."""
    if bundle.graphs.keys() != bundle.manifest.models.keys():
        raise BundleError("a bundle needs exactly one graph for each model of its manifest")
    files = {_graph_member(name): bundle.graphs[name] for name in bundle.manifest.models}
    pins = {member: hashlib.sha256(content).hexdigest() for member, content in files.items()}
    manifest = json.dumps(bundle.manifest.model_dump(mode="json") | {"files": pins}, indent=1).encode()
    _write_members({MANIFEST: manifest, **files}, path)


def _write_members(members: Mapping[str, bytes], path: Path) -> None:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for member, content in members.items():
            entry = zipfile.ZipInfo(member)  # dated 1980 and not compressed, so neither clock nor zlib shows
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, content)
    if packed.tell() > MAX_BUNDLE_BYTES or len(members[MANIFEST]) > MAX_MANIFEST_BYTES:
        raise BundleError(f"the limit is {MAX_BUNDLE_BYTES >> 20} MB, and {MAX_MANIFEST_BYTES >> 20} for the manifest")
    try:
        write_atomically(path, packed.getvalue())
    except OSError as error:
        raise BundleError(f"{path} cannot be written: {error.strerror}") from error


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        if path.stat().st_size > MAX_BUNDLE_BYTES:
            raise BundleError(f"it is larger than {MAX_BUNDLE_BYTES >> 20} MB")
        with _Guarded(path) as file, zipfile.ZipFile(file) as archive:
            file.limit = MAX_BUNDLE_BYTES
            yield archive
    except OSError as error:
        raise BundleError(f"it cannot be read: {error.strerror or error}", path) from error
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise BundleError(f"it is damaged, or is something else: {error!s:.200}", path) from error
    except BundleError as error:
        raise BundleError(error.cause, path) from error


class _Guarded(io.FileIO):
    """Refuses a list of millions of members before zipfile has parsed it."""

    limit = _MAX_READ_AT_OPENING

    def read(self, size: int | None = -1) -> bytes:
        if size and size > self.limit:
            raise BundleError(f"it has more than {MAX_MEMBERS} members")
        return super().read(size)


def _unpack(archive: zipfile.ZipFile, vouch: Vouch | None) -> Bundle:
    entries = {entry.filename: entry for entry in archive.infolist()}
    if len(archive.infolist()) > min(len(entries), MAX_MEMBERS):
        raise BundleError(f"it has more than {MAX_MEMBERS} members, or one twice")
    if MANIFEST not in entries:
        raise BundleError(f"it has no {MANIFEST}")
    unpacked = sum(entry.file_size for entry in entries.values())
    if unpacked > MAX_BUNDLE_BYTES or entries[MANIFEST].file_size > MAX_MANIFEST_BYTES:
        raise BundleError(f"it unpacks to more than {MAX_BUNDLE_BYTES >> 20} MB, or its manifest is too large")
    text, signed = _read_member(archive, entries.pop(MANIFEST)), entries.pop(SIGNATURES, None)
    if signed and signed.file_size > MAX_SIGNATURE_BYTES:
        raise BundleError("it has too many signatures")
    if vouch:
        vouch(text, TypeAdapter(Signatures).validate_json(_read_member(archive, signed)) if signed else {})
    manifest, pins = _parse_manifest(text)
    members = {name: _graph_member(name) for name in manifest.models}
    if odd := entries.keys() ^ members.values():
        raise BundleError(f"its members are not those of its manifest: {min(odd)!r:.80} is missing or extra")
    graphs = {name: _read_member(archive, entries[member]) for name, member in members.items()}
    if pins != {members[name]: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()}:
        raise BundleError("its models do not have the SHA-256 that its manifest gives")
    return Bundle(manifest, graphs)


def _parse_manifest(text: bytes) -> tuple[Manifest, object]:
    content = json.loads(text)
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        raise BundleError("its manifest names no format")
    if content["format"] > FORMAT:
        raise BundleError(f"it has format {content['format']}, and this release reads {FORMAT}; update fundus-edge")
    pins = content.pop("files", None)
    try:
        return Manifest.model_validate(content), pins
    except ValidationError as error:
        first = error.errors()[0]
        raise BundleError(f"{'.'.join(map(str, ('manifest', *first['loc'])))}: {first['msg']}") from error


def _read_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BundleError("it is compressed in a way that has no bound on memory")
    with archive.open(entry) as member:
        return member.read(entry.file_size)  # with no size, a member that lies about its own is inflated whole


def _graph_member(name: str) -> str:
    return f"models/{name}.onnx"
