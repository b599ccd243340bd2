"""`fundus-edge doctor`."""

import json
import os
import pwd
from dataclasses import asdict

import typer

from edge_runtime.cli.options import JsonOption, fail
from edge_runtime.cli.state import ConfigOption, MqttOption, StateOption, WatchOption

_COLOURS = {"ok": "green", "warning": "yellow", "failure": "red"}


def command(
    config: ConfigOption = None,
    watch: WatchOption = None,
    state: StateOption = None,
    mqtt: MqttOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check folders, permissions, lights, broker, certificates, clock, disk and engine, and say how to fix each.

    Give it the options of `run`, with sudo or as the daemon's user. Exits with 1 if a check fails.

    Examples:

    fundus-edge doctor --config /etc/fundus-edge/settings.toml

    fundus-edge doctor --watch /srv/camera --mqtt mqtt://localhost
    """
    from edge_runtime.daemon.doctor import examine
    from edge_runtime.settings.base import SettingsError
    from edge_runtime.settings.load import load_settings

    try:
        settings = load_settings(config, watch or (), state, mqtt)
    except SettingsError as error:
        fail(error)
    if os.geteuid() == 0 and settings.state.is_dir():  # root can open everything, and so would find nothing
        user = pwd.getpwuid(settings.state.stat().st_uid)
        os.initgroups(user.pw_name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        os.environ["HOME"] = user.pw_dir
    failed = False
    for check in examine(settings):
        failed |= check.result == "failure"
        result = typer.style(f"{check.result:8}", _COLOURS[check.result])
        typer.echo(json.dumps(asdict(check)) if as_json else f"{result} {check.subject}: {check.detail}")
    raise typer.Exit(int(failed))
