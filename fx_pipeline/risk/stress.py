"""Applies shocks to spot rates, and propagates them to the other currencies by regression."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fx_pipeline.models.distribution import Distribution
from fx_pipeline.pegs import MANAGED_ANCHORS

MANAGED_VOLATILITY_RATIO = 0.25
"""A rate against USD or EUR is managed if its volatility is below this share of the median
volatility against that anchor."""
_QUANTILES = {"q025": 0.025, "q50": 0.5, "q975": 0.975}


@dataclass(frozen=True, eq=False)
class StressedForecast:
    """Log moves in spot against the base, under a set of shocks.

    Attributes:
        fixed_moves: by currency, of those that are shocked or are the anchor of one that is.
        others: the distribution of the rest, which is symmetric about their regression.
        depegs: the anchor of each currency whose shock is a de-peg.
    """

    fixed_moves: pd.Series
    others: Distribution
    depegs: Mapping[str, str]

    def add_carry(self, carry: pd.Series) -> StressedForecast:
        """Return total log returns, given each currency's log `carry` over the horizon."""
        mixture = self.others.mixture
        means = mixture.means + carry[self.others.currencies].to_numpy()
        others = replace(self.others, mixture=replace(mixture, means=means))
        return replace(
            self, fixed_moves=self.fixed_moves + carry[self.fixed_moves.index], others=others
        )

    def tabulate_moves(self) -> pd.DataFrame:
        """Return `q025, q50, q975` of the simple move in spot, by currency."""
        quantiles = self.others.quantiles([*_QUANTILES.values()]).set_axis([*_QUANTILES], axis=1)
        fixed = pd.DataFrame(dict.fromkeys(_QUANTILES, self.fixed_moves))
        return pd.concat([fixed, quantiles.assign(q50=self.others.mean)]).pipe(np.expm1)


def find_managed_anchors(forecast: Distribution) -> dict[str, str]:
    """Return the anchor of each managed currency in a one-week `forecast` against USD."""
    names = {*forecast.currencies, "USD"}
    anchors = {c: anchor for c, anchor in MANAGED_ANCHORS.items() if {c, anchor} <= names}
    for anchor in sorted(names & {"USD", "EUR"}, reverse=True):
        rebased = forecast.against(anchor)
        volatility = pd.Series(rebased.mixture.sd, rebased.currencies)
        is_managed = volatility < MANAGED_VOLATILITY_RATIO * volatility.median()
        anchors = dict.fromkeys({*volatility.index[is_managed]} - {"USD", "EUR"}, anchor) | anchors
    return anchors


def _compute_slopes(covariance: pd.DataFrame, regressors: list[str]) -> pd.DataFrame:
    """Return the slopes (currencies, regressors) of each currency's regression on `regressors`."""
    slopes = np.linalg.solve(covariance.loc[regressors, regressors], covariance.loc[regressors])
    return pd.DataFrame(slopes.T, covariance.index, regressors)


def apply_shocks(
    forecast: Distribution, shocks: Mapping[str, float], anchors: Mapping[str, str]
) -> StressedForecast:
    """Return the moves in spot over the forecast's horizon, given `shocks`.

    The other currencies' median log moves are linear in the shocks. A de-peg moves the managed
    currency alone: it is no regressor, and its anchor stays where the other shocks put it.

    Args:
        forecast: against the base.
        shocks: log moves in spot against the base, by currency.
        anchors: the anchor of each managed currency.
    """
    moves, base = pd.Series(shocks, dtype=float), forecast.base
    if (anchor := anchors.get(base, "")) in shocks:  # The base de-pegs from every other currency.
        against_anchor = {**(moves.drop(anchor) - moves[anchor]), base: -moves[anchor]}
        stressed = apply_shocks(forecast.against(anchor), against_anchor, anchors)
        stressed = stressed.add_carry(pd.Series(moves[anchor], [*forecast.currencies, base]))
        fixed_moves = pd.concat([stressed.fixed_moves.drop(base), moves[[anchor]]])
        return replace(
            stressed, fixed_moves=fixed_moves, others=replace(stressed.others, base=base)
        )

    covariance = forecast.covariance
    depegs = {name: anchors[name] for name in shocks if name in anchors}
    drivers = [name for name in shocks if name not in depegs]
    medians = _compute_slopes(covariance, drivers) @ moves[drivers]
    fixed_anchors = sorted({*depegs.values()} - {*shocks, base})
    fixed_moves = pd.concat([moves, medians[fixed_anchors]])

    others = forecast.currencies.difference(fixed_moves.index, sort=False)
    if others.empty:
        no_currencies = forecast.mixture.only(np.zeros(len(covariance), bool))
        return StressedForecast(fixed_moves, replace(forecast, mixture=no_currencies), depegs)
    slopes = _compute_slopes(covariance, [*drivers, *fixed_anchors])
    residual_map = np.eye(len(covariance)) - slopes.reindex(columns=covariance.index, fill_value=0)
    residuals = forecast.mixture.sums(residual_map.loc[others].to_numpy())
    offsets = residuals.means - residuals.mean
    symmetric = replace(
        residuals,
        means=np.tile(medians[others].to_numpy(float), (len(offsets), 1)),
        covariances=residuals.covariances + offsets[:, :, None] * offsets[:, None, :],
        currencies=(*others,),
    )
    return StressedForecast(fixed_moves, replace(forecast, mixture=symmetric), depegs)
