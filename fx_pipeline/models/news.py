"""Brings a Friday's forecast of risk up to the latest daily price."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.models.noise import Noise


@dataclass(frozen=True, eq=False)
class Reading:
    """What `robust`'s filter says on one day.

    Attributes:
        shape: currencies x currencies.
        jumps: `jump_odds, jump_size, jump_skew`, by currency.
    """

    shape: pd.DataFrame
    jumps: pd.DataFrame

    @classmethod
    def of(cls, covariance: pd.DataFrame, traits: pd.DataFrame) -> Reading:
        """From one day's rows of the two tables."""
        pairs = covariance.astype({"currency_a": "str", "currency_b": "str"})
        shape = pairs.pivot(index="currency_a", columns="currency_b", values="value")
        return cls(shape, traits.astype({"currency": "str"}).set_index("currency"))


@dataclass(frozen=True, eq=False)
class News:
    """The filter's reading at a forecast's week, and at the latest price.

    Applied to `robust`'s noise, it gives what that model would say today. Another model's is
    stretched in the way that `robust`'s has been.
    """

    then: Reading
    now: Reading

    def _shapes(self, names: Sequence[str]) -> Floats:
        return np.array([each.shape.loc[[*names], [*names]] for each in (self.then, self.now)])

    def _stretched(self, matrices: Floats, names: Sequence[str]) -> Floats:
        then, now = np.linalg.cholesky(self._shapes(names))
        stretch = now @ np.linalg.inv(then)
        return stretch @ matrices @ stretch.T

    def mixture(self, forecast: Mixture) -> Mixture:
        """A forecast with the same means, and today's spread."""
        covariances = self._stretched(forecast.covariances, forecast.currencies)
        return replace(forecast, covariances=covariances)

    def noise(self, noise: Noise, names: Sequence[str]) -> Noise:
        """The noise of the weeks from today, for the currencies of these names."""
        then, now = (each.jumps.loc[[*names]] for each in (self.then, self.now))
        own_then, own_now = 1 / np.diagonal(np.linalg.inv(self._shapes(names)), axis1=1, axis2=2)
        odds, size = ((now[name] / then[name]).to_numpy() for name in ("jump_odds", "jump_size"))
        return replace(
            noise,
            shape=self._stretched(noise.shape, names),
            days=1,
            jump_odds=noise.jump_odds * odds,
            jump_variance=noise.jump_variance * size * own_now / own_then,
            jump_skew=now["jump_skew"].to_numpy(),
        )
