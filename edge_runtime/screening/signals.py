"""Runs a bundle's models on one photograph, each at most once and only when one of its signals is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_runtime.bundles.manifest import Manifest, View
from edge_runtime.screening.field import Field
from edge_runtime.screening.heads import ModelFault, Peak, Value, decode_head
from edge_runtime.screening.pyramid import Pixels, Pyramid
from edge_runtime.screening.views import Recolour, Window, cut, enhanced

Runner = Callable[[Pixels], Sequence[Pixels]]
"""One model, ready to run: a 1 x size x size x 3 uint8 batch in, its outputs in order. Safe to call from any thread."""


@dataclass(frozen=True)
class Spot:
    """A landmark in the picture. When it is not `found`, the position is only a best guess."""

    x: float
    y: float
    found: bool


@dataclass(frozen=True)
class Landmarks:
    disc: Spot
    diameter: float
    fovea: Spot


@dataclass(frozen=True)
class Map:
    """Values laid over a window of the picture."""

    values: Pixels
    window: Window

    def at(self, x: float, y: float) -> float:
        height, width = self.values.shape
        across, down = self.window.from_picture(np.array([x, y]))
        return float(
            self.values[min(max(int(down * height), 0), height - 1), min(max(int(across * width), 0), width - 1)]
        )


class Signals:
    def __init__(
        self,
        manifest: Manifest,
        runners: Mapping[str, Runner],
        picture: Pyramid,
        field: Field,
        recolour: Recolour | None,
    ) -> None:
        self.picture, self.field = picture, field
        self.landmarks: Landmarks | None = None  # needed by models that look at the disc or the macula
        self.measures: dict[str, float] = {}
        self._manifest, self._runners, self._recolour = manifest, runners, recolour
        self._answers: dict[str, tuple[Window, dict[str, Value]]] = {}
        self._cuts: dict[tuple[object, ...], tuple[Pixels, Pixels]] = {}
        self._views: dict[View, Pixels] = {}

    def read(self, signal: str) -> float | Spot | Map:
        if signal in self.measures:
            return self.measures[signal]
        model, _, label = signal.partition(".")
        window, values = self._answer(model)
        value = values[label]
        if isinstance(value, Peak):
            x, y = window.to_picture(np.array([value.x, value.y]))
            return Spot(float(x), float(y), value.confidence >= self._manifest.anatomy.min_confidence)
        return value if isinstance(value, float) else Map(value, window)

    def number(self, *signals: str) -> float:
        """The sum of signals that are single values."""
        values = [self.read(signal) for signal in signals]
        numbers = [value for value in values if isinstance(value, float)]
        if len(numbers) != len(values):
            raise ModelFault(f"{', '.join(signals)} should be single values")
        return sum(numbers)

    def mask(self, *signals: str) -> Map:
        """The sum of mask signals of one model."""
        maps = [value for value in map(self.read, signals) if isinstance(value, Map)]
        if len(maps) != len(signals) or any(each.values.ndim != 2 for each in maps):
            raise ModelFault(f"{', '.join(signals)} should be maps")
        return Map(np.add.reduce([each.values for each in maps], dtype=np.float32), maps[0].window)

    def window(self, signal: str) -> Window:
        return self._answer(signal.partition(".")[0])[0]

    def _answer(self, name: str) -> tuple[Window, dict[str, Value]]:
        if name not in self._answers:
            model = self._manifest.models[name]
            view, window = self._aim(model.view)
            outputs = self._runners[name](self._render(view, window)[None])
            if len(outputs) != len(model.heads):
                raise ModelFault(f"model {name} gave {len(outputs)} outputs for {len(model.heads)} heads")
            if not any(output.any() for output in outputs):
                raise ModelFault(f"model {name} gave nothing but zeros")
            values: dict[str, Value] = {}
            for head, output in zip(model.heads, outputs, strict=True):
                values |= decode_head(head, output)
            self._answers[name] = window, values
        return self._answers[name]

    def _render(self, view: View, window: Window) -> Pixels:
        """Models that look at the same place share the work."""
        place = (view.region, window, view.size, view.calibrated)
        if place not in self._cuts:
            self._cuts[place] = cut(self.picture, self.field, window, view, self._recolour if view.calibrated else None)
        if view not in self._views:
            self._views[view] = enhanced(*self._cuts[place], view)
        return self._views[view]

    def _aim(self, view: View) -> tuple[View, Window]:
        if view.region == "picture":
            return view, Window.of_picture(self.picture)
        if view.region == "field":
            return view, Window.of_field(self.field)
        assert self.landmarks is not None
        spot = self.landmarks.disc if view.region == "disc" else self.landmarks.fovea
        if view.fallback and not spot.found:
            return self._aim(view.model_copy(update={"region": view.fallback}))
        return view, Window.around(spot.x, spot.y, view.span * self.landmarks.diameter, self.field)
