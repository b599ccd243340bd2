"""The order of training. Each stage leaves one file in the work folder, and is passed over once that is there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from training import networks
from training.anatomy import AnatomyTask, estimate_landmarks
from training.data import Example, examples, load_landmarks, save_landmarks
from training.disc import DiscTask
from training.loop import Task, prepare, train
from training.macula import MaculaTask
from training.quality import QualityTask
from training.retina import RetinaTask


@dataclass(frozen=True)
class Training:
    network: Callable[[bool], nn.Module]
    task: Callable[[Sequence[Example], Path], Task]
    steps: int
    rate: float
    start: str | None = None  # the stage whose weights it starts from; else ImageNet's
    unseen: tuple[str, ...] = ()  # sources kept from it, so that it can be judged on a camera it never saw

    def run(self, output: Path, without: Sequence[str], effort: float) -> None:
        start = output.with_name(self.start) if self.start else None
        task = self.task(examples("train", (*without, *self.unseen)), output.parent)
        train(prepare(self.network(start is None), start), task, max(1, round(self.steps * effort)), self.rate, output)


@dataclass(frozen=True)
class Labelling:
    weights: str

    def run(self, output: Path, without: Sequence[str], effort: float) -> None:
        network = prepare(networks.AnatomyNet(), output.with_name(self.weights))
        save_landmarks(output, estimate_landmarks(network, examples("train", without)))


def _located(task: Callable[..., Task], landmarks: str) -> Callable[[Sequence[Example], Path], Task]:
    return lambda chosen, work: task(chosen, load_landmarks(work / landmarks))


STAGES: dict[str, Training | Labelling] = {
    "anatomy-first.pt": Training(networks.AnatomyNet, lambda chosen, _: AnatomyTask(chosen, {}), 900, 2e-3),
    "landmarks-first.json": Labelling("anatomy-first.pt"),
    "anatomy.pt": Training(
        networks.AnatomyNet, _located(AnatomyTask, "landmarks-first.json"), 2200, 1.5e-3, "anatomy-first.pt"
    ),
    "landmarks.json": Labelling("anatomy.pt"),
    "disc-first.pt": Training(
        networks.DiscNet, _located(DiscTask, "landmarks-first.json"), 1500, 1.5e-3, unseen=("acrima",)
    ),
    "disc.pt": Training(networks.DiscNet, _located(DiscTask, "landmarks.json"), 4500, 1e-3, "disc-first.pt"),
    "quality-first.pt": Training(networks.QualityNet, lambda chosen, _: QualityTask(chosen), 500, 1.5e-3),
    "quality.pt": Training(networks.QualityNet, lambda chosen, _: QualityTask(chosen), 1800, 8e-4, "quality-first.pt"),
    "retina-first.pt": Training(
        networks.RetinaNet, lambda chosen, _: RetinaTask(chosen, 448), 1200, 1.5e-3, unseen=("idrid",)
    ),
    "retina.pt": Training(networks.RetinaNet, lambda chosen, _: RetinaTask(chosen, 448), 4800, 1e-3, "retina-first.pt"),
    "macula-first.pt": Training(
        networks.MaculaNet, _located(MaculaTask, "landmarks-first.json"), 400, 8e-4, "retina-first.pt", ("idrid",)
    ),
    "macula.pt": Training(networks.MaculaNet, _located(MaculaTask, "landmarks.json"), 2000, 8e-4, "retina.pt"),
}

HELD_OUT = sorted({name for stage in STAGES.values() if isinstance(stage, Training) for name in stage.unseen})
"""Sources that the first stages' disease models never saw."""
