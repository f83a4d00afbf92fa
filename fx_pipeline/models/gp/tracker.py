"""Forecasts from `gp`, worked out exactly for each draw."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.features.history import History
from fx_pipeline.models.bayesian import Draws
from fx_pipeline.models.evidence import EXOG_SCALE, weigh
from fx_pipeline.models.gp import banded
from fx_pipeline.models.interface import Tracker
from fx_pipeline.models.prediction import Prediction

CONTEXT_WEEKS = 26
"""A forecast is conditioned on at least this many weeks, and on twice the kernel's reach."""
FILTER_BYTES = 400_000_000
"""The memory that the filters may take. Draws beyond it are factorised afresh each week."""


def with_constant_covariance(history: History, covariance: Floats) -> History:
    """The history, with that one matrix for every week."""
    return replace(history, covariance=np.broadcast_to(covariance, history.covariance.shape))


def _context(kernel: banded.Kernel) -> int:
    return max(CONTEXT_WEEKS, 2 * kernel.lags)


class _Filter:
    """The banded Cholesky factorisation, a week at a time, for draws whose kernels reach as far.

    It keeps the factor's columns for the last `lags` weeks, in the rows of the next `lags`. Both
    are rings, in which a week's place is its number modulo `lags`.
    """

    def __init__(self, kernels: Sequence[banded.Kernel], past: banded.Estimates) -> None:
        lower = banded.lower_triangle(np.array([kernel.within for kernel in kernels]))
        self._within = lower + np.tril(lower, -1).mT
        self._across = np.array([kernel.across.T for kernel in kernels])
        draws, lags, size = self._across.shape
        self._columns = np.zeros((draws, lags, size, lags * size))
        self._means, self._now = np.zeros((draws, lags, size)), 0
        self._explained = np.zeros((draws, lags, size, size))
        since = -_context(kernels[0])
        for beta, noise in zip(past.beta[since:], past.noise[since:], strict=True):
            self.learn(beta, noise)

    @property
    def belief(self) -> tuple[Floats, Floats]:
        """The mean (draws, B) and covariance (draws, B, B) of the coming week's betas."""
        return self._means[:, self._now], self._within - self._explained[:, self._now]

    def learn(self, beta: Floats, noise: Floats) -> None:
        """Take in the coming week's estimate of its betas, and move on a week."""
        (mean, covariance), now = self.belief, self._now
        (draws, lags, size), own = self._across.shape, np.arange(len(beta))
        whitener = np.linalg.inv(np.linalg.cholesky(covariance + noise))
        cross = -self._explained  # Of later weeks' betas with this week's, given the past.
        cross[:, now] = 0
        cross[:, :, own, own] += np.roll(self._across, now + 1, axis=1)
        column = cross.reshape(draws, -1, size) @ whitener.mT
        pull = column @ (whitener @ (beta - mean)[:, :, None])
        self._means[:, now] = self._columns[:, now] = 0
        self._means += pull.reshape(self._means.shape)
        self._columns[..., now * size : (now + 1) * size] = column.reshape(cross.shape)
        self._now = (now + 1) % lags
        rows = self._columns.reshape(draws, lags * size, -1)
        self._explained = (rows @ self._columns[:, self._now].mT).reshape(cross.shape)


def _conditional(
    kernel: banded.Kernel, weeks: banded.Estimates, horizon: int
) -> tuple[Floats, Floats]:
    """The mean and covariance of the betas of the last `horizon` weeks, which are placeholders."""
    size, since = horizon * weeks.beta.shape[1], -horizon - _context(kernel)
    root = kernel.factor(weeks.noise_band[since:])
    block = banded.lower_triangle(root[-size:, :size])
    return -block @ banded.whiten(root, weeks.beta[since:])[-size:], block @ block.T - np.eye(size)


class GpTracker(Tracker):
    """Conditions each draw's betas on the recent weeks' estimates of them."""

    def __init__(self, draws: Draws, history: History, constant: bool = False) -> None:
        self._held = history.covariance[-1] if constant else None
        super().__init__(self._as_fitted(history))
        self._kernels = list(banded.kernels(draws))
        self._reach = max(map(_context, self._kernels))
        origin = max(history.start(self.week), self.week - self._reach)
        self._estimates = banded.Estimates.of(weigh(self.history, origin))
        self._filters: list[tuple[list[int], _Filter]] = []
        self._unfiltered = np.arange(len(self._kernels))

    def _start_filters(self) -> list[tuple[list[int], _Filter]]:
        """A filter for each reach. They pay only from the second week, so they wait until then."""
        lags = np.array([kernel.lags for kernel in self._kernels])
        order = lags.argsort(kind="stable")
        fits = np.cumsum(8 * (lags[order] * len(self.history.factors)) ** 2) <= FILTER_BYTES
        groups = [[*own] for _, own in itertools.groupby(order[fits].tolist(), lags.__getitem__)]
        self._unfiltered = order[~fits]
        return [(own, _Filter([self._kernels[s] for s in own], self._estimates)) for own in groups]

    def _as_fitted(self, history: History) -> History:
        return history if self._held is None else with_constant_covariance(history, self._held)

    def advance(self, history: History) -> Floats:
        """Move on a week. A constant covariance stays the one that was estimated at the fit."""
        return super().advance(self._as_fitted(history))

    def _learn(self, latest: History) -> Floats:
        seen, draws = latest.observed[0], np.ones(len(self._kernels))
        forecast = self.next_week().week(0, draws).only(seen[latest.active[0]])
        self._filters = self._filters or self._start_filters()
        new = banded.Estimates.of(weigh(latest, 0))
        self._estimates = self._estimates.followed_by(new, keep=self._reach)
        for _, each in self._filters:
            each.learn(new.beta[0], new.noise[0])
        return forecast.log_densities(latest.returns[1, seen])

    def predict(self, exogs: Floats) -> Prediction:
        """The coming weeks, given scaled exogs of (weeks, active currencies, factors)."""
        (horizon, _, size), draws = exogs.shape, len(self._kernels)
        mean, covariance = (
            np.empty((draws, horizon * size)),
            np.empty((draws, *[horizon * size] * 2)),
        )
        for group, each in self._filters if horizon == 1 else ():
            mean[group], covariance[group] = each.belief
        weeks = self._estimates.followed_by(
            banded.Estimates.blank(horizon, size), self._reach + horizon
        )
        for s in self._unfiltered if horizon == 1 else range(draws):
            mean[s], covariance[s] = _conditional(self._kernels[s], weeks, horizon)
        return Prediction(
            design=EXOG_SCALE * exogs,
            beta_mean=mean.reshape(-1, horizon, size),
            beta_covariance=covariance.reshape(-1, horizon, size, horizon, size),
            noise=self._active_block(self.history.covariance[-1]),
        )
