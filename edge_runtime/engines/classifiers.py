"""Runs a site's fitted RNFL classifiers. Only ONNX Runtime has their operators, and they take microseconds."""

from collections.abc import Iterable

import numpy as np

from edge_runtime.bundles.manifest import FittedModel
from edge_runtime.engines.cache import Cache
from edge_runtime.engines.onnxruntime import OnnxRuntime
from edge_runtime.engines.protocol import EngineError
from edge_runtime.screening.signals import Runner

TOLERANCE = 1e-3


def load_classifiers(graphs: Iterable[bytes]) -> Runner:
    """The runner takes eyes x sectors, and gives each member's probability of glaucoma for each eye."""
    runners = list(map(OnnxRuntime("CPU", Cache(None), 1).load, graphs))
    return lambda batch: [runner(batch)[-1][:, 1] for runner in runners]


def proven_classifiers(model: FittedModel) -> Runner:
    try:
        runner = load_classifiers(model.members.values())
        answers = runner(np.array([each.inputs for each in model.known_answers], np.float32))
    except Exception as error:  # ONNX Runtime has no one kind of error
        raise EngineError(f"the RNFL model cannot be run: {error}") from error
    if not np.abs(np.transpose(answers) - [each.members for each in model.known_answers]).max() <= TOLERANCE:
        raise EngineError("the RNFL model missed a known answer")
    return runner
