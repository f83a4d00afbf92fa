"""The rivals that a risk forecast must beat: a daily EWMA with fat tails, learnt from the past."""

from collections.abc import Sequence

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.features.history import History
from fx_pipeline.models import covariances
from fx_pipeline.models.evidence import EXOG_SCALE, weigh
from fx_pipeline.models.interface import Model, Posterior, Tracker
from fx_pipeline.models.mixture import spherical_log_density
from fx_pipeline.models.noise import Noise
from fx_pipeline.models.outlook import Outlook
from fx_pipeline.settings import MAX_HORIZON

DAILY_EWMA, SPOT_WALK = "daily_ewma", "spot_random_walk"
_SCALES, _DOFS = (
    axis.ravel() for axis in np.meshgrid(np.geomspace(0.25, 4, 57), 2 + np.geomspace(1, 64, 13))
)
"""The multiples of the EWMA and the degrees of freedom from which the likeliest pair is taken."""


class _RivalTracker(Tracker):
    weeks_ahead = MAX_HORIZON

    def __init__(self, history: History, earns_carry: bool) -> None:
        super().__init__(history)
        self._earns_carry, self._log_likelihood = earns_carry, np.zeros(len(_DOFS))
        self._weigh(history, history.start(self.week))

    def _carry(self, history: History) -> Floats:
        return self._earns_carry * history.extras["carry"]

    def _weigh(self, history: History, start: int) -> None:
        evidence = weigh(history.net_of(self._carry(history)), start)
        for distance, count in zip(evidence.distance, evidence.count, strict=True):
            self._log_likelihood += spherical_log_density(distance / _SCALES, count, _DOFS)
            self._log_likelihood -= count / 2 * np.log(_SCALES)

    def _learn(self, latest: History) -> Floats:
        self._weigh(latest, 0)
        return np.zeros(1)

    def predict(self, exogs: Floats) -> Outlook:
        """The coming weeks, each like the next."""
        best, size, active = self._log_likelihood.argmax(), exogs.shape[2], self.history.active[-1]
        shape = _SCALES[best] * self._active_block(self.history.covariance[-1])
        carry = self._carry(self.history.last(1))[0, active]
        return Outlook(
            design=EXOG_SCALE * exogs,
            period=np.zeros(len(exogs)),
            beta_mean=np.zeros((1, 1, size)),
            beta_covariance=np.zeros((1, 1, size, 1, size)),
            carry=carry,
            drift=0 * carry,
            noise=Noise.student(shape, _DOFS[best]),
        )


class Rival(Model):
    """`daily_ewma` has zero means. `spot_random_walk` holds spot still, and earns the carry."""

    version = 1

    @property
    def covariance(self) -> str:
        """The table of the daily EWMA."""
        return covariances.DAILY

    def fit(self, history: History, seed: Sequence[int], cores: int) -> Posterior:
        """Nothing is fitted: the tracker learns the scale and the tails as it goes."""
        return Posterior("filter", history.factors)

    def track(self, posterior: Posterior, history: History) -> Tracker:
        """Stand at the history's last week, ready to advance."""
        return _RivalTracker(history, earns_carry=self.name == SPOT_WALK)
