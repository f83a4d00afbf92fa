"""Betas that are a lasting part plus a mean-reverting one, tracked by a Kalman filter.

The moving part steps once a period. The state is (lasting, moving), for all draws at once.
With Student-t noise, a period's weeks are weighted by how surprising each was at its start.
That is exact for normal noise, and close while betas explain little of a week's variance.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.features.calendar import week_number
from fx_pipeline.features.history import History
from fx_pipeline.models.evidence import EXOG_SCALE, Evidence, weigh
from fx_pipeline.models.interface import Tracker
from fx_pipeline.models.mixture import spherical_log_density
from fx_pipeline.models.outlook import Outlook
from fx_pipeline.models.prediction import Prediction

_WEEKS_TO_SET_A_UNIT = 4


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Each draw's prior, as (draws, factors), and its noise, as (draws,)."""

    lasting_sd: Floats
    moving_sd: Floats
    persistence: Floats
    innovation_sd: Floats
    noise_scale: Floats
    dof: Floats | None = None


def _tally(evidence: Evidence) -> Floats:
    """(weeks, 2, factors): whether each week tells anything about each beta, and how much."""
    information = np.diagonal(evidence.precision, axis1=1, axis2=2)
    return np.stack([information > 0, information], axis=1)


def _unit(tally: Floats) -> Floats:
    weeks, total = tally[..., 0, :], tally[..., 1, :]
    known = weeks >= _WEEKS_TO_SET_A_UNIT
    return np.sqrt(np.divide(weeks, total, out=np.zeros_like(total), where=known))


@dataclass(frozen=True, eq=False)
class Standardised:
    """Evidence about betas measured as weekly Sharpe ratios, so that one prior suits all factors.

    Attributes:
        unit: (weeks + 1, factors), the beta that earns a ratio of 1, judged by earlier weeks.
        period: (weeks + 1,), counted from a fixed date.
        tally: (2, factors), what the last unit was judged by; see `_tally`.
    """

    evidence: Evidence
    unit: Floats
    period: Floats
    tally: Floats

    @classmethod
    def of(cls, history: History, start: int, period_weeks: int) -> Standardised:
        """The evidence from the training week `start` to the history's last week."""
        raw = weigh(history, start)
        tallies = np.pad(_tally(raw), ((1, 0), (0, 0), (0, 0))).cumsum(axis=0)
        unit, period = _unit(tallies), week_number(history.weeks[start:]) // period_weeks
        return cls(raw.in_units(unit[:-1]), unit, period, tallies[-1])

    def periods(self, stop: int) -> list[slice]:
        """The weeks before `stop`, by period. The last slice is `stop`'s own, and may be empty."""
        edges = [0, *(np.flatnonzero(np.diff(self.period[: stop + 1])) + 1), stop]
        return [slice(a, b) for a, b in itertools.pairwise(edges)]


@dataclass(frozen=True, eq=False)
class State:
    """Mean (draws, 2 factors) and covariance (draws, 2 factors, 2 factors)."""

    mean: Floats
    covariance: Floats

    @classmethod
    def prior(cls, dynamics: Dynamics) -> State:
        """The state of the betas before any data."""
        sd = np.hstack([dynamics.lasting_sd, dynamics.moving_sd])
        return cls(np.zeros_like(sd), sd[:, :, None] ** 2 * np.eye(sd.shape[1]))

    def stepped(self, dynamics: Dynamics) -> State:
        """The state a period later, before that period's data."""
        keep = _kept(dynamics)
        fresh = np.hstack([np.zeros_like(dynamics.innovation_sd), dynamics.innovation_sd**2])
        covariance = self.covariance * (keep[:, :, None] * keep[:, None, :])
        return State(self.mean * keep, covariance + fresh[:, :, None] * np.eye(keep.shape[1]))

    def updated(
        self, dynamics: Dynamics, evidence: Evidence, *, scored: bool = False
    ) -> tuple[State, Floats]:
        """After one period's weeks and, if `scored`, their log likelihood less a constant."""
        beta, cross = _beta(self.mean), _beta(self.covariance)
        draws, size = beta.shape
        precision = evidence.precision.reshape(-1, size**2)
        score, count = evidence.score, evidence.count
        squares = (beta[:, :, None] * beta[:, None, :]).reshape(draws, -1)
        variance = dynamics.noise_scale[:, None] ** 2
        distance = evidence.distance - 2 * beta @ score.T + squares @ precision.T
        dof = None if dynamics.dof is None else dynamics.dof[:, None]
        if dof is None:
            weight = curvature = np.ones_like(distance) / variance
        else:
            weight = (dof + count) / (dof * variance + distance)
            curvature = weight * (dof + count) / (dof + count + 2)
        pulled = (weight @ precision).reshape(draws, size, size) @ beta[:, :, None]
        slope = (weight @ score)[:, :, None] - pulled
        information = (curvature @ precision).reshape(draws, size, size)

        spread = _beta(cross.mT)
        damping = np.eye(size) + information @ spread
        solved = np.linalg.solve(damping, np.dstack([slope, information]))
        state = State(
            self.mean + (cross @ solved[:, :, :1])[:, :, 0],
            self.covariance - cross @ solved[:, :, 1:] @ cross.mT,
        )
        if not scored:
            return state, np.zeros(draws)
        at_mean = spherical_log_density(distance / variance, count, dof) - count / 2 * np.log(
            variance
        )
        gain = (slope.mT @ spread @ solved[:, :, :1])[:, 0, 0] - np.linalg.slogdet(damping)[1]
        return state, at_mean.sum(axis=1) + gain / 2


