"""What was measured of a camera. It holds no curve, so it serves for any bundle's reference."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from calibration.curves import Correction, fit_table, is_measurable
from calibration.storage import write_atomically
from calibration.tones import CHANNELS, Array, CalibrationError, Tones, from_table, to_table, typical

FORMAT = 1
KIND = "fundus-edge colour profile"
MIN_PHOTOGRAPHS = 20
MAX_FILE_BYTES = 64 * 1024


@dataclass(frozen=True, eq=False)
class Profile:
    tones: Tones

    def __post_init__(self) -> None:
        for name, levels in zip(CHANNELS[:2], self.tones.T, strict=False):
            if not is_measurable(levels):
                raise CalibrationError(
                    f"the {name} channel is black, white or flat over most of the field, and no profile can bring "
                    "that back; check the camera's flash and exposure"
                )

    @classmethod
    def of(cls, patients: Sequence[Tones] | Array) -> "Profile":
        return cls(from_table(to_table(typical(patients))))  # rounded as when saved

    @property
    def name(self) -> str:
        return "colour-" + hashlib.sha256(json.dumps(to_table(self.tones)).encode()).hexdigest()[:8]

    def towards(self, reference: Tones) -> Correction:
        return Correction(self.name, fit_table(self.tones, reference))

    def save(self, path: Path) -> None:
        content = {"kind": KIND, "format": FORMAT, **to_table(self.tones)}
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        write_atomically(path, f"{{\n{lines}\n}}\n".encode())

    @classmethod
    def load(cls, path: Path) -> "Profile":
        try:
            with path.open("rb") as file:
                content = json.loads(file.read(MAX_FILE_BYTES))
        except OSError as error:
            raise CalibrationError(f"{path} cannot be read: {error.strerror}") from error
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or content.get("kind") != KIND or type(content.get("format")) is not int:
            raise CalibrationError(f"{path} is not a colour profile; `fundus-edge calibrate` makes one")
        if content["format"] > FORMAT:
            raise CalibrationError(f"{path} has format {content['format']}, which needs a newer fundus-edge")
        try:
            return cls(from_table(content))
        except CalibrationError as error:
            raise CalibrationError(f"{path} is a damaged colour profile: {error}") from error
