"""The arithmetic of a joint forecast: a weighted mixture of normals or of Student-ts."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fx_pipeline.arrays import Floats, Mask
from fx_pipeline.features.rebasing import Rebasing

_BATCHES = 64


@dataclass(frozen=True, eq=False)
class Mixture:
    """A forecast as a mixture, whose components are a fit's draws or the kinds of week.

    Attributes:
        weights: (draws,), summing to 1.
        means: (draws, currencies).
        covariances: (draws, currencies, currencies).
        dof: (draws,) degrees of freedom, above 2; None for normals.
        currencies: their names, where the forecast has come from tables.
    """

    weights: Floats
    means: Floats
    covariances: Floats
    dof: Floats | None = None
    currencies: tuple[str, ...] = ()

    def only(self, keep: Mask) -> Mixture:
        """The forecast of some of the currencies, whatever the others do."""
        if keep.all():
            return self
        covariances = self.covariances[:, keep][:, :, keep]
        names = tuple(itertools.compress(self.currencies, keep))
        return replace(self, means=self.means[:, keep], covariances=covariances, currencies=names)

    def among(self, names: Sequence[str]) -> Mask:
        """Which of the names are its currencies."""
        return np.array([name in self.currencies for name in names], bool)

    def against(self, base: str, old_base: str = "USD") -> Mixture:
        """The same forecast in another base, which must be one of its currencies."""
        if base == old_base:
            return self
        change = Rebasing(self.currencies, base, old_base)
        means, covariances = change.returns(self.means), change.covariances(self.covariances)
        return Mixture(self.weights, means, covariances, self.dof, change.currencies)

    def given(self, known: Mask, returns: Floats) -> Mixture:
        """The other currencies, given the returns of the known ones.

        Each component is reweighted by how well it explains them, and regressed on them.
        """
        if not known.any():
            return self
        seen, rest = self.only(known), self.only(~known)
        between = self.covariances[:, known][:, :, ~known]
        slopes, surprise = np.linalg.solve(seen.covariances, between), returns - seen.means
        means = rest.means + np.einsum("ska,sk->sa", slopes, surprise)
        covariances, dof = rest.covariances - between.mT @ slopes, self.dof
        if dof is not None:
            white = np.linalg.solve(seen.roots, surprise[:, :, None])
            wider = (dof + (white**2).sum(axis=(1, 2))) / (dof + known.sum() - 2)
            covariances = covariances * (self._shrink**2 * wider)[:, None, None]
            dof = dof + known.sum()
        logs = seen.log_densities(returns)
        weights = self.weights * np.exp(logs - logs.max())
        return Mixture(weights / weights.sum(), means, covariances, dof, rest.currencies)

    def sums(self, amounts: Floats) -> Mixture:
        """The forecast of sums of the returns. Each row of `amounts` weighs one sum."""
        covariances = sandwiched(amounts, self.covariances)
        return Mixture(self.weights, self.means @ amounts.T, covariances, self.dof)

    def with_zero_means(self) -> Mixture:
        """The same components, each centred on zero."""
        return replace(self, means=np.zeros_like(self.means))

    def with_moments_of(self, other: Mixture) -> Mixture:
        """This shape, shifted and stretched to the other's mean and covariance."""
        stretch = np.linalg.cholesky(other.covariance) @ np.linalg.inv(
            np.linalg.cholesky(self.covariance)
        )
        means = other.mean + (self.means - self.mean) @ stretch.T
        covariances = sandwiched(stretch, self.covariances)
        return Mixture(self.weights, means, covariances, self.dof, other.currencies)

    @cached_property
    def mean(self) -> Floats:
        """(currencies,): the expected returns."""
        return self.weights @ self.means

    @cached_property
    def covariance(self) -> Floats:
        """(currencies, currencies): within the components and between them."""
        apart = self.means - self.mean
        return np.tensordot(self.weights, self.covariances, 1) + (apart.T * self.weights) @ apart

    @property
    def sd(self) -> Floats:
        """(currencies,): the returns' standard deviations."""
        return np.sqrt(np.diag(self.covariance))

    def sd_of(self, amounts: Floats) -> float:
        """The sd of the sum of the returns, each times its amount."""
        return float(np.sqrt(amounts @ self.covariance @ amounts))

    def monte_carlo_errors(self) -> tuple[float, float]:
        """The worst standard errors of a mean and of an sd, both in sds, by batch means."""
        apart = (self.means - self.mean) / self.sd
        variance = np.diagonal(self.covariances, axis1=1, axis2=2) / self.sd**2 + apart**2
        return batch_means_error(self.weights, apart, (variance - 1) / 2)

    def probability_below(self, amounts: Floats, levels: Floats) -> Floats:
        """(sums,): the chance that each sum of returns, a row of amounts, ends below its level."""
        squares = (amounts[:, :, None] * amounts[:, None, :]).reshape(len(amounts), -1)
        variances = self.covariances.reshape(len(self.weights), -1) @ squares.T
        scales = np.sqrt(variances) * self._shrink[:, None]
        return self._below((levels - self.means @ amounts.T) / scales)

    def _below(self, z: Floats) -> Floats:
        special = scipy.special
        return self.weights @ (
            special.ndtr(z) if self.dof is None else special.stdtr(self.dof[:, None], z)
        )

    @cached_property
    def _shrink(self) -> Floats:
        """(draws,): a component's scale over its sd."""
        return np.ones_like(self.weights) if self.dof is None else np.sqrt(1 - 2 / self.dof)

    @cached_property
    def roots(self) -> Floats:
        """(draws, currencies, currencies): the Cholesky factor of each component's shape matrix."""
        return np.linalg.cholesky(self.covariances) * self._shrink[:, None, None]

    @cached_property
    def _scales(self) -> Floats:
        return np.sqrt(np.diagonal(self.covariances, axis1=1, axis2=2)) * self._shrink[:, None]

    def log_densities(self, returns: Floats) -> Floats:
        """(..., draws): each component's joint log density, at returns of (..., currencies)."""
        white, size = returns[..., None, :] - self.means, returns.shape[-1]
        for a in range(size):  # forward substitution, for all draws at once
            white[..., a] -= np.einsum("sk,...sk->...s", self.roots[:, a, :a], white[..., :a])
            white[..., a] /= self.roots[:, a, a]
        log_root = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        return spherical_log_density((white**2).sum(axis=-1), size, self.dof) - log_root

    def log_density(self, returns: Floats) -> Any:
        """The mixture's joint log density, at one outcome or at each row of several."""
        logs = self.log_densities(returns)
        top = logs.max(axis=-1)
        return top + np.log(np.exp(logs - top[..., None]) @ self.weights)

    def cdf(self, returns: Floats) -> Floats:
        """Each currency's marginal distribution function, at returns of (..., currencies)."""
        return self._below((returns[..., None, :] - self.means) / self._scales)

    def quantiles(self, levels: Sequence[float]) -> Floats:
        """(levels, currencies), by Halley's method from the typical component's quantiles.

        A step that would leave the bounds found so far, as one may for a peg, halves them instead.
        """
        p = np.array(levels)[:, None]
        dof = None if self.dof is None else self.dof[:, None]
        start = (
            scipy.special.ndtri(p) if dof is None else scipy.special.stdtrit(self.weights @ dof, p)
        )
        x = self.mean + start * np.sqrt(self.weights @ self._scales**2)
        low, high = x - 1e6 * self.sd, x + 1e6 * self.sd
        for _ in range(100):
            z = (x[:, None, :] - self.means) / self._scales
            density = np.exp(spherical_log_density(z**2, 1, dof)) / self._scales
            decline = z if dof is None else z * (dof + 1) / (dof + z**2)
            slope, bend = self.weights @ density, self.weights @ (density * decline / self._scales)
            miss = self.cdf(x) - p
            low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
            step = miss / slope
            step = step / np.clip(1 + step * bend / (2 * slope), 0.5, 2)
            reach = np.maximum(self.sd, np.abs(x - self.mean) / 4) / 2
            previous, x = x, x - np.clip(step, -reach, reach)
            # A step onto the opposite bound, to rounding, would repeat forever.
            is_inside = np.abs(x - previous) < (1 - 1e-6) * (high - low)
            is_inside &= (low <= x) & (x <= high)
            x = np.where(is_inside, x, (low + high) / 2)
            is_near = (np.abs(step) < 0.02 * self.sd) & (np.abs(miss) < 0.08 * np.minimum(p, 1 - p))
            if np.all(is_near & is_inside):  # The error left is about its cube.
                break
        return x

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, currencies). The second half mirrors the first about each component's mean."""
        half = count // 2
        strata, normals = rng.permutation(half), rng.standard_normal((half, self.means.shape[1]))
        picks = np.searchsorted(np.cumsum(self.weights)[:-1], (strata + rng.random()) / half)
        noise = np.einsum("sab,sb->sa", self.roots[picks], normals)
        if self.dof is not None:
            dof = self.dof[picks]
            noise *= np.sqrt(dof / rng.chisquare(dof))[:, None]
        return np.vstack([self.means[picks] + noise, self.means[picks] - noise])