def _kept(dynamics: Dynamics) -> Floats:
    return np.hstack([np.ones_like(dynamics.persistence), dynamics.persistence])


def _beta(values: Floats) -> Floats:
    """Lasting plus moving, along the last axis."""
    size = values.shape[-1] // 2
    return values[..., :size] + values[..., size:]


def log_likelihood(dynamics: Dynamics, weeks: Standardised) -> Floats:
    """(draws,), with the betas integrated out, less a constant."""
    state, total = State.prior(dynamics), np.zeros(len(dynamics.noise_scale))
    for period in weeks.periods(len(weeks.unit) - 1):
        state, score = state.updated(dynamics, weeks.evidence[period], scored=True)
        state, total = state.stepped(dynamics), total + score
    return total


def smooth(dynamics: Dynamics, weeks: Standardised) -> tuple[Floats, Floats]:
    """In hindsight, the betas' mean and sd over all draws, each (weeks, factors)."""
    periods, filtered, state = weeks.periods(len(weeks.unit) - 1), [], State.prior(dynamics)
    for period in periods:
        filtered.append(state.updated(dynamics, weeks.evidence[period])[0])
        state = filtered[-1].stepped(dynamics)
    mean, sd = np.zeros_like(weeks.unit[:-1]), np.zeros_like(weeks.unit[:-1])
    for period, now in zip(periods[::-1], filtered[::-1], strict=True):  # Rauch-Tung-Striebel
        ahead = now.stepped(dynamics)
        inverse = np.linalg.pinv(ahead.covariance, hermitian=True)
        gain = now.covariance * _kept(dynamics)[:, None, :] @ inverse
        state = State(
            now.mean + (gain @ (state.mean - ahead.mean)[:, :, None])[:, :, 0],
            now.covariance + gain @ (state.covariance - ahead.covariance) @ gain.mT,
        )
        beta, within = _beta(state.mean), np.einsum("sbb->b", _beta(_beta(state.covariance).mT))
        mean[period], sd[period] = beta.mean(axis=0), np.sqrt(within / len(beta) + beta.var(axis=0))
    return mean * weeks.unit[:-1], sd * weeks.unit[:-1]


class KalmanTracker(Tracker):
    """Holds the state at the start of the current period, and the evidence of its weeks so far."""

    def __init__(self, dynamics: Dynamics, history: History, period_weeks: int) -> None:
        super().__init__(history)
        self._dynamics, self._period_weeks = dynamics, period_weeks
        weeks = Standardised.of(history, history.start(self.week), period_weeks)
        *past, current = weeks.periods(len(weeks.unit) - 1)
        self._state, self._tally = State.prior(dynamics), weeks.tally
        for period in past:
            self._state = self._state.updated(dynamics, weeks.evidence[period])[0].stepped(dynamics)
        self._pending, self._number = weeks.evidence[current], week_number(history.weeks[-1:])[0]
        self._now, self._so_far = self._state.updated(dynamics, self._pending, scored=True)

    def _learn(self, latest: History) -> Floats:
        evidence = weigh(latest, 0)
        self._pending = self._pending.followed_by(evidence.in_units(_unit(self._tally)[None]))
        self._tally, self._number = self._tally + _tally(evidence)[0], self._number + 1
        before = self._so_far
        self._now, self._so_far = self._state.updated(self._dynamics, self._pending, scored=True)
        gain, is_new_period = self._so_far - before, self._number % self._period_weeks == 0
        if is_new_period:
            self._now = self._now.stepped(self._dynamics)
        # Under normal noise no week is weighted, so none need wait for its period to end.
        if is_new_period or self._dynamics.dof is None:
            self._state, self._pending, self._so_far = self._now, self._pending[:0], 0 * gain
        return gain

    def belief(self, horizon: int) -> tuple[Floats, Floats, Floats]:
        """Each coming week's period, from 0, and the betas' mean and covariance by period."""
        period = (self._number + np.arange(horizon)) // self._period_weeks
        period, dynamics, state = period - period[0], self._dynamics, self._now
        count, unit = period[-1] + 1, _unit(self._tally)
        mean = np.empty((len(state.mean), count, len(unit)))
        covariance = np.empty((*mean.shape, *mean.shape[1:]))
        for p in range(count):
            state = state.stepped(dynamics) if p else state
            mean[:, p], cross = _beta(state.mean), _beta(state.covariance).mT
            for later in range(p, count):
                block = _beta(cross * _kept(dynamics)[:, None, :] ** (later - p))
                covariance[:, p, :, later, :], covariance[:, later, :, p, :] = block, block.mT
        return period, mean * unit, covariance * (unit[:, None, None] * unit)

    def predict(self, exogs: Floats) -> Prediction | Outlook:
        """The coming weeks under normal noise, given exogs of (weeks, currencies, factors)."""
        period, mean, covariance = self.belief(len(exogs))
        noise = self._active_block(self.history.covariance[self.week])
        by_week = covariance[:, period][:, :, :, period]
        return Prediction(EXOG_SCALE * exogs, mean[:, period], by_week, noise)
