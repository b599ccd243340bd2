"""`fundus-edge run`. `service.py` wires it; captures go from `sources` over the `desk` to the `worker` process."""
