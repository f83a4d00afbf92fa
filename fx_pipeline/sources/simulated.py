"""A seeded, made-up history, with a premium of known size if one is asked for."""

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.arrays import Floats
from fx_pipeline.features.raw import long
from fx_pipeline.settings.data import Simulation

LAST_WEEK = "2025-12-26"
DOF = 8
_PERSISTENCE = 0.9


def draw(settings: Simulation) -> tuple[Floats, Floats, Floats, Floats]:
    """Exogs (weeks, currencies, factors), returns, their true means, and the true covariance.

    Returns are Student-t with a dollar factor. Row `n` of the means is for row `n` of the
    returns, and comes from row `n - 1` of the first factor.
    """
    weeks, size = settings.weeks, settings.currencies
    rng = np.random.default_rng(settings.seed)
    sd, loading = rng.uniform(0.010, 0.018, size), rng.uniform(0.5, 0.85, size)
    covariance = np.outer(sd, sd) * (np.outer(loading, loading) + np.diag(1 - loading**2))
    exogs = rng.standard_normal((weeks, size, settings.factors))
    for n in range(1, weeks):
        exogs[n] = _PERSISTENCE * exogs[n - 1] + np.sqrt(1 - _PERSISTENCE**2) * exogs[n]
    beta = settings.sharpe / np.sqrt(52 * np.trace(np.linalg.inv(covariance)))
    means = np.vstack([np.zeros(size), beta * exogs[:-1, :, 0]])
    normals = rng.standard_normal((weeks, size)) @ np.linalg.cholesky(covariance).T
    noise = normals * np.sqrt((DOF - 2) / rng.chisquare(DOF, (weeks, 1)))
    return exogs, means + noise, means, covariance


def observations(settings: Simulation) -> list[pd.DataFrame]:
    """Returns of currencies C01, C02, ... and factors x01, x02, ..."""
    exogs, returns, _, _ = draw(settings)
    weeks = pd.date_range(end=LAST_WEEK, periods=settings.weeks, freq="7D", unit="s")
    currencies = [f"C{i + 1:02}" for i in range(settings.currencies)]
    series = {f"{obs.FACTOR}x{b + 1:02}": exogs[:, :, b] for b in range(settings.factors)}
    return [
        long(pd.DataFrame(values, weeks, currencies)).assign(series=name, source="simulated")
        for name, values in {obs.RETURN: returns, **series}.items()
    ]
