"""`robust`: a risk forecast from daily prices, tails of each currency's own, and slow betas."""

import functools
from dataclasses import replace

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.features.history import History
from fx_pipeline.models import covariances, state_space
from fx_pipeline.models.bayesian import BayesianModel, Draws, thinned
from fx_pipeline.models.evidence import EXOG_SCALE
from fx_pipeline.models.interface import Posterior, Tracker
from fx_pipeline.models.outlook import Outlook
from fx_pipeline.models.robust import tails
from fx_pipeline.models.robust.posterior import QUARTER, RobustMarginal, dynamics, target
from fx_pipeline.sampling.chains import Target
from fx_pipeline.settings import MAX_HORIZON
from fx_pipeline.settings.models import Robust

OWN_VARIANCE = 0.05
"""In the regression, each currency also has this share of the median variance as its own."""
QUIET = 0.25
"""Below this share of the median variance, factors move a currency less, in proportion."""


def _variances(history: History) -> tuple[Floats, Floats]:
    """Each currency's, as (weeks, currencies), and the active ones' median, as (weeks, 1)."""
    variance = np.where(history.active, np.diagonal(history.covariance, axis1=1, axis2=2), np.inf)
    ranked, count = np.sort(variance, axis=1), history.active.sum(axis=1, keepdims=True)
    middle = np.take_along_axis(ranked, np.hstack([(count - 1).clip(0) // 2, count // 2]), axis=1)
    return variance, np.where(count, middle.mean(axis=1, keepdims=True), 1)


def exposure(history: History) -> Floats:
    """(weeks, currencies, 1): multiplies the exogs, so that a managed rate's mean stays small."""
    variance, median = _variances(history)
    return np.minimum(variance / (QUIET * median), 1)[:, :, None]


def regression(history: History) -> History:
    """The history as the betas see it: net of known means, and with no quiet rate or cross.

    Otherwise a managed rate would outweigh all the others, and its drift would become theirs.
    """
    variance, median = _variances(history)
    added = np.maximum(median - variance, 0) + OWN_VARIANCE * median
    return replace(
        history.net_of(tails.known_means(history)),
        exogs=history.exogs * exposure(history),
        covariance=history.covariance + added[:, :, None] * np.eye(added.shape[1]),
    )


def training_weeks(history: History) -> state_space.Standardised:
    """The evidence for a fit at the history's last week."""
    seen = regression(history)
    return state_space.Standardised.of(seen, history.start(len(history) - 1), QUARTER)


class RobustTracker(Tracker):
    """A Kalman filter of the betas for each draw, beside tails that are learnt on fixed dates."""

    weeks_ahead = MAX_HORIZON

    def __init__(self, draws: Draws, history: History, settings: Robust) -> None:
        super().__init__(history)
        self._betas = state_space.KalmanTracker(dynamics(draws), regression(history), QUARTER)
        self._tails = functools.cache(lambda n: tails.learn(self.history.until(n), settings))

    def _learn(self, latest: History) -> Floats:
        return self._betas.advance(regression(latest))

    def predict(self, exogs: Floats) -> Outlook:
        """The coming weeks, given scaled exogs of (weeks, active currencies, factors)."""
        carry, drift = (
            self.history.extras[k][-1, self.history.active[-1]] for k in ("carry", "drift")
        )
        noise = self._tails(tails.learnt_at(self.history)).noise(self.history)
        design = EXOG_SCALE * exogs * exposure(self.history.last(1))[0, self.history.active[-1]]
        return Outlook(design, *self._betas.belief(len(exogs)), carry, drift, noise)


class RobustModel(BayesianModel):
    """Student-t noise with jumps, and betas that are a lasting part plus a quarterly process."""

    program = "robust"
    version = 2
    fit_spacing = ((104, 26), (208, 52), (416, 104), (np.inf, 208))

    @property
    def covariance(self) -> str:
        """The table of its Student-t's shape matrices."""
        return covariances.ROBUST

    def target(self, history: History) -> Target:
        """What Stan needs to sample the posterior."""
        return target(training_weeks(history), self.settings.robust)

    def marginal(self, history: History) -> RobustMarginal:
        """What the optimiser needs to find the mode."""
        return RobustMarginal(training_weeks(history), self.settings.robust)

    def track(self, posterior: Posterior, history: History) -> Tracker:
        """Stand at the history's last week, where the posterior was fitted, ready to advance."""
        return RobustTracker(posterior.draws, history, self.settings.robust)

    def beta_paths(self, posterior: Posterior, history: History) -> tuple[Floats, Floats]:
        """In hindsight, the betas' mean and sd over up to 100 draws."""
        return state_space.smooth(dynamics(thinned(posterior, 100).draws), training_weeks(history))
