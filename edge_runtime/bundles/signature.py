"""Ed25519 signatures over a bundle's manifest, which pins every other member. The trust rule does no I/O."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from edge_runtime.bundles.archive import BundleError, Signatures

Keys = Mapping[str, Ed25519PublicKey]  # by id

_PURPOSE = b"fundus-edge bundle manifest\0"  # so that a signature made for something else never passes
_PEM = serialization.Encoding.PEM


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]


def signature_of(manifest: bytes, key: Ed25519PrivateKey) -> Signatures:
    return {key_id(key.public_key()): key.sign(_PURPOSE + manifest).hex()}


def vouch(trusted: Keys, manifest: bytes, signatures: Signatures) -> str:
    """The id of a trusted key that signed the manifest. Raises BundleError."""
    if not trusted:
        raise BundleError("no key is trusted, so no bundle is; put a public key in updates.trusted_keys")
    if not signatures:
        raise BundleError("it is not signed")
    for name in signatures.keys() & trusted.keys():
        try:
            trusted[name].verify(bytes.fromhex(signatures[name]), _PURPOSE + manifest)
        except (InvalidSignature, ValueError):
            raise BundleError("it has been altered since it was signed") from None
        return name
    raise BundleError("no trusted key has signed it")


def make_keys(private: Path, public: Path, passphrase: str | None) -> str:
    """Returns the key's id. Raises OSError, also rather than overwrite a key."""
    key = Ed25519PrivateKey.generate()
    lock = serialization.BestAvailableEncryption(passphrase.encode()) if passphrase else serialization.NoEncryption()
    with open(private, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, lock))
    with public.open("xb") as file:
        file.write(key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
    return key_id(key.public_key())


def read_private_key(path: Path, passphrase: str | None) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), passphrase.encode() if passphrase else None)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise BundleError(f"{path} cannot be read as a private key; check its passphrase: {error}") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise BundleError(f"{path} is not an Ed25519 key; `fundus-edge bundle keygen` makes one")
    return key


def read_trusted(place: Path | None) -> Keys:
    """One public key, or each *.pub of a folder."""
    keys = {}
    for path in [] if place is None else sorted(place.glob("*.pub")) if place.is_dir() else [place]:
        try:
            key = serialization.load_pem_public_key(path.read_bytes())
        except (OSError, ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PublicKey):
            raise BundleError(f"{path} is not a readable Ed25519 public key in PEM")
        keys[key_id(key)] = key
    return keys
