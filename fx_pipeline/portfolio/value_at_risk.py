"""A book's value at risk, kept honest by its own record.

An optimiser leans toward the positions whose risk the forecast understates and whose return it
overstates. So the VaR takes no credit for an expected gain, and is scaled by how it has held.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from fx_pipeline.arrays import Floats

LEVELS = {"value_at_risk": 0.05, "value_at_risk_99": 0.01}
"""Each column, and the chance of a greater loss."""
STEP = 0.1
"""A breach widens the VaR by about a tenth. Calm weeks take that back at the rate that the level
expects, so the share of breaches tends to the level whatever the forecast's errors."""
_WEEKS_UNTIL_KNOWN = 2
"""A book is held from the price after its signal to the price after the next one."""
_SMALLEST_SD = 1e-6


def outcomes(draws: Floats, weights: Floats) -> Floats:
    """(count,): the book's return in each of (count, currencies) draws, less any expected gain."""
    returns = np.expm1(draws) @ weights
    return returns - max(returns.mean(), 0)


def held(returns: pd.DataFrame) -> pd.DataFrame:
    """The rows of `portfolio_returns` that had a position and a VaR."""
    return returns[(returns["predicted_sd"] > _SMALLEST_SD) & returns["value_at_risk"].notna()]


def multiple(returns: pd.DataFrame, column: str, week: pd.Timestamp) -> float:
    """What a VaR at that week is scaled by, given the earlier rows of `portfolio_returns`."""
    known = held(returns)
    known = known[known["week"] <= week - pd.Timedelta(weeks=_WEEKS_UNTIL_KNOWN)]
    return float(np.exp(STEP * ((known["gross"] < -known[column]) - LEVELS[column]).sum()))


def walk(returns: pd.DataFrame, simulated: Mapping[pd.Timestamp, Floats]) -> pd.DataFrame:
    """The rows of `week, gross, predicted_sd`, each with the VaRs that were known at its week.

    Each level has its own scale, but the 99% VaR is never less than the 95% one.

    Args:
        simulated: the `outcomes` of each week's book. A week without them has no VaR.
    """
    weeks, gross = pd.DatetimeIndex(returns["week"]), returns["gross"].to_numpy()
    known = weeks.searchsorted(weeks - pd.Timedelta(weeks=_WEEKS_UNTIL_KNOWN), side="right")
    is_held, columns = (returns["predicted_sd"] > _SMALLEST_SD).to_numpy(), {}
    least = np.full(len(weeks), -np.inf)
    for column, level in LEVELS.items():
        limits, surplus = np.full(len(weeks), np.nan), np.zeros(len(weeks))
        for n, week in enumerate(weeks):
            if week in simulated:
                scale = np.exp(STEP * surplus[: known[n]].sum())
                limits[n] = max(-np.quantile(simulated[week], level) * scale, least[n])
                surplus[n] = is_held[n] * ((gross[n] < -limits[n]) - level)
        columns[column] = least = limits
    return returns.assign(**columns)


def breaches(returns: pd.DataFrame, column: str) -> tuple[int, float, float]:
    """How many there were, how many were expected, and the chance of as many or more."""
    rows, level = held(returns), LEVELS[column]
    count = int((rows["gross"] < -rows[column]).sum())
    return count, level * len(rows), float(special.bdtrc(count - 1, len(rows), level))
