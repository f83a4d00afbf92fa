"""Three well-known factors, written as a user's would be. None is used unless it is listed.

Their windows are the literature's, and were not tuned. Each is divided by the currency's
volatility, which makes its size about 1.
"""

import pandas as pd

from fx_pipeline.errors import DataError
from fx_pipeline.features.coded import MarketFrames

YEAR = 52


def _trend(returns: pd.DataFrame, weeks: int) -> pd.DataFrame:
    """The t-statistic of the mean return. A tenth of the weeks may be missing."""
    window = returns.rolling(weeks, min_periods=round(0.9 * weeks))
    return window.mean() / window.std() * weeks**0.5


def momentum(market: MarketFrames) -> pd.DataFrame:
    """The last 12 months' return."""
    return _trend(market.returns, YEAR)


def reversal(market: MarketFrames) -> pd.DataFrame:
    """The fall in the spot rate over five years, as a measure of cheapness."""
    return -_trend(market.returns - market.carry.shift().fillna(0), 5 * YEAR)


def carry_to_vol(market: MarketFrames) -> pd.DataFrame:
    """The `carry` factor, which is a year's interest over the dollar's, to a year's volatility."""
    if "carry" not in market.factors:
        raise DataError("It needs the factor `carry`, so use data with interest rates.")
    return market.factors["carry"] / (market.returns.rolling(YEAR, YEAR // 2).std() * YEAR**0.5)
