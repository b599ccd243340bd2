"""The lines on the wire: `$<text>*<CRC-32 of the text>`."""

import re
import zlib

VERSION = 1
BAUD = 115200
MAX_LINE_BYTES = 512  # with the line's ending
HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 3.0

# Noise before the `$` is skipped: boards print banners, and a line may be joined half way.
_LINE = re.compile(rb"[^$]*\$(.+)\*([0-9A-Fa-f]{8})\r?")


def encode(text: str) -> bytes:
    body = text.encode()
    return b"$%s*%08X\n" % (body, zlib.crc32(body))


class LineReader:
    """Turns a stream of bytes, however it is cut up, into the texts of its intact lines."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, data: bytes) -> list[str]:
        *lines, partial = (self._partial + data).split(b"\n")
        self._partial = partial[:MAX_LINE_BYTES]  # enough to know that it is too long
        matches = (_LINE.fullmatch(line) for line in lines if len(line) < MAX_LINE_BYTES)
        return [
            match[1].decode(errors="surrogateescape")
            for match in matches
            if match and zlib.crc32(match[1]) == int(match[2], 16)
        ]
