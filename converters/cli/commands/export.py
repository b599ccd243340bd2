"""fundus-convert export"""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import fail


class Format(str, Enum):
    onnx = "onnx"
    openvino = "openvino"
    tensorrt = "tensorrt"


def command(
    bundle: Annotated[str, typer.Argument(help="A bundle's file, or `reference`.")],
    kind: Annotated[Format, typer.Option("--format", help="TensorRT's plans hold only for this machine's GPU.")],
    output: Annotated[Path, typer.Option(file_okay=False, metavar="DIR")],
) -> None:
    """Write a bundle's models as ONNX, OpenVINO IR or TensorRT plans, for use elsewhere.

    A device needs none of these: it builds its engines from the bundle. Example:

    fundus-convert export clinic.bundle --format openvino --output ir/
    """
    from converters.assembly import read_base
    from converters.errors import ConversionError
    from converters.export import export
    from edge_runtime.engines.protocol import EngineError

    try:
        export(read_base(bundle, Path()), kind.value, output)
    except (ConversionError, EngineError, OSError) as error:
        fail(error)
    typer.echo(f"Wrote {output}")
