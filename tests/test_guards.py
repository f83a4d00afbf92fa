"""Bad data is refused by file, currency and date, and the database is left as it was."""

import re
import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

import fx_pipeline as fx
from fx_pipeline import observations as obs
from fx_pipeline.errors import DataError
from fx_pipeline.features.raw import long
from fx_pipeline.home.folder import Home
from fx_pipeline.settings import parse
from fx_pipeline.settings.data import STUDY_CURRENCIES
from fx_pipeline.sources import guards
from fx_pipeline.sources.providers import packaged_ecb
from fx_pipeline.sources.reference import Reference, ecb
from tests import samples
from tests.homes import load_market_data

MARKET = samples.market()
YEN = (MARKET["currency"] == "JPY") & (MARKET["series"] == "spot")
LATER = YEN & (MARKET["date"] >= "2020-03-02")
EURO = MARKET.query("currency == 'EUR' and series == 'spot'")["value"].to_numpy()


def changed(where, values):
    rows = MARKET.copy()
    rows.loc[where, "value"] = values
    return rows


FAULTS = {
    "2020-03-02.*conflicts": pd.concat([MARKET, MARKET[LATER][:1].assign(value=0.01)]),
    "2020-03-02.*inverted from here": changed(LATER, 1 / MARKET["value"]),
    "2017-12-04.*inverted": changed(YEN, 1 / MARKET["value"]),
    "2020-03-02.*redenomination": changed(LATER, 10 * MARKET["value"]),
    "2020-03-02.*not positive": changed(LATER & (MARKET["date"] < "2020-03-03"), 0),
    "2132-03-02.*has not come": pd.concat(
        [MARKET, MARKET[LATER][:1].assign(date=pd.Timestamp("2132-03-02"))]
    ),
    "2020-03-30.*frozen": changed(LATER, 0.009),
    r"2017-12-\d\d.*exactly with EUR": changed(YEN, EURO / 120),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guards")
    samples.write(folder, samples.QUICK | {"data": {"source": str(folder / "data")}}, market=MARKET)
    shutil.copy(folder / "settings.toml", folder / "config.toml")
    load_market_data(Home(folder))
    return folder


@pytest.mark.parametrize("message", [*FAULTS, "HTML"])
def test_a_fault_is_named_and_nothing_is_written(loaded, message):
    before, file = (loaded / "fx.duckdb").read_bytes(), loaded / "data/market.csv"
    file.write_text(
        FAULTS[message].to_csv(index=False) if message in FAULTS else "<!DOCTYPE html><p>Log in"
    )
    with pytest.raises(DataError, match=rf"market\.csv(, JPY spot on | is an ){message}"):
        load_market_data(Home(loaded))
    assert (loaded / "fx.duckdb").read_bytes() == before


def test_wrong_units():
    factors, returns = samples.prepared()
    with pytest.raises(DataError, match=r"CAD return on 2018-\d\d-\d\d.*percent"):
        fx.dataset(factors=factors, returns=returns.assign(value=100 * returns["value"]))
    for factor, message in ((100, "basis points"), (0.01, "a decimal")):
        with pytest.raises(DataError, match=message):
            fx.dataset(market=changed(MARKET["series"] == "rate_10y", factor * MARKET["value"]))


def test_real_shocks_pass_and_a_real_rate_upside_down_does_not():
    real = packaged_ecb(STUDY_CURRENCIES)
    returns = fx.dataset(market=real).raw_returns.set_index(["currency", "date"])["value"]
    assert returns["CHF", "2015-01-16"] > 0.15 and returns["TRY", "2018-08-10"] < -0.15
    upside_down = real.assign(
        value=np.where(real["currency"] == "CHF", 1 / real["value"], real["value"])
    )
    with pytest.raises(DataError, match=r"CHF spot on .*inverted"):
        fx.dataset(market=upside_down)


def test_a_trusted_currency_may_jump():
    rows = FAULTS["2020-03-02.*redenomination"]
    assert (
        fx.dataset(market=rows, settings={"data": {"trusted": ["jpy"]}}).raw_returns["value"].max()
        > 2
    )


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ({"weeks": 5300}, "weeks"),
        ({"currencies": [f"C{i}" for i in range(61)]}, "currencies"),
        ({"factors": [f"x{i}" for i in range(16)]}, "factors"),
    ],
)
def test_limits(size, message):
    factors, returns = samples.prepared(**size)
    with pytest.raises(DataError, match=f"{message} is over the limit"):
        fx.dataset(factors=factors, returns=returns)


def true_history():
    rows = long(ecb().rates).assign(series="spot", source="rates.csv", row=0)
    return obs.stack([rows.assign(written=rows["value"])])


def test_every_ecb_currency_passes_over_its_whole_span_but_for_exact_pegs():
    rows = true_history()
    with pytest.raises(guards.PegError) as error:
        guards.checked(rows, parse({}), ecb(), print)
    assert {*error.value.pegs.values()} == {"EUR"} and "DKK" not in error.value.pegs
    advice = tomllib.loads(re.search(r"set (.*) under", str(error.value))[1])
    known = fx.dataset(market=rows, settings={"data": advice})
    assert {*known.history.currencies} == {*ecb().rates} - {*error.value.pegs}


@pytest.mark.parametrize("step", ["D", "W-FRI"])
def test_without_the_reference_few_true_days_are_doubted_and_each_can_be_accepted(step):
    nothing, fired = Reference(ecb().rates[[]]), 0
    for _, rows in true_history().groupby("currency"):
        rows = rows.groupby(pd.Grouper(key="date", freq=step)).tail(1)
        try:
            guards.checked(rows, parse({}), nothing, print)
        except DataError as error:
            advice = tomllib.loads(re.search(r"set (accepted = .*) under", str(error))[1])
            print(advice)
            fired += sum(map(len, advice["accepted"].values()))
            assert len(guards.checked(rows, parse({"data": advice}), nothing, print)) == len(rows)
    assert fired <= 5


def test_another_vendors_close_passes_on_wild_days_and_another_currency_does_not():
    rates = ecb().rates[["CHF", "GBP", "NOK", "RUB", "TRY"]]["2014":"2021"]
    later = np.sqrt(rates * rates.shift(-1)).dropna()
    fx.dataset(market=long(later).assign(series="spot"))
    for wrong, message in (
        (ecb().rates["SEK"], "the ECB's SEKUSD"),
        (100 * later["NOK"], "NOKUSD times 100"),
        (1.2 * later["NOK"], "from its level"),
        (later["NOK"].to_numpy()[::-1], "do not follow"),
    ):
        with pytest.raises(DataError, match=f"NOK spot.*{message}"):
            fx.dataset(market=long(later.assign(NOK=wrong)).assign(series="spot"))
