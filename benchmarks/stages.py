"""The CPU time of each stage of screening, for each camera original under FUNDUS_DATA."""

import os
from pathlib import Path

from edge_runtime.cli.commands.bench import command

if __name__ == "__main__":
    command([Path(os.environ["FUNDUS_DATA"], "originals")])
