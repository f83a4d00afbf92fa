"""`fx-pipeline doctor`."""

from typing import Any

import click

from fx_pipeline.cli import options
from fx_pipeline.errors import SettingsError


@options.command
def doctor(**where: Any) -> None:
    """Check the toolchain and the home, and say what is missing."""
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.home import health
    from fx_pipeline.home.folder import Home

    home = Home.at(where["home"])
    findings = list(health.examine(home))
    for part, state, details in findings:
        click.echo(f"{state:8}{part:14}{details}")
    if any(state == health.FAULT for _, state, _ in findings):
        raise SettingsError("Mend the faults above.")
    HomeOptions(**where).proposal(home)
