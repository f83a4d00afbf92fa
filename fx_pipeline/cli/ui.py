"""`fx-pipeline ui`."""

import os
import signal
import sys
from typing import Any

import click

from fx_pipeline.cli import options
from fx_pipeline.errors import PipelineError, SettingsError


@options.command
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
def ui(port: int, **where: Any) -> None:
    """Serve Dagster's UI on 127.0.0.1, with the daemon that runs the schedule."""
    import socket
    import subprocess

    from fx_pipeline.cli import terminal
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.report import server

    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise SettingsError(f"Cannot serve on port {port}: {error.strerror}. Try --port.") from None
    given = HomeOptions(**where)
    home = given.as_it_stands()
    if home is None or home.bounds is None or not (home.path / "dagster.yaml").exists():
        with given.launcher() as jobs:  # The data sets the partitions.
            jobs.load()
            home = jobs.home
    address = f"http://127.0.0.1:{port}"
    terminal.say([f"Serving {home.path} at {address}. Stop it with Ctrl-C."], aside=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Or it might inherit an ignored one.
    with server.serving(home.path / "report.html", port + 1) as report_url:
        folders = dict.fromkeys(("DAGSTER_HOME", "FX_PIPELINE_HOME"), str(home.path))
        quiet = ["-W", "ignore:Function `dev_command` is superseded"]  # By `dg`, another package.
        arguments = f"-m dagster dev -m fx_pipeline.definitions -h 127.0.0.1 -p {port}".split()
        dagster = subprocess.Popen(
            [sys.executable, *quiet, *arguments],
            env=os.environ | folders | {"FX_PIPELINE_REPORT_URL": report_url},
            cwd=home.path,
        )
        asked_to_stop = []

        def stop(number: int, _: object) -> None:
            asked_to_stop.append(number)
            dagster.terminate()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        if dagster.wait() and not asked_to_stop:
            raise PipelineError("Dagster stopped. Its messages are above.")
