"""How large a capture may be. Each limit is checked before any pixel is decoded."""

from edge_runtime.capture.errors import Rejected

MAX_FILE_BYTES = 256 * 2**20  # a 32 MP photograph as a 16-bit TIFF has 186 MiB
MAX_PIXELS = 64_000_000
MAX_SIDE = 16_384
MAX_FRAMES = 64
MAX_NESTING = 32  # DICOM sequences within sequences
MAX_PARTS = 100_000  # JPEG segments, PNG chunks, TIFF strips or DICOM elements
MAX_SCANS = 64  # a progressive JPEG has about ten, and each costs a pass over the picture


def too_many(limit: int, things: str) -> Rejected:
    return Rejected("too_large", f"The file has more than {limit:,} {things}.")


def check_limit(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise too_many(limit, things)


def check_size(width: int, height: int) -> None:
    if min(width, height) < 1:
        raise Rejected("damaged", "The header gives the picture no size.")
    check_limit(width * height, MAX_PIXELS, "pixels")
    check_limit(max(width, height), MAX_SIDE, "pixels along one side")
