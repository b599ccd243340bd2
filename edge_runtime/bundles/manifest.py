"""What a bundle says about its models: what each sees, what its outputs mean, and how they become findings.

Each label of each head is a *signal*, named `<model>.<label>`. Anatomy, quality and findings are wired to signals,
so a new model or finding needs a new manifest and no new code.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from edge_runtime.record import RNFL

FORMAT = 1

Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_]*$", max_length=48)]
Signal = Annotated[str, StringConstraints(pattern=r"^[a-z0-9_]+\.[a-z0-9_]+$")]
Probability = Annotated[float, Field(ge=0, le=1)]
Threshold = Annotated[float, Field(gt=0, lt=1)]
Level = Annotated[int, Field(ge=0, le=255)]

MEASURES = ("measure.vcdr",)
"""Signals that the runtime works out from the outlines of disc and cup."""

# Clock hours are a right eye's, whichever eye was scanned. `without_nasal` is the mean of the other three quadrants.
Sector = Literal[
    "average", "without_nasal", "superior", "nasal", "inferior", "temporal",
    "hour1", "hour2", "hour3", "hour4", "hour5", "hour6", "hour7", "hour8", "hour9", "hour10", "hour11", "hour12",
]  # fmt: skip
Factor = Literal[
    "age", "refraction", "disc_ratio", "disc_orientation", "disc_area",
    "fovea_distance", "fovea_angle", "vessel_density"
]  # fmt: skip


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Flatten(Spec):
    """Divides each channel by its local mean."""

    kind: Literal["flatten"] = "flatten"
    blur: float = Field(default=0.05, gt=0, le=1)  # the mean's Gaussian sigma, as a share of the view's width
    level: int = Field(default=128, ge=16, le=240)  # the value that the mean becomes
    contrast: float | None = Field(
        default=None, gt=0, le=32
    )  # if set, green's mean distance from `level` is brought to this


class Clahe(Spec):
    kind: Literal["clahe"] = "clahe"
    clip_limit: float = Field(default=2.0, gt=0)
    tiles: int = Field(default=8, ge=1, le=64)
    channels: Literal["lightness", "rgb"] = "lightness"


class View(Spec):
    """A model's input: always 1 x size x size x 3, uint8 RGB. Normalisation is part of the model's graph."""

    region: Literal["picture", "field", "disc", "macula"] = "field"
    size: int = Field(ge=16, le=2048)
    span: float = Field(default=2.0, gt=0, le=16)  # the width of a disc or macula view, in disc diameters
    fallback: Literal["picture", "field"] | None = None  # shown instead when the disc or fovea is not found
    enhance: Annotated[Flatten | Clahe, Field(discriminator="kind")] | None = None
    calibrated: bool = False


class Head(Spec):
    """The meaning of one output, whose first axis is a batch of one.

    softmax     a logit for each label, giving probabilities that sum to 1
    sigmoid     a logit for each label
    ordinal     a logit for "this label or worse" for each label but the first, giving a probability for each label
    regression  a value for each label, or a map of values that is read at the disc
    mask        a map of logits for each label, giving maps of probabilities
    heatmap     a map of logits for each label, giving the point at its peak
    point       x and y for each label, from 0 to 1 across the view
    """

    kind: Literal["softmax", "sigmoid", "ordinal", "regression", "mask", "heatmap", "point"]
    labels: tuple[Name, ...] = Field(min_length=1, max_length=1000)
    exclusive: bool = False  # a mask whose labels compete for each pixel (softmax, not sigmoid)
    logits: bool = True  # False if the model applies its own sigmoid or softmax


class KnownAnswer(Spec):
    """A synthetic input, and what a sound engine makes of it. See `known_answers.py`."""

    colour: tuple[Level, Level, Level]
    contrast: Level
    values: tuple[tuple[float, ...], ...]  # of each output, evenly sampled
    tolerances: tuple[float, ...]  # of each output, as a root mean square


class Model(Spec):
    """One network, stored as `models/<name>.onnx`."""

    view: View
    heads: tuple[Head, ...] = Field(min_length=1)  # in the order of the graph's outputs
    precision: Literal["int8", "float"] = "float"
    signed_int8: bool = False  # it also passed the parity gate with the signed activations that TensorRT needs
    known_answers: tuple[KnownAnswer, ...] = Field(default=(), max_length=8)


class Anatomy(Spec):
    """Where the landmarks come from. `disc` and `fovea` are heatmap, point or mask signals of whole views."""

    disc: Signal
    fovea: Signal | None = None
    disc_size: Signal | None = None  # the logarithm of the disc's share of the view's width, as a value or a map
    fovea_offset: tuple[Signal, Signal] | None = None  # x and y from the disc, in view widths; for a hidden fovea
    disc_outline: tuple[Signal, ...] = ()  # masks that add up to the whole disc
    cup_outline: tuple[Signal, ...] = ()
    min_confidence: Probability = 0.3
    # Pairs of (the outlines' ratio, the ratio to report), joined by straight lines.
    vcdr_correction: tuple[tuple[Probability, Probability], ...] = Field(default=((0, 0), (1, 1)), min_length=2)


class Fault(Spec):
    """A learnt judge of one retake reason: a probability for the whole view, or a mask read over each region."""

    signal: Signal
    reason: Literal["out_of_focus", "obscured"]
    threshold: Threshold = 0.5


class Quality(Spec):
    faults: tuple[Fault, ...] = ()
    not_a_fundus: Signal | None = None
    min_disc_in_view: Probability = 0.9
    min_macula_in_view: Probability = 2 / 3
    max_disc_saturated: Probability = 0.5  # share of the disc where red and green are both clipped
    min_macula_brightness: float = Field(default=14, ge=0, le=255)
    # A small pupil casts a shadow on the fovea: its red is then under both this level and this share of the field's.
    shadow_level: Level = 60
    shadow_share: Probability = 0.65
    min_isotropy: Probability = 0.25  # detail in the weakest direction against the strongest; still eyes have over 0.35
    min_disc_size: Probability = 0.06  # a smaller share of the field's width means a wide-field camera


class Member(Spec):
    """One opinion on a finding: the sum of its signals."""

    signals: tuple[Signal, ...] = Field(min_length=1)
    weight: float = 1.0
    threshold: Threshold = 0.5  # where it votes yes


class Finding(Spec):
    """How members become a score.

    mean      the weighted mean of the members
    vote      the weighted share of members that reach their own threshold
    logistic  sigmoid(bias + the weighted sum of the members' logits); this also calibrates a single member
    """

    region: Literal["disc", "macula"]  # what has to be gradable
    members: dict[Name, Member] = Field(min_length=1)
    combine: Literal["mean", "vote", "logistic"] = "mean"
    bias: float = 0.0
    threshold: Threshold = 0.5
    operating_points: dict[Name, Threshold] = {}  # other thresholds that a site can choose by name
    grades: tuple[Signal, ...] = ()  # the probability of each grade, from 0
    referable_grade: int = Field(default=2, ge=1)
    evidence: Signal | None = None  # a mask that shows where the finding lies
    referable: bool = True

    @model_validator(mode="after")
    def _check_members(self) -> "Finding":
        if self.combine != "logistic" and any(member.weight <= 0 for member in self.members.values()):
            raise ValueError(f"the members of a {self.combine} need weights above 0")
        if self.grades and self.referable_grade >= len(self.grades):
            raise ValueError(f"referable_grade must be below {len(self.grades)}, the number of grades")
        return self


class Norm(Spec):
    """One sector of healthy eyes, in micrometres."""

    mean: float = Field(gt=0)
    sd: float = Field(gt=0)
    slope: float = 0.0  # for each year of age


class NormRule(Spec):
    """The score is the share of healthy eyes of that age that are thicker, in the sector where this is largest."""

    kind: Literal["norms"] = "norms"
    age: float = Field(gt=0, le=120)  # at which the means hold
    sectors: dict[Sector, Norm] = Field(min_length=1)


class RnflAnswer(Spec):
    inputs: tuple[float, ...]
    members: tuple[Probability, ...]


class FittedModel(Spec):
    """A site's own: each sector less what its healthy eyes lead one to expect, then the mean of some classifiers."""

    kind: Literal["fitted"] = "fitted"
    sectors: tuple[Sector, ...] = Field(min_length=1)
    factors: tuple[Factor, ...] = ()
    # For each sector, the intercept and then a slope for each factor.
    compensation: tuple[tuple[float, ...], ...]  # of all the healthy eyes, for a population that is not listed
    populations: dict[str, tuple[tuple[float, ...], ...]] = Field(default={}, max_length=64)
    # ONNX, from eyes x sectors to a last output of eyes x (healthy, glaucoma). Small enough to keep here.
    members: dict[Name, Base64Bytes] = Field(min_length=1, max_length=16, repr=False)
    known_answers: tuple[RnflAnswer, ...] = Field(min_length=1, max_length=64)

    @model_validator(mode="after")
    def _check_shapes(self) -> "FittedModel":
        for rows in (self.compensation, *self.populations.values()):
            if [len(row) for row in rows] != [len(self.factors) + 1] * len(self.sectors):
                raise ValueError("a compensation needs, for each sector, an intercept and a slope for each factor")
        for known in self.known_answers:
            if (len(known.inputs), len(known.members)) != (len(self.sectors), len(self.members)):
                raise ValueError("a known answer needs an input for each sector and a value for each member")
        return self


class Rnfl(Spec):
    """How an OCT scan's nerve fibre layer thickness becomes the finding `rnfl`."""

    title: str = Field(min_length=1, max_length=120)  # names the method in each record and report
    method: Annotated[NormRule | FittedModel, Field(discriminator="kind")]
    min_signal_strength: float = Field(default=6, ge=0, le=10)
    threshold: Threshold
    operating_points: dict[Name, Threshold] = {}


class Parity(Spec):
    """How one engine compared with the original networks when the bundle was made."""

    photographs: int
    agreement: dict[str, Probability]  # the share of equal decisions, for each kind of decision
    largest_shift: dict[Name, float]  # of each finding's score
    auc: dict[Name, tuple[Probability, Probability]] = {}  # the original's and the engine's


class Manifest(Spec):
    format: Literal[1] = 1
    name: Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=48)]
    version: int = Field(ge=1)
    description: str = Field(default="", max_length=2000)
    models: dict[Name, Model] = Field(min_length=1, max_length=32)
    anatomy: Anatomy
    quality: Quality = Quality()
    findings: dict[Name, Finding] = Field(min_length=1, max_length=64)
    rnfl: Rnfl | None = None
    # Statistics of the colours that calibrated views expect; the `calibration` package makes and reads them.
    colour_reference: dict[Name, tuple[float, ...]] | None = None
    parity: dict[str, Parity] = {}  # by engine and precision

    @property
    def id(self) -> str:
        return f"{self.name}-{self.version}"

    @property
    def decisions(self) -> dict[str, Finding | Rnfl]:
        """All that has a threshold: the findings of a photograph, and that of a scan."""
        return {**self.findings, **({RNFL: self.rnfl} if self.rnfl else {})}

    @property
    def field_pixels(self) -> int:
        """The least width of the field, in decoded pixels, at which no whole view has to be enlarged."""
        whole = [model.view.size for model in self.models.values() if model.view.region in ("picture", "field")]
        return max([512, *whole])

    def wiring(self) -> Iterator[tuple[str, str, tuple[str, ...]]]:
        """Each use of a signal: where it is used, its name, and the kinds of head that can serve there."""
        places, values = ("heatmap", "point", "mask"), ("softmax", "sigmoid", "ordinal", "regression")
        uses: list[tuple[str, tuple[str | None, ...], tuple[str, ...]]] = [
            ("anatomy.disc", (self.anatomy.disc,), places),
            ("anatomy.fovea", (self.anatomy.fovea,), places),
            ("anatomy.disc_size", (self.anatomy.disc_size,), ("regression",)),
            ("anatomy.fovea_offset", self.anatomy.fovea_offset or (), ("regression",)),
            ("anatomy.disc_outline", self.anatomy.disc_outline, ("mask",)),
            ("anatomy.cup_outline", self.anatomy.cup_outline, ("mask",)),
            ("quality.not_a_fundus", (self.quality.not_a_fundus,), values),
            ("quality.faults", tuple(fault.signal for fault in self.quality.faults), (*values, "mask")),
        ]
        for name, finding in self.findings.items():
            opinions = tuple(signal for member in finding.members.values() for signal in member.signals)
            uses.append((f"findings.{name}.members", opinions, (*values, "measure")))
            uses.append((f"findings.{name}.grades", finding.grades, values))
            uses.append((f"findings.{name}.evidence", (finding.evidence,), ("mask",)))
        return ((place, signal, kinds) for place, signals, kinds in uses for signal in signals if signal)

    @model_validator(mode="after")
    def _check_wiring(self) -> "Manifest":
        if RNFL in (*self.findings, *self.models):
            raise ValueError(f"'{RNFL}' is the finding of an OCT scan; give your finding or model another name")
        kinds: dict[str, str] = dict.fromkeys(MEASURES if self.anatomy.cup_outline else (), "measure")
        for name, model in self.models.items():
            for head in model.heads:
                for label in head.labels:
                    if f"{name}.{label}" in kinds:
                        raise ValueError(f"models.{name} has the label '{label}' twice")
                    kinds[f"{name}.{label}"] = head.kind
        for place, signal, allowed in self.wiring():
            if signal not in kinds:
                raise ValueError(f"{place} names '{signal}', which no model gives; there are: {', '.join(kinds)}")
            if kinds[signal] not in allowed:
                raise ValueError(f"{place} needs a {' or '.join(allowed)} head, but '{signal}' is a {kinds[signal]}")
        anatomy = self.anatomy
        for locator in filter(None, (anatomy.disc, anatomy.fovea, anatomy.disc_size, *(anatomy.fovea_offset or ()))):
            if self.models[locator.partition(".")[0]].view.region not in ("picture", "field"):
                raise ValueError(f"'{locator}' locates a landmark, so its model must see the picture or the field")
        for masks in (anatomy.disc_outline, anatomy.cup_outline):
            if len({signal.partition(".")[0] for signal in masks}) > 1:
                raise ValueError(f"{' and '.join(masks)} add up to one outline, so they must come from one model")
        if anatomy.cup_outline and not anatomy.disc_outline:
            raise ValueError("anatomy.cup_outline needs anatomy.disc_outline")
        return self
