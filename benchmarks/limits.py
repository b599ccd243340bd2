"""How soon, and in how much memory, a file past a limit is refused: python -m benchmarks.limits"""

# mypy: allow-untyped-calls

import io
import json
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from edge_runtime.capture import limits
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.reader import read_captures
from tests.support.dicom import dicom
from tests.support.eyes import demo
from tests.support.pictures import jpeg, segment


def _gigapixels() -> bytes:
    data: bytes = jpeg(demo(64))
    size = data.index(b"\xff\xc0") + 5
    return data[:size] + struct.pack(">HH", 60_000, 60_000) + data[size + 4 :]


def _workbook_bomb() -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(100 * 2**20))
    return packed.getvalue()


_NESTED = b"\x08\x00\x40\x11SQ\0\0\xff\xff\xff\xff\xfe\xff\x00\xe0\xff\xff\xff\xff"
FILES: dict[str, Callable[[], bytes]] = {
    "3,600 MP.jpg": _gigapixels,
    "a byte too long.jpg": lambda: jpeg(demo(64)).ljust(limits.MAX_FILE_BYTES + 1, b"\1"),
    "a million segments.jpg": lambda: b"\xff\xd8" + segment(0xFE, b"") * 10**6 + jpeg(demo(64))[2:],
    "1,000 frames.dcm": lambda: dicom(demo(64), NumberOfFrames=1000),
    "nested 10,000 deep.dcm": lambda: dicom(demo(64)).partition(b"\xe0\x7f\x10\x00")[0] + _NESTED * 10_000,
    "a million rows.csv": lambda: b"patient,rnfl_mean\n" + b"4711,80\n" * 10**6,
    "100 MB unpacked.xlsx": _workbook_bomb,
}


def refuse(path: Path) -> None:
    started = time.monotonic()
    content = read_captures(path, path.name, 512)[0].content
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    print(json.dumps([content.reason if isinstance(content, Rejected) else "read", time.monotonic() - started, peak]))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, make in FILES.items():
            (path := Path(folder, name)).write_bytes(make())
            printed = subprocess.run([sys.executable, "-m", "benchmarks.limits", path], capture_output=True, check=True)
            reason, seconds, megabytes = json.loads(printed.stdout)
            print(f"{name:26}{reason:12}{seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    refuse(Path(sys.argv[1])) if sys.argv[1:] else main()
