"""The manual's experiments, in a home: from the command, as the UI runs them, and on Dask."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fx_pipeline as fx
from fx_pipeline.backtesting import workers
from tests import homes
from tests.homes import WEEKS
from tests.test_docs import blocks, commands

PAGE = "docs/experiments.md"
IDEAS, FUNCTION, STAN_CLASS = blocks(PAGE, "python")


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_three_ideas_to_a_table_and_what_follows(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, "_local", homes.in_threads)
    Path("ideas.py").write_text(IDEAS)
    Path("ideas.toml").write_text(blocks(PAGE, "toml")[0])
    backtest, compare = commands(PAGE)
    assert "to 2025-12-26" in cli(*backtest).stdout
    words, home = cli(*compare).stdout, fx.open_home("lab")
    assert "hold-out from 2026-01-02 is closed" in words and "What one factor adds" in words
    table = json.loads(cli(*compare, "--format", "json").stdout)
    scores = home.table("scores").groupby("model")["log_score"].mean()
    gains = [scores[row["model"]] - scores["plain"] for row in table]
    assert [row["gain"] for row in table] == pytest.approx(gains) and table[0]["weeks"] == 52
    assert home.table("portfolio_returns")["week"].max() < home.table("forecasts")["week"].max()

    # One idea is changed, one is dropped, one now peeks, and the hold-out's setting is removed.
    before = home.table("fits")
    edit("ideas.py", "rolling(26).mean()", "rolling(20).mean()")
    assert {*home.table("scores", outdated=True)["model"].str[:10]} == {"with_trend"}
    edit("ideas.py", "rolling(13).std()", "rolling(13, center=True).std()")
    for line in (', "with_drawdown"', 'with_drawdown.factors = ["drawdown"]', "research.holdout"):
        edit("ideas.toml", line, "# " * line.startswith("research"))
    assert "ideas.toml has changed" in cli("doctor", "--home", "lab").stderr
    assert "The factor 'calm' looks ahead" in cli(*backtest, fails=True).stderr
    after = home.table("fits")
    redone = after["model"][after["seconds"] != before["seconds"]]
    assert {*redone} == {"with_trend"} and len(after) == len(before)
    assert {*after["model"][after["outdated"]].str[:9]} == {"with_calm", "with_draw"}

    two = ["compare", "plain", "with_trend", "--home", "lab"]
    closed = cli(*two, "--format", "json")
    row = json.loads(closed.stdout)[1]
    assert "for 4 rivals" in closed.stderr and row["weeks"] == 52
    assert row["p_adjusted"] >= min(4 * row["p_value"], 1)
    assert (
        "Did you mean plain"
        in cli("compare", "plian", *two[2:], "--open-holdout", fails=True).stderr
    )
    assert (
        "0 scored weeks" in cli(*two, "--open-holdout", "--from", "2030-01-01", fails=True).stderr
    )
    assert home.table("holdouts")["opened_at"].isna().all()
    assert "was opened on" in cli(*two, "--open-holdout").stdout
    cli("report", "--home", "lab")
    page = Path("lab/report.html").read_text()
    assert "was opened on" in page and "Models compared" in page
    assert home.compare("plain", "with_trend")["weeks"][0] > 90

    # A new hold-out hides the verdicts that saw its weeks, and even an export puts it on record.
    config = Path("lab/config.toml").read_text()
    edit("lab/config.toml", "[research]", "[research]\nholdout_from = 2025-07-04")
    assert home.table("verdicts").empty
    assert "from 2025-07-04 is closed" in cli("export", "--home", "lab").stderr
    Path("lab/config.toml").write_text(config)
    assert home.table("score_summary").empty and home.compare(*two[1:3])["weeks"][0] == 26


def test_a_package_adds_a_factor_a_function_and_a_stan_model(live, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    (package := tmp_path / "site/acme").mkdir(parents=True)
    (package / "__init__.py").write_text(IDEAS)
    (package / "models.py").write_text(FUNCTION + STAN_CLASS)
    (package / "scaled.stan").write_text(*blocks(PAGE, "stan"))
    monkeypatch.syspath_prepend(package.parent)
    live.configure(
        models=["mine", "scaled", "trendy"],
        factors={"trend": {"function": "acme:trend"}},
        experiments={
            "mine": {"model": "acme.models:my_model", "weeks": 60},
            "scaled": {"model": "acme.models:Scaled"},
            "trendy": {"factors": ["trend"]},
        },
    )
    live.advance(2)
    assert "mine: log returns" in live.cli("run").stdout
    assert live.table("publications", week=WEEKS[2])["model"].item() == "mine"
    assert "trend" in {*live.table("betas", model="trendy")["factor"]}
    home, returns = fx.open_home(live.path), live.table("raw_returns")
    recent = returns.pivot(index="date", columns="currency", values="value")[-60:]
    np.testing.assert_allclose(home.distribution().covariance, recent.cov())

    # The returns are normal, so a Student-t of 6 fits them with a scale of about 0.88 sds.
    draws = home.posterior("scaled")["posterior"]["scale"]
    fit = live.table("fits", model="scaled").iloc[-1]
    assert 0.75 < draws.mean() < 1 and fit["r_hat"] < 1.01 and fit["method"] == "held"
    ratio = (
        home.distribution(model="scaled").covariance
        / home.distribution(model="random_walk").covariance
    )
    np.testing.assert_allclose(ratio, 1.5 * (draws**2).mean(), rtol=0.05)
    assert home.risk({"JPY": 1e8}, model="scaled", horizons=4).risk["var"].min() > 0
    assert "(model's own)" in live.cli("explain").stdout

    # From the UI, on a worker that is a process of its own and cannot import the package.
    local = live.table("forecasts", week=WEEKS[2])
    live.sql("DELETE FROM fits; DELETE FROM posteriors")
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", **quiet) as cluster:
        address = cluster.scheduler_address
        command = ["-m", "distributed.cli.dask_worker", address, "--no-nanny", "--no-dashboard"]
        with subprocess.Popen([sys.executable, *command, "--host", "127.0.0.1"]) as worker:
            try:
                live.configure(compute={"dask_scheduler": address})
                assert live.execute("backtest", partition_key=f"{WEEKS[2]:%F}").success
            finally:
                worker.kill()
    assert live.table("forecasts", week=WEEKS[2], outdated=False).equals(
        local[local["model"].isin(live.table("fits")["model"])].reset_index(drop=True)
    )

    edit(package / "scaled.stan", "0.5);", "0.5)")
    assert {*live.table("fits", outdated=True)["model"]} == {"scaled", "scaled_zero_mean"}
    live.configure(compute={"dask_scheduler": ""})
    assert "Syntax error" in live.cli("forecast", "--model", "scaled", fails=True).stderr
