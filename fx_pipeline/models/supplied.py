"""A forecast that users' code supplies whole, with no betas behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from fx_pipeline.arrays import Floats
from fx_pipeline.models.mixture import Mixture

OWN_MEAN = "(model's own)"


@dataclass(frozen=True, eq=False)
class Supplied:
    """Next week's returns. Each later week is taken to be like it, and independent of it."""

    forecast: Mixture

    def week(self, h: int, weights: Floats) -> Mixture:
        """The returns of any one week."""
        return self.forecast

    def total(self, weeks: int, weights: Floats) -> Mixture:
        """The sum of so many weeks' returns. It keeps one week's tails."""
        one = self.forecast
        means = weeks * one.mean + weeks**0.5 * (one.means - one.mean)
        return replace(one, means=means, covariances=weeks * one.covariances)

    @property
    def known_means(self) -> dict[str, Floats]:
        """All of its mean, under one name."""
        return {OWN_MEAN: self.forecast.mean}

    def components(self, weights: Floats) -> dict[str, Floats | None]:
        """All of it as arrays to store."""
        names = ("weights", "means", "covariances", "dof")
        return {name: getattr(self.forecast, name) for name in names}

    @classmethod
    def of(cls, components: Mapping[str, Floats]) -> Supplied:
        """Rebuild the forecast from the arrays that `components` gave."""
        weights, means, covariances = (components[k] for k in ("weights", "means", "covariances"))
        return cls(Mixture(weights, means, covariances, components.get("dof")))
