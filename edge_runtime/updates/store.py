"""The state folder's pushed bundles, and the requests that commands leave there for the daemon."""

import hashlib
import shutil
import tempfile
import uuid
from pathlib import Path
from typing import BinaryIO

from pydantic import ValidationError

from edge_runtime.bundles.activation import Activation, Installed
from edge_runtime.ledger.state import StateError, StateFolder


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return digest.hexdigest()


class Store:
    def __init__(self, state: StateFolder) -> None:
        self.state, self.folder = state, state.bundles
        self._activation, self._requests = self.folder / "activation.json", self.folder / "requests"

    def read(self) -> Activation:
        try:
            return Activation.model_validate_json(self._activation.read_bytes())
        except FileNotFoundError:
            return Activation()
        except ValidationError:
            raise StateError(
                f"{self._activation} is damaged, or from a newer fundus-edge. "
                "Upgrade; or move it away, and push the bundle again."
            ) from None

    def write(self, activation: Activation) -> None:
        self.state.write(self._activation, activation.model_dump_json(indent=1).encode())

    def path(self, sha256: str) -> Path:
        return self.folder / f"{sha256}.bundle"

    def partial(self, sha256: str) -> Path:
        self.state.make_folder(self.folder)
        return self.folder / f"{sha256}.part"

    def take(self, file: Path) -> str:
        """Makes a durable copy that no one else can change while it is checked. Returns its SHA-256."""
        with file.open("rb") as source:
            draft = self._copy(source)
        sha256 = digest_of(draft)
        self.state.adopt(draft, self.path(sha256))
        return sha256

    def tidy(self, *kept: Installed | str | None) -> None:
        names = {each.sha256 if isinstance(each, Installed) else each for each in kept}
        for path in (*self.folder.glob("*.bundle"), *self.folder.glob("*.part")):
            if path.stem not in names:
                path.unlink()

    def request(self, bundle: BinaryIO | None) -> Path:
        """Asks the daemon to install this, or with None to roll back. The file goes once that is dealt with."""
        self.state.make_folder(self.state.scratch)
        path = self._requests / f"{uuid.uuid4().hex}.{'install' if bundle else 'rollback'}"
        if bundle:
            self.state.adopt(self._copy(bundle), path)
        else:
            self.state.write(path, b"")
        return path

    def requests(self) -> list[Path]:
        return sorted(self._requests.glob("*"), key=lambda path: path.stat().st_mtime_ns)

    def _copy(self, source: BinaryIO) -> Path:
        with tempfile.NamedTemporaryFile(dir=self.state.scratch, delete=False) as draft:
            try:
                shutil.copyfileobj(source, draft)
            except OSError:
                Path(draft.name).unlink()
                raise
        return Path(draft.name)
