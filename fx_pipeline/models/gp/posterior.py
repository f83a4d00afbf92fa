"""`gp`'s posterior, as Stan samples it and as the optimiser sees it."""

from typing import Any

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.models import priors
from fx_pipeline.models.bayesian import Draws, softplus_inverse
from fx_pipeline.models.gp import banded
from fx_pipeline.sampling.chains import Target
from fx_pipeline.settings.models import Gp

TAPS_PER_LENGTH_SCALE = 4
"""A filter of this many weeks for each week of length scale matches the kernel to 0.003."""


def filter_width(length_scale: float) -> int:
    """The even width of a filter that is long enough for this length scale."""
    return max(16, 2 * int(np.ceil(TAPS_PER_LENGTH_SCALE * length_scale / 2)))


def _rough_variance(estimates: banded.Estimates) -> tuple[Floats, Floats]:
    """Each beta's variance (B,) if weeks were independent, and each week's precision (weeks, B)."""
    variance = np.full(estimates.beta.shape[1], 0.05)
    for _ in range(30):
        inverse = np.linalg.inv(estimates.noise + np.diag(variance))
        precision = np.diagonal(inverse, axis1=1, axis2=2)
        pull = np.einsum("nab,nb->na", inverse, estimates.beta)
        # A fixed-point step toward the mode, under a prior that keeps it above 0 and finite.
        variance = (variance * (pull**2).sum(axis=0) + 2) / (precision.sum(axis=0) + 4)
    return variance, precision


def target(estimates: banded.Estimates, settings: Gp, width: int) -> Target:
    """Stan's data, with the rough fit that shapes its coordinates and its first metric."""
    weeks, size = estimates.beta.shape
    variance, precision = _rough_variance(estimates)
    half = np.sqrt(variance / 2)[None]
    typical = np.full((1, size), priors.quantile(settings.length_scale, 0.5))
    rough = {"alpha": half, "sigma": half, "length_scale": typical, "correlation": np.eye(size)}
    root = next(banded.kernels(rough)).factor(estimates.noise_band)
    noise = np.maximum(1 / precision.mean(axis=0) - variance, 1e-9)

    root_scale = softplus_inverse(np.sqrt(variance) / 0.05) / 4
    root_variance = np.minimum(12.5 / (variance * (precision**2).sum(axis=0)), 1)
    latents = (width, (-(-weeks // width) + 1) * size)

    def start(rng: np.random.Generator) -> dict[str, Any]:
        return {
            "root_scale": rng.normal(root_scale, np.sqrt(root_variance)),
            "angle": rng.uniform(0.2, 1.37, size),
            "length_scale": priors.quantile(settings.length_scale, rng.uniform(0.05, 0.95, size)),
            "L_omega": correlation_root(rng.uniform(-0.3, 0.3, (1, pairs)), size)[0],
            "z": rng.standard_normal(latents),
        }

    pairs = size * (size - 1) // 2
    # The guessed variances were checked under the study's priors, where a week says little of its
    # betas but something of each. Anywhere else they are adapted.
    is_usual = bool(
        priors.stan_priors(settings) == priors.stan_priors(Gp())
        and settings.lkj == Gp().lkj
        and (variance * precision).mean() < 0.3
        and np.median(estimates.noise.max(axis=(1, 2))) < 0.1 / banded.RIDGE
    )
    return Target(
        program="gp",
        data={
            "N": weeks,
            "B": size,
            "beta_hat": estimates.beta.T,
            "noise": estimates.noise.transpose(1, 2, 0),
            "width": width,
            "pull": banded.solve(root, estimates.beta).T,
            "typical_noise": noise,
            "typical_total": noise + variance,
            "lkj_shape": settings.lkj,
            **priors.stan_priors(settings),
        },
        keep=("alpha", "sigma", "length_scale", "correlation"),
        start=start,
        # A correlation's variance is understated. Otherwise it would cross to its mirror image in
        # each draw, and its size would mix slowly.
        variances=np.concatenate([root_variance, np.repeat([2.6, 0.3, 0.06], [size, size, pairs])]),
        latents=latents[0] * latents[1],
        adapt_delta=0.65,
        is_well_guessed=is_usual,
    )


def correlation_root(partial: Floats, size: int) -> Floats:
    """Cholesky factors (points, B, B) from partial correlations below the diagonal, by row."""
    cosine = np.tile(np.eye(size), (len(partial), 1, 1))
    cosine[:, *np.tril_indices(size, -1)] = partial
    left = np.cumprod(np.sqrt(1 - cosine**2), axis=2)
    return cosine * np.dstack([np.ones((len(partial), size, 1)), left[:, :, :-1]])


class GpMarginal:
    """Over the logs of alpha, sigma and the length scales, and atanh of partial correlations."""

    _SCALES = ("alpha", "sigma", "length_scale")

    def __init__(self, estimates: banded.Estimates, settings: Gp) -> None:
        self._estimates, self._settings = estimates, settings
        self._size = size = estimates.beta.shape[1]
        half = np.sqrt(_rough_variance(estimates)[0] / 2)
        typical = np.full(size, priors.quantile(settings.length_scale, 0.5))
        self.start = np.r_[np.log([half, half, typical]).ravel(), np.zeros(size * (size - 1) // 2)]

    def constrain(self, points: Floats) -> Draws:
        """The parameters at each of (points, dimensions)."""
        *logs, partial = np.split(points, self._size * np.arange(1, 4), axis=1)
        root = correlation_root(np.tanh(partial), self._size)
        return dict(zip(self._SCALES, np.exp(logs), strict=True), correlation=root @ root.mT)

    def log_density(self, points: Floats) -> Floats:
        """(points,). Under LKJ the partial correlations are independent scaled betas."""
        draws = self.constrain(points)
        shape = self._settings.lkj + (self._size - 2 - np.tril_indices(self._size, -1)[1]) / 2
        total = -2 * np.log(np.cosh(points[:, 3 * self._size :])) @ shape
        for name in self._SCALES:
            total += priors.log_scale_density(getattr(self._settings, name), draws[name])
        return total + [banded.log_likelihood(k, self._estimates) for k in banded.kernels(draws)]
