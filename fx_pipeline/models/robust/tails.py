"""The four numbers that set the size and the tails of `robust`'s noise, learnt from past weeks."""

from dataclasses import dataclass

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.features import daily
from fx_pipeline.features.calendar import week_number
from fx_pipeline.features.history import History, restricted
from fx_pipeline.models import priors
from fx_pipeline.models.bayesian import Draws, posterior_mode
from fx_pipeline.models.mixture import spherical_log_density
from fx_pipeline.models.noise import BREAK_SD, DOLLAR_ODDS, DOLLAR_SIZE, Noise
from fx_pipeline.models.robust.posterior import MIN_DOF
from fx_pipeline.settings.models import Robust

BREAK_ODDS = 0.0005
"""The odds that a currency breaks in a week: once in 40 years. That is too rare to learn."""
LONG_RUN = 1.25
"""The long run's shape is this multiple of the slowest average, in which shocks are bent."""
_NAMES = ("noise_scale", "tail", "jump_odds", "jump_size")


def known_means(history: History) -> Floats:
    """(weeks, currencies): the coming week's carry and own drift."""
    return history.extras["carry"] + history.extras["drift"]


@dataclass(frozen=True)
class Tails:
    """Multiplies the shape's root; the degrees of freedom; a usual jump's odds and variance."""

    noise_scale: float
    dof: float
    jump_odds: float
    jump_size: float

    def noise(self, history: History) -> Noise:
        """The noise of the weeks after the history's last, for its active currencies."""
        on = history.active[-1]
        known = {name: values[-1][on] for name, values in history.extras.items()}
        shape = self.noise_scale**2 * history.covariance[-1][on][:, on]
        return Noise(
            shape=shape,
            long_run=LONG_RUN * self.noise_scale**2 * known["long_run"][:, on],
            days=known["days"][0] / daily.DAYS,
            dof=self.dof,
            jump_odds=self.jump_odds * known["jump_odds"],
            jump_variance=self.jump_size * known["jump_size"] / np.diag(np.linalg.inv(shape)),
            jump_skew=known["jump_skew"],
            break_odds=BREAK_ODDS,
        )


class TailMarginal:
    """The posterior of the logs of the four numbers, given the training weeks' returns.

    The betas explain too little to matter here, and are taken as zero. The small shift that
    centres skewed jumps is taken at the priors' medians.
    """

    def __init__(self, history: History, settings: Robust) -> None:
        self._priors = [getattr(settings, name) for name in _NAMES]
        self.start = np.log([priors.quantile(prior, 0.5) for prior in self._priors])
        weeks = slice(history.start(len(history) - 1), -1)
        seen = history.observed[weeks.start :]
        known = {
            name: np.where(seen, v[weeks], 0) for name, v in history.extras.items() if v.ndim == 2
        }
        length = np.maximum(known["days"].max(axis=1), 1)[:, None, None] / daily.DAYS
        shape = restricted(length * history.covariance[weeks], seen)
        precision = np.linalg.inv(shape)
        self._own = np.diagonal(precision, axis1=1, axis2=2)
        self._odds, self._size, self._skew = (known[f"jump_{k}"] for k in ("odds", "size", "skew"))
        scale, _, odds, size = np.exp(self.start)
        shift = odds * self._odds * self._skew * scale * np.sqrt(size * self._size / self._own)
        returns = history.returns[weeks.start + 1 :] - known_means(history)[weeks]
        returns = np.where(seen, returns, 0) + shift / (1 + odds * self._odds.sum(axis=1))[:, None]
        pulls = np.einsum("nab,nb->na", precision, returns)
        self._distance, self._alone = (pulls * returns).sum(axis=1), pulls / np.sqrt(self._own)
        basket = np.einsum("na,nab,nb->n", seen, shape, seen)
        self._dollar = (returns.sum(axis=1) / np.sqrt(np.where(basket, basket, 1)))[:, None]
        self._seen, self._count = seen, seen.sum(axis=1)

    def constrain(self, points: Floats) -> Draws:
        """The numbers at each of (points, 4)."""
        scale, tail, odds, size = np.exp(points).T
        return {"noise_scale": scale, "dof": MIN_DOF + tail, "jump_odds": odds, "jump_size": size}

    def _log_likelihood(self, scale: float, dof: float, odds: float, size: float) -> float:
        distance = self._distance[:, None] / scale**2
        power = -(dof + self._count[:, None]) / 2

        def against_ordinary(
            surprise: Floats, widening: Floats | float, mean: Floats | float
        ) -> Floats:
            """The log density where that surprise is wider, less that of an ordinary week."""
            change = (surprise / scale - mean) ** 2 / (1 + widening) - (surprise / scale) ** 2
            return power * np.log1p(change / (dof + distance)) - np.log1p(widening) / 2

        jump = size * self._size
        ratios = np.hstack(
            [
                against_ordinary(self._alone, jump, self._skew * np.sqrt(jump)),
                against_ordinary(self._alone, (BREAK_SD / scale) ** 2 * self._own, 0),
                against_ordinary(self._dollar, DOLLAR_SIZE, 0),
            ]
        )
        dollar = DOLLAR_ODDS * (self._count[:, None] > 0)
        chances = np.hstack([odds * self._odds, BREAK_ODDS * self._seen, dollar])
        top = ratios.max(axis=1).clip(0)
        mixed = np.exp(-top) + (chances * np.exp(ratios - top[:, None])).sum(axis=1)
        ordinary = spherical_log_density(distance[:, 0], self._count, np.array(dof))
        each = (
            ordinary - self._count * np.log(scale) + top + np.log(mixed / (1 + chances.sum(axis=1)))
        )
        return float(each.sum())

    def log_density(self, points: Floats) -> Floats:
        """(points,): the log posterior density, less a constant."""
        values = zip(*self.constrain(points).values(), strict=True)
        total = np.array([self._log_likelihood(*each) for each in values])
        for prior, own in zip(self._priors, np.exp(points).T, strict=True):
            total += priors.log_scale_density(prior, own)
        return total


def learnt_at(history: History) -> int:
    """The week whose tails are in use. They are learnt each quarter at first, then each year."""
    n = len(history) - 1
    spacing = 13 if n - history.first < 156 else 52
    return max(n - int(week_number(history.weeks[-1:])[0]) % spacing, history.first)


def learn(history: History, settings: Robust) -> Tails:
    """The posterior mode, at the history's last week."""
    mode = posterior_mode(TailMarginal(history, settings))
    return Tails(**{name: float(values[0]) for name, values in mode.items()})
