"""Exact Gaussian algebra for one draw of `gp`, by banded Cholesky factorisation.

Each week's GLS estimate is its beta plus noise. Stacked week by week, the estimates have a
covariance that is banded, since the kernel dies away within a few length scales.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import scipy

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import FitError
from fx_pipeline.models.bayesian import Draws
from fx_pipeline.models.evidence import Evidence

RIDGE = 1e-6
"""Added to each week's precision, which is singular with fewer currencies than factors."""
REACH = 5
"""The kernel is below 4e-6 this many length scales apart."""


def _as_band(blocks: Floats) -> Floats:
    """From (..., B, B) to band form, in which `[b, d]` holds the entry `[b + d, b]`."""
    row, column = np.tril_indices(blocks.shape[-1])
    band = np.zeros_like(blocks)
    band[..., column, row - column] = blocks[..., row, column]
    return band


@cache
def _inside_band(size: int, width: int) -> tuple[Floats, ...]:
    return np.nonzero(np.tri(size) - np.tri(size, k=-width))


def lower_triangle(band: Floats) -> Floats:
    """From band form, (..., size, any width), back to (..., size, size)."""
    size = band.shape[-2]
    row, column = _inside_band(*band.shape[-2:])
    dense = np.zeros((*band.shape[:-1], size))
    dense[..., row, column] = band[..., column, row - column]
    return dense


@dataclass(frozen=True, eq=False)
class Estimates:
    """Each week's estimate of beta, (weeks, B), and its noise's covariance, (weeks, B, B)."""

    beta: Floats
    noise: Floats

    @classmethod
    def of(cls, evidence: Evidence) -> Estimates:
        """Generalised least squares, week by week."""
        # By eigenvectors, so that the ridge's huge variances do not swamp the small ones.
        values, vectors = np.linalg.eigh(evidence.precision)
        noise = (vectors / (np.maximum(values, 0) + RIDGE)[:, None, :]) @ vectors.mT
        return cls(np.einsum("nab,nb->na", noise, evidence.score), noise)

    @classmethod
    def blank(cls, weeks: int, size: int) -> Estimates:
        """Placeholders for weeks whose betas are to be predicted."""
        return cls(np.zeros((weeks, size)), np.tile(np.eye(size), (weeks, 1, 1)))

    def followed_by(self, later: Estimates, keep: int) -> Estimates:
        """The last `keep` of these weeks and the later ones together."""
        beta, noise = np.vstack([self.beta, later.beta]), np.vstack([self.noise, later.noise])
        return Estimates(beta[-keep:], noise[-keep:])

    @cached_property
    def noise_band(self) -> Floats:
        """The noise in band form."""
        return _as_band(self.noise)


@dataclass(frozen=True, eq=False)
class Kernel:
    """One draw's covariance of betas: `within` a week (band form) and `across` (B, lags)."""

    within: Floats
    across: Floats

    @property
    def lags(self) -> int:
        """How many weeks apart betas are still correlated."""
        return self.across.shape[1]

    def factor(self, noise_band: Floats) -> Floats:
        """The Cholesky factor of betas plus noise, as (weeks * B, bandwidth + 1)."""
        weeks, size, _ = noise_band.shape
        lags = min(self.lags, weeks)
        band = np.zeros((weeks, size, lags * size + 1))
        band[:, :, :size] = noise_band + self.within
        band[:, :, size::size] = self.across[:, :lags]
        root, failed = scipy.linalg.lapack.dpbtrf(
            band.reshape(weeks * size, -1).T, lower=1, overwrite_ab=1
        )
        if failed:
            raise FitError("The betas' covariance is singular. Check the priors and the scales.")
        return root.T


def kernels(draws: Draws) -> Iterator[Kernel]:
    """Each draw's kernel."""
    alpha, sigma, length_scale = draws["alpha"], draws["sigma"], draws["length_scale"]
    within = _as_band(sigma[:, :, None] * draws["correlation"] * sigma[:, None, :])
    within[:, :, 0] += alpha**2
    for s, rho in enumerate(length_scale):
        lags = np.arange(1, int(REACH * rho.max()) + 2)
        yield Kernel(within[s], alpha[s, :, None] ** 2 * np.exp(-0.5 * (lags / rho[:, None]) ** 2))


def whiten(root: Floats, values: Floats) -> Floats:
    """Solve the factor against (weeks, B) values."""
    return scipy.linalg.blas.dtbsv(root.shape[1] - 1, root.T, values.ravel(), lower=1)


def solve(root: Floats, values: Floats) -> Floats:
    """Solve the covariance itself against (weeks, B) values."""
    return scipy.linalg.lapack.dpbtrs(root.T, values.ravel(), lower=1)[0].reshape(values.shape)


def log_likelihood(kernel: Kernel, estimates: Estimates) -> float:
    """The marginal log likelihood, less a term that no parameter changes."""
    root = kernel.factor(estimates.noise_band)
    return float(-np.log(root[:, 0]).sum() - 0.5 * np.sum(whiten(root, estimates.beta) ** 2))


def smooth(kernel: Kernel, estimates: Estimates, count: int, rng: np.random.Generator) -> Floats:
    """(count, weeks, B) paths of beta given all the weeks, in mirrored pairs (Matheron's rule)."""

    def noise_in(values: Floats) -> Floats:
        return np.einsum("nab,nb->na", estimates.noise, solve(root, values))

    root, shape = kernel.factor(estimates.noise_band), estimates.beta.shape
    jitter = np.broadcast_to(_as_band(1e-7 * np.diag(kernel.within[:, 0])), estimates.noise.shape)
    prior, noise_root = kernel.factor(jitter), np.linalg.cholesky(estimates.noise)
    errors = np.empty((count // 2, *shape))
    for error in errors:
        beta = scipy.linalg.blas.dtbmv(
            prior.shape[1] - 1, prior.T, rng.standard_normal(len(prior)), lower=1
        )
        noise = np.einsum("nab,nb->na", noise_root, rng.standard_normal(shape))
        error[:] = noise_in(beta.reshape(shape) + noise) - noise
    return estimates.beta - noise_in(estimates.beta) + np.vstack([errors, -errors])
