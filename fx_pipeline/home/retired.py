"""Currencies that the published book has held, and that `data.currencies` no longer selects.

`market_data` keeps their prices, so that the live record books their moves. No model sees them.
"""

import datetime as dt

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.errors import PipelineError
from fx_pipeline.features.raw import Market
from fx_pipeline.home.folder import Home
from fx_pipeline.portfolio.ledger import Prices
from fx_pipeline.production.live import Order
from fx_pipeline.sources import load
from fx_pipeline.sources.timing import Tell
from fx_pipeline.store import inputs

_RECENT_PUBLICATIONS = 4
"""A currency is read from its source for this many publications after it was last held."""


def load_retired_observations(
    home: Home, selected: pd.DataFrame, now: dt.datetime, warn: Tell, refresh: bool
) -> list[pd.DataFrame]:
    """Return the observations to store beside `selected`, those of the selected currencies.

    If the source no longer gives a retired currency, its stored observations remain.
    """
    if not home.has_published(home.settings):
        return []
    positions = home.db.read("published_positions")
    recent_weeks = positions["week"].drop_duplicates().nlargest(_RECENT_PUBLICATIONS)
    names = {*selected["currency"].unique(), "USD"}
    positions = positions[(positions["weight"] != 0) & ~positions["currency"].isin(names)]
    if positions.empty:
        return []
    stored, frames = inputs.observations(home.db), []
    for currency, weeks in positions.groupby("currency")["week"]:
        rows = stored[stored["currency"] == currency]
        if weeks.isin(recent_weeks).any():
            data = home.settings.data.model_copy(update={"currencies": (currency,)})
            settings = home.settings.model_copy(update={"data": data})
            try:
                loaded = load.observations(settings, now, lambda _: None, stored, refresh)
                rows = obs.stack([rows, loaded[loaded["currency"] == currency]])
            except PipelineError as error:
                warn(f"{currency} was held, and its P&L stops at its last stored price. {error}")
        frames.append(rows.drop_duplicates(obs.KEY, keep="last"))
    return frames


def read_order_prices(home: Home, orders: list[Order], now: dt.datetime) -> Prices:
    """Return the prices of the home's currencies, and of any that `orders` have held."""
    names = {name for order in orders for name in (*order.weights.index, order.base)} - {"USD"}
    returns = inputs.parent(home.db, "raw_returns")
    if retired_names := names - {*returns["currency"].unique()}:
        market = Market.of(inputs.observations(home.db), home.settings.data, now)
        rows = market.returns(home.settings.features, home.db.facts()["funded"])[0]
        rows = rows[rows["currency"].isin(retired_names) & (rows["date"] <= returns["date"].max())]
        returns = obs.stack([returns, rows])
    return Prices.of(returns, inputs.spot(home.db), names)
