"""`robust`'s posterior, as Stan samples it and as the optimiser sees it."""

from typing import Any

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.models import priors, state_space
from fx_pipeline.models.bayesian import Draws, softplus_inverse
from fx_pipeline.sampling.chains import Target
from fx_pipeline.settings.models import Robust

QUARTER = 13
MIN_DOF = 3
_PRIORS = ("alpha", "sigma", "length_scale", "tail", "noise_scale")


def dynamics(draws: Draws) -> state_space.Dynamics:
    """An exponential kernel on a regular grid is a first-order autoregression."""
    persistence = np.exp(-QUARTER / draws["length_scale"])
    return state_space.Dynamics(
        lasting_sd=draws["sigma"],
        moving_sd=draws["alpha"],
        persistence=persistence,
        innovation_sd=draws["alpha"] * np.sqrt(1 - persistence**2),
        noise_scale=draws["noise_scale"],
        dof=draws["dof"],
    )


def target(weeks: state_space.Standardised, settings: Robust) -> Target:
    """Stan's data: each week's evidence, and its quarter."""
    evidence, (count, size) = weeks.evidence, weeks.evidence.score.shape
    quarter = weeks.period - weeks.period[0] + 1
    weeks_with = np.bincount(evidence.count, minlength=2)[1:]

    def start(rng: np.random.Generator) -> dict[str, Any]:
        def typical(name: str, shape: int | None = size) -> Floats:
            return priors.quantile(getattr(settings, name), rng.uniform(0.15, 0.85, shape))

        return {
            "root_alpha": softplus_inverse(typical("alpha") / 0.02),
            "root_sigma": softplus_inverse(typical("sigma") / 0.04),
            "length_scale": typical("length_scale"),
            "dof": MIN_DOF + typical("tail", None),
            "noise_scale": typical("noise_scale", None),
            "z_lasting": rng.standard_normal(size) / 2,
            "z": rng.standard_normal((size, quarter[-1])),
        }

    return Target(
        program="robust",
        data={
            "N": count,
            "Q": quarter[-1],
            "W": QUARTER,
            "A": len(weeks_with),
            "B": size,
            "quarter": quarter[:-1],
            "distance_at_zero": evidence.distance,
            "score": evidence.score,
            "precision": evidence.precision,
            "returns": evidence.count,
            "weeks_with": weeks_with,
            **priors.stan_priors(settings),
        },
        keep=("alpha", "sigma", "length_scale", "dof", "noise_scale"),
        start=start,
        variances=np.r_[np.repeat([2, 2, 0.3], size), 10 / count, 0.15 / count, np.full(size, 0.5)],
        latents=int(quarter[-1]) * size,
        adapt_delta=0.85,
    )


class RobustMarginal:
    """Over the logs of the parameters, in the order of their priors."""

    def __init__(self, weeks: state_space.Standardised, settings: Robust) -> None:
        self._weeks, self._priors, size = (
            weeks,
            {name: getattr(settings, name) for name in _PRIORS},
            weeks.unit.shape[1],
        )
        self._sizes = [size, size, size, 1, 1]
        medians = [priors.quantile(prior, 0.5) for prior in self._priors.values()]
        self.start = np.log(np.repeat(medians, self._sizes))

    def _values(self, points: Floats) -> dict[str, Floats]:
        blocks = np.split(np.exp(points), np.cumsum(self._sizes)[:-1], axis=1)
        return dict(zip(self._priors, blocks, strict=True))

    def constrain(self, points: Floats) -> Draws:
        """The parameters at each of (points, dimensions)."""
        values = self._values(points)
        dof, scale = MIN_DOF + values.pop("tail")[:, 0], values.pop("noise_scale")[:, 0]
        return {**values, "dof": dof, "noise_scale": scale}

    def log_density(self, points: Floats) -> Floats:
        """(points,): the log posterior density, less a constant."""
        total = state_space.log_likelihood(dynamics(self.constrain(points)), self._weeks)
        for name, values in self._values(points).items():
            total += priors.log_scale_density(self._priors[name], values)
        return total
