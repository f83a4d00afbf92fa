"""The tables that the models take as given: covariances, and `robust`'s traits of currencies."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fx_pipeline.arrays import Floats
from fx_pipeline.features import calendar, covariance, daily, tables
from fx_pipeline.features.raw import long
from fx_pipeline.settings import Settings

EWMA, DAILY, ROBUST, GP = (f"{name}_covariance" for name in ("ewma", "daily", "robust", "gp"))
TRAITS, LATEST, LATEST_TRAITS = "robust_traits", "latest_covariance", "latest_traits"
WITH_ROBUST = (TRAITS, LATEST, LATEST_TRAITS)
"""The other tables that are made together with its covariance."""
BY_CURRENCY = {DAILY: ("availability",), ROBUST: ("availability", TRAITS)}
"""The tables of `week, currency` whose numbers go with a covariance into its history."""
Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Returns:
    """The rows of `raw_returns` and `availability`, and the spot prices that they came from."""

    rows: pd.DataFrame
    availability: pd.DataFrame
    spot: pd.DataFrame | None = None

    @cached_property
    def weekly(self) -> pd.DataFrame:
        """The weekly returns, as weeks x currencies."""
        return tables.wide_returns(self.rows)

    @cached_property
    def _axes(self) -> dict[str, pd.Index]:
        return {"week": self.weekly.index, "currency": self.weekly.columns}

    @property
    def moves(self) -> Floats:
        """(weeks, currencies): the returns, less any carry that is known to be in them."""
        carry = tables.to_array(self.rows.rename(columns={"date": "week"}), "carry", **self._axes)
        return self.weekly.to_numpy() - np.nan_to_num(carry)

    @cached_property
    def prices(self) -> Floats:
        """(weeks, 5, currencies) of log spot, NaN without a price and while pegged.

        It runs to the week of the latest price, which may be after that of the last return.
        """
        weeks, currencies = pd.DatetimeIndex(self.weekly.index), self.weekly.columns
        if self.spot is None:
            return np.full((len(weeks), daily.DAYS, len(currencies)), np.nan)
        pegs = self.availability[self.availability["lacks"] == "movement"].assign(value=np.inf)
        is_pegged = np.isinf(tables.to_array(pegs, **self._axes))
        later = calendar.fridays(weeks[-1], calendar.friday_from(self.spot["date"].max()))[1:]
        is_pegged = np.pad(is_pegged, ((0, len(later)), (0, 0)), "edge")
        prices = daily.log_prices(self.spot, weeks.union(later), currencies)
        return np.where(is_pegged[:, None], np.nan, prices)


def ewma(returns: Returns, settings: Settings) -> Tables:
    """The study's exponentially weighted covariance."""
    matrices = covariance.ewma(returns.weekly.to_numpy(), settings.features.half_life)
    return {EWMA: tables.covariance_rows(matrices, returns.weekly, settings.features)}


def daily_ewma(returns: Returns, settings: Settings) -> Tables:
    """The rivals' covariance."""
    changes = daily.changes(returns.prices[: len(returns.weekly)])
    matrices = covariance.daily_ewma(changes, returns.moves)
    return {DAILY: tables.covariance_rows(matrices, returns.weekly, settings.features)}


def robust(returns: Returns, settings: Settings) -> Tables:
    """The shape matrices of `robust`'s noise, and each currency's drift and jumps."""
    from fx_pipeline.models.robust import risk

    weekly, count = returns.weekly, len(returns.weekly)
    weeks = pd.DatetimeIndex(weekly.index)
    days = daily.coming_days(returns.prices[:count], weeks, settings.data.holidays)
    with threadpool_limits(1):
        shapes, long_run, traits = risk.walk(returns.moves, returns.prices, days)
    frames = {name: pd.DataFrame(v[:count], weeks, weekly.columns) for name, v in traits.items()}
    a, b = np.nonzero(~np.isnan(shapes[-1]))
    jumps = {name: v[-1] for name, v in traits.items() if name.startswith("jump")}
    return {
        ROBUST: tables.covariance_rows(
            shapes[:count], weekly, settings.features, long_run=long_run[:count]
        ),
        TRAITS: long(frames["drift"], "week", **frames).drop(columns="value"),
        LATEST: pd.DataFrame(
            {
                "currency_a": weekly.columns[a],
                "currency_b": weekly.columns[b],
                "value": shapes[-1, a, b],
            }
        ),
        LATEST_TRAITS: pd.DataFrame({"currency": weekly.columns, **jumps}).iloc[np.unique(a)],
    }


def gp_matrices(returns: pd.DataFrame, settings: Settings) -> Floats:
    """(weeks, currencies, currencies), as `gp.covariance` chooses, from weeks x currencies."""
    features = settings.features
    if settings.gp.covariance_file:
        from fx_pipeline.sources import requests

        rows = requests.read_covariance(Path(settings.gp.covariance_file), settings.data)
        return tables.covariance_array(rows, returns.index, list(returns.columns))
    if settings.gp.covariance == "garch":
        return covariance.garch(returns.to_numpy(), features.half_life, features.join_weeks)
    return covariance.ewma(returns.to_numpy(), half_life=np.inf)


def gp(given: Returns, settings: Settings) -> Tables:
    """What `gp.covariance` chooses in place of the EWMA. It has no rows while that is `ewma`."""
    returns = given.weekly.iloc[:0] if settings.gp.covariance == "ewma" else given.weekly
    return {GP: tables.covariance_rows(gp_matrices(returns, settings), returns, settings.features)}


MAKERS = {EWMA: ewma, DAILY: daily_ewma, ROBUST: robust, GP: gp}
TABLES = (*MAKERS, TRAITS, "availability")
