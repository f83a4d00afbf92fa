"""What the Bayesian models share: they are sampled in Stan, or taken at their mode."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import FitError
from fx_pipeline.features.history import History
from fx_pipeline.models.interface import Model, Posterior
from fx_pipeline.sampling import chains
from fx_pipeline.sampling.programs import Source

Draws = Mapping[str, Floats]
_STEP = 1e-6
_REACH = 12
_MAX_SEARCHES = 6
_PROBE_STEP, _MAX_PROBE_GAIN = 0.01, 0.02
"""At a mode, no such step along an axis raises the log density by more than this gain."""


class Marginal(Protocol):
    """The posterior with the betas integrated out, on an unconstrained scale."""

    start: Floats

    def constrain(self, points: Floats) -> Draws:
        """The parameters at each of (points, dimensions)."""

    def log_density(self, points: Floats) -> Floats:
        """(points,), with the Jacobian, which keeps the mode away from zero."""


def _is_mode(marginal: Marginal, point: Floats) -> bool:
    steps = _PROBE_STEP * np.eye(len(point))
    densities = marginal.log_density(np.vstack([point, point + steps, point - steps]))
    return bool(np.isfinite(densities).all() and densities.max() - densities[0] <= _MAX_PROBE_GAIN)


def posterior_mode(marginal: Marginal) -> Draws:
    """Return the mode as a single draw, or raise a FitError.

    A search that ends on its bounds or short of a mode is restarted from there, with new bounds.
    """
    from scipy.optimize import minimize

    steps = _STEP * np.eye(len(marginal.start) + 1, len(marginal.start), k=-1)

    def loss(point: Floats) -> tuple[float, Floats]:
        values = -marginal.log_density(point + steps)
        return values[0], (values[1:] - values[0]) / _STEP

    point = marginal.start
    for search_index in range(_MAX_SEARCHES):
        bounds = np.column_stack([point - _REACH, point + _REACH / 4])
        result = minimize(
            loss, point, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-8}
        )
        if not np.isfinite(result.fun):
            break
        point = result.x
        # The line search may fail at the mode itself, where finite differences are imprecise.
        has_stopped = result.success or search_index > 0
        is_interior = not np.isclose(point[:, None], bounds).any()
        if has_stopped and is_interior and _is_mode(marginal, point):
            return marginal.constrain(point[None])
    raise FitError(
        f"The search for the posterior mode did not converge ({result.message}). Check the "
        "model's priors, and the data for outliers."
    )


class BayesianModel(Model):
    """A model with a Stan program."""

    program: str | Source

    @property
    def samples(self) -> bool:
        """Whether a fit runs Stan. A model without a `marginal` has no other way."""
        has_mode = type(self).marginal is not BayesianModel.marginal
        return self.settings.fitting.method == "sample" or not has_mode

    def identity(self) -> str:
        """Its own settings or its code, and how it is fitted."""
        own = super().identity()
        if isinstance(self.program, str):
            own += getattr(self.settings, self.program).model_dump_json(exclude={"covariance_file"})
        return f"{own} {self.settings.fitting.model_dump_json()}"

    @abstractmethod
    def target(self, history: History) -> chains.Target:
        """What Stan needs to sample the posterior."""

    def marginal(self, history: History) -> Marginal:
        """What the optimiser needs to find the mode, for a model that offers one."""
        raise NotImplementedError

    def fit(self, history: History, seed: Sequence[int], cores: int) -> Posterior:
        """Fit at the history's last week."""
        if not self.samples:
            return Posterior("mode", history.factors, posterior_mode(self.marginal(history)))
        return self.sample(self.target(history), history, seed, cores)

    def sample(
        self, target: chains.Target, history: History, seed: Sequence[int], cores: int
    ) -> Posterior:
        """Run the chains."""
        target, seconds = replace(target, program=self.program), self.get_timeout(history)
        draws, diagnostics = chains.sample(target, self.settings.fitting, seed, cores, seconds)
        return Posterior("sampled", history.factors, draws, diagnostics)


def thinned(posterior: Posterior, count: int) -> Posterior:
    """At most `count` draws, evenly spaced."""
    step = -(-len(posterior) // count)
    return replace(posterior, draws={name: v[::step] for name, v in posterior.draws.items()})


def softplus_inverse(values: Floats) -> Floats:
    """Undoes Stan's log1p_exp."""
    return values + np.log(-np.expm1(-values))
