"""What a device's retained `update` topic holds."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from edge_runtime.bundles.activation import Digest

MAX_BYTES = 8192


class Announcement(BaseModel):
    """It names a state, not a step, so that hearing it again does nothing. A rollback names the bundle to leave."""

    model_config = ConfigDict(frozen=True)

    id: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
    action: Literal["install", "rollback"]
    sha256: Digest
    url: Annotated[str, Field(pattern=r"^https://[!-~]+$", max_length=4096)] | None = None
    size: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check_source(self) -> "Announcement":
        if self.action == "install" and not (self.url and self.size):
            raise ValueError("an install needs a url and a size")
        return self
