"""Everything a model may see, and the one function that cuts it at a week."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats, Mask
from fx_pipeline.digest import digest
from fx_pipeline.errors import DataError
from fx_pipeline.features.calendar import week_number

CONSTANT = "constant"
ENTRY_WEEKS = 26


@dataclass(frozen=True, eq=False)
class History:
    """Consecutive weeks. Row `n` of every array was known at week `n`'s close.

    The outcome of week `n` is `returns[n + 1]`, so the last week never has one.

    Attributes:
        returns: (weeks, currencies), of the week that ends there; NaN where missing.
        exogs: (weeks, currencies, factors), scaled; 0 where missing or sitting out.
        active: (weeks, currencies), whether the currency has joined and can be traded.
        covariance: (weeks, currencies, currencies); only active entries mean anything.
        window: train on only this many weeks, or on all of them.
        extras: what else its model takes as given, each (weeks, currencies) or like `covariance`.
        days: (weeks, 5, currencies), daily log changes in spot, for a model that reads them.
        waits_for_factors: whether a factor is left out until it has enough values to learn from.
    """

    weeks: pd.DatetimeIndex
    currencies: tuple[str, ...]
    factors: tuple[str, ...]
    returns: Floats
    exogs: Floats
    active: Mask
    covariance: Floats
    window: int | None = None
    extras: Mapping[str, Floats] = field(default_factory=dict)
    days: Floats | None = None
    waits_for_factors: bool = True

    def __len__(self) -> int:
        return len(self.weeks)

    @cached_property
    def first(self) -> int:
        """The week in which the first currency joins."""
        return int(self.active.any(axis=1).argmax())

    def place_of(self, week: pd.Timestamp) -> int:
        """A week's row."""
        return int(self.weeks.searchsorted(week))

    def start(self, n: int) -> int:
        """The first training week of the forecast at week `n`."""
        return max(self.first, n - self.window) if self.window else self.first

    @cached_property
    def observed(self) -> Mask:
        """(weeks - 1, currencies): which outcomes a model is scored and trained on."""
        return self.active[:-1] & ~np.isnan(self.returns[1:])

    @cached_property
    def joined(self) -> Mask:
        """(weeks, currencies): whether the currency has been active by then."""
        return np.logical_or.accumulate(self.active, axis=0)

    @cached_property
    def entered(self) -> Mask:
        """(weeks, factors): whether the factor has been non-zero in 26 training weeks."""
        used = ((self.exogs[:-1] != 0) & self.observed[:, :, None]).any(axis=1)
        before = np.vstack([np.zeros(len(self.factors)), used.cumsum(axis=0)])
        count = before - before[[self.start(n) for n in range(len(self))]]
        return (count >= ENTRY_WEEKS * self.waits_for_factors) | (
            np.array(self.factors) == CONSTANT
        )

    @cached_property
    def fingerprints(self) -> list[str]:
        """For each week, a digest of all that was known by then, and of nothing later."""
        chain, fingerprints = "", []
        currencies, factors = np.array(self.currencies), np.array(self.factors)
        for n, week in enumerate(week_number(self.weeks).tolist()):
            if n >= self.first:
                active = self.active[n]
                seen = self.observed[n - 1] if n else np.zeros_like(active)
                exogs = self.exogs[n][active]
                used = exogs.any(axis=0)
                chain = digest(
                    (chain, week, currencies[active].tolist(), currencies[seen].tolist()),
                    factors[used].tolist(),
                    (exogs[:, used] + 0.0).tobytes(),
                    self.covariance[n][active][:, active].tobytes(),
                    self.returns[n][seen].tobytes(),
                    *(
                        _among(values[n : n + 1], np.flatnonzero(active)).tobytes()
                        for values in self.extras.values()
                    ),
                )
                if self.days is not None:  # A currency brings all its past when it becomes active.
                    since = n * (n > self.first and (active == self.active[n - 1]).all())
                    own = (self.returns[since : n + 1], self.days[since : n + 1])
                    chain = digest(chain, *(np.nan_to_num(v[..., active]).tobytes() for v in own))
            fingerprints.append(chain)
        return fingerprints

    def _rows(self, weeks: slice) -> History:
        arrays = ["weeks", "returns", "exogs", "active", "covariance"]
        arrays += [] if self.days is None else ["days"]
        extras = {name: values[weeks] for name, values in self.extras.items()}
        return replace(self, **{name: getattr(self, name)[weeks] for name in arrays}, extras=extras)

    def until(self, n: int) -> History:
        """The weeks up to `n`. Unlike `cut`, it keeps all the currencies and factors."""
        return self._rows(slice(n + 1))

    def last(self, count: int) -> History:
        """Only the latest weeks."""
        return self._rows(slice(-count, None))

    def net_of(self, means: Floats) -> History:
        """With each return less the mean, of (weeks, currencies), known in the week before it."""
        return replace(self, returns=np.vstack([self.returns[:1], self.returns[1:] - means[:-1]]))

    def cut(self, n: int) -> History:
        """What was known at week `n`: no later week, currency or factor leaves a trace."""
        return self.until(n).only(self.joined[n], self.entered[n])

    def only(self, currencies: Mask, factors: Mask) -> History:
        """Some of the currencies and of the factors."""
        if currencies.all() and factors.all():
            return self
        a, b = np.flatnonzero(currencies), np.flatnonzero(factors)
        return replace(
            self,
            days=None if self.days is None else self.days.take(a, axis=2),
            currencies=tuple(self.currencies[i] for i in a),
            factors=tuple(self.factors[i] for i in b),
            returns=self.returns.take(a, axis=1),
            exogs=self.exogs.take(a, axis=1).take(b, axis=2),
            active=self.active.take(a, axis=1),
            covariance=_among(self.covariance, a),
            extras={name: _among(values, a) for name, values in self.extras.items()},
        )

    def with_factors(self, names: Collection[str]) -> History:
        """The history with only the named factors."""
        return self.only(np.ones(len(self.currencies), bool), np.isin(self.factors, [*names]))

    def forecast_weeks(self, train_weeks: int) -> list[int]:
        """The weeks with enough training behind them, and a currency to forecast."""
        usable = np.flatnonzero(self.active.any(axis=1))
        return [int(n) for n in usable if n >= self.first + train_weeks]

    @cached_property
    def _unusable(self) -> Mask:
        """(weeks, currencies): whose covariance is missing, or cannot be inverted."""
        shape = restricted(self.covariance, self.active)
        variance = np.diagonal(shape, axis1=1, axis2=2)
        unusable = ~(variance > 0) | np.isnan(shape).any(axis=2)
        if not unusable.any():
            correlation = shape / np.sqrt(variance[:, :, None] * variance[:, None, :])
            with contextlib.suppress(np.linalg.LinAlgError):  # Far quicker than eigenvalues.
                np.linalg.cholesky(correlation - 1e-10 * np.eye(shape.shape[1]))
                return unusable
            singular = np.linalg.eigvalsh(correlation)[:, 0] < 1e-10
            unusable[singular] = np.abs(np.linalg.eigh(correlation[singular])[1][:, :, 0]) > 0.1
        return unusable

    def require_positive_definite(self, remedy: str, until: int | None = None) -> None:
        """Refuse a covariance that cannot be inverted in any week, or in any up to `until`."""
        unusable = self._unusable[: None if until is None else until + 1]
        if unusable.any():
            n = int(unusable.any(axis=1).argmax())
            names = ", ".join(np.array(self.currencies)[unusable[n]])
            raise DataError(
                f"The covariance of {names} on {self.weeks[n]:%Y-%m-%d} is missing or not "
                f"positive definite. {remedy}"
            )


def _among(values: Floats, currencies: Floats) -> Floats:
    """Only those currencies, along every axis but the weeks'."""
    for axis in range(1, values.ndim):
        values = values.take(currencies, axis)
    return values


def restricted(covariance: Floats, keep: Mask) -> Floats:
    """Each week's matrix with the other currencies made independent, of unit variance."""
    return np.where(keep[:, :, None] & keep[:, None, :], covariance, np.eye(keep.shape[1]))
