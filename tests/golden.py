"""Fixed numbers for each versioned calculation. To record new ones: `python -m tests.golden`.

Chains differ from one CPU to another, so this takes all that determines them: Stan's data and
density, the sampler's rules, and the forecasts that a fixed set of draws gives.
"""

import json
import sys
from dataclasses import astuple, replace
from pathlib import Path

import cmdstanpy
import numpy as np

import fx_pipeline as fx
from fx_pipeline.backtesting import planner, segment
from fx_pipeline.evaluation import scores
from fx_pipeline.features import selection
from fx_pipeline.models import catalogue, covariances, noise, outlook
from fx_pipeline.models.interface import Posterior
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.sampling import chains, diagnostics
from fx_pipeline.sampling.programs import compiled
from tests import samples

PATH = Path(__file__).with_name("golden.json")
NAMES = (
    "inputs",
    "scoring",
    "gp",
    "robust",
    "random_walk",
    "carry",
    "constant_betas",
    "kalman",
    "daily_ewma",
    "spot_random_walk",
)


def summary(values):
    """Two sums that any changed, moved or missing value would alter."""
    flat = np.nan_to_num(np.ravel(values).astype(float))
    return [float(np.abs(flat).sum()), float(np.abs(flat) @ np.cos(np.arange(flat.size)) ** 2)]


def constants(*modules):
    found = [
        v for m in modules for k, v in vars(m).items() if k.isupper() and type(v) in (int, float)
    ]
    return sorted(map(float, found))


def model_numbers(name, inputs):
    own = planner.Planner(inputs).plan(name)
    model, last = own.model, len(own.history) - 1
    start, found = last - 8, {"grid": summary(own.grid)}
    known = own.history.cut(start)
    posterior = Posterior("filter", known.factors)
    if model.program:
        rng, target, marginal = np.random.default_rng(0), model.target(known), model.marginal(known)
        stan = cmdstanpy.CmdStanModel(exe_file=compiled(name).path)
        points = marginal.start + rng.normal(0, 0.05, (400, len(marginal.start)))
        posterior = Posterior("sampled", known.factors, marginal.constrain(points))
        found |= {
            "stan": summary(stan.log_prob(target.start(rng), target.data, sig_figs=12)),
            "density": summary(marginal.log_density(points[:3])),
            "sampler": [
                *summary(target.variances),
                target.adapt_delta,
                *summary([*map(astuple, chains.ATTEMPTS)]),
            ],
            "limits": sorted([*constants(diagnostics, segment), model.max_error]),
        }
    if name == "robust":  # Its later weeks are in its components alone.
        found["further"] = constants(noise, outlook)
    task = segment.Segment(
        model, own.history.cut(last), start, dict.fromkeys(range(start, last + 1), ""), ""
    )
    for table, rows in segment.walk(replace(task, posterior=posterior)).tables.items():
        if table not in ("forecast_draws", "forecast_components"):
            rows = rows.sort_values(["week", "model"], kind="stable")
            found[table] = summary(samples.numbers(rows.drop(columns="seconds", errors="ignore")))
    return model.version, found


def numbers(name):
    """The version that the code declares, and what it gives."""
    market = samples.market(days=620).query("date > '2018-12-31' or currency != 'CAD'")
    settings = samples.SHORT | {"horizon": 2, "gp": {"covariance": "constant"}}
    factors, returns = samples.prepared(124)
    late = returns.query("date > '2018-12-31' or currency != 'CAD'")
    inputs = fx.dataset(factors=factors, returns=late, settings=settings)
    if name == "inputs":
        inputs = fx.dataset(market=market, settings=settings)
        tables = {t: getattr(inputs, t) for t in ("raw_factors", "raw_returns", "scaled_exogs")}
        for make in covariances.MAKERS.values():
            tables |= make(inputs.returns, inputs.settings)
        return selection.VERSION, {
            t: summary(rows.select_dtypes(float)) for t, rows in tables.items()
        }
    if name in ("robust", "daily_ewma", "spot_random_walk"):
        inputs = fx.dataset(market=market, settings=settings | {"data": {"factors": ["carry"]}})
    if name == "scoring":
        spread = np.array([[[2, 1], [1, 3]], [[4, 1], [1, 2]]])
        forecast = Mixture(np.array([0.3, 0.7]), np.eye(2), spread, np.array([5.0, 9]))
        draws = scores.draws_of(forecast, 1, inputs.history.weeks[0])
        result = scores.score(forecast, draws, np.array([1.5, -2]))
        return scores.VERSION, {key: summary(value) for key, value in vars(result).items()}
    assert name in catalogue.with_baselines(["gp", "robust"], inputs.factors)
    return model_numbers(name, inputs)


def differences(now, recorded):
    return sorted(
        key
        for key in {*now, *recorded}
        if len(now.get(key, ())) != len(recorded.get(key, ()))
        or not np.allclose(now[key], recorded[key], rtol=1e-6, atol=1e-12)
    )


if __name__ == "__main__":
    old, new = json.loads(PATH.read_text()) if PATH.exists() else {}, {}
    for name in NAMES:
        version, found = numbers(name)
        if (
            name in old
            and old[name]["version"] >= version
            and differences(found, old[name]["numbers"])
        ):
            sys.exit(f"The numbers of {name} have changed. Raise its version first.")
        new[name] = {"version": version, "numbers": found}
    PATH.write_text(json.dumps(new, indent=1) + "\n")
