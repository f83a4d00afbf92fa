"""Extends a forecast to currencies that are valued through another: pegs and proxies."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fx_pipeline.models.mixture import Mixture
from fx_pipeline.models.noise import BREAK_SD
from fx_pipeline.models.robust.tails import BREAK_ODDS
from fx_pipeline.pegs import BUILT_IN_PEGS
from fx_pipeline.settings.data import Data

_TRACKING_VARIANCE = 1e-15
"""Keeps each covariance matrix positive definite."""


@dataclass(frozen=True)
class Link:
    """A currency that moves with `anchor`, at `rate` units per unit of it."""

    anchor: str
    rate: float
    can_depeg: bool
    is_proxy: bool = False

    def describe(self, currency: str) -> str:
        """Return the note that says how `currency` is valued."""
        if self.is_proxy:
            return f"{currency} uses {self.anchor} as a proxy. Their basis risk is not included."
        kind = "peg" if self.can_depeg else "fixed conversion rate"
        risk = (
            f" De-peg risk is included: a probability of {BREAK_ODDS:.2%} a week, and a scale of "
            f"{BREAK_SD:.0%}."
        )
        return (
            f"{currency} is valued through {self.anchor}, at its {kind} of {self.rate:.8g} per "
            f"{self.anchor}.{risk * self.can_depeg}"
        )


def find_link(currency: str, settings: Data, day: dt.date) -> Link | None:
    """Return the link of `currency` on `day`: from `settings`, or else a built-in peg."""
    if currency in settings.proxies:
        return Link(settings.proxies[currency], 1, can_depeg=False, is_proxy=True)
    if peg := settings.pegs.get(currency):
        return Link(peg.anchor, peg.rate, can_depeg=True)
    if (fixed := BUILT_IN_PEGS.get(currency)) and fixed.start <= day:
        return Link(fixed.anchor, fixed.rate, can_depeg=day < fixed.conversion_date)
    return None


def add_linked_currency(forecast: Mixture, currency: str, link: Link, horizon: int) -> Mixture:
    """Return `forecast`, which is against USD over `horizon` weeks, with `currency` added.

    A live peg adds one component, in which the currency jumps as any does in `robust`'s de-peg.
    """
    names = (*sorted([*forecast.currencies, currency]),)
    sources = [link.anchor if name == currency else name for name in names]
    linked = forecast.sums(np.equal.outer(sources, forecast.currencies).astype(float))
    own_variance = np.diag(np.equal(names, currency).astype(float))
    linked = replace(
        linked, covariances=linked.covariances + _TRACKING_VARIANCE * own_variance, currencies=names
    )
    if not link.can_depeg:
        return linked
    dof = None if linked.dof is None else np.append(linked.dof, linked.weights @ linked.dof)
    jump_variance = BREAK_SD**2 * (1 if dof is None else dof[-1] / (dof[-1] - 2))
    weights = np.append(linked.weights, horizon * BREAK_ODDS)
    return Mixture(
        weights / weights.sum(),
        np.vstack([linked.means, linked.mean]),
        np.vstack([linked.covariances, [linked.covariance + jump_variance * own_variance]]),
        dof,
        names,
    )


def resolve_anchor(currency: str, links: Mapping[str, Link]) -> str:
    """Return the currency with a forecast of its own through which `currency` is valued."""
    return resolve_anchor(links[currency].anchor, links) if currency in links else currency


def sum_by_anchor(values: pd.Series, links: Mapping[str, Link]) -> pd.Series:
    """Return `values`, which are by currency, with each linked one added to its anchor's."""
    anchors = pd.Index([resolve_anchor(name, links) for name in values.index], "str")
    return values.groupby(anchors).sum()
