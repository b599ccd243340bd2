"""One eye's OCT scan, as nerve fibre layer thickness by sector."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean

HOURS = tuple(f"hour{hour}" for hour in range(1, 13))
QUADRANTS = {"superior": (11, 12, 1), "nasal": (2, 3, 4), "inferior": (5, 6, 7), "temporal": (8, 9, 10)}
ROUNDING = 4.0  # micrometres by which three rounded hours may miss their quadrant

Thickness = Mapping[str, float]


@dataclass(frozen=True)
class Scan:
    thickness: Thickness  # micrometres, with clock hours as in a right eye; what is unknown is left out
    factors: Mapping[str, float] = field(default_factory=dict)
    population: str | None = None
    signal_strength: float | None = None  # None if the table has no such column; NaN if its cell is empty
    unoriented: bool = False  # its hours were left out, as nothing shows which way round they run


def mirrored(thickness: Thickness) -> dict[str, float]:
    opposite = {f"hour{hour}": f"hour{12 - hour}" for hour in range(1, 12)}
    return {opposite.get(sector, sector): value for sector, value in thickness.items()}


def misfits(thickness: Thickness) -> list[float]:
    """How far each stated quadrant lies from the mean of its hours."""
    return [abs(thickness[name] - mean) for name, mean in _from_hours(thickness).items() if name in thickness]


def completed(thickness: Thickness) -> dict[str, float]:
    """With the sectors that follow from the others."""
    known = {**_from_hours(thickness), **thickness}
    wider = {"average": _mean(known, QUADRANTS), "without_nasal": _mean(known, QUADRANTS.keys() - {"nasal"})}
    return {name: mean for name, mean in wider.items() if mean is not None} | known


def without_sides(thickness: Thickness) -> dict[str, float]:
    """What is the same whichever way round the hours run."""
    same = ("hour6", "hour12", "superior", "inferior", "average")
    stated = {sector: value for sector, value in thickness.items() if sector not in HOURS}
    return completed({sector: value for sector, value in completed(thickness).items() if sector in same} | stated)


def _from_hours(thickness: Thickness) -> dict[str, float]:
    means = {name: _mean(thickness, (f"hour{hour}" for hour in hours)) for name, hours in QUADRANTS.items()}
    return {name: mean for name, mean in means.items() if mean is not None}


def _mean(thickness: Thickness, sectors: Iterable[str]) -> float | None:
    wanted = list(sectors)
    return fmean(thickness[each] for each in wanted) if thickness.keys() >= set(wanted) else None
