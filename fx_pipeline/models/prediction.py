"""What each posterior draw expects of the coming weeks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.models.mixture import Mixture, sandwiched

_JITTER = 1e-8
"""Added to each beta's variance, which is zero before its factor has been seen."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """Returns are `design @ beta` plus noise that is independent from week to week.

    Attributes:
        design: (weeks, currencies, factors).
        beta_mean: (draws, weeks, factors).
        beta_covariance: (draws, weeks, factors, weeks, factors).
        noise: (currencies, currencies), the covariance of normal noise.
    """

    design: Floats
    beta_mean: Floats
    beta_covariance: Floats
    noise: Floats

    def week(self, h: int, weights: Floats) -> Mixture:
        """The returns of week `h`, counted from 0."""
        design = self.design[h]
        spread = sandwiched(design, self.beta_covariance[:, h, :, h, :])
        return Mixture(weights, self.beta_mean[:, h] @ design.T, spread + self.noise)

    @property
    def known_means(self) -> dict[str, Floats]:
        """None of its mean is known without the betas."""
        return {}

    def monte_carlo_errors(self, weights: Floats) -> tuple[float, float]:
        """The worst standard errors of next week's means and sds, both in sds."""
        return self.week(0, weights).monte_carlo_errors()

    def components(self, weights: Floats) -> dict[str, Floats | None]:
        """The first week as arrays to store, at a small part of the size of its distribution.

        Each draw's beta mean, and the Cholesky factor of its covariance, are rounded to one of 256
        levels across the draws. That is far finer than their Monte Carlo error.
        """
        size = self.design.shape[2]
        root = np.linalg.cholesky(self.beta_covariance[:, 0, :, 0, :] + _JITTER * np.eye(size))
        betas = np.hstack([self.beta_mean[:, 0], root[:, *np.tril_indices(size)]])
        low, step = betas.min(axis=0), np.ptp(betas, axis=0) / 255
        return {
            "design": self.design[0],
            "noise": self.noise,
            "grid": np.array([low, step]),
            "levels": np.rint((betas - low) / np.where(step > 0, step, 1)).astype(np.uint8).T,
            "weights": weights.astype(np.float32),
        }

    @classmethod
    def first_week(cls, components: Mapping[str, Floats]) -> Mixture:
        """The distribution that `components` stored."""
        parts = {name: values.astype(float) for name, values in components.items()}
        (low, step), design, weights = (parts.pop(k) for k in ("grid", "design", "weights"))
        betas, size = low + step * parts.pop("levels").T, design.shape[1]
        root = np.zeros((len(betas), size, size))
        root[:, *np.tril_indices(size)] = betas[:, size:]
        spread = (root @ root.mT)[:, None, :, None, :]
        return cls(design[None], betas[:, None, :size], spread, parts["noise"]).week(
            0, weights / weights.sum()
        )

    def total(self, weeks: int, weights: Floats) -> Mixture:
        """The sum of the first weeks' returns, with the covariance that betas carry across them."""
        draws, design = len(weights), np.hstack(list(self.design[:weeks]))
        size = design.shape[1]
        between = self.beta_covariance[:, :weeks, :, :weeks, :].reshape(draws, size, size)
        return Mixture(
            weights,
            self.beta_mean[:, :weeks].reshape(draws, size) @ design.T,
            design @ between @ design.T + weeks * self.noise,
        )

    def betas(self, weights: Floats) -> tuple[Floats, Floats]:
        """The mean and sd of next week's betas, each (factors,)."""
        means = self.beta_mean[:, 0]
        within = np.diagonal(self.beta_covariance[:, 0, :, 0, :], axis1=1, axis2=2)
        return weights @ means, np.sqrt(weights @ (within + (means - weights @ means) ** 2))
