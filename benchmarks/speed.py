"""fundus-edge and its alternatives, in turn, on the same files. FUNDUS_DATA names the folder that holds `originals`.

python -m benchmarks.speed [--work DIR] [--rounds N] [--systems] [--write]

Each contender runs in a process of its own. The scripts crop with retinalysis-fundusprep, which is AGPL and needs
OpenCV 4, so both are installed under --work and seen by those processes alone.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from benchmarks.pages import markdown, show
from edge_runtime.bundles.archive import REFERENCE_BUNDLE

RECIPE = Path(__file__).parents[1] / "training" / "recipe.toml"
LARGE = 8e6  # pixels
# Sizes and qualities that nothing was tuned on: an original, the longer side, and the JPEG's quality.
RESAVED = (
    ("canon_cr1_01.JPG", 4928, 95),
    ("kowa_006.jpg", 3696, 92),
    ("kowa_029.jpg", 4928, 85),
    ("canon_cr1_02.JPG", 1728, 90),
)
TITLES = {
    "ours": "fundus-edge",
    "floor": "The floor: decoding at 1/8 scale, and bare engine time",
    "crop": "`cv2.imread` and the fundusprep crop, no model",
    "openvino": "That, and the models in float on OpenVINO's defaults",
    "torch": "That, and the models in eager PyTorch",
}
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")

Times = dict[str, dict[Path, list[list[float]]]]  # by contender and file: CPU and wall milliseconds of each round


class Contender(subprocess.Popen[str]):
    def __init__(self, name: str, work: Path, bundle: Path, floats: Path, recipes: Sequence[Path], **variables: str):
        environment = {key: value for key, value in os.environ.items() if key not in _THREAD_LIMITS} | variables
        if name in ("crop", "openvino", "torch"):
            environment["PYTHONPATH"] = str(work / "peer")
        command = [sys.executable, "-m", "benchmarks.contenders", name, bundle, floats, *recipes]
        super().__init__(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def ask(self, files: Sequence[Path]) -> list[float]:
        assert self.stdin and self.stdout
        print(json.dumps(list(map(str, files))), file=self.stdin, flush=True)
        return list(json.loads(self.stdout.readline()))


def prepare(work: Path) -> dict[Path, int]:
    """The files, with their number of pixels."""
    if not (work / "peer").exists():
        wanted = ["retinalysis-fundusprep", "opencv-python-headless<5", "pandas", "python-dateutil", "six"]
        wanted += ["matplotlib", "contourpy", "cycler", "fonttools", "kiwisolver", "pyparsing"]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", work / "peer", *wanted], check=True
        )
    originals = Path(os.environ["FUNDUS_DATA"], "originals")
    if not (work / "float.bundle").exists():
        convert: list[str | Path] = [Path(sys.executable).with_name("fundus-convert"), "build", RECIPE, "--float"]
        subprocess.run([*convert, "--photographs", originals, "--output", work / "float.bundle"], check=True)
    files = sorted(each for each in originals.iterdir() if each.suffix != ".png")
    for name, side, quality in RESAVED:
        pixels = simplejpeg.decode_jpeg((originals / name).read_bytes(), "BGR")
        resized = cv2.resize(
            pixels, None, fx=side / pixels.shape[1], fy=side / pixels.shape[1], interpolation=cv2.INTER_CUBIC
        )
        files.append(work / f"{side}-{quality}.jpg")
        cv2.imwrite(str(files[-1]), resized, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return {each: math.prod(simplejpeg.decode_jpeg_header(each.read_bytes())[:2]) for each in files}


def race(contenders: Mapping[str, Contender], files: Sequence[Path], rounds: int) -> Times:
    times: Times = defaultdict(lambda: defaultdict(list))
    for contender in contenders.values():
        contender.ask([files[0]] * 2)
    for _ in range(rounds):
        for file in files:
            for name, contender in contenders.items():
                times[name][file].append(contender.ask([file]))
    return times


def rows_of(times: Times, files: Sequence[Path]) -> Iterator[list[str]]:
    def medians(name: str) -> list[float]:
        return [statistics.median(cpu for cpu, _ in times[name][file]) for file in files]

    for name, own in times.items():
        every = np.concatenate([own[file] for file in files])
        spans = [f"{np.median(each):.0f} / {np.percentile(each, 95):.0f}" for each in every.T]
        ratios = np.divide(medians(name), medians("ours"))
        yield [TITLES[name], *spans, f"{np.median(ratios):.2f}", f"{ratios.min():.2f}"]


def reference(work: Path, pixels: Mapping[Path, int], rounds: int) -> dict[str, str]:
    header = ("CPU ms, median / p95", "Wall ms", "CPU against ours", "On our worst file")
    large = [each for each in pixels if pixels[each] >= LARGE]
    bundles = (work, REFERENCE_BUNDLE, work / "float.bundle", [RECIPE])
    with ExitStack() as parts:
        contenders = {name: parts.enter_context(Contender(name, *bundles)) for name in TITLES}
        times = race(contenders, list(pixels), rounds)
        rates = {
            name: 1000 * len(folder) / contenders[name].ask(folder)[1]
            for name, folder in {"ours": large * 10, "crop": large * 2, "openvino": large * 2, "torch": large}.items()
        }
    with ExitStack() as parts:
        held = {
            name: parts.enter_context(Contender(name, *bundles, ONEDNN_MAX_CPU_ISA="AVX2"))
            for name in ("ours", "openvino")
        }
        avx2 = race(held, large, rounds)
    small = [each for each in pixels if each not in large]
    throughput = [[TITLES[name], f"{rate:.1f}", f"{rates['ours'] / rate:.1f}"] for name, rate in rates.items()]
    return {
        "large": markdown((f"{len(large)} files of 8 to 16 MP", *header), rows_of(times, large)),
        "small": markdown((f"{len(small)} files of 2 to 8 MP", *header), rows_of(times, small)),
        "throughput": markdown(
            ("A folder of the large files", "Photographs a second", "Ours is so many times that"), throughput
        ),
        "avx2": markdown(("The large files, OpenVINO held to AVX2", *header), rows_of(avx2, large)),
        "commands": markdown(("Command", "Figure"), commands(large)),
    }


def commands(large: Sequence[Path]) -> Iterator[list[str]]:
    def seconds(*arguments: object, cores: int = 2, tries: int = 3) -> float:
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        command = ["taskset", "-c", allowed, str(Path(sys.executable).with_name("fundus-edge")), *map(str, arguments)]
        spent = []
        for _ in range(tries):
            started = time.monotonic()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            spent.append(time.monotonic() - started)
        return min(spent)

    yield ["`--help`", f"{seconds('--help'):.2f} s"]
    starts = {cores: seconds("screen", large[0], "--json", cores=cores) for cores in (1, 2)}
    yield ["`screen` of one file, warm cache", f"{starts[2]:.2f} s"]
    folder = list(large) * 25
    one, two = (
        len(folder) / (seconds("screen", *folder, "--json", cores=each, tries=1) - starts[each]) for each in (1, 2)
    )
    yield [
        f"`screen` of {len(folder)} large files, past its start",
        f"{one:.0f} a second on one core, {two:.0f} on two: {two / one:.2f} times",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        drawn = len(folder) / (seconds("screen", *folder, "--json", "--overlay", scratch, tries=1) - starts[2])
    yield ["The same with `--overlay`", f"{drawn:.0f} a second"]


def systems(work: Path, files: Sequence[Path], rounds: int) -> dict[str, str]:
    rows = []
    for folder in sorted(work.glob("system-?")):
        bundles = (work, folder / "int8.bundle", folder / "float.bundle", [RECIPE, folder / "recipe.toml"])
        with ExitStack() as parts:
            times = race(
                {name: parts.enter_context(Contender(name, *bundles)) for name in ("ours", "openvino", "torch")},
                files,
                rounds,
            )
        cpu = {name: np.median([each[0] for file in files for each in own[file]]) for name, own in times.items()}
        rows.append(
            [
                folder.name[-1].upper(),
                f"{cpu['ours']:.0f}",
                *(f"{cpu[name]:.0f} ({cpu[name] / cpu['ours']:.1f} times)" for name in ("openvino", "torch")),
            ]
        )
    return {"systems": markdown(("System", "fundus-edge, CPU ms", "Float, OpenVINO's defaults", "Eager PyTorch"), rows)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--systems", action="store_true", help="time what `benchmarks.systems` left in --work instead")
    parser.add_argument("--write", action="store_true", help="put the tables into docs/performance.md")
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    pixels = prepare(options.work)
    few = [each for each in pixels if pixels[each] >= LARGE][::4]
    tables = (
        systems(options.work, few, options.rounds)
        if options.systems
        else reference(options.work, pixels, options.rounds)
    )
    show(tables, "performance.md" if options.write else None)


if __name__ == "__main__":
    main()
