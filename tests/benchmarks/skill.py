"""The verdict's size and power."""

import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

import fx_pipeline as fx
from fx_pipeline.models import catalogue
from fx_pipeline.sources import simulated
from tests.benchmarks.common import STUDY, show

HISTORIES = 12
WALK_ONLY = {"random_walk": catalogue.BASELINES["random_walk"]}


def alone(inputs):
    """In this process, and without the regressions among the baselines."""
    with ThreadPoolExecutor(1) as executor, mock.patch.object(catalogue, "BASELINES", WALK_ONLY):
        return fx.backtest(inputs, ["robust"], executor=executor)


def one_history(seed, sharpe):
    """Whether skill is claimed, the means' gain, and the gain from knowing the premium."""
    simulation = {"weeks": 400 + 156, "factors": 5, "sharpe": sharpe, "seed": seed}
    settings = {
        "data": {"source": "simulated", "simulation": simulation},
        "fitting": {"method": "mode"},
    }
    inputs = fx.dataset(settings=settings)
    results = alone(inputs)
    scores = results["scores"].groupby("model")["log_score"].mean()
    _, returns, means, covariance = simulated.draw(inputs.settings.data.simulation)
    noise = stats.multivariate_t(shape=covariance * (1 - 2 / simulated.DOF), df=simulated.DOF)
    known = (noise.logpdf(returns - means) - noise.logpdf(returns))[-400:].mean()
    return (
        results.verdict("robust").means_have_skill,
        scores["robust"] - scores["robust_zero_mean"],
        known,
    )


def size_and_power():
    with ProcessPoolExecutor() as pool:
        for sharpe, seeds in ((0, range(HISTORIES)), (2, range(100, 100 + HISTORIES))):
            claimed, gain, known = np.array(
                list(pool.map(one_history, seeds, [sharpe] * HISTORIES))
            ).T
            show(
                f"true Sharpe ratio {sharpe}",
                claimed=int(claimed.sum()),
                gain=gain.mean(),
                known=known.mean(),
            )


def one_shuffle(seed):
    inputs = fx.dataset(settings={"data": {"source": STUDY}, "fitting": {"method": "mode"}})
    rows = inputs.market.observations
    sign = pd.Series(
        np.random.default_rng(seed).choice([-1, 1], rows["date"].nunique()), rows["date"].unique()
    )
    flipped = rows["value"].where(
        rows["series"] != "return", rows["value"] * rows["date"].map(sign)
    )
    inputs = replace(inputs, market=replace(inputs.market, observations=rows.assign(value=flipped)))
    return alone(inputs).portfolio("robust")["portfolio_returns"]["gross"].mean()


def random_signs():
    with ProcessPoolExecutor() as pool:
        means = pd.Series(pool.map(one_shuffle, range(20)))
    show(
        "returns given random signs",
        mean_weekly_gross=means.mean(),
        standard_errors=means.mean() / means.sem(),
    )


if __name__ == "__main__":
    for part in (size_and_power, random_signs):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
