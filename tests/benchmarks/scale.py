"""Large inputs: long, wide and many-factored fits, a big file and a big book."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd
import tomlkit

import fx_pipeline as fx
from fx_pipeline.defs.launch import launcher_for
from fx_pipeline.features.raw import long
from fx_pipeline.home.folder import Home
from fx_pipeline.models import catalogue
from fx_pipeline.sampling.programs import compiled
from fx_pipeline.sources.reference import ecb
from tests import samples
from tests.benchmarks.common import show, timed

USUAL = {"weeks": 556, "currencies": 11, "factors": 5}


def settings_for(size):
    return {"data": {"source": "simulated", "simulation": USUAL | size}}


def gradient(weeks, folder):
    inputs = fx.dataset(settings=settings_for({"weeks": weeks + 104}))
    target = catalogue.build("gp", inputs.settings).target(inputs.history)
    cmdstanpy.write_stan_json(str(folder / "data.json"), target.data)
    fixed = "sample num_warmup=0 num_samples=20 thin=20 adapt engaged=0 algorithm=hmc "
    fixed += "engine=nuts max_depth=6 stepsize=1e-4"
    output = subprocess.check_output(
        [compiled("gp").path, *fixed.split(), "data", "file=data.json", "init=0.1"],
        cwd=folder,
        text=True,
    )
    seconds = float(re.search(r"([\d.]+) seconds \(Sampling", output)[1]) / (20 * 63)
    show(
        f"a leapfrog step at {weeks} weeks",
        microseconds=1e6 * seconds,
        per_week=1e6 * seconds / weeks,
    )


def fits(size, folder):
    (folder / "config.toml").write_text(tomlkit.dumps(settings_for(size)))
    last = ["--from", "2025-12-26", "--exact"]
    for model in ("gp", "robust"):
        cost = timed("backtest", "--home", folder, "--model", model, *last)
        fit = fx.open_home(folder).table("fits", model=model).iloc[0]
        show(f"{model} {size}", **cost, fit_seconds=fit["seconds"], ess_bulk=fit["ess_bulk"])


def reading(years, folder):
    samples.market(261 * years, currencies=[f"C{i:02}" for i in range(40)]).to_csv(
        folder / "market.csv", index=False
    )
    (folder / "config.toml").write_text('[data]\nsource = "market.csv"')
    began = time.perf_counter()
    pd.read_csv(folder / "market.csv", parse_dates=["date"])
    middle = time.perf_counter()
    with Home(folder).turn(), launcher_for(Home(folder)) as jobs:
        jobs.load()
    ours = time.perf_counter() - middle
    show(
        f"{years} years to all the input tables",
        seconds=ours,
        pandas=middle - began,
        ratio=ours / (middle - began),
    )


def holdings(count, folder):
    """`risk` on 30 of the ECB's currencies, with two years of stored forecasts for its record."""
    rates = ecb().rates["2011":"2021"].drop(columns=["USD", "BGN"], errors="ignore")
    rates = rates.dropna(axis=1, thresh=len(rates) - 10)
    long(rates).assign(series="spot").to_csv(folder / "market.csv", index=False)
    data = {"source": "market.csv", "trusted": [*rates]}
    (folder / "config.toml").write_text(tomlkit.dumps({"models": ["robust"], "data": data}))
    rng, file = np.random.default_rng(0), folder / "holdings.csv"
    names = ["".join(rng.choice([*rates], rng.integers(1, 3), replace=False)) for _ in range(count)]
    pd.DataFrame({"currency": names, "amount": rng.normal(0, 1e6, count)}).to_csv(file, index=False)
    timed("backtest", "--home", folder, "--from", "2020-01-01")
    show(
        f"risk of {count} positions in {rates.shape[1]} currencies",
        **timed("risk", "--home", folder, "--holdings", file),
    )


if __name__ == "__main__":
    sizes = ({"weeks": 4500}, {"currencies": 40}, {"factors": 11})
    parts = {reading: (3, 30), gradient: (450, 4500), fits: sizes, holdings: (1000,)}
    for part, cases in parts.items():
        for case in cases if part.__name__ in sys.argv[1:] or not sys.argv[1:] else ():
            with tempfile.TemporaryDirectory() as name:
                part(case, Path(name))
