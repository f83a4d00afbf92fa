"""Turns a segment's fits and forecasts into the rows of their tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fx_pipeline import blobs
from fx_pipeline.arrays import Floats
from fx_pipeline.columns import Columns
from fx_pipeline.evaluation.scores import draws_of
from fx_pipeline.features.history import History
from fx_pipeline.models.catalogue import is_model, zero_mean
from fx_pipeline.models.interface import Forecast, Model, Posterior
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.models.outlook import Outlook
from fx_pipeline.models.prediction import Prediction
from fx_pipeline.models.supplied import Supplied

QUANTILES = {"q025": 0.025, "q16": 0.16, "q50": 0.5, "q84": 0.84, "q975": 0.975}
_OF_CHAINS = ("r_hat", "ess_bulk", "ess_tail", "divergences", "e_bfmi", "max_depth_share")
_OF_WEIGHTS = ("pareto_k", "mcse_mean", "mcse_sd")


@dataclass(frozen=True, eq=False)
class Weighted:
    """A weight for each draw, their Pareto k, and the forecast's Monte Carlo errors."""

    weights: Floats
    pareto_k: float = np.nan
    mcse_mean: float = np.nan
    mcse_sd: float = np.nan

    @property
    def ess(self) -> float:
        """The weights' effective number."""
        return float(1 / (self.weights @ self.weights))


def describe(forecast: Mixture) -> dict[str, Floats]:
    """Each currency's mean, sd and quantiles."""
    quantiles = forecast.quantiles(list(QUANTILES.values()))
    return {
        "mean": forecast.mean,
        "sd": forecast.sd,
        **dict(zip(QUANTILES, quantiles, strict=True)),
    }


class Rows:
    """One segment's rows."""

    def __init__(
        self, model: Model, history: History, posterior: Posterior, start: int, key: str
    ) -> None:
        self._key = key
        self._model, self._history, self._posterior, self._start = model, history, posterior, start
        self._parameters = posterior.parameters()
        self._values = np.reshape([*self._parameters.values()], (-1, len(posterior)))
        self._order, self._ranked = self._values.argsort(axis=1), np.sort(self._values, axis=1)
        self._dates = history.weeks.to_numpy()
        self._columns = Columns()

    def _add(self, table: str, model: str, n: int, **columns: Any) -> None:
        self._columns.add(table, model=model, week=self._dates[n], **columns)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The frames, by table."""
        return self._columns.tables()

    def add_paths(self, paths: tuple[Floats, Floats] | None) -> None:
        """The betas of the fit's training weeks, in hindsight."""
        if paths:
            weeks = self._dates[self._history.start(self._start) : self._start, None]
            columns = {"beta_week": weeks, "factor": self._history.factors}
            self._add(
                "beta_paths", self._model.name, self._start, **columns, mean=paths[0], sd=paths[1]
            )

    def add_fit(
        self,
        n: int,
        weighted: Weighted,
        seconds: float,
        fingerprint: str,
        exact: bool,
        reweights: bool,
    ) -> None:
        """How the week's posterior was reached, and its parameters."""
        posterior, weights, name = self._posterior, weighted.weights, self._model.name
        later = "reweighted" if reweights else "held"
        method = later if posterior.diagnostics and n > self._start else posterior.method
        common = {
            "n_train": self._history.observed[self._history.start(n) : n].any(axis=1).sum(),
            "fit_week": self._dates[self._start if self._parameters else n],
            "exact": exact,
            "outdated": False,
            "why_outdated": None,
            "posterior_key": self._key if self._parameters else None,
            "fingerprint": fingerprint,
        }
        quality = blank = dict.fromkeys((*_OF_CHAINS, *_OF_WEIGHTS, "ess_weights"), np.nan)
        if posterior.diagnostics:
            quality = {key: getattr(posterior.diagnostics, key) for key in _OF_CHAINS}
            quality |= {key: getattr(weighted, key) for key in _OF_WEIGHTS}
            quality["ess_weights"] = weighted.ess
        self._add("fits", name, n, method=method, seconds=seconds, **common, **quality)
        if is_model(name):
            self._add("fits", zero_mean(name), n, method="derived", seconds=0.0, **common, **blank)
        if self._parameters:
            values, order = self._values, self._order
            mean, levels = values @ weights, list(QUANTILES.values())
            sd = np.sqrt((values - mean[:, None]) ** 2 @ weights)
            below = (weights[order].cumsum(axis=1) < np.c_[levels][:, :, None] - 1e-12).sum(axis=2)
            ranks = np.take_along_axis(self._ranked, below.T, axis=1).T
            summary = {"mean": mean, "sd": sd, **dict(zip(QUANTILES, ranks, strict=True))}
            self._add("fit_parameters", name, n, parameter=list(self._parameters), **summary)

    def add_forecast(self, n: int, weighted: Weighted, near: Forecast, far: Forecast) -> None:
        """The forecast at each horizon, its betas, and what rebuilds its distribution.

        Args:
            near: gives next week.
            far: gives any later ones.
        """
        name, weights, active = self._model.name, weighted.weights, self._history.active[n]
        currencies, factors = np.array(self._history.currencies)[active], self._history.factors
        is_compact = not isinstance(near, Prediction)
        if isinstance(near, Outlook):
            near = far = near.reduced(weights)
        parts = near.known_means
        if not isinstance(near, Supplied):
            mean, sd = near.betas(weights)
            self._add("betas", name, n, factor=factors, mean=mean, sd=sd)
            parts = dict(zip(factors, (near.design[0] * mean).T, strict=True)) | parts
        split = {"currency": currencies[:, None], "factor": (*parts,)}
        self._add(
            "forecast_contributions", name, n, **split, value=np.column_stack([*parts.values()])
        )
        if is_model(name) or is_compact:
            packed = blobs.pack(near.components(weights))
            self._add("forecast_components", name, n, components=np.array([packed], object))
        for h in range(self._model.settings.horizon):
            forecast = (far if h else near).week(h, weights)
            self._add_week(name, n, h + 1, summary := describe(forecast), forecast.covariance)
            if is_model(name) and is_compact:  # Its components' means are its skew.
                centred = {k: v - forecast.mean * (k != "sd") for k, v in summary.items()}
                self._add_week(zero_mean(name), n, h + 1, centred, forecast.covariance)
            elif is_model(name):
                flat = forecast.with_zero_means()
                self._add_week(zero_mean(name), n, h + 1, describe(flat), flat.covariance)
            if is_model(name) and not h:
                draws = draws_of(forecast, self._model.settings.seed, self._history.weeks[n])
                lists = np.fromiter(draws.T.astype(np.float32), object)
                self._add("forecast_draws", name, n, currency=currencies, draws=lists)

    def _add_week(
        self, model: str, n: int, horizon: int, summary: dict[str, Floats], covariance: Floats
    ) -> None:
        currencies = np.array(self._history.currencies)[self._history.active[n]]
        self._add("forecasts", model, n, horizon=horizon, currency=currencies, **summary)
        pairs = {"currency_a": currencies[:, None], "currency_b": currencies}
        self._add("forecast_covariance", model, n, horizon=horizon, **pairs, value=covariance)
