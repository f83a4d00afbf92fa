"""`fx-pipeline backtest`."""

import datetime as dt
from typing import Any

import click

from fx_pipeline.cli import options


@options.command
@click.option("--from", "first", **options.WEEK, help="Default: the first week.")
@click.option("--to", "last", **options.WEEK, help="Default: the latest.")
@options.models
@click.option("--exact", is_flag=True, help="Sample afresh in each week, without reweighting.")
@options.refresh
@options.accept_loss
def backtest(
    first: dt.datetime | None,
    last: dt.datetime | None,
    models: tuple[str, ...],
    exact: bool,
    refresh: bool,
    accept_loss: bool,
    **where: Any,
) -> None:
    """Forecast and score a range of weeks, skipping those that are up to date."""
    import pandas as pd

    from fx_pipeline.cli import views
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.features.calendar import fridays_within
    from fx_pipeline.home import alerts
    from fx_pipeline.home.folder import Home

    start, end = fridays_within(*(pd.Timestamp(day) if day else None for day in (first, last)))
    with (
        alerts.on_failure(Home.at(where["home"]), "backtest"),
        HomeOptions(**where).launcher() as jobs,
    ):
        jobs.load(refresh, accept_loss)
        chosen = jobs.home.settings.chosen(models)
        weeks = jobs.backtest(chosen, start, end, exact)
        with jobs.home.db.reusing():
            views.backtest(jobs.home, chosen, weeks[0], weeks[-1], with_data=True)
