"""`fundus-edge run`."""

import os
import signal
import threading
import time

from edge_runtime.cli.options import fail
from edge_runtime.cli.state import ConfigOption, MqttOption, StateOption, WatchOption, opened_state


def command(
    config: ConfigOption = None, watch: WatchOption = None, state: StateOption = None, mqtt: MqttOption = None
) -> None:
    """Watch the cameras, screen each capture, store its result and send it on.

    Needs no settings file and no broker. Files that are in a folder already are screened too, as backlog.

    Examples:

    fundus-edge run --watch /srv/camera --state /var/lib/fundus-edge

    fundus-edge run --config /etc/fundus-edge/settings.toml
    """
    started = time.time()
    from edge_runtime.daemon.lifecycle import run_daemon
    from edge_runtime.daemon.logs import start_logging
    from edge_runtime.daemon.messages import WorkerError
    from edge_runtime.settings.base import SettingsError
    from edge_runtime.settings.load import load_settings

    try:
        settings = load_settings(config, watch or (), state, mqtt)
        if not settings.cameras:
            fail("there is no camera. Give --watch DIR, or --config FILE with a [cameras.<name>] table.")
        os.umask(0o077)
        start_logging()
        stopping = threading.Event()
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: stopping.set())
        with opened_state(settings.state):
            run_daemon(settings, stopping, started)
    except (SettingsError, WorkerError) as error:
        fail(error)
    except OSError as error:
        fail(error, 1)
