"""The fundus-edge runtime: everything that a device beside a camera needs."""

import os

__version__ = "0.1.0"

# These dependencies report home unless told not to before their first import.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", NNCF_CI="1")
