"""The tables and their keys."""

import re
import socket
from collections import Counter
from itertools import permutations
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from edge_runtime.capture.names import check_pattern
from edge_runtime.ledger.state import default_state
from edge_runtime.settings.base import NAME_CHARACTERS, FilePath, Name, Port, Table, beside_the_file
from edge_runtime.settings.upstream import FhirSettings, HttpSettings, MqttSettings, PacsSettings, Tls
from edge_runtime.sources.dicom import ReceiverSettings, Title

Positive = Annotated[float, Field(gt=0, le=86400)]


def _host_name() -> str:
    return re.sub(f"[^{NAME_CHARACTERS}]", "-", socket.gethostname().partition(".")[0])[:63] or "device"


class LedSettings(Table):
    red: str
    yellow: str
    green: str


class CameraSettings(Table):
    folder: FilePath | None = None
    share: bool = False  # the folder must be on a mount of its own, even at the very first start
    dicom_callers: tuple[Title, ...] = ()
    pattern: Annotated[str, AfterValidator(check_pattern)] | None = None
    required: tuple[str, ...] = ()
    thresholds: dict[str, float | str] = Field(default_factory=dict)
    calibration: Literal["auto", "off"] | Path = "auto"
    controller: FilePath | None = None
    tower: FilePath | None = None
    leds: LedSettings | None = None

    @field_validator("calibration")
    @classmethod
    def _find_profile(cls, choice: str | Path, info: ValidationInfo) -> str | Path:
        return beside_the_file(choice, info) if isinstance(choice, Path) else choice

    @field_validator("thresholds")
    @classmethod
    def _check_thresholds(cls, thresholds: dict[str, float | str]) -> dict[str, float | str]:
        for name, threshold in thresholds.items():
            if not isinstance(threshold, str) and not 0 < threshold < 1:
                raise ValueError(f"{name} must lie between 0 and 1, or name an operating point")
        return thresholds

    @model_validator(mode="after")
    def _check_input(self) -> "CameraSettings":
        if not (self.folder or self.dicom_callers):
            raise ValueError('give the camera a folder = "...", or its AE title as dicom_callers = ["..."]')
        return self


class PageSettings(Table):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Port = 8780


class Timing(Table):
    visit_minutes: Positive = 20  # after a visit's last capture
    trigger_minutes: Positive = 10  # for which a trigger names the patient
    light_seconds: Positive = 15
    scan_seconds: Positive = 1
    unfinished_seconds: Positive = 20  # for which a broken file must stay unchanged to be `damaged`
    screening_seconds: Positive = 20  # after which a decoder or an engine counts as hung


class Retention(Table):
    """Nothing is pruned until a limit is set: what came by DICOM may have no other copy."""

    picture_days: Annotated[float, Field(gt=0)] | None = None
    picture_gigabytes: Annotated[float, Field(gt=0)] | None = None
    result_days: Annotated[float, Field(gt=0)] | None = None


class UpdateSettings(Tls):
    trusted_keys: FilePath | None = None  # a folder of *.pub; with none, no pushed bundle is accepted
    drop_folder: FilePath | None = None
    max_megabytes: int = Field(default=512, ge=1, le=2048)
    shadow_captures: int = Field(default=0, ge=0, le=100_000)
    min_agreement: float = Field(default=0.9, ge=0, le=1)
    probation_captures: int = Field(default=20, ge=1, le=100_000)


class Settings(Table):
    site: Name = "default"
    device: Name = Field(default_factory=_host_name)
    state: FilePath = Field(default_factory=default_state)
    bundle: FilePath | None = None
    engine: Literal["openvino", "onnxruntime", "tensorrt"] | None = None
    cameras: dict[Name, CameraSettings] = Field(default_factory=dict, max_length=32)
    dicom: ReceiverSettings = Field(default_factory=dict, validate_default=True)
    mqtt: MqttSettings | None = None
    https: HttpSettings | None = None
    fhir: FhirSettings | None = None
    pacs: PacsSettings | None = None
    retention: Retention = Retention()
    updates: UpdateSettings = UpdateSettings()
    page: PageSettings = PageSettings()
    timing: Timing = Timing()

    @property
    def topics(self) -> str:
        return f"fundus/{self.site}/{self.device}"

    @property
    def camera_by_caller(self) -> dict[str, str]:
        return {caller: name for name, camera in self.cameras.items() for caller in camera.dicom_callers}

    @field_validator("dicom", mode="before")
    @classmethod
    def _admit_the_cameras(cls, table: object, info: ValidationInfo) -> object:
        if not isinstance(table, dict):
            return table
        if "callers" in table:
            raise ValueError("list each caller under its camera, as dicom_callers")
        callers = [each for camera in info.data.get("cameras", {}).values() for each in camera.dicom_callers]
        if table and not callers and "cameras" in info.data:
            raise ValueError('no camera sends by DICOM; give one its AE title, as dicom_callers = ["CR2"]')
        return {**table, "callers": callers}

    @model_validator(mode="after")
    def _check_overlaps(self) -> "Settings":
        folders = {f"cameras.{name}.folder": each.folder for name, each in self.cameras.items() if each.folder}
        for (key, path), (other, outer) in permutations({**folders, "state": self.state}.items(), 2):
            if other != "state" and path.is_relative_to(outer):
                raise ValueError(f"{key} lies in {other}; give each a folder of its own")
        claims = Counter(
            str(claim)
            for camera in self.cameras.values()
            for claim in (*set(camera.dicom_callers), camera.controller, camera.tower)
            if claim
        )
        if twice := [claim for claim, count in claims.items() if count > 1]:
            raise ValueError(f"cameras: {twice[0]} is given twice; a caller or a serial port belongs to one camera")
        return self
