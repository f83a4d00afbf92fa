"""Funding rates, market conventions, and the providers' known failures."""

import re

import numpy as np
import pandas as pd
import pytest

import fx_pipeline as fx
from fx_pipeline import clock
from fx_pipeline.currencies import market_pair
from fx_pipeline.settings import parse
from fx_pipeline.sources import load
from tests import samples
from tests.server import serving
from tests.test_providers import (
    DAY,
    PACKAGED,
    build_archive,
    build_tlref_archive,
    fetched,
    public,
    settings_for,
)

POLICY_DAYS = pd.date_range("2016-12-01", "2024-03-01", freq="W-THU").strftime("%F")


def get_series(rows, series, currency):
    rows = rows[(rows["series"] == series) & (rows["currency"] == currency)]
    return rows.set_index("date")["value"]


@pytest.mark.parametrize(
    ("currency", "expected"),
    [("BRL", 0.1381), *((code, 0.1494) for code in ("CNY", "RUB", "TRY", "TWD")), ("MXN", 0.1515)],
)
def test_a_years_carry_at_fifteen_percent(currency, expected):
    """Brazil had 249 business days in 2023."""
    spot = samples.market(days=420, end="2023-12-29", currencies=[currency])
    spot = spot.query("series == 'spot'")
    rates = [
        spot.assign(series="short_rate", currency=code, value=rate)
        for code, rate in ((currency, 15), ("USD", 0))
    ]
    settings = samples.SHORT | {"data": {"trusted": [currency]}}
    returns = fx.dataset(market=pd.concat([spot, *rates]), settings=settings).raw_returns
    assert returns["carry"][-52:].sum() == pytest.approx(expected, abs=1e-4)


def test_the_danish_krone_is_quoted_first_against_its_neighbours():
    pairs = [market_pair("DKK", other) for other in ("NOK", "SEK", "CHF")]
    assert pairs == ["DKKNOK", "DKKSEK", "CHFDKK"]


def test_money_market_rates_replace_policy_rates_where_they_exist():
    def reply(path, agent):
        if "TLREF" in path:
            return build_tlref_archive(POLICY_DAYS[POLICY_DAYS >= "2019"], 43.1)
        return public(path, agent, POLICY_DAYS)

    rows, remarks = fetched(reply, ["CNY", "EUR", "TRY"], start="2016-12-01")
    expected = {
        ("EUR", "2017-01-13"): -0.35,
        ("EUR", "2024-01-12"): 3.9,
        ("EUR", "2024-02-16"): 1.5,
        ("TRY", "2018-05-04"): 12.75,
        ("TRY", "2018-06-08"): 1.5,
        ("TRY", "2024-01-12"): 43.1,
        ("CNY", "2024-01-12"): 2.4,
        ("USD", "2024-01-12"): 1.5,
    }
    actual = {key: get_series(rows, "short_rate", key[0]).asof(key[1]) for key in expected}
    assert actual == expected
    assert not [remark for remark in remarks if "IRLT" not in remark]


def test_a_home_with_policy_rates_refreshes_without_loss():
    def fail_money_markets(path, agent):
        return (503, {}, "") if re.search("/EST/|/EON/", path) else public(path, agent)

    stored, remarks = fetched(fail_money_markets, ["EUR"], start="2024-01-01")
    assert "ecb ESTR, so the policy rate is used in its place" in remarks[-1]
    stored["date"] = stored["date"].mask(stored["series"] == "short_rate", "2024-01-08")
    with serving(public, with_agent=True) as (address, _):
        settings = parse(
            settings_for(
                address, source="public", currencies=["EUR"], start="2024-01-01", timeout_seconds=20
            )
        )
        rows = load.observations(settings, clock.now(), print, stored, refresh=True)
    assert get_series(rows, "short_rate", "EUR").asof("2024-01-12") == 3.9
    keys = ["series", "currency", "date"]
    missing = stored[~stored.set_index(keys).index.isin(rows.set_index(keys).index)]
    assert list(missing["source"]) == ["bis WS_CBPOL"]
    load.refuse_loss(missing, load.readings(settings), settings, clock.now())


@pytest.mark.parametrize(
    ("lines", "expected", "remark"),
    [
        (
            "EA,2024-01,121\nEA20,2024-01,120\nBRA,2024-01,90\nBRA,2024-02,9000\n",
            {"EUR": 121},
            "SHARE for BRL",
        ),
        ("BRA,2024-01,0\nBRA,2024-02,90\n", {"BRL": 90}, "SHARE for EUR"),
    ],
)
def test_one_areas_share_prices_do_not_affect_the_others(lines, expected, remark):
    def reply(path, agent):
        if "SHARE" not in path:
            return public(path, agent)
        assert {"EA", "EA20"} <= {*re.split(r"[+/.]", path)}
        return f"REF_AREA,TIME_PERIOD,OBS_VALUE\n{lines}"

    rows, remarks = fetched(reply, ["BRL", "EUR"], start="2024-01-01")
    equity = rows.query("series == 'equity'")
    assert list(zip(equity["currency"], equity["value"], strict=True)) == list(expected.items())
    assert [remark in text for text in remarks] == [True]


def test_the_ecbs_history_file_is_used_when_its_api_answers_404():
    history = f"Date,USD,JPY,CYP,\n{DAY:%F},{PACKAGED['value']},170,N/A,\n"
    archive = build_archive("eurofxref-hist.csv", history)
    with serving(lambda path: archive if path.endswith(".zip") else (404, {}, "")) as (address, _):
        rows = load.observations(parse(settings_for(address)), clock.now(), print, refresh=True)
    np.testing.assert_allclose(get_series(rows, "spot", "JPY")[DAY], PACKAGED["value"] / 170)
