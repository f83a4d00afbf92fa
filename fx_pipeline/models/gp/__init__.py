"""`gp`: the study's model."""

from collections.abc import Sequence

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import FitError, SettingsError
from fx_pipeline.features.history import History
from fx_pipeline.models import covariances, priors
from fx_pipeline.models.bayesian import BayesianModel, thinned
from fx_pipeline.models.evidence import weigh
from fx_pipeline.models.gp import banded
from fx_pipeline.models.gp.posterior import GpMarginal, filter_width, target
from fx_pipeline.models.gp.tracker import GpTracker, with_constant_covariance
from fx_pipeline.models.interface import Posterior
from fx_pipeline.sampling.chains import Target

MAX_LENGTH_SCALE = 64
_COVERED = 0.999
"""The share of the length scales' prior, and then of their posterior, that the filter must fit."""


class GaussianProcessModel(BayesianModel):
    """Normal noise, and betas that are a squared-exponential process plus a weekly shock."""

    program = "gp"
    version, max_error = 2, 0.0035
    fit_spacing = ((104, 52), (np.inf, 104))

    @property
    def covariance(self) -> str:
        """The EWMA's table, unless the settings choose another covariance."""
        return covariances.EWMA if self.settings.gp.covariance == "ewma" else covariances.GP

    def _estimates(self, history: History) -> banded.Estimates:
        if self.settings.gp.covariance == "constant":
            history = with_constant_covariance(history, history.covariance[-1])
        return banded.Estimates.of(weigh(history, history.start(len(history) - 1)))

    def target(self, history: History) -> Target:
        """What Stan needs, with a filter as long as the prior calls for."""
        longest = float(priors.quantile(self.settings.gp.length_scale, _COVERED))
        if longest > MAX_LENGTH_SCALE:
            raise SettingsError(
                f"gp.length_scale allows {longest:.0f} weeks, and the limit is {MAX_LENGTH_SCALE}. "
                "Narrow that prior, or use robust, whose betas are slow."
            )
        return self._target_for(history, longest)

    def sample(
        self, target: Target, history: History, seed: Sequence[int], cores: int
    ) -> Posterior:
        """Run the chains, and again with a longer filter if the data outgrows it."""
        posterior = super().sample(target, history, seed, cores)
        longest = float(np.quantile(posterior.draws["length_scale"], 0.99, axis=0).max())
        if filter_width(longest) <= target.data["width"]:
            return posterior
        if longest > MAX_LENGTH_SCALE:
            raise FitError(f"A length scale passed {MAX_LENGTH_SCALE} weeks. Use robust.")
        return self.sample(self._target_for(history, 1.5 * longest), history, seed, cores)

    def _target_for(self, history: History, length_scale: float) -> Target:
        return target(self._estimates(history), self.settings.gp, filter_width(length_scale))

    def marginal(self, history: History) -> GpMarginal:
        """What the optimiser needs to find the mode."""
        return GpMarginal(self._estimates(history), self.settings.gp)

    def track(self, posterior: Posterior, history: History) -> GpTracker:
        """Stand at the history's last week, where the posterior was fitted, ready to advance."""
        return GpTracker(posterior.draws, history, self.settings.gp.covariance == "constant")

    def beta_paths(self, posterior: Posterior, history: History) -> tuple[Floats, Floats]:
        """In hindsight, the betas' mean and sd, from 256 paths over up to 32 draws."""
        few, estimates = thinned(posterior, 32), self._estimates(history)
        rng, each = np.random.default_rng(self.settings.seed), 256 // len(few)
        paths = np.vstack(
            [banded.smooth(k, estimates, each, rng) for k in banded.kernels(few.draws)]
        )
        return paths.mean(axis=0), paths.std(axis=0)
