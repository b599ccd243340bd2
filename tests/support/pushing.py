"""Signed bundles made from the reference bundle."""

import functools
import zipfile

from edge_runtime.bundles.archive import REFERENCE_BUNDLE, Bundle, add_signature, read_bundle, write_bundle
from edge_runtime.bundles.signature import make_keys, read_private_key, signature_of
from edge_runtime.updates.store import digest_of

TRUSTING = 'updates.trusted_keys = "keys"\n'


@functools.cache
def _reference():
    return read_bundle(REFERENCE_BUNDLE)


class Publisher:
    """Its public key lies in `folder/keys`."""

    def __init__(self, folder, name="signer"):
        self.folder, self.keys = folder, folder / "keys"
        self.keys.mkdir(parents=True, exist_ok=True)
        make_keys(folder / f"{name}.key", self.keys / f"{name}.pub", None)
        self._key = read_private_key(folder / f"{name}.key", None)

    def bundle(self, version, *, signed=True, graphs=(), **changes):
        path, reference = self.folder / f"clinic-{version}.bundle", _reference()
        manifest = reference.manifest.model_copy(update={"name": "clinic", "version": version, **changes})
        write_bundle(Bundle(manifest, {**reference.graphs, **dict(graphs)}), path)
        return self.sign(path) if signed else path

    def sign(self, path):
        add_signature(path, lambda manifest: signature_of(manifest, self._key))
        return path

    def signatures(self, manifest):
        return signature_of(manifest, self._key)


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def announcement(path, url, name="rollout"):
    return {"id": name, "action": "install", "sha256": digest_of(path), "url": url, "size": path.stat().st_size}
