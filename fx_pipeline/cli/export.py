"""`fx-pipeline export`."""

from pathlib import Path
from typing import Any

import click

from fx_pipeline.cli import options


@options.command
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "parquet", "xlsx"]),
    default="csv",
    show_default=True,
)
@click.option("--table", "tables", multiple=True, help="May repeat. Default: the main results.")
@click.option("--posteriors", is_flag=True, help="Also each model's latest draws.")
@click.option("--output", type=options.FILE, help="The folder. Default: HOME/export.")
def export(
    form: str, tables: tuple[str, ...], posteriors: bool, output: Path | None, **where: Any
) -> None:
    """Write tables and posteriors to files. A column marks the rows that are out of date."""
    from fx_pipeline.cli import terminal
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.home import export, notes
    from fx_pipeline.home.folder import Home

    home = Home.at(where["home"])
    HomeOptions(**where).proposal(home)
    with home.db.reusing():
        stored = home.forecasts()
        stored.declare_holdout()
        frames, outdated = export.frames(stored, tables, posteriors), stored.fits()
        held_out = stored.holdouts.notes()
    terminal.say(map(str, export.write(frames, output or home.path / "export", form)))
    terminal.say([*notes.about_outdated(outdated), *held_out], aside=True)
