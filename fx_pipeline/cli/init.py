"""`fx-pipeline init`."""

from pathlib import Path
from typing import Any

from fx_pipeline.cli import options


@options.command
def init(**where: Any) -> None:
    """Write a commented config. With --data PATH, draft a mapping of your files."""
    from fx_pipeline import clock
    from fx_pipeline.cli import terminal
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.home import setup
    from fx_pipeline.home.folder import Home
    from fx_pipeline.settings import file as config_file

    given, now = HomeOptions(**where), clock.now()
    home = Home.at(given.home)
    source = Path(config_file.source_at(given.data or "ecb", Path.cwd()))
    if source.is_absolute():
        with home.turn():
            if account := setup.add_data(home, given.config, source, now):
                terminal.say(account)
                return
    with given.held():
        terminal.say([f"The settings are in {home.config}"])
