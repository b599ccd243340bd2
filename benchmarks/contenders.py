"""One contender of `benchmarks.speed`. For each line of files it prints the CPU and wall milliseconds they took."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg

from edge_runtime.batch import MAX_WORKERS, screen_file, screen_files, workers_for
from edge_runtime.bundles.archive import read_bundle
from edge_runtime.cli.options import open_pipeline
from edge_runtime.pipeline import Camera
from edge_runtime.screening.screener import Policy, Screener
from edge_runtime.screening.signals import Runner

Work = Callable[[Sequence[Path]], object]

EVERY_MODEL = Policy(ignore_quality=True)  # so that a retake does not make a contender look quick


def ours(bundle: Path) -> Work:
    """As the daemon does one file, and as `screen` does a folder."""
    cv2.setNumThreads(1)
    workers, camera = workers_for(MAX_WORKERS), Camera(policy=EVERY_MODEL)
    one, many = open_pipeline(bundle, None), open_pipeline(bundle, None, workers)
    return lambda files: (
        list(screen_files(many, files, camera, workers)) if files[1:] else screen_file(one, files[0], camera)
    )


def floor(bundle: Path) -> Work:
    screener = open_pipeline(bundle, None).screener
    sizes = {name: model.view.size for name, model in screener.manifest.models.items()}
    batches = {name: np.full((1, size, size, 3), 99, np.uint8) for name, size in sizes.items()}

    def work(files: Sequence[Path]) -> None:
        for file in files:
            simplejpeg.decode_jpeg(file.read_bytes(), min_height=1, min_width=1)
            for name, batch in batches.items():
                screener.runners[name](batch)

    return work


def script(screener: Screener | None) -> Work:
    """It borrows our rules and views, on a crop that is small already, which is kinder than writing them anew."""
    from rtnls_fundusprep.mask_extraction import get_cfi_bounds  # type: ignore[import-not-found]

    def work(files: Sequence[Path]) -> None:
        for file in files:
            _, crop = get_cfi_bounds(cv2.imread(str(file), cv2.IMREAD_COLOR_RGB)).crop(512)
            if screener:
                screener.screen(crop.image, EVERY_MODEL)

    return work


def on_openvino(floats: Path) -> Screener:
    import openvino

    def runner(compiled: Any) -> Runner:
        return lambda batch: compiled(batch).to_tuple()

    core, bundle = openvino.Core(), read_bundle(floats)
    if "ONEDNN_MAX_CPU_ISA" in os.environ:  # it would still ask for bf16, which a real AVX2 processor never gets
        core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    runners = {name: runner(core.compile_model(core.read_model(each), "CPU")) for name, each in bundle.graphs.items()}
    return Screener(bundle.manifest, runners)


def in_pytorch(floats: Path, recipes: Sequence[Path]) -> Screener:
    from converters.originals import open_original
    from converters.recipe import read_recipe

    networks = {
        name: open_original(each, path.parent) for path in recipes for name, each in read_recipe(path).models.items()
    }
    return Screener(read_bundle(floats).manifest, {name: each.run for name, each in networks.items()})


def main(name: str, bundle: Path, floats: Path, *recipes: Path) -> None:
    makers: dict[str, Callable[[], Work]] = {
        "ours": lambda: ours(bundle),
        "floor": lambda: floor(bundle),
        "crop": lambda: script(None),
        "openvino": lambda: script(on_openvino(floats)),
        "torch": lambda: script(in_pytorch(floats, recipes)),
    }
    work = makers[name]()
    for line in sys.stdin:
        files, cpu, wall = list(map(Path, json.loads(line))), time.process_time(), time.monotonic()
        work(files)
        print(json.dumps([1000 * (time.process_time() - cpu), 1000 * (time.monotonic() - wall)]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
