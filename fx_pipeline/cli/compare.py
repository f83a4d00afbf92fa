"""`fx-pipeline compare`."""

import datetime as dt
from typing import Any

import click

from fx_pipeline.cli import options


@options.command
@click.argument("names", nargs=-1, required=True)
@click.option("--from", "first", **options.WEEK, help="Default: the first week that all have.")
@click.option("--to", "last", **options.WEEK, help="Default: the last.")
@click.option("--open-holdout", is_flag=True, help="Show the held-out weeks, now and ever after.")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
def compare(
    names: tuple[str, ...],
    first: dt.datetime | None,
    last: dt.datetime | None,
    open_holdout: bool,
    form: str,
    **where: Any,
) -> None:
    """Test backtested models against the first one named, allowing for all that was tried."""
    import pandas as pd

    from fx_pipeline import clock
    from fx_pipeline.cli import terminal
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.home import notes
    from fx_pipeline.report import text
    from fx_pipeline.research import comparison

    span = (pd.Timestamp(first) if first else None, pd.Timestamp(last) if last else None)
    with HomeOptions(**where).with_scores() as home:
        stored = home.forecasts()
        terminal.say(notes.about_outdated(stored.fits(model=names)), aside=True)
        found = comparison.compare(stored, names, span, clock.now() if open_holdout else None)
    terminal.say(found.doubts, aside=form != "table")
    if form == "table":
        for part in text.comparison(found.table, found.increments):
            terminal.say([part]) if isinstance(part, str) else terminal.table(part)
    else:
        terminal.data(found.table, form)
    terminal.say(found.notes, aside=form != "table")
