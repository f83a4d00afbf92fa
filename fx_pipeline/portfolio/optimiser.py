"""One week's weights: expected return against risk and costs, within limits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats, Mask
from fx_pipeline.errors import PipelineError
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.portfolio.costs import Costs
from fx_pipeline.settings.operations import Portfolio

WEEKS_A_YEAR = 52
_BP = 1e4
"""The objective is in basis points, which suits the solver's tolerances."""
_INSIDE = 1 - 1e-6
"""Limits are solved this far inside, so that they hold in spite of those tolerances."""
_FORCED_TRADE_BP = 1e4
_AT = 0.999
"""A limit binds once this share of it is used."""


def floored(covariance: Floats, settings: Portfolio) -> Floats:
    """No currency's volatility is below the floor, and no combination's below half of it."""
    floor = settings.volatility_floor**2 / WEEKS_A_YEAR
    values, vectors = np.linalg.eigh(
        covariance + np.diag(np.maximum(floor - np.diag(covariance), 0))
    )
    return (vectors * np.maximum(values, floor / 4)) @ vectors.T


def tradable(currencies: Sequence[str], settings: Portfolio, funded: bool) -> Mask:
    """Which of the currencies may be held."""
    return np.array(
        [
            (funded or name not in settings.unfunded_excluded) and settings.weight_limit(name) > 0
            for name in currencies
        ]
    )


class Optimiser:
    """A second-order cone programme, laid out once and solved by Clarabel for each week's numbers.

    Its variables are the weights, their sizes, the sizes of the trades, and any forced turnover.
    """

    def __init__(
        self, currencies: Sequence[str], settings: Portfolio, funded: bool, base: str = "USD"
    ) -> None:
        settings.require_known([*currencies, base])
        size, self.settings = len(currencies), settings
        self.costs = costs = Costs.of(currencies, settings, base)
        self._max_weights = np.array([settings.weight_limit(name) for name in currencies])
        # A net position is one in the base, which may itself be a currency not to be held.
        self._max_net = settings.max_net * (funded or base not in settings.unfunded_excluded)
        self._currencies, self._allowed = (
            [*currencies],
            tradable(currencies, settings, funded),
        )
        self._weights, sizes, trades, forced = np.split(
            np.eye(3 * size + 1), size * np.arange(1, 4)
        )
        self._penalty = (
            _BP * (costs.roll @ sizes + costs.spread / settings.holding_weeks @ trades)
            + _FORCED_TRADE_BP * forced[0]
        )
        self._limits = np.vstack(  # Each row times the variables is at most its bound in `solve`.
            [
                self._weights - sizes,
                -self._weights - sizes,
                self._weights - trades,
                -self._weights - trades,
                sizes,
                sizes.sum(axis=0),
                self._weights.sum(axis=0),
                -self._weights.sum(axis=0),
                trades.sum(axis=0) - forced,
                -forced,
            ]
        )

    def solve(self, forecast: Mixture, held: Floats) -> Floats:
        """Weights for all the currencies. One that the forecast lacks is closed."""
        import clarabel
        from scipy.sparse import csc_array

        limit, active = self.settings, forecast.among(self._currencies)
        if not (active.any() and (forecast.mean.any() or held.any())):
            return np.zeros(len(held))
        open_, weights = active & self._allowed, self._weights[active]
        risk = np.linalg.cholesky(_BP * floored(forecast.covariance, limit)).T @ weights
        totals = (limit.max_gross, self._max_net, self._max_net, limit.max_turnover, 0)
        bounds = np.r_[
            0 * held, 0 * held, held, -held, _INSIDE * np.r_[self._max_weights * open_, totals]
        ]
        ceiling = _INSIDE * limit.max_volatility * np.sqrt(_BP / WEEKS_A_YEAR)
        options = clarabel.DefaultSettings()
        options.verbose = False
        found = clarabel.DefaultSolver(
            csc_array(np.triu(limit.risk_aversion * risk.T @ risk)),
            self._penalty - _BP * forecast.mean @ weights,
            csc_array(np.vstack([self._limits, 0 * risk[:1], risk])),
            np.r_[bounds, ceiling, np.zeros(len(risk))],
            [clarabel.NonnegativeConeT(len(bounds)), clarabel.SecondOrderConeT(1 + len(risk))],
            options,
        ).solve()
        if str(found.status) not in ("Solved", "AlmostSolved"):
            raise PipelineError(f"No weights were found ({found.status}). Check [portfolio].")
        best = self._weights @ found.x
        return np.where(open_ & (np.abs(best) > 1e-8), best, 0.0)

    def binding(self, forecast: Mixture, held: Floats, weights: Floats) -> list[str | None]:
        """For each currency, the names of the limits that its weight, or the whole book, is at."""
        limit, sizes = self.settings, np.abs(weights)
        if not sizes.any():
            return [None] * len(sizes)
        own = weights[forecast.among(self._currencies)]
        volatility = np.sqrt(WEEKS_A_YEAR * own @ floored(forecast.covariance, limit) @ own)
        whole = {
            "max_gross": sizes.sum() >= _AT * limit.max_gross,
            "max_net": abs(weights.sum()) >= _AT * self._max_net,
            "max_turnover": np.abs(weights - held).sum() >= _AT * limit.max_turnover,
            "max_volatility": volatility >= _AT * limit.max_volatility,
        }
        reached = [name for name, is_reached in whole.items() if is_reached]
        at_own = (sizes > 0) & (sizes >= _AT * self._max_weights)
        return [" ".join(reached + ["max_weight"] * int(at)) or None for at in at_own]


def limits_in_words(positions: pd.DataFrame) -> list[str]:
    """Which limits bind, from `currency, limits` of one book or, with `week`, of many."""
    rows = positions.assign(limit=positions["limits"].astype("str").str.split()).explode("limit")
    rows = rows.dropna(subset="limit").astype({"limit": "str"})
    weeks, named = positions["week"].nunique() if "week" in positions else 1, []
    for limit, own in rows.groupby("limit"):
        counts, is_own = (
            own["currency"].astype("str").value_counts().sort_index(),
            limit == "max_weight",
        )
        if weeks == 1:
            named.append(f"{limit}" + f" for {', '.join(counts.index)}" * is_own)
        else:
            each = ", ".join(f"{currency} in {count}" for currency, count in counts.items())
            named.append(
                f"{limit} in {own['week'].nunique()} of {weeks} weeks" + f" ({each})" * is_own
            )
    return [f"Limits that bind: {'; '.join(named)}."] if named else []
