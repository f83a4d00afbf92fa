"""Simple forecasters to beat. Each has normal noise with the EWMA covariance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fx_pipeline.features.history import History
from fx_pipeline.models.interface import Model, Posterior, Tracker
from fx_pipeline.models.state_space import Dynamics, KalmanTracker
from fx_pipeline.settings import Settings

PRIOR_SD = 0.1
"""The prior sd of a beta, as a weekly Sharpe ratio. That is 0.7 a year."""
DRIFT_WEEKS = 260
"""A random-walk beta drifts by its prior sd in five years."""


@dataclass(frozen=True)
class Recipe:
    """Which factors a baseline uses (None for all), and whether their betas drift."""

    factors: tuple[str, ...] | None
    drifts: bool = False


RANDOM_WALK = "random_walk"
BASELINES = {
    RANDOM_WALK: Recipe(factors=()),
    "carry": Recipe(factors=("carry",)),
    "constant_betas": Recipe(factors=None),
    "kalman": Recipe(factors=None, drifts=True),
}


class Baseline(Model):
    """A Bayesian regression with fixed constants, so that filtering is all there is to do."""

    version = 1

    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__(settings, name)
        self._recipe = BASELINES[name]

    def fit(self, history: History, seed: Sequence[int], cores: int) -> Posterior:
        """Nothing is estimated."""
        return Posterior("filter", history.factors)

    def track(self, posterior: Posterior, history: History) -> Tracker:
        """Stand at the history's last week, where the posterior was fitted, ready to advance."""
        wanted = self._recipe.factors
        sd = PRIOR_SD * np.array([[wanted is None or name in wanted for name in history.factors]])
        dynamics = Dynamics(
            lasting_sd=sd,
            moving_sd=np.zeros_like(sd),
            persistence=np.ones_like(sd),
            innovation_sd=sd * self._recipe.drifts / np.sqrt(DRIFT_WEEKS),
            noise_scale=np.ones(1),
        )
        # Betas that never move need only one period.
        return KalmanTracker(dynamics, history, 1 if self._recipe.drifts else 10**6)
