"""What a light can say, and how it says it."""

from enum import Enum
from typing import Literal

Colour = Literal["red", "yellow", "green"]
BEAT_SECONDS = 0.25


class State(str, Enum):
    READY = "ready"
    WORKING = "working"
    GOOD = "good"
    RETAKE = "retake"
    OFFLINE = "offline"
    FAULT = "fault"


# Every rhythm differs, for those who cannot tell the colours apart, and starts lit, so that a change shows at once.
# Green means one thing only.
PATTERNS: dict[State, tuple[Colour, str]] = {
    State.READY: ("yellow", "#......."),
    State.WORKING: ("yellow", "#.#.#.#."),
    State.GOOD: ("green", "########"),
    State.RETAKE: ("yellow", "######.."),
    State.OFFLINE: ("red", "#.#....."),
    State.FAULT: ("red", "##..##.."),
}


def lamp(state: State, beat: int) -> Colour | None:
    """The lamp that is lit so many beats after the state began."""
    colour, rhythm = PATTERNS[state]
    return colour if rhythm[beat % len(rhythm)] == "#" else None
