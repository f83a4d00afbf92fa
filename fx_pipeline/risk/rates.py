"""Forecasts of spot rates, as people quote them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fx_pipeline.backtesting.rows import QUANTILES
from fx_pipeline.currencies import split_pair
from fx_pipeline.errors import DataError, SettingsError
from fx_pipeline.risk.standpoint import Standpoint


def legs(pair: str) -> tuple[str, str]:
    """A pair's two currencies."""
    found = split_pair(pair)
    if found is None or found[0] == found[1]:
        raise SettingsError(f"{pair!r} is not a pair. Write two currencies, such as EURCHF.")
    return found


def bands(
    at: Standpoint, pairs: Sequence[str], horizons: Sequence[int], below: float | None = None
) -> pd.DataFrame:
    """`pair, horizon, spot`, the quantiles of the rate by then, and `probability_below` a level.

    A rate is the price of the pair's first currency in its second. Known carry is taken out of the
    forecast returns, which leaves the move in spot.
    """
    if below is not None and not 0 < below < np.inf:
        raise SettingsError(f"A level is a rate above 0, and not {below:g}.")
    at = at.link_currencies(currency for pair in pairs for currency in legs(pair))
    prices, rows = pd.Series({**at.spot["value"], "USD": 1.0}), []
    for first, second in dict.fromkeys(map(legs, pairs)):
        at.require([first, second], first + second)
        if unpriced := {first, second} - {*prices.index}:
            raise DataError(f"The data has no spot price for {min(unpriced)}. Add its prices.")
        spot, carry = prices[first] / prices[second], at.carry[first] - at.carry[second]
        if np.isnan(carry) and at.archive.funded:
            raise DataError(
                f"{first}{second}: the data's returns do not say how much of them is carry, so "
                "they give no forecast of spot. Give prices and rates in place of returns."
            )
        for horizon in sorted({*horizons}):
            forecast = at.forecast(horizon)
            amounts = (1.0 * (forecast.currencies == first) - (forecast.currencies == second))[None]
            still = spot * np.exp(-horizon * np.nan_to_num(carry))
            moves = forecast.mixture.sums(amounts)
            rates = still * np.exp(moves.quantiles([*QUANTILES.values()])[:, 0])
            chance = np.nan if below is None else moves.cdf(np.log([below / still]))[0]
            rows.append((first + second, horizon, spot, *rates, chance))
    return pd.DataFrame(rows, columns=["pair", "horizon", "spot", *QUANTILES, "probability_below"])