def sandwiched(outer: Floats, matrices: Floats) -> Floats:
    """`outer @ M @ outer.T` for each symmetric M, as two large products and not many small ones."""
    rows, size = outer.shape
    half = (matrices.reshape(-1, size) @ outer.T).reshape(-1, size, rows)
    return (half.mT.reshape(-1, size) @ outer.T).reshape(-1, rows, rows)


def batch_means_error(weights: Floats, mean: Floats, sd: Floats) -> tuple[float, float]:
    """The worst standard errors, from each of (draws, currencies)' pull on the means and sds."""
    influence = weights[:, None, None] * np.stack([mean, sd], axis=1)
    starts = np.unique(np.arange(_BATCHES) * len(weights) // _BATCHES)
    errors = np.sqrt((np.add.reduceat(influence, starts) ** 2).sum(axis=0)).max(axis=1)
    return float(errors[0]), float(errors[1])


def spherical_log_density(distance: Floats, size: int | Floats, dof: Floats | None) -> Floats:
    """Log density of a standard normal or Student-t in `size` dimensions, by squared length."""
    if dof is None:
        return -0.5 * (size * np.log(2 * np.pi) + distance)
    constant = scipy.special.gammaln((dof + size) / 2) - scipy.special.gammaln(dof / 2)
    return constant - size / 2 * np.log(dof * np.pi) - (dof + size) / 2 * np.log1p(distance / dof)
