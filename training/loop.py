"""One resumable training loop for every network."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from edge_runtime.screening.pyramid import Pixels
from training.data import Example

MEAN, STD = 0.45, 0.125  # the same in recipe.toml
BATCH = 16
SAVE_EVERY = 100
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Task(Protocol):
    """What differs from network to network."""

    examples: Sequence[Example]

    def weight(self, example: Example) -> float:
        """How often the example is drawn, against the others."""

    def sample(self, example: Example, rng: Generator) -> tuple[Pixels, ...]:
        """The network's input, then its targets. NaN marks a target that is unknown."""

    def loss(self, outputs: tuple[Tensor, ...], *targets: Tensor) -> Tensor: ...


def known_mean(losses: Tensor, targets: Tensor) -> Tensor:
    known = ~targets.isnan()
    return (losses * known).sum() / known.sum().clamp(min=1)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy over the targets that are known."""
    losses = functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
    return known_mean(losses, targets)


def as_input(views: Sequence[Pixels]) -> Tensor:
    return (torch.from_numpy(np.stack(views)).to(DEVICE).permute(0, 3, 1, 2).float() / 255 - MEAN) / STD


def predict(network: nn.Module, views: Sequence[Pixels]) -> list[Pixels]:
    with torch.no_grad(), torch.autocast(DEVICE, torch.bfloat16):
        return [output.cpu().numpy() for output in network.eval()(as_input(views))]


def prepare(network: nn.Module, weights: Path | None = None) -> nn.Module:
    """Puts a network on the device, starting from those of the saved weights that fit it."""
    if weights is not None:
        own = network.state_dict()
        saved = torch.load(weights, weights_only=True, map_location="cpu")
        fitting = {key: value for key, value in saved.items() if key in own and own[key].shape == value.shape}
        network.load_state_dict(fitting, strict=False)
    return network.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def train(network: nn.Module, task: Task, steps: int, rate: float, output: Path) -> None:
    """Writes the moving average of the weights to `output`. Run again after a break, it carries on."""
    optimiser = torch.optim.AdamW(
        [
            {"params": [each for each in network.parameters() if each.ndim > 1], "weight_decay": 0.05},
            {"params": [each for each in network.parameters() if each.ndim <= 1], "weight_decay": 0.0},
        ],
        fused=True,
    )
    decay = 1 - 1 / max(steps * 0.04, 1)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)  # type: ignore[no-untyped-call]
    parts: dict[str, nn.Module | torch.optim.Optimizer] = {
        "network": network,
        "optimiser": optimiser,
        "average": average,
    }
    progress, first = output.with_suffix(".progress"), 0
    if progress.exists():
        saved = torch.load(progress, weights_only=True)
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    chances = np.array([task.weight(example) for example in task.examples], float)
    network.train()
    losses, started = [], time.monotonic()
    for step in range(first, steps):
        rng = np.random.default_rng([step, *output.stem.encode()])
        drawn = rng.choice(len(chances), BATCH, p=chances / chances.sum())
        views, *targets = zip(*(task.sample(task.examples[index], rng) for index in drawn), strict=True)
        for group in optimiser.param_groups:
            group["lr"] = rate * min((step + 1) / 50, 0.51 + 0.5 * math.cos(math.pi * step / steps))
        with torch.autocast(DEVICE, torch.bfloat16):
            outputs = network(as_input(views))
        loss = task.loss(outputs, *(torch.from_numpy(np.stack(each)).float().to(DEVICE) for each in targets))
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        average.update_parameters(network)
        losses.append(loss.item())
        if (step + 1) % SAVE_EVERY == 0:
            _save({"step": step + 1} | {name: part.state_dict() for name, part in parts.items()}, progress)
            pace = len(losses) * BATCH / (time.monotonic() - started)
            print(f"{output.stem} {step + 1}/{steps} loss {np.mean(losses):.3f}, {pace:.0f} a second", flush=True)
            losses, started = [], time.monotonic()
    _save(average.module.state_dict(), output)
    progress.unlink(missing_ok=True)


def _save(state: object, path: Path) -> None:
    unfinished = path.with_suffix(".part")
    torch.save(state, unfinished)
    unfinished.replace(path)
