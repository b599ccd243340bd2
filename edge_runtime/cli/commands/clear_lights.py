"""`fundus-edge clear-lights`."""

import typer

from edge_runtime.cli.options import fail
from edge_runtime.cli.state import ConfigOption


def command(config: ConfigOption = None) -> None:
    """Turn green off and show a fault on every light. systemd runs this after the daemon, however that ended.

    Example:

    fundus-edge clear-lights --config /etc/fundus-edge/settings.toml
    """
    from edge_runtime.daemon.room import lights_of
    from edge_runtime.settings.base import SettingsError
    from edge_runtime.settings.load import load_settings
    from firmware_bridge import clear

    try:
        cameras = load_settings(config).cameras.values()
    except SettingsError as error:
        fail(error)
    problems = clear(light for camera in cameras for light in lights_of(camera))
    for problem in problems.values():
        typer.echo(problem, err=True)
    raise typer.Exit(int(bool(problems)))
