"""The risk of holding given values of currencies, under a `Distribution` in their base."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fx_pipeline.errors import SettingsError
from fx_pipeline.features.rebasing import against
from fx_pipeline.models.distribution import Distribution
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.risk import outcomes
from fx_pipeline.settings.operations import MAX_LEVEL

RECORD_POINTS = 512
"""The size of the grid for each past week."""


@dataclass(frozen=True, eq=False)
class Measured:
    """One horizon's risk.

    Attributes:
        risk: `horizon, level, mean, volatility, var, es`, with a row for each level.
        shortfalls: currencies x levels, the mean loss on a unit of value when the book's loss is
            past its VaR. Times the values, a column sums to that level's `es`.
    """

    risk: pd.DataFrame
    shortfalls: pd.DataFrame


def require_levels(levels: Iterable[float]) -> None:
    """Refuse a level of VaR that is not a fraction in the range that is computed well."""
    for level in levels:
        if not 0.5 <= level <= MAX_LEVEL:
            raise SettingsError(
                f"A level is a fraction from 0.5 to {MAX_LEVEL}, such as 0.99, and not {level:g}."
            )


def measure(
    forecast: Distribution,
    values: pd.Series,
    levels: Sequence[float],
    fixed_returns: pd.Series | None = None,
) -> Measured:
    """The mean, volatility, VaR and expected shortfall of the values' gain.

    Args:
        fixed_returns: the log returns of the currencies that `forecast` lacks, by currency.
    """
    require_levels(levels)
    moves = pd.Series(fixed_returns, dtype=float).pipe(np.expm1)
    known = moves[moves.index.isin(values.index)]
    certain, is_held = float(known @ values[known.index]), forecast.currencies.isin(values.index)
    shortfalls = pd.DataFrame({level: 0 - known.reindex(values.index) for level in levels})
    rows = pd.DataFrame({"horizon": forecast.horizon, "level": levels})
    rows = rows.assign(mean=certain, volatility=0.0, var=0 - certain)
    if is_held.any():
        names = forecast.currencies[is_held]
        found = outcomes.simulate(forecast.mixture.only(is_held), values[names].to_numpy())
        shortfalls.loc[names] = np.column_stack([found.shortfalls(level) for level in levels])
        rows = rows.assign(
            mean=certain + found.mean,
            volatility=found.volatility,
            var=found.value_at_risk(levels) - certain,
        )
    return Measured(rows.assign(es=values.to_numpy(float) @ shortfalls.to_numpy()), shortfalls)


def of_optimised(forecast: Distribution, values: pd.Series, multiple: float) -> pd.DataFrame:
    """The 95% row of `risk` for the optimiser's book, as its backtest would give it.

    That takes no credit for an expected gain, and is scaled by `value_at_risk.multiple`.
    """
    risk = measure(forecast, values, [0.95]).risk
    risk[["var", "es"]] = multiple * (risk[["var", "es"]] + max(risk["mean"][0], 0))
    return risk


def hedge(forecast: Distribution, values: pd.Series, currencies: Sequence[str]) -> pd.Series:
    """The values to trade in these currencies that leave the least variance."""
    names, growth = list(currencies), forecast.mean.pipe(np.exp)
    covariance = forecast.covariance * np.outer(growth, growth)
    others = values.drop(names, errors="ignore")
    proxies = np.linalg.solve(
        covariance.loc[names, names], covariance.loc[names, others.index] @ others
    )
    return 0 - values.reindex(names, fill_value=0.0) - proxies


def past_gains(returns: pd.DataFrame, values: pd.Series, base: str) -> pd.DataFrame:
    """By `date`, the values' `pnl` in each week, and the currencies whose return it `lacks`.

    Args:
        returns: weeks x currencies, against USD.
    """
    moves = against(returns, base)[values.index[values != 0]].dropna(how="all").pipe(np.expm1)
    lacks = moves.isna().astype(object) @ (moves.columns + " ").to_numpy(object)
    columns = {"pnl": moves.fillna(0) @ values[moves.columns], "lacks": lacks}
    rows = pd.DataFrame(columns).astype({"pnl": float, "lacks": "str"}).rename_axis("date")
    return rows.assign(lacks=rows["lacks"].str.strip())


def record(
    forecasts: Iterable[tuple[pd.Timestamp, Mixture]],
    gains: pd.DataFrame,
    values: pd.Series,
    base: str,
    levels: Sequence[float],
) -> pd.DataFrame:
    """`week, level, var, pnl, breach`: each past week's VaR of these values, and what followed.

    A week is left out if it lacks a forecast or a return for anything that is held.

    Args:
        forecasts: of the following week's returns, against USD.
        gains: as `past_gains` gives them.
    """
    held, rows = values[values != 0].sort_index(), []
    followed = gains["pnl"][gains["lacks"] == ""].shift(-7, "D").to_dict()
    names, amounts = {*held.index, base} - {"USD"}, held.to_numpy()
    for week, forecast in forecasts:
        if week in followed and names <= {*forecast.currencies}:
            own = forecast.only(np.array([c in names for c in forecast.currencies])).against(base)
            own = own.only(np.array([c in held for c in own.currencies]))
            limits = outcomes.simulate(own, amounts, RECORD_POINTS).value_at_risk(levels)
            rows += [(week, *each, followed[week]) for each in zip(levels, limits, strict=True)]
    found = pd.DataFrame(rows, columns=["week", "level", "var", "pnl"])
    found = found.astype({"week": "datetime64[s]", "level": float, "var": float, "pnl": float})
    return found.assign(breach=found["pnl"] < -found["var"])
