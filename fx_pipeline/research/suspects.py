"""Finds factors that predict too well to be true, as one that is dated too early does."""

from dataclasses import replace

import numpy as np

from fx_pipeline.backtesting.archive import Archive
from fx_pipeline.features.history import CONSTANT, History, restricted
from fx_pipeline.models import catalogue
from fx_pipeline.models.baselines import BASELINES
from fx_pipeline.portfolio.optimiser import WEEKS_A_YEAR

PLAUSIBLE_SHARPE = 3
"""A year. The best-known currency factors have under 1."""
STANDARD_ERRORS = 2.5
_LEAST_WEEKS = 13


def implausible(history: History) -> dict[str, float]:
    """The annual Sharpe ratio of each factor whose own is surely beyond the plausible.

    A factor's portfolio is the best one for its values, at a constant risk. They are taken less
    each currency's own average, so that a steady drift is not put down to timing.
    """
    seen = history.observed[history.first :]
    exogs = np.where(seen[:, :, None], history.exogs[history.first : -1], 0)
    is_set = exogs != 0
    exogs = is_set * (exogs - exogs.sum(axis=0) / np.maximum(is_set.sum(axis=0), 1))
    covariance = restricted(history.covariance[history.first : -1], seen)
    weights = np.linalg.solve(covariance, exogs)
    risks = np.sqrt((weights * exogs).sum(axis=1))
    gains = np.einsum(
        "nab,na->nb", weights, np.where(seen, history.returns[history.first + 1 :], 0)
    )
    found = {}
    for name, gain, risk in zip(history.factors, gains.T, risks.T, strict=True):
        own = gain[risk > 1e-6] / risk[risk > 1e-6]
        if name != CONSTANT and len(own) >= _LEAST_WEEKS:
            weekly = abs(own.mean()) / own.std()
            if (weekly - STANDARD_ERRORS / len(own) ** 0.5) * WEEKS_A_YEAR**0.5 > PLAUSIBLE_SHARPE:
                found[name] = float(weekly * WEEKS_A_YEAR**0.5)
    return found


def _with_own_means(archive: Archive, model: str, history: History) -> History:
    """With the model's forecast means as its one factor, under its name."""
    rows = archive.rows("forecasts", model=model, horizon=1)
    means = rows.pivot(index="week", columns="currency", values="mean")
    means = means.reindex(index=history.weeks, columns=[*history.currencies]).fillna(0)
    return replace(history, factors=(model,), exogs=100 * means.to_numpy(float)[:, :, None])


def questions(archive: Archive, model: str) -> list[str]:
    """A warning about each such factor of a model or baseline, unless the user vouches for it.

    The means of a model that is code are tested too, since it can read more than it is handed.
    """
    recipe, trusted = BASELINES.get(model), archive.settings.research.trusted_factors
    if archive.settings.data.source == "simulated" or not (recipe or catalogue.is_model(model)):
        return []
    history, hidden = archive.planner.narrowed(model), archive.holdouts.start
    if recipe and recipe.factors is not None:
        history = history.with_factors(recipe.factors)
    if hidden is not None:
        history = history.until(history.place_of(hidden))
    if not history.active.any():
        return []
    doubts = [
        f"Doubt {model}: its factor {name!r} predicts implausibly well, with a Sharpe ratio of "
        f"{sharpe:.0f} a year, and may be leaking the future. Is each value dated when it became "
        "known? If not, correct the dates or set the file's lag_days. If so, list it in "
        "research.trusted_factors."
        for name, sharpe in implausible(history).items()
        if name not in trusted
    ]
    if doubts or recipe or model in trusted or archive.settings.experiment(model).is_built_in:
        return doubts
    return [
        f"Doubt {model}: its means predict implausibly well, with a Sharpe ratio of {sharpe:.0f} a "
        "year, and may be leaking the future. Does its code read anything but the history that it "
        "is handed? If not, list its name in research.trusted_factors."
        for sharpe in implausible(_with_own_means(archive, model, history)).values()
    ]
