"""Trade lists and scenarios, from a home's stored forecasts."""

import datetime as dt
from pathlib import Path

import pandas as pd

from fx_pipeline.backtesting import scenarios
from fx_pipeline.errors import UnfitDataError
from fx_pipeline.home.folder import Home
from fx_pipeline.portfolio import value_at_risk
from fx_pipeline.production.gate import how_to_accept
from fx_pipeline.risk.standpoint import Standpoint
from fx_pipeline.risk.trades import Proposal, propose
from fx_pipeline.settings.operations import PositionLayout
from fx_pipeline.sources import requests
from fx_pipeline.store import publications


def trades(
    home: Home, at: Standpoint, holdings: Path, layout: PositionLayout, nav: float, now: dt.datetime
) -> Proposal:
    """The trades from a file of holdings, unless the data is unfit to advise on."""
    if not at.archive.funded:
        raise UnfitDataError(
            "No trade list: these returns are spot only, and a position also earns or pays carry. "
            "Use data with short rates or forward points, such as --data public."
        )
    if home.settings.portfolio.is_stale(at.week.date(), now):
        raise UnfitDataError(
            f"No trade list: the forecast is for the week after {at.week:%Y-%m-%d}, which is stale "
            "(see portfolio.stale_days). Bring the data up to date."
        )
    if len(own := publications.doubts_about(home.db, at.week)):
        raise UnfitDataError(
            " ".join(["No trade list: a price is in doubt.", *own["problem"], how_to_accept(own)])
        )
    record = home.forecasts().unhidden("portfolio_returns", model=at.model, outdated=False)
    positions = at.read_positions(holdings, layout, home.settings.base)
    return propose(at, positions, nav, value_at_risk.multiple(record, "value_at_risk", at.week))


def scenario(home: Home, model: str, week: pd.Timestamp, file: Path) -> pd.DataFrame:
    """Weekly and cumulative forecasts from a week, under a file's exogs."""
    changes = requests.read_scenario(file, home.settings.data)
    return scenarios.forecast(*home.forecasts().tracker(model, week), changes, str(file))
