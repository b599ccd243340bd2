"""Times reading each format, and receiving over DICOM: python -m benchmarks.formats [PHOTOGRAPH]

Without a photograph, the demo's is enlarged to 12 MP and given sensor noise. It needs DCMTK and the dev extra.
"""

import io
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from pydicom import dcmread
from pydicom.pixels.decoders.base import get_decoder

from edge_runtime.capture.decode import decode, open_picture
from edge_runtime.capture.limits import MAX_SIDE
from edge_runtime.capture.reader import inspect_capture, read_capture
from edge_runtime.demo import PHOTOGRAPH
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.sources.dicom import DicomReceiver, ReceiverSettings

FIELD_PIXELS = 512
KINDS = (
    *("jpeg", "jpeg progressive", "png", "tiff", "tiff 16-bit", "tiff 16-bit lzw"),
    *("dicom", "dicom jpeg", "dicom jpeg lossless", "dicom jpeg 2000"),
)


def milliseconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def photograph() -> Pixels:
    if len(sys.argv) > 1:
        return decode(Path(sys.argv[1]).read_bytes(), MAX_SIDE).pixels
    field = cv2.resize(decode(PHOTOGRAPH.read_bytes(), MAX_SIDE).pixels, (2848, 2848), interpolation=cv2.INTER_CUBIC)
    pixels = cv2.copyMakeBorder(field, 0, 0, 720, 720, cv2.BORDER_CONSTANT)
    noise = np.random.default_rng(0).integers(0, 6, pixels.shape, np.uint8)
    return cv2.add(pixels, noise * (pixels[..., :1] > 16))


def usual_readers(kind: str, data: bytes) -> dict[str, Callable[[], object]]:
    """At full size, as most programs call them."""
    if kind.startswith("dicom"):
        syntax = dcmread(io.BytesIO(data), stop_before_pixels=True).file_meta.TransferSyntaxUID
        can_decode = get_decoder(syntax).is_available  # JPEG lossless needs a plug-in that we do not install
        return {"pydicom": lambda: dcmread(io.BytesIO(data)).pixel_array} if can_decode else {}
    return {
        "OpenCV": lambda: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB),
        "Pillow": lambda: np.asarray(Image.open(io.BytesIO(data))),
    }


def time_receiver(kind: str, data: bytes, copies: int) -> None:
    receiver = DicomReceiver(ReceiverSettings(port=0), lambda *_: None)
    receiver.start()
    try:
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            wall, cpu = time.perf_counter(), time.process_time()
            arguments = ("-R", "-xy", "127.0.0.1", receiver.port, *[file.name] * copies)
            import_module("tests.support.dicom").dcmtk("storescu", *arguments).check_returncode()
            wall, cpu = (1000 * each / copies for each in (time.perf_counter() - wall, time.process_time() - cpu))
    finally:
        receiver.stop()
    print(f"receiving {copies:2} x {kind:11}{wall:6.0f} ms each, {cpu:.0f} ms of CPU")


def main() -> None:
    cv2.setNumThreads(1)
    pixels = photograph()
    writers = import_module("tests.support.formats").FORMATS  # by name, since the tests have no types
    files = {kind: writers[kind](pixels) for kind in KINDS}
    print(f"{pixels.shape[1]} x {pixels.shape[0]}, CPU ms")
    print(f"{'format':20}{'MB':>6}{'checks':>8}{'a MB':>6}{'+ digest':>10}{'+ decode':>10}  full decode alone")
    for kind, data in files.items():
        decode(data, FIELD_PIXELS)  # loads what it needs, and proves the file readable
        checks, size = milliseconds(partial(open_picture, data)), len(data) / 1e6
        known = milliseconds(partial(inspect_capture, data, "a"))
        read = milliseconds(partial(read_capture, data, "a", FIELD_PIXELS))
        others = ", ".join(f"{name} {milliseconds(each, 1):.0f}" for name, each in usual_readers(kind, data).items())
        print(f"{kind:20}{size:6.1f}{checks:8.2f}{checks / size:6.2f}{known:10.1f}{read:10.1f}  {others}")
    for kind in ("dicom jpeg", "dicom"):
        for copies in (1, 10):
            time_receiver(kind, files[kind], copies)


if __name__ == "__main__":
    main()
