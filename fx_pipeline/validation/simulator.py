"""Runs stan/simulate.stan, and hands its returns to a model as a history."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.features.history import History
from fx_pipeline.models.evidence import EXOG_SCALE
from fx_pipeline.models.priors import stan_priors
from fx_pipeline.models.robust import QUARTER, regression, training_weeks
from fx_pipeline.sampling.programs import compiled
from fx_pipeline.settings import Settings

FIXED = 6
"""The simulator's code for a parameter that is given, not drawn."""


def blank_history(design: Floats, covariance: Floats) -> History:
    """A history in which every week trains, from a design of (weeks, currencies, factors)."""
    weeks, currencies, factors = design.shape
    return History(
        weeks=pd.date_range("2000-01-07", periods=weeks + 1, freq="7D", unit="s"),
        currencies=tuple(f"C{a + 1}" for a in range(currencies)),
        factors=tuple(f"x{b + 1}" for b in range(factors)),
        returns=np.zeros((weeks + 1, currencies)),
        exogs=np.vstack([design, design[-1:]]) / EXOG_SCALE,
        active=np.ones((weeks + 1, currencies), bool),
        covariance=np.broadcast_to(covariance, (weeks + 1, currencies, currencies)),
        extras=dict.fromkeys(("carry", "drift"), np.zeros((weeks + 1, currencies))),
    )


def with_returns(history: History, outcomes: Floats) -> History:
    """The history, with one simulation's (weeks, currencies) for its outcomes."""
    return replace(history, returns=np.vstack([history.returns[:1], outcomes]))


def simulate(
    model: str,
    history: History,
    settings: Settings,
    count: int,
    fixed: Mapping[str, Floats] | None = None,
) -> dict[str, Floats]:
    """Parameters and outcomes `y` drawn from the model's prior, each as (count, ...)."""
    import cmdstanpy

    design, size = EXOG_SCALE * history.exogs[:-1], len(history.factors)
    clock = np.arange(len(design))
    if model == "robust":
        weeks, history = training_weeks(history), regression(history)
        design = EXOG_SCALE * history.exogs[:-1]
        design, clock = design * weeks.unit[:-1, None, :], QUARTER * weeks.period[:-1]
    data: dict[str, Any] = stan_priors(settings.robust) | stan_priors(getattr(settings, model))
    for name in ("alpha", "sigma", "length_scale"):
        given = [[FIXED, value, 0] for value in fixed[name]] if fixed else None
        data[f"{name}_prior"] = given or [data[f"{name}_prior"]] * size
    data |= dict(zip("NAB", design.shape, strict=True))
    data |= {
        "robust": int(model == "robust"),
        "X": design,
        "C": history.covariance[:-1],
        "time": clock,
    }
    with tempfile.TemporaryDirectory() as folder, cmdstanpy.disable_logging():
        draws = cmdstanpy.CmdStanModel(exe_file=compiled("simulate").path).sample(
            data | {"lkj_shape": settings.gp.lkj},
            fixed_param=True,
            adapt_engaged=False,
            chains=1,
            iter_sampling=count,
            seed=settings.seed,
            sig_figs=12,
            output_dir=folder,
            show_progress=False,
        )
        return draws.stan_variables()
