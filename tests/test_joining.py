"""`init --data` with the prices of further currencies, in a home that has data."""

import json

import numpy as np
import pandas as pd
import pytest

import fx_pipeline as fx
from fx_pipeline import clock
from fx_pipeline.errors import DataError
from fx_pipeline.home.folder import Home
from fx_pipeline.settings import parse
from fx_pipeline.sources import load
from tests import samples
from tests.exports import pairs, per_euro

LAST_FIX = per_euro().index[-1]
MAJORS = pairs("EURUSD", "USDJPY", first="2024-01-01", last=LAST_FIX)
DAYS = pd.bdate_range("2024-01-01", LAST_FIX + pd.Timedelta(days=14), name="Date")
TWD = pd.Series(31 * np.exp(np.random.default_rng(0).normal(0, 0.003, len(DAYS)).cumsum()), DAYS)
SETTINGS = "[features]\njoin_weeks = 52\ntrain_weeks = 26\n[data]\n"
ECB = SETTINGS + 'currencies = ["EUR", "JPY"]\nstart = 2024-01-01\n'


def build_market(dollar_prices):
    rows = dollar_prices.rename_axis(index="date", columns="currency").stack().rename("value")
    return rows.reset_index().assign(series="spot")


@pytest.fixture
def add_file(cli, tmp_path, monkeypatch):
    now = (DAYS[-1] + pd.Timedelta(days=1)).tz_localize("UTC").to_pydatetime()
    monkeypatch.setattr(clock, "now", lambda: now)
    (tmp_path / "config.toml").write_text(ECB)

    def add(table, name="new.csv", fails=False, **options):
        table.to_csv(tmp_path / name, **options)
        return cli("init", "--home", tmp_path, "--data", tmp_path / name, fails=fails).output

    return add


@pytest.mark.parametrize(
    ("source", "layout"),
    [
        ("ecb", "overlap"),
        ("ecb", "standard"),
        ("directory", "cross"),
        ("files", "cross"),
    ],
)
def test_a_further_currency_joins_any_source(add_file, tmp_path, source, layout):
    if source == "directory":
        (tmp_path / "data").mkdir()
        market = build_market((MAJORS ** [1, -1]).set_axis(["EUR", "JPY"], axis=1))
        market.to_csv(tmp_path / "data/market.csv", index=False)
        (tmp_path / "config.toml").write_text(ECB + "source = 'data'\n")
    elif source == "files":
        add_file(MAJORS, "majors.csv")
    last_week = MAJORS.index[MAJORS.index.day_of_week == 4][-1]
    tables = {
        "cross": (TWD * MAJORS["EURUSD"]).rename("EURTWD"),
        "overlap": MAJORS[["EURUSD"]].assign(USDTWD=TWD),
        "standard": build_market((1 / TWD).to_frame("TWD")).set_index("date"),
    }
    assert "Added to data.currencies: TWD" in add_file(tables[layout])
    inputs = fx.dataset(settings=Home(tmp_path).settings)
    returns = inputs.raw_returns.query("date == @last_week").set_index("currency")["value"]
    assert [*returns.index] == ["EUR", "JPY", "TWD"]
    assert inputs.raw_returns["date"].max() == last_week
    assert returns["TWD"] == pytest.approx(np.log(TWD.shift(5) / TWD)[last_week], abs=1e-5)


def test_a_currency_that_the_ecb_also_has_can_be_added_twice(add_file, tmp_path):
    peso = 1.001 * pairs("USDMXN", first="2024-01-01", last=LAST_FIX)
    add_file(peso)
    assert "read beside ecb" in add_file(peso)
    spot = fx.dataset(settings=Home(tmp_path).settings).market.spot.query("currency == 'MXN'")
    np.testing.assert_allclose(1 / spot["value"], peso["USDMXN"])


def test_times_are_judged_against_the_ecbs_fix(add_file, tmp_path):
    output = add_file(TWD.rename("USDTWD"), date_format="%F 16:00 EST")
    assert "14:10 Europe/Berlin" in output and "Nothing needs editing" in output
    spot = fx.dataset(settings=Home(tmp_path).settings).market.spot.query("currency == 'TWD'")
    assert 1 / spot.set_index("date")["value"]["2024-06-07"] == pytest.approx(TWD["2024-06-06"])


def test_a_funded_home_asks_for_rates_and_a_file_of_them_cures_it(add_file, tmp_path):
    market = build_market((MAJORS ** [1, -1]).set_axis(["EUR", "JPY"], axis=1))
    rates = build_market(pd.DataFrame({"EUR": 2.0, "JPY": 0.5, "USD": 4.0}, MAJORS.index))
    add_file(pd.concat([market, rates.assign(series="short_rate")]), "market.csv", index=False)
    assert "TWD will have no forecast without short rates" in add_file(TWD.rename("USDTWD"))
    add_file(pd.DataFrame({"TWD deposit rate": 1.5}, DAYS), "rates.csv")
    assert fx.dataset(settings=Home(tmp_path).settings).history.currencies == ("EUR", "JPY", "TWD")


def test_prices_cannot_join_given_returns(add_file, tmp_path):
    factors, returns = samples.prepared()
    samples.write(tmp_path, factors=factors, returns=returns)
    (tmp_path / "config.toml").write_text(config := SETTINGS + "source = 'data'\n")
    assert "a file of their weekly returns" in add_file(TWD.rename("USDTWD"), fails=True)
    assert (tmp_path / "config.toml").read_text() == config


def test_an_earlier_releases_first_month_is_no_loss_but_a_truncated_file_is():
    settings = parse({"data": {"source": "/data"}})
    readings = load.readings(settings)
    earlier = {"": json.dumps({k: v for k, v in json.loads(readings[""]).items() if k != "dated"})}
    row = {"series": "equity", "currency": "EUR", "source": "/data/market.csv"}
    month = pd.DataFrame([row | {"date": pd.Timestamp("2020-01-01")}])
    load.refuse_loss(month, earlier, settings, clock.now())
    for missing, before in ((month, readings), (month.assign(series="spot"), earlier)):
        with pytest.raises(DataError, match="lacks 1 values"):
            load.refuse_loss(missing, before, settings, clock.now())
