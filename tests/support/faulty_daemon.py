"""`fundus-edge`, with a worker whose decoder dies on names with CRASH or HANG, and whose engine on patient 666."""

import ctypes
import sys
import threading


def faulty_worker():
    from edge_runtime.daemon import worker

    read, process = worker.read_capture, worker.Pipeline.process

    def read_capture(data, name, *rest):
        if "CRASH" in name:
            ctypes.string_at(0)
        if "HANG" in name:
            threading.Event().wait()
        return read(data, name, *rest)

    def process_capture(pipeline, capture, camera):
        if capture.identity.patient == "666":
            ctypes.string_at(0)
        return process(pipeline, capture, camera)

    worker.read_capture, worker.Pipeline.process = read_capture, process_capture
    worker.main()


if __name__ == "__main__":
    from edge_runtime.cli.main import app
    from edge_runtime.daemon import process

    process.WORKER = (sys.executable, "-c", "from tests.support.faulty_daemon import faulty_worker; faulty_worker()")
    app()
