"""The long form of the durability tests: python -m benchmarks.faults [--kills N] [--tries N]

It ends with an error at the first capture that is lost or doubled, or that does not reach a sink.
"""

# mypy: allow-untyped-calls

import argparse
import tempfile
from pathlib import Path

from tests.support.faults import FAULTS, Rig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--tries", type=int, help="steps for each fault; all of them by default")
    parser.add_argument("--only", nargs="*", choices=FAULTS, default=list(FAULTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        for fault in options.only:
            struck, steps = rig.at_each_step(fault, options.tries)
            print(f"{fault}: struck at {struck} of {steps} steps; nothing lost or doubled", flush=True)
        captures = rig.at_random(options.kills)
        print(f"{options.kills} kills at random moments, over {captures} captures; nothing lost or doubled")


if __name__ == "__main__":
    main()
