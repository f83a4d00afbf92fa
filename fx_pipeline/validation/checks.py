"""The study's recovery test, prior predictive checks, and simulation-based calibration."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from fx_pipeline.arrays import Floats
from fx_pipeline.features.history import History
from fx_pipeline.models import catalogue
from fx_pipeline.models.interface import Posterior
from fx_pipeline.settings import Settings
from fx_pipeline.settings.models import Fitting
from fx_pipeline.validation.simulator import blank_history, simulate, with_returns

RANK_DRAWS = 99
RANK_BINS = 10
LEVEL = 0.01
WRONG_COVARIANCE = 2.0
"""The wrong likelihood is told that the noise's covariance is this many times its true size."""
_STUDY_VALUES = {
    "alpha": np.array([0.1, 0.25, 0.5]),
    "length_scale": np.array([0.8, 0.9, 1.0]),
    "sigma": np.array([0.025, 0.05, 0.075]),
}


def _fit(model: str, settings: Settings, history: History, number: int, cores: int) -> Posterior:
    plain = settings.gp.model_copy(update={"covariance": "ewma"})  # The history's own, that is.
    fitter = catalogue.build(model, settings.model_copy(update={"gp": plain, "fitting": Fitting()}))
    began = time.perf_counter()
    with threadpool_limits(1):
        posterior = fitter.fit(history, (settings.seed, number), cores)
    return replace(posterior, seconds=time.perf_counter() - began)


def _truth(posterior: Posterior, simulated: dict[str, Floats], number: int) -> dict[str, Floats]:
    return replace(
        posterior, draws={name: simulated[name][[number]] for name in posterior.draws}
    ).parameters()


def recovery(seed: int, executor: Executor, cores: int) -> tuple[Posterior, pd.DataFrame]:
    """One series at the study's values: its fit, and `parameter, truth, low, median, high`."""
    rng, settings = np.random.default_rng(seed), Settings(seed=seed)
    correlation = 2 * rng.beta(3, 3) - 1  # LKJ(3), in two dimensions
    covariance = np.outer([0.01, 0.05], [0.01, 0.05]) * [[1, correlation], [correlation, 1]]
    history = blank_history(rng.normal(0, 0.1, (100, 2, 3)), covariance)
    simulated = simulate("gp", history, settings, 1, _STUDY_VALUES)
    posterior = executor.submit(
        _fit, "gp", settings, with_returns(history, simulated["y"][0]), 0, cores
    ).result()
    truth = _truth(posterior, simulated, 0)
    rows = [
        (name, truth[name][0], *np.quantile(v, [0.025, 0.5, 0.975]))
        for name, v in posterior.parameters().items()
    ]
    return posterior, pd.DataFrame(rows, columns=["parameter", "truth", "low", "median", "high"])


def prior_predictive(model: str, history: History, settings: Settings) -> tuple[float, Floats]:
    """The root mean square of the last year's returns, and of 400 years drawn from the prior."""
    keep = history.active[-53:].all(axis=0) & history.observed[-52:].all(axis=0)
    recent = replace(
        history,
        weeks=history.weeks[-53:],
        currencies=tuple(np.array(history.currencies)[keep]),
        returns=history.returns[-53:, keep],
        exogs=history.exogs[-53:, keep],
        active=history.active[-53:, keep],
        covariance=history.covariance[-53:, keep][:, :, keep],
        window=None,
        extras=dict.fromkeys(history.extras, np.zeros((53, keep.sum()))),
    )
    simulated = simulate(model, recent, settings, 400)["y"]
    return float(np.sqrt((recent.returns[1:] ** 2).mean())), np.sqrt(
        (simulated**2).mean(axis=(1, 2))
    )


def ranks(
    model: str, settings: Settings, count: int, executor: Executor, wrong: bool = False
) -> Iterator[dict[str, int]]:
    """For each simulation, each true parameter's rank among thinned draws, and if it converged."""
    rng = np.random.default_rng(settings.seed)
    covariance = 0.012**2 * (0.5 * np.eye(4) + 0.5)
    history = blank_history(rng.normal(0, 0.01, (52, 4, 2)), covariance)
    simulated = simulate(model, history, settings, count)
    told = replace(history, covariance=history.covariance * WRONG_COVARIANCE) if wrong else history
    fits = [
        executor.submit(_fit, model, settings, with_returns(told, y), i, 1)
        for i, y in enumerate(simulated["y"])
    ]
    for number, fit in enumerate(fits):
        posterior = fit.result()
        truth, kept = (
            _truth(posterior, simulated, number),
            np.linspace(0, len(posterior) - 1, RANK_DRAWS).astype(int),
        )
        below = {
            name: int((draws[kept] < truth[name]).sum())
            for name, draws in posterior.parameters().items()
        }
        yield below | {"converged": not posterior.shortfall}


@dataclass(frozen=True, eq=False)
class Calibration:
    """Counts of ranks, bins x parameters, and each parameter's Holm-adjusted p-value."""

    counts: pd.DataFrame
    p_values: pd.Series
    unconverged: int

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Calibration:
        """A chi-squared test that the ranks are uniform. Unconverged fits stay in."""
        bins = rows.drop(columns="converged") * RANK_BINS // (RANK_DRAWS + 1)
        counts = pd.DataFrame(
            {name: np.bincount(column, minlength=RANK_BINS) for name, column in bins.items()}
        )
        plain = pd.Series(stats.chisquare(counts.to_numpy()).pvalue, counts.columns).sort_values()
        adjusted = (plain * np.arange(len(plain), 0, -1)).cummax().clip(upper=1)
        return cls(counts, adjusted, int((~rows["converged"]).sum()))

    @property
    def is_uniform(self) -> bool:
        """Whether no parameter's ranks differ from uniform, at the 1% level."""
        return bool(self.p_values.min() >= LEVEL)
