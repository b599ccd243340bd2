"""`fundus-edge run`."""

import os
import time

from edge_runtime.cli.options import fail
from edge_runtime.cli.state import ConfigOption, MqttOption, StateOption, WatchOption, opened_state


def command(
    config: ConfigOption = None, watch: WatchOption = None, state: StateOption = None, mqtt: MqttOption = None
) -> None:
    """Watch the cameras, screen each capture, store its result and send it on.

    Needs no settings file and no broker. Files that are in a folder already are screened too, as backlog.
    SIGHUP reloads the settings.

    Examples:

    fundus-edge run --watch /srv/camera --state /var/lib/fundus-edge

    fundus-edge run --config /etc/fundus-edge/settings.toml
    """
    started = time.time()
    from edge_runtime.daemon.lifecycle import Life
    from edge_runtime.daemon.logs import start_logging
    from edge_runtime.daemon.messages import WorkerError
    from edge_runtime.settings.base import SettingsError
    from edge_runtime.settings.load import load_settings
    from edge_runtime.settings.model import Settings

    def load() -> Settings:
        settings = load_settings(config, watch or (), state, mqtt)
        if not settings.cameras:
            raise SettingsError("there is no camera. Give --watch DIR, or --config FILE with a [cameras.<name>] table.")
        return settings

    try:
        settings = load()
        os.umask(0o077)
        start_logging()
        with opened_state(settings.state):
            Life(settings, load).run(started)
    except (SettingsError, WorkerError) as error:
        fail(error)
    except OSError as error:
        fail(error, 1)
