"""`fx-pipeline run`."""

from typing import Any

import click

from fx_pipeline.cli import options


@options.command
@options.models
@options.refresh
@click.option(
    "--accept",
    metavar="CCY",
    multiple=True,
    help="Publish although this currency's price is missing or doubtful. May repeat.",
)
@options.accept_loss
def run(
    models: tuple[str, ...], refresh: bool, accept: tuple[str, ...], accept_loss: bool, **where: Any
) -> None:
    """The production run: publish the latest week, update the backtest, and write the report.

    The first of the config's `models` publishes. --model selects which others are backtested.
    """
    from fx_pipeline import clock
    from fx_pipeline.cli import views
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.cli.terminal import say
    from fx_pipeline.errors import IncompleteRunError
    from fx_pipeline.home import alerts, notes
    from fx_pipeline.home.folder import Home
    from fx_pipeline.home.production import select_run_models

    with (
        alerts.on_failure(Home.at(where["home"]), "weekly"),
        HomeOptions(**where).launcher() as jobs,
    ):
        chosen, began = select_run_models(jobs.home.settings, models), clock.now()
        try:
            jobs.produce(models, accept, refresh, accept_loss)
        except IncompleteRunError:
            views.production(jobs.home, chosen, complete=False)
            raise
        views.production(jobs.home, chosen, complete=True)
        say(notes.about_accepted(jobs.home.db, accept, began))
