"""`fx-pipeline forecast`."""

import datetime as dt
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fx_pipeline.cli import options

if TYPE_CHECKING:
    from fx_pipeline.settings.operations import PositionLayout


@options.command
@options.week
@options.models
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option(
    "--holdings", type=options.FILE, help="A file of currency, amount: print the trades from it."
)
@options.add_layout_options
@click.option(
    "--nav",
    type=click.FloatRange(0, 1e15, min_open=True),
    help="Net asset value in the base currency, for --holdings.",
)
@click.option(
    "--scenario",
    type=options.FILE,
    help="Forecast with other factor values: a file of horizon, currency, factor, value.",
)
@click.option(
    "--pair", "pairs", multiple=True, help="Give bands for a rate, such as EURCHF. May repeat."
)
@options.horizons
@click.option(
    "--below",
    type=float,
    metavar="RATE",
    help="Give the chance that each --pair ends below this rate.",
)
@options.refresh
@options.accept_loss
def forecast(
    week: dt.datetime | None,
    models: tuple[str, ...],
    form: str,
    holdings: Path | None,
    layout: PositionLayout,
    nav: float | None,
    scenario: Path | None,
    pairs: tuple[str, ...],
    horizons: tuple[int, ...],
    below: float | None,
    refresh: bool,
    accept_loss: bool,
    **where: Any,
) -> None:
    """Print one week's forecast, making it first if need be. It publishes nothing."""
    if (holdings is None) != (nav is None):
        raise click.UsageError("--holdings and --nav go together.")
    if nav is not None and math.isnan(nav):
        raise click.UsageError("--nav must be a number.")
    if sum(map(bool, (holdings, scenario, pairs or horizons))) > 1:
        raise click.UsageError("Ask for one of --holdings, --scenario, and --pair or --horizon.")
    if (holdings or pairs) and len(models) > 1:
        raise click.UsageError("--holdings and --pair take one model.")
    if below is not None and not pairs:
        raise click.UsageError("--below is a level of a --pair.")
    from fx_pipeline.cli import risk_views, views
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.risk.standpoint import Standpoint

    with HomeOptions(**where).with_forecast(models, week, refresh, accept_loss) as found:
        home, chosen, as_of = found
        if scenario:
            views.scenario(home, chosen, as_of, scenario, form)
        elif holdings or pairs:
            at = Standpoint(home.forecasts(), chosen[0], as_of if week else None)
            if holdings:
                risk_views.trades(home, at, holdings, layout, nav or 0, form)
            else:
                risk_views.pairs(at, pairs, horizons or [1], below, form)
        elif horizons:
            views.cumulative(home, chosen, as_of, horizons, form)
        else:
            views.forecast(home, chosen, as_of, form)
