"""A forecast of every week up to a quarter ahead, compact enough to store whole."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.models.mixture import Mixture, batch_means_error
from fx_pipeline.models.noise import Noise

KNOWN_MEANS = {"carry": "(known carry)", "drift": "(own drift)"}
"""The parts of a mean that need no beta, and their names among the factors' contributions."""
DRIFT_DOUBT = 0.5
"""The sd of a currency's own drift, as a share of it."""


@dataclass(frozen=True, eq=False)
class Outlook:
    """Returns are known means, plus `design @ beta`, plus noise.

    The betas explain little of a week's variance. So the posterior's draws of them are reduced to
    one mean and covariance, which is added to each of the noise's components.

    Attributes:
        design: (weeks, currencies, factors).
        period: (weeks,), which of the betas' periods each week falls in, from 0.
        beta_mean: (draws, periods, factors).
        beta_covariance: (draws, periods, factors, periods, factors).
        carry: (currencies,), earned each week.
        drift: (currencies,), each currency's own, a week.
    """

    design: Floats
    period: Floats
    beta_mean: Floats
    beta_covariance: Floats
    carry: Floats
    drift: Floats
    noise: Noise

    def reduced(self, weights: Floats) -> Outlook:
        """The same forecast, with the weighted draws of the betas merged into one normal."""
        if len(self.beta_mean) == 1:
            return self
        mean = np.tensordot(weights, self.beta_mean, 1)
        apart = (self.beta_mean - mean).reshape(len(weights), -1)
        within = np.tensordot(weights, self.beta_covariance, 1)
        covariance = within + ((apart.T * weights) @ apart).reshape(within.shape)
        return replace(self, beta_mean=mean[None], beta_covariance=covariance[None])

    def _sum(self, first: int, stop: int, weights: Floats) -> Mixture:
        one, weeks = self.reduced(weights), stop - first
        in_period = self.period[first:stop, None] == np.arange(one.beta_mean.shape[1])
        design = np.einsum("wp,wab->apb", in_period, self.design[first:stop])
        design = design.reshape(len(design), -1)
        between = one.beta_covariance.reshape(design.shape[1], design.shape[1])
        doubt = design @ between @ design.T + np.diag((weeks * DRIFT_DOUBT * self.drift) ** 2)
        mean = weeks * (self.carry + self.drift) + design @ one.beta_mean.ravel()
        noise = self.noise.over(first, stop)
        return replace(noise, means=noise.means + mean, covariances=noise.covariances + doubt)

    def week(self, h: int, weights: Floats) -> Mixture:
        """The returns of week `h`, counted from 0."""
        return self._sum(h, h + 1, weights)

    def total(self, weeks: int, weights: Floats) -> Mixture:
        """The sum of the first weeks' returns."""
        return self._sum(0, weeks, weights)

    def betas(self, weights: Floats) -> tuple[Floats, Floats]:
        """The mean and sd of next week's betas, each (factors,)."""
        one = self.reduced(weights)
        return one.beta_mean[0, 0], np.sqrt(np.diag(one.beta_covariance[0, 0, :, 0, :]))

    @property
    def known_means(self) -> dict[str, Floats]:
        """The parts of the mean that need no beta and are not all zero, by their names."""
        parts = {label: getattr(self, name) for name, label in KNOWN_MEANS.items()}
        return {label: values for label, values in parts.items() if values.any()}

    def monte_carlo_errors(self, weights: Floats) -> tuple[float, float]:
        """The worst standard errors of next week's means and sds, both in sds."""
        design = self.design[0] / np.sqrt(np.diag(self.noise.covariance))[:, None]
        apart = (self.beta_mean[:, 0] - weights @ self.beta_mean[:, 0]) @ design.T
        squares = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        variance = self.beta_covariance[:, 0, :, 0, :].reshape(len(weights), -1) @ squares.T
        variance += apart**2
        return batch_means_error(weights, apart, (variance - weights @ variance) / 2)

    def components(self, weights: Floats) -> dict[str, Floats | None]:
        """All of it as arrays to store. The exogs must be the same in every week."""
        arrays = vars(self.reduced(weights)) | vars(self.noise) | {"design": self.design[:1]}
        names = [field.name for field in (*fields(self), *fields(Noise)) if field.name != "noise"]
        return {
            "outlook": np.concatenate([np.ravel(arrays[name]) for name in names]),
            "sizes": np.array([*self.design.shape, self.beta_mean.shape[1]]),
        }

    @classmethod
    def of(cls, components: Mapping[str, Floats]) -> Outlook:
        """Rebuild the forecast from the arrays that `components` gave."""
        weeks, a, b, periods = components["sizes"]
        shapes = [(1, a, b), (weeks,), (1, periods, b), (1, periods, b, periods, b), (a,), (a,)]
        shapes += Noise.shapes(a)
        edges = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
        flat = np.split(components["outlook"], edges[:-1])
        design, *own = (part.reshape(shape) for part, shape in zip(flat, shapes, strict=True))
        return cls(np.repeat(design, weeks, axis=0), *own[:5], Noise(*own[5:]))  # type: ignore[call-arg, arg-type]
