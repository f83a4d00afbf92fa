"""The study's data against NumPyro. It needs `pip install numpyro`."""

import json
import subprocess
import sys
import tempfile

import pandas as pd

import fx_pipeline as fx
from fx_pipeline.backtesting import runner, workers
from fx_pipeline.backtesting.planner import Planner
from fx_pipeline.sampling.programs import compiled
from tests.benchmarks.common import STUDY, show, timed


def agreement(home, model):
    """Reweighted against exact, on 20 weeks: the franc's, and 19 spread over the others."""
    weeks = home.table("fits", model=model, method="reweighted")["week"]
    weeks = [*weeks.iloc[9 :: len(weeks) // 19][:19], pd.Timestamp("2015-01-16")]
    before = home.table("forecasts", model=model, week=weeks)
    inputs = fx.dataset(settings={"data": {"source": STUDY}})
    with workers.executor(inputs.settings.compute) as (executor, cores):
        plan = Planner(inputs).plan(model)
        work = runner.tasks(plan, map(inputs.history.place_of, weeks), exact=True)
        exact = [done.rows for done in runner.run(work, executor, cores)]
    after, fits = (pd.concat(rows[name] for rows in exact) for name in ("forecasts", "fits"))
    fits = pd.concat([fits, home.table("fits", week=weeks)]).query("model == @model")
    errors = (fits["mcse_mean"] ** 2).groupby(fits["week"]).sum() ** 0.5  # Of the difference.
    after = after[after["model"] == model].sort_values(["week", "currency"], ignore_index=True)
    mean, sd = (after["mean"] - before["mean"]) / after["sd"], before["sd"] / after["sd"] - 1
    show(
        f"{model} reweighted against exact",
        weeks=len(weeks),
        mean_in_sd=mean.abs().max(),
        less_two_errors=(mean.abs() - 2 * after["week"].map(errors)).max(),
        sd=sd.abs().max(),
    )


def main():
    compiled("gp"), compiled("robust")
    output = subprocess.check_output([sys.executable, "-m", "tests.benchmarks.numpyro_peer"])
    peer = json.loads(output)["ess_per_second"]
    show("NumPyro", ess_per_second=peer, seconds_for_400=400 / peer, seconds_for_1400=1400 / peer)

    with tempfile.TemporaryDirectory() as folder:
        place, home = ["--home", folder, "--data", STUDY], fx.open_home(folder)
        cost = timed("backtest", *place, "--model", "gp", "--exact", "--from", "2017-08-25")
        fit = home.table("fits", model="gp").iloc[0]
        rate = fit["ess_bulk"] / fit["seconds"]
        show(
            "451-week fit",
            **fit[["seconds", "ess_bulk", "r_hat"]],
            ess_per_second=rate,
            ratio=rate / peer,
            GB=cost["GB"],
        )

    with tempfile.TemporaryDirectory() as folder:
        place, home = ["--home", folder, "--data", STUDY], fx.open_home(folder)
        for model in ("gp", "robust"):
            cost = timed("backtest", *place, "--model", model)
            fits = len(home.table("fits", model=model, method="sampled"))
            show(f"{model} backtest", **cost, fits=fits, in_peer_ess=cost["seconds"] * peer)
        show("rerun", **timed("backtest", *place))
        show("report", **timed("report", *place))
        for table, rows in (
            ("comparisons", {"baseline": "random_walk"}),
            ("score_summary", {"period": "all", "currency": "all"}),
            ("verdicts", {}),
        ):
            print(home.table(table, **rows).drop(columns="text", errors="ignore").to_string())
        for model in ("gp", "robust"):
            agreement(home, model)


if __name__ == "__main__":
    main()
