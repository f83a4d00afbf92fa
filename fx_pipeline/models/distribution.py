"""The joint forecast that users hold: a mixture, labelled by currency."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fx_pipeline.errors import DataError, SettingsError
from fx_pipeline.models.mixture import Mixture

_BATCH = 2**21
"""About how many numbers are held at once."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """A joint forecast of currencies' log returns against a base, summed over a horizon.

    Attributes:
        mixture: the same forecast as arrays.
        week: the Friday from which the returns run, if the forecast is a stored one.
        horizon: how many weeks they are summed over.
        restated: whether it differs from the forecast that was published for `week`.
    """

    mixture: Mixture
    base: str = "USD"
    week: pd.Timestamp | None = None
    horizon: int = 1
    restated: bool = False

    @classmethod
    def student(
        cls, mean: pd.Series, covariance: pd.DataFrame, dof: float | None = None
    ) -> Distribution:
        """A Student-t with this mean and covariance. Without `dof` it is a normal."""
        mean, covariance = pd.Series(mean, dtype=float), pd.DataFrame(covariance)
        names, labels = mean.index, [axis.tolist() for axis in (mean.index, *covariance.axes)]
        if any(len(own) != len({*own}) or {*own} != {*labels[0]} for own in labels):
            raise DataError(
                f"The mean is of {', '.join(map(str, names))}, and the covariance of "
                f"{', '.join(map(str, covariance.columns))}. Label both by the same currencies."
            )
        if dof is not None and not dof > 2:
            raise DataError(f"dof is {dof}. It must be above 2, or there is no covariance.")
        if not (names.equals(covariance.index) and names.equals(covariance.columns)):
            covariance = covariance.loc[names, names]
        centre, matrix = mean.to_numpy(copy=True), covariance.to_numpy(float, copy=True)
        if (missing := ~np.isfinite(centre + np.diag(matrix))).any():
            raise DataError(f"The mean or the variance of {names[missing][0]} is not a number.")
        is_symmetric = np.allclose(matrix, matrix.T, rtol=1e-8, atol=1e-18)
        if not (len(names) and is_symmetric and np.linalg.eigvalsh(matrix)[0] > 0):
            raise DataError("The covariance must be symmetric and positive definite.")
        tails = None if dof is None or np.isinf(dof) else np.array([float(dof)])
        return cls(Mixture(np.ones(1), centre[None], matrix[None], tails, (*map(str, labels[0]),)))

    @classmethod
    def average(cls, parts: Sequence[Distribution]) -> Distribution:
        """An even mixture of forecasts of the same currencies, such as one for each draw."""
        each = [part.mixture for part in parts]
        if len({(m.currencies, m.dof is None) for m in each}) != 1:
            raise DataError(
                "Average forecasts of the same currencies, all normal or all Student-t."
            )
        weights, means, covariances = (
            np.concatenate([getattr(m, name) for m in each])
            for name in ("weights", "means", "covariances")
        )
        dof = None if each[0].dof is None else np.concatenate([np.asarray(m.dof) for m in each])
        mixture = Mixture(weights / len(each), means, covariances, dof, each[0].currencies)
        return replace(parts[0], mixture=mixture)

    def __repr__(self) -> str:
        start = "" if self.week is None else f" from {self.week:%Y-%m-%d}"
        start += " (restated since its publication)" * self.restated
        moments = pd.DataFrame({"mean": self.mean, "sd": self.mixture.sd})
        return f"{self.horizon}-week log returns against {self.base}{start}\n{moments}"

    @property
    def currencies(self) -> pd.Index:
        """The currencies that it forecasts. The base is not among them."""
        return pd.Index(self.mixture.currencies, dtype="str", name="currency")

    @property
    def mean(self) -> pd.Series:
        """Each currency's expected log return."""
        return pd.Series(self.mixture.mean, self.currencies, name="mean")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the log returns."""
        return pd.DataFrame(self.mixture.covariance, self.currencies, self.currencies)

    def quantiles(self, levels: Sequence[float] = (0.025, 0.16, 0.5, 0.84, 0.975)) -> pd.DataFrame:
        """Each currency's own quantiles, with a column for each level."""
        chances = np.atleast_1d(levels).tolist()
        if not all(0 < chance < 1 for chance in chances):
            raise SettingsError("A quantile's level is a fraction between 0 and 1, such as 0.95.")
        return pd.DataFrame(self.mixture.quantiles(chances).T, self.currencies, chances)

    def sample(self, n: int = 1000, seed: int = 0) -> pd.DataFrame:
        """`n` joint draws, one to a row. They come in mirrored pairs, which steadies averages."""
        if n < 1:
            raise SettingsError(f"Ask for at least one draw, not {n}.")
        rng, size = np.random.default_rng(seed), len(self.currencies)
        batch = 2 * (min(n, _BATCH // size**2) // 2 + 1)
        draws = np.vstack([self.mixture.sample(batch, rng) for _ in range(n // batch + 1)])
        return pd.DataFrame(draws[:n], columns=self.currencies)

    def log_density(self, returns: pd.Series | pd.DataFrame) -> float | pd.Series:
        """The joint log density of an outcome, or of each row of a frame.

        A currency that is absent or NaN is integrated out.
        """
        if not isinstance(returns, pd.DataFrame):
            one = self.log_density(pd.Series(returns, dtype=float).to_frame().T)
            return float(np.asarray(one)[0])
        self._require(returns.columns)
        values = returns.reindex(columns=self.currencies).to_numpy(float)
        patterns, pattern = np.unique(~np.isnan(values), axis=0, return_inverse=True)
        found = np.full(len(values), np.nan)
        for i in np.flatnonzero(patterns.any(axis=1)):
            marginal, rows = self.mixture.only(patterns[i]), np.flatnonzero(pattern == i)
            for some in np.array_split(rows, len(rows) * marginal.means.size // _BATCH + 1):
                found[some] = marginal.log_density(values[some][:, patterns[i]])
        return pd.Series(found, returns.index, name="log_density")

    def against(self, base: str) -> Distribution:
        """The same forecast in another base. The old base becomes one of the currencies."""
        if (base := base.upper()) != self.base:
            self._require([base])
        return replace(self, mixture=self.mixture.against(base, self.base), base=base)

    def given(self, returns: Mapping[str, float]) -> Distribution:
        """The forecast of the other currencies, if these have the given log returns."""
        known = pd.Series(returns, dtype=float)
        self._require(known.index)
        if not np.isfinite(known).all():
            raise DataError("Each given return must be a number.")
        is_known = self.currencies.isin(known.index)
        values = known[self.currencies[is_known]].to_numpy()
        return replace(self, mixture=self.mixture.given(is_known, values))

    def _require(self, names: Sequence[str] | pd.Index) -> None:
        if unknown := [str(name) for name in names if name not in self.mixture.currencies]:
            raise SettingsError(
                f"This forecast has no {', '.join(unknown)}. It is of "
                f"{', '.join(self.currencies)}, against {self.base}."
            )
