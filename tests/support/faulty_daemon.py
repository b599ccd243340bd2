"""`fundus-edge`, with a worker whose decoder dies on names with CRASH1 or HANG, and whose engine on patient 666.

A pushed bundle's engine also dies on patient CRASHNEW1, and gives NaN for NANNEW1.
"""

import ctypes
import math
import sys
import threading
from dataclasses import replace


def faulty_worker():
    from edge_runtime.daemon import worker

    read, process = worker.read_captures, worker.Pipeline.process

    def read_capture(data, name, *rest):
        if "CRASH1" in name:
            ctypes.string_at(0)
        if "HANG" in name:
            threading.Event().wait()
        return read(data, name, *rest)

    def process_capture(pipeline, capture, camera):
        patient, screener = capture.identity.patient, pipeline.screener
        is_pushed = screener.manifest.name != "reference"
        if patient == "666" or (is_pushed and patient == "CRASHNEW1"):
            ctypes.string_at(0)
        if is_pushed and patient == "NANNEW1":
            spoilt = {"disc": lambda batch: [each * math.nan for each in screener.runners["disc"](batch)]}
            pipeline = replace(pipeline, screener=replace(screener, runners=screener.runners | spoilt))
        return process(pipeline, capture, camera)

    worker.read_captures, worker.Pipeline.process = read_capture, process_capture
    worker.main()


if __name__ == "__main__":
    from edge_runtime.cli.main import app
    from edge_runtime.daemon import process

    process.WORKER = (sys.executable, "-c", "from tests.support.faulty_daemon import faulty_worker; faulty_worker()")
    app()
