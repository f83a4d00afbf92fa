"""`fx-pipeline risk`."""

import datetime as dt
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fx_pipeline.cli import options

if TYPE_CHECKING:
    from fx_pipeline.settings.operations import PositionLayout


def _move(text: str) -> tuple[str, float]:
    """Without a % sign, 5 could be 5% or 500%, so only a number under 1 is taken as a fraction."""
    name, _, size = text.replace(" ", "").partition("=")
    try:
        move = options.fraction(size)
    except ValueError:
        move = float("nan")
    if not (abs(move) < 1 or (size.endswith("%") and abs(move) >= 1)):
        raise ValueError(f"{text!r} is not a move. Write one such as JPY=+5%.")
    return name.upper(), move


@options.command
@click.option(
    "--holdings", type=options.FILE, help="A file of currency, amount. Default: risk.holdings."
)
@options.add_layout_options
@click.option("--base", metavar="CCY", help="The currency to count in. Default: the config's base.")
@options.horizons
@click.option(
    "--level",
    "levels",
    type=options.fraction,
    metavar="P",
    multiple=True,
    help="Of the VaR. Default: 0.95 and 0.99. May repeat.",
)
@click.option(
    "--given",
    type=_move,
    metavar="CCY=MOVE",
    multiple=True,
    help="A move in spot against the base, such as JPY=+5%. The others follow. May repeat.",
)
@click.option(
    "--hedge", metavar="CCY", multiple=True, help="Trade this currency to cut the risk. May repeat."
)
@click.option("--week", **options.WEEK, help="Stand at this Friday. Default: the latest prices.")
@click.option("--model", metavar="NAME", help="Default: the production model.")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
@options.refresh
@options.accept_loss
def risk(
    holdings: Path | None,
    layout: PositionLayout,
    base: str | None,
    horizons: tuple[int, ...],
    levels: tuple[float, ...],
    given: tuple[tuple[str, float], ...],
    hedge: tuple[str, ...],
    week: dt.datetime | None,
    model: str | None,
    form: str,
    refresh: bool,
    accept_loss: bool,
    **where: Any,
) -> None:
    """The risk of a book that you hold: VaR, expected shortfall, stresses and hedges."""
    if len(dict(given)) < len({*given}):
        raise click.UsageError("--given has two moves for one currency.")
    from fx_pipeline import clock
    from fx_pipeline.cli import risk_views
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.risk import analysis, measures
    from fx_pipeline.risk.standpoint import Standpoint

    measures.require_levels(levels)
    asked, models = (
        analysis.Question(base, horizons, levels, dict(given), hedge, layout=layout),
        [model] if model else [],
    )
    with HomeOptions(**where).with_forecast(models, week, refresh, accept_loss) as found:
        home, (chosen,), as_of = found
        at = Standpoint(home.forecasts(), chosen, as_of if week else None)
        risk_views.risk(analysis.assess(at, holdings, asked, clock.now()), form)
