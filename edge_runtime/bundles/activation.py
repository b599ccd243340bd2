"""Which pushed bundle runs, which ran before it, and how the last update went. The rules do no I/O.

It is stored as one small file, replaced whole, so a power cut leaves either the old bundle in force or the new one.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from edge_runtime.bundles.archive import BundleError
from edge_runtime.bundles.manifest import Manifest

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Stage = Literal["downloading", "checking", "shadow", "probation", "installed", "refused", "rolled_back"]

UNCLEAN_STARTS = 3  # in a row and on probation, after which the new bundle is taken for the cause


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Installed(_Value):
    sha256: Digest  # of the file
    bundle: str


class Progress(_Value):
    sha256: Digest
    bundle: str | None = None
    stage: Stage
    detail: str | None = None
    request: str | None = None  # the id of the announcement or the command that asked for it
    agreement: float | None = None  # with the bundle before it, in shadow


class Activation(_Value):
    format: Literal[1] = 1
    current: Installed | None = None  # None: the bundle of the settings, or the reference bundle
    previous: Installed | None = None
    probation: int = 0  # captures that the current bundle has yet to screen
    starts: int = 0  # on probation, since the last capture or clean stop
    highest: dict[str, int] = {}  # the highest version that has run, by name
    last: Progress | None = None

    def admit(self, manifest: Manifest, settled: Manifest) -> None:
        """`settled` is the bundle of the settings. Raises BundleError."""
        had = max(self.highest.get(manifest.name, 0), settled.version if settled.name == manifest.name else 0)
        if manifest.version <= had:
            raise BundleError(f"this device has had version {had} of {manifest.name}, and takes only a higher one")
        if not all(model.known_answers for model in manifest.models.values()):
            raise BundleError("it has no known answers, so it cannot be checked here")

    def switched(self, manifest: Manifest, progress: Progress, probation: int) -> "Activation":
        return Activation(
            current=Installed(sha256=progress.sha256, bundle=manifest.id),
            previous=self.previous if self.probation else self.current,  # the way back leads to one that was proven
            probation=probation,
            highest=self.highest | {manifest.name: manifest.version},
            last=progress.model_copy(update={"stage": "probation", "detail": None}),
        )

    def after_capture(self) -> "Activation":
        last, is_over = self.last, self.probation == 1
        if is_over and last and last.stage == "probation":
            last = last.model_copy(update={"stage": "installed"})
        return self.model_copy(update={"probation": self.probation - 1, "starts": 0, "last": last})

    def rolled_back(self, detail: str, request: str | None = None) -> "Activation":
        assert self.current
        own = self.last if self.last and self.last.sha256 == self.current.sha256 else None
        request = request or (own.request if own else None)
        last = Progress(**self.current.model_dump(), stage="rolled_back", detail=detail, request=request)
        return Activation(current=self.previous, highest=self.highest, last=last)
