from collections import defaultdict

import numpy as np
import pytest
import torch

from training import loop
from training.data import examples, save_landmarks
from training.stages import STAGES, Training


@pytest.fixture(autouse=True)
def data(real_data, monkeypatch):
    monkeypatch.setenv("FUNDUS_DATA", str(real_data))


def test_no_patient_is_in_two_splits():
    splits = defaultdict(set)
    for example in examples():
        splits[example.row["group"]].add(example.row["split"])
    assert {len(each) for each in splits.values()} == {1}


def test_leaving_out_a_source_leaves_out_its_lesion_outlines():
    assert {each.source for each in examples("train", ["idrid", "vietai"])} == {"acrima", "deepdrid", "grape", "hygd"}


def small_task(stage, work):
    chosen = [each for each in examples("train")[::90] if each.given_landmarks or each.row["lesion_mask"]]
    marked = {each.file: each.given_landmarks for each in chosen if each.row["mask"]}
    for name in ("landmarks-first.json", "landmarks.json"):
        save_landmarks(work / name, marked)
    return stage.task(chosen, work)


@pytest.mark.parametrize("name", ["anatomy.pt", "disc.pt", "quality.pt", "retina.pt", "macula.pt"])
def test_each_task_gives_its_network_a_finite_gradient(name, tmp_path):
    stage = STAGES[name]
    assert isinstance(stage, Training)
    task, rng, network = small_task(stage, tmp_path), np.random.default_rng(0), stage.network(False)
    samples = [task.sample(example, rng) for example in task.examples]
    views, *targets = zip(*samples[:2], strict=True)
    task.loss(network(loop.as_input(views)), *(torch.from_numpy(np.stack(each)).float() for each in targets)).backward()
    gradient = next(network.parameters()).grad
    assert gradient.isfinite().all() and gradient.any()


def test_training_carries_on_after_a_break(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY", 2)
    monkeypatch.setattr(loop, "BATCH", 2)
    stage = STAGES["disc.pt"]
    task, losses = small_task(stage, tmp_path), []
    loss = task.loss

    def break_at_the_third_step(*arguments):
        losses.append(loss(*arguments))
        if len(losses) == 3:
            raise KeyboardInterrupt
        return losses[-1]

    task.loss = break_at_the_third_step
    with pytest.raises(KeyboardInterrupt):
        loop.train(stage.network(False), task, 3, 1e-3, tmp_path / "disc.pt")
    loop.train(stage.network(False), task, 3, 1e-3, tmp_path / "disc.pt")
    assert len(losses) == 4
    assert [path.name for path in tmp_path.glob("disc.*")] == ["disc.pt"]
