"""How often `compare` errs and how often it finds a premium, what the shipped factors are worth,
and what a further experiment costs. Name the parts to run."""

import sys
import time

import numpy as np
import pandas as pd

import fx_pipeline as fx
from fx_pipeline.research import comparison
from fx_pipeline.settings.research import SHIPPED_FACTORS
from tests.benchmarks.common import DATED, PUBLIC, show

MODE = {"fitting": {"method": "mode"}}


def useless_variants(rng, weeks, count=20):
    """A benchmark's scores and its variants', none of which gains on it.

    As with real ones, a gain is a slow bet times a fat-tailed return that the variants partly
    share, volatility clusters, and each variant has a rare large loss.
    """

    def slow(size):
        values = rng.normal(size=(weeks + 100, size))
        return 7 * pd.DataFrame(values).ewm(alpha=0.04).mean().to_numpy()[100:]

    shared = rng.uniform(0.3, 0.9) ** 0.5
    bets = shared * slow(1) + (1 - shared**2) ** 0.5 * slow(count)
    returns = shared * rng.standard_t(4, (weeks, 1)) + 0.5 * rng.standard_t(4, (weeks, count))
    losses = (rng.random((weeks, count)) < 0.02) * rng.exponential(5, (weeks, count)) - 0.1
    gains = 0.1 * (bets * returns * np.exp(0.4 * slow(1)) - losses)
    return pd.DataFrame(30 + rng.standard_t(3, (weeks, 1)) + np.c_[np.zeros(weeks), gains])


def size():
    for weeks in (104, 400, 1000):
        trials = (useless_variants(np.random.default_rng([weeks, i]), weeks) for i in range(1000))
        tables = [comparison.tests(scores) for scores in trials]
        least = pd.DataFrame([table[["p_value", "p_adjusted"]].min() for table in tables])
        kept = np.mean([table["in_confidence_set"].all() for table in tables])
        show(f"{weeks} weeks, any called better", **(least < 0.05).mean(), all_in_the_set=kept)


def power(seeds=range(1, 11)):
    names, picked = [f"x0{i}" for i in range(1, 7)], []
    models = {"none": {"factors": []}} | {name: {"factors": [name]} for name in names}
    for seed in seeds:
        simulation = {"weeks": 800, "factors": 6, "sharpe": 2, "seed": seed}
        inputs = fx.dataset(
            settings=MODE | {"data": {"source": "simulated", "simulation": simulation}}
        )
        table = fx.backtest(inputs, models).compare().set_index("model")
        better = [*table.index[table["p_adjusted"] < 0.05]]
        show(
            f"seed {seed}", best=table["gain"].idxmax(), better=better, p=table["p_adjusted"]["x01"]
        )
        picked.append(better == ["x01"])
    show("planted factor alone called better", seeds=sum(picked), of=len(picked))


def shipped():
    inputs = fx.dataset(settings={"data": {"source": PUBLIC} | DATED})
    usual = [name for name in inputs.factors if name != "constant"]
    models = {"robust": "robust"} | {name: {"factors": [*usual, name]} for name in SHIPPED_FACTORS}
    table = fx.backtest(inputs, models, first="2010-01-01").compare()
    print(table.round(4).to_string(), *table.attrs["notes"], sep="\n")


def cost():
    def seconds(inputs, models):
        began = time.perf_counter()
        fx.backtest(inputs, models, first=inputs.history.weeks[-1000])
        return time.perf_counter() - began

    for method in ("sample", "mode"):
        inputs = fx.dataset(settings={"fitting": {"method": method}})
        first = seconds(inputs, "robust")
        further = seconds(inputs, {"more": {"factors": ["spot_z", "momentum"]}})
        show(f"robust over 1,000 weeks, {method}", first=first, further=further)

    def ewma(history):
        return fx.Distribution.student(0 * history.covariance.iloc[0], history.covariance)

    show("a function over 1,000 weeks, with its own time", ms_a_week=seconds(inputs, ewma))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["size", "power", "shipped", "cost"]:
        {"size": size, "power": power, "shipped": shipped, "cost": cost}[part]()
