"""One line of `doctor`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    subject: str
    result: Literal["ok", "warning", "failure"]
    detail: str
