"""Trains the networks and rebuilds the reference bundle. Run again after a break, it carries on."""

import argparse
from pathlib import Path

from rich.console import Console

from converters.recipe import read_recipe
from converters.report import print_report
from edge_runtime.batch import MAX_WORKERS, workers_for
from edge_runtime.bundles.archive import REFERENCE_BUNDLE, write_bundle
from training.bundle import RECIPE, make_bundle, save_weights
from training.stages import HELD_OUT, STAGES


def main() -> None:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs"), help="the folder for checkpoints")
    parser.add_argument("--without", nargs="+", default=[], metavar="SOURCE", help="leave these sources out")
    parser.add_argument("--effort", type=float, default=1.0, help="a factor on the number of steps")
    parser.add_argument("--output", type=Path, default=REFERENCE_BUNDLE)
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--shipped-weights", action="store_true", help="train nothing, and convert training/weights")
    start.add_argument("--held-out", action="store_true", help=f"only the first stages, in float, without {HELD_OUT}")
    options = parser.parse_args()
    if options.output == REFERENCE_BUNDLE and (options.held_out or options.without or options.effort < 1):
        parser.error("this is not the reference bundle's recipe, so give an --output of its own")

    folder = RECIPE.parent if options.output == REFERENCE_BUNDLE or options.shipped_weights else options.work
    if not options.shipped_weights:
        options.work.mkdir(parents=True, exist_ok=True)
        ending = "-first" if options.held_out else ""
        for name, stage in STAGES.items():
            if ending in name and not (options.work / name).exists():
                stage.run(options.work / name, options.without, options.effort)
        save_weights({name: options.work / f"{name}{ending}.pt" for name in read_recipe(RECIPE).models}, folder)
    without = [*options.without, *(HELD_OUT if options.held_out else ())]
    conversion = make_bundle(folder, without, workers_for(MAX_WORKERS), all_float=options.held_out)
    write_bundle(conversion.bundle, options.output)
    print_report(conversion, Console(markup=False, width=140))


if __name__ == "__main__":
    main()
