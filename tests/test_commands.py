"""The commands, on real Stan, DuckDB and Dagster."""

import io
import json
import shutil

import dagster as dg
import numpy as np
import openpyxl
import pandas as pd
import pytest

import fx_pipeline as fx
from fx_pipeline import clock
from fx_pipeline.sampling import programs
from tests import samples
from tests.samples import numbers
from tests.test_docs import blocks, commands

HOSTILE = ["<script>alert(1)</script>", "'; DROP TABLE fits; --", "=1+1"]
WEEK = pd.Timestamp("2026-11-20")
BEFORE = WEEK - pd.Timedelta(days=7)


def test_every_command_over_two_weeks(cli, tmp_path, monkeypatch):
    monday = (WEEK + pd.Timedelta(days=3)).tz_localize("UTC").to_pydatetime()
    behind, now = clock.now() - monday, clock.now
    monkeypatch.setattr(clock, "now", lambda: now() - behind)
    market = samples.market(days=640, end=WEEK)
    rng, fridays = (
        np.random.default_rng(0),
        market.query("series == 'spot' and date.dt.day_of_week == 4"),
    )
    own = pd.concat(
        fridays.assign(factor=name, value=rng.normal(size=len(fridays))) for name in HOSTILE
    )
    settings = samples.SHORT | {
        "models": ["robust"],
        "recent_weeks": 30,
        "data": {"factors": ["carry", *HOSTILE]},
    }
    place = samples.write(tmp_path, settings, market=market[market["date"] <= BEFORE], factors=own)
    home, short = fx.open_home(place[1]), place[:2]

    assert f"week after {BEFORE:%F}" in cli("run", *place).stdout
    published, posteriors = home.table("published_forecasts"), home.table("posteriors")
    assert len(published) == 3 and len(home.table("scores", model="robust")) == 30
    page = (place[1] / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "Clark-West" in page
    assert {*HOSTILE} < {*home.table("betas")["factor"]}
    (holdings := tmp_path / "book.csv").write_text("currency,amount\neur,100000\nJPY,-5e6\n")
    book = ["--holdings", holdings, "--nav", 1e6]
    assert "No trade list" in cli("forecast", *short, *book).stdout

    # A week later, with a price of three weeks before revised.
    revised = (market["date"] == BEFORE - pd.Timedelta(days=21)) & (market["series"] == "spot")
    market.loc[revised & (market["currency"] == "EUR"), "value"] *= 1.01
    samples.write(tmp_path, settings, market=market)
    output = cli("forecast", *short, *book).stdout
    assert "4 of robust's weeks" in output and "USDJPY" in output
    outdated = home.table("fits", model="robust", outdated=True)["week"]
    assert list(outdated) == list(pd.date_range(end=BEFORE, periods=4, freq="7D"))
    trades = pd.read_csv(
        io.StringIO(cli("forecast", *short, *book, "--format", "csv").stdout), index_col=0
    )
    yen, spot = (
        trades.loc["JPY"],
        market.query("series == 'spot' and currency == 'JPY'")["value"].iloc[-1],
    )
    assert (
        yen["target"]
        == pytest.approx(yen["weight"] * 1e6 / spot)
        == pytest.approx(-5e6 + yen["trade"])
    )
    assert yen["side"] == {1: "sell", 0: "hold", -1: "buy"}[np.sign(yen["trade"])]

    output = cli("explain", *short, "--week", f"{BEFORE:%F}").stdout
    assert "1 input values have changed" in output and "mean restated" in output
    pd.testing.assert_frame_equal(home.table("published_forecasts", week=BEFORE), published)
    assert home.table("forecasts", model="robust", week=BEFORE)["mean"][0] != published["mean"][0]
    old = posteriors[posteriors["week"] < outdated.min()]
    pd.testing.assert_frame_equal(home.table("posteriors")[: len(old)], old)

    stored = pd.DataFrame(json.loads(cli("forecast", *short, "--format", "json").stdout))
    inputs = fx.dataset(market=market, factors=own, settings=settings)
    np.testing.assert_allclose(numbers(fx.forecast(inputs)), numbers(stored), rtol=0, atol=1e-9)
    assert home.posterior("robust")["posterior"]["alpha"].dims == ("chain", "draw", "factor")

    (scenario := tmp_path / "shock.csv").write_text(
        "horizon,currency,factor,value\n3,EUR,carry,2\n"
    )
    rows = pd.read_csv(
        io.StringIO(cli("forecast", *short, "--scenario", scenario, "--format", "csv").stdout)
    )
    means = rows.set_index(["span", "horizon", "currency"])["mean"]
    np.testing.assert_allclose(means["week"][1], stored["mean"], atol=1e-12)
    np.testing.assert_allclose(
        means["cumulative"][3], means["week"].groupby("currency").sum(), atol=1e-12
    )

    assert "No position was published in time for last week" in cli("run", *short).stdout
    cli("report", *short)
    assert (
        "Weeks on record: 1. Published on time: 0; late: 1"
        in (place[1] / "report.html").read_text()
    )
    for form in ("csv", "xlsx", "parquet"):
        cli(
            "export",
            *short,
            "--format",
            form,
            "--table",
            "betas",
            "--table",
            "forecast_draws",
            "--posteriors",
        )
    folder = place[1] / "export"
    assert "'=1+1" in {*pd.read_csv(folder / "betas.csv")["factor"]}
    assert {*HOSTILE} < {*pd.read_parquet(folder / "betas.parquet")["factor"]}
    cells = openpyxl.load_workbook(folder / "fx.xlsx", read_only=True)["betas"].iter_rows()
    assert {cell.data_type for row in cells for cell in row if cell.value == "=1+1"} == {"s"}

    with dg.DagsterInstance.from_config(str(place[1])) as instance:
        assert not instance.telemetry_enabled
        assert {f"{WEEK:%F}", f"{BEFORE:%F}"} < instance.get_materialized_partitions(
            dg.AssetKey("fits")
        )


def test_the_default_data_takes_a_treasurer_to_a_hedge(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FX_PIPELINE_HOME", str(tmp_path))
    (tmp_path / "exposures.csv").write_text(*blocks("docs/hedging.md", "csv"))
    risk, shock, hedge, rate = (
        json.loads(cli(*command, "--format", "json").stdout)
        for command in commands("docs/hedging.md")
    )
    parts = {row["position"]: row["es"] for row in risk["contributions"]}
    assert parts["GBP"] == 0 < parts["USD"] and shock["risk"][0]["mean"] < -100_000
    trades = {row["currency"]: row["amount"] for row in hedge["hedge"]}
    assert -3.5e6 < trades["USD"] < -2.5e6 and 0 < trades["EUR"] < 2.5e6
    assert hedge["hedged"][0]["var"] < hedge["risk"][0]["var"] / 2
    assert 0 < rate[0]["probability_below"] < 1 and rate[0]["q16"] < rate[0]["spot"]

    output = cli("forecast", "--home", tmp_path).stdout
    rows = fx.open_home(tmp_path).table("forecasts", model="robust")
    assert len(rows) == 11 and rows["sd"].between(0.001, 0.05).all()
    assert all(currency in output for currency in rows["currency"]) and "Spot only" in output
    assert cli("forecast", "--home", tmp_path).stdout == output
    (holdings := tmp_path / "book.csv").write_text("currency,amount\nEUR,1\n")
    assert (
        "No trade list"
        in cli("forecast", "--home", tmp_path, "--holdings", holdings, "--nav", 1).stdout
    )
    assert "FAULT" not in cli("doctor", "--home", tmp_path).stdout


def test_mistakes_name_their_cause_and_remedy(cli, tmp_path):
    factors, returns = samples.prepared()

    def error(*arguments):
        return cli(*arguments, fails=True).stderr

    place = samples.write(tmp_path, {"features": {"halflife": 3}}, factors=factors)
    assert "features.halflife: unknown setting. Did you mean half_life?" in error(
        "forecast", *place
    )
    samples.write(tmp_path, {})
    assert "has no returns.csv" in error("forecast", *place)
    assert "does not exist" in error("forecast", *place[:2], "--data", tmp_path / "absent")
    samples.write(tmp_path, {}, returns=returns)
    assert "too short: it has at most 110" in error("forecast", *place)
    assert not (place[1] / "config.toml").exists()
    samples.write(tmp_path)
    assert "from 2020-05-15 to 2020-12-25" in error("forecast", *place, "--week", "2021-01-01")
    assert "Try 2020-12-18" in error("forecast", *place, "--week", "2020-12-15")
    assert "no up-to-date forecast" in error("report", *place)
    assert "There is no table" in error("export", *place, "--table", "fits; DROP TABLE fits")


def test_a_failed_compile_is_explained(cli, tmp_path, monkeypatch):
    shutil.copytree(programs.SOURCES, tmp_path / "stan")
    (tmp_path / "stan/robust.stan").write_text("parameters { real x }")
    monkeypatch.setattr(programs, "SOURCES", tmp_path / "stan")
    message = cli("forecast", "--home", tmp_path, "--data", "simulated", fails=True).stderr
    assert "Could not compile" in message and "Syntax error" in message
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    assert "not a built CmdStan" in cli("doctor", "--home", tmp_path, fails=True).stdout


def test_a_failed_week_leaves_the_others_done_and_a_changed_setting_redoes_its_own(cli, tmp_path):
    factors, returns = samples.prepared()
    hopeless = {"fitting": {"draws": 25, "extensions": 0, "attempts": 1}, "models": ["robust"]}
    place = samples.write(
        tmp_path, samples.SHORT | {"models": ["robust"]}, factors=factors, returns=returns
    )
    home = fx.open_home(place[1])
    cli("backtest", *place, "--from", "2020-12-16")
    first = home.table("fits")
    cli("backtest", *place, "--from", "2020-12-16")
    pd.testing.assert_frame_equal(home.table("fits"), first)

    samples.write(tmp_path, samples.SHORT | hopeless)
    assert "did not converge" in cli("forecast", *place, fails=True).stderr
    assert home.table("forecasts", model="robust", week="2020-12-25")["outdated"].all()
    assert home.table("publications").empty and len(home.table("fit_failures")) == 1
    pd.testing.assert_frame_equal(
        home.table("fits", model="kalman"), first.query("model == 'kalman'").reset_index(drop=True)
    )


def test_init_drafts_a_mapping_that_runs_once_confirmed(cli, tmp_path):
    spot = (
        samples.market()
        .query("series == 'spot'")
        .pivot(index="date", columns="currency", values="value")
    )
    pd.DataFrame({"EURUSD": spot["EUR"], "USDJPY": 1 / spot["JPY"]}).to_excel(
        tmp_path / "desk.xlsx"
    )
    home = ["--home", tmp_path / "home"]
    cli("init", *home, "--data", tmp_path / "desk.xlsx")
    assert "is a draft" in cli("forecast", *home, fails=True).stderr
    config = tmp_path / "home/config.toml"
    text = (
        config.read_text()
        .replace("draft = true", "")
        .replace('# method = "sample"', 'method = "mode"')
    )
    config.write_text(text.replace("# join_weeks = 104", "join_weeks = 52"))
    assert "Posterior mode" in cli("forecast", *home).stdout
    reader = fx.open_home(home[1])
    assert reader.table("publications").empty
    np.testing.assert_allclose(
        reader.table("raw_returns", currency="JPY")["value"].iloc[-1],
        np.log(spot["JPY"]).diff(5).iloc[-1],
    )


def test_validate_recovers_the_studys_parameters(cli, tmp_path):
    output = cli("validate", "--home", tmp_path, "--data", "simulated", "--simulations", 0).stdout
    assert (
        output.count("passed") == 2
        and "gp: MISFIT" in output
        and (tmp_path / "validation.html").read_text().count("<figure") == 4
    )


def test_holdings_and_costs_that_cannot_be_right_are_refused(live):
    def trades(rows, nav=1e7, fails=True):
        (book := live.path / "book.csv").write_text(f"currency,amount,spot\n{rows}\n")
        return live.cli(
            "forecast", "--holdings", book, "--nav", nav, "--format", "csv", fails=fails
        )

    spot = live.table("market_data", series="spot").groupby("currency")["value"].last()
    for currency, price in (("JPY", 140), ("JPY", 0), ("EUR", 1 / spot["EUR"]), ("CHF", 90)):
        assert f"the spot of {currency} is" in trades(f"{currency},-300000000,{price}").stderr
    for text in ("#N/A", "n/a", "-", ""):
        assert f"the amount of JPY is '{text}'" in trades(f"JPY,{text},").stderr
    assert "--nav" in trades("JPY,1,", nav="nan").stderr
    output = trades(f"JPY,-300000000,{1.01 * spot['JPY']}\nEUR,0,\n,,", fails=False).stdout
    assert pd.read_csv(io.StringIO(output), index_col=0).loc["JPY", "rate"] == pytest.approx(
        1 / 1.01 / spot["JPY"]
    )
    live.configure(portfolio={"spread_bp": {"JYP": 500, "TRY": 25}})
    assert "spread_bp names JYP, and" in trades("JPY,1,").stderr
