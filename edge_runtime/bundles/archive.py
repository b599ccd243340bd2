"""The bundle as a file: a zip archive of `manifest.json` and `models/<name>.onnx`."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.bundles.manifest import Manifest

REFERENCE_BUNDLE = Path(__file__).with_name("reference.bundle")


class BundleError(Exception):
    """A bundle that cannot be used, and why."""


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graphs: Mapping[str, bytes]  # ONNX, by the name of the model


def read_bundle(path: Path) -> Bundle:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = Manifest.model_validate_json(archive.read("manifest.json"))
            return Bundle(manifest, {name: archive.read(f"models/{name}.onnx") for name in manifest.models})
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise BundleError(f"{path} is not a usable bundle: {error}") from error


def write_bundle(bundle: Bundle, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", bundle.manifest.model_dump_json(indent=1))
        for name, graph in bundle.graphs.items():
            archive.writestr(f"models/{name}.onnx", graph)
