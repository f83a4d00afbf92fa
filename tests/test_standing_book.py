"""A held book and a base currency, through the commands, over some weeks of a home's life."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import fx_pipeline as fx
from tests.homes import MARKET, WEEKS, scaled, spot_of

WEDNESDAY = WEEKS[1] + pd.Timedelta(days=5)


def test_midweek_the_commands_stand_at_the_latest_price(live):
    rows = scaled("JPY", WEDNESDAY, 1.05)
    live.set_clock(1, hours=5 * 24 + 18)
    live.deliver(rows := rows[rows["date"] <= WEDNESDAY])
    live.configure(base="EUR")
    yen, euro = (rows["value"][spot_of(name, rows)].iloc[-1] for name in ("JPY", "EUR"))
    (book := live.path / "book.csv").write_text("currency,amount\nJPY,1e8\nEUR,5e6\nUSDCAD,1e5\n")
    assert (
        "left the week's 95% bands: from 2024-04-12 to 2024-04-17, JPY"
        in live.cli("forecast").stdout
    )

    options = ["--holdings", book, "--horizon", 4, "--level", "99%", "--hedge", "jpy"]
    shown = json.loads(live.cli("risk", *options, "--format", "json").stdout)
    found = fx.open_home(live.path).risk(book, horizons=4, levels=0.99, hedge="JPY")
    assert (shown["as_of"], shown["base"]) == ("2024-04-17", "EUR")
    assert shown["risk"] == found.risk.to_dict("records") and len(shown["record"]) == 4
    values = {row["position"]: row["value"] for row in shown["contributions"]}
    assert values == pytest.approx({"EUR": 5e6, "JPY": 1e8 * yen / euro, "USDCAD": 1e5 / euro})
    words = live.cli("risk", *options, "--given", "JPY=+5%").stdout
    assert "if JPY moves +5.0%" in words and f"{shown['hedge'][0]['amount']:+,.0f}" in words
    assert "not a move" in live.cli("risk", *options, "--given", "JPY=5", fails=True).stderr

    listed = live.cli("forecast", "--holdings", book, "--nav", 5e6, "--format", "csv").stdout
    trades = pd.read_csv(io.StringIO(listed), index_col=0)
    assert [*trades["pair"]] == ["EURCAD", "EURJPY", "EURUSD"]
    assert [*trades.loc["JPY", ["rate", "held"]]] == pytest.approx([euro / yen, 1e8])
    assert "as held" in live.cli("forecast", "--holdings", book, "--nav", 5e6).stdout

    (row,) = json.loads(live.cli("forecast", "--pair", "EURJPY", "--format", "json").stdout)
    assert row["spot"] == pytest.approx(euro / yen) and row["probability_below"] is None
    sums = json.loads(
        live.cli("forecast", "--horizon", 1, "--horizon", 13, "--format", "json").stdout
    )
    sds = pd.DataFrame(sums).pivot(index="currency", columns="horizon", values="sd")
    np.testing.assert_allclose(sds[1], live.table("forecasts", model="robust", week=WEEKS[1])["sd"])
    assert (sds[13] / sds[1]).between(3, 5).all()


def test_prices_that_run_on_past_the_last_forecast_are_not_held_to_its_bands(live):
    later = (MARKET["date"] > WEEKS[1]) & (MARKET["series"] == "spot")
    rows = MARKET.assign(value=MARKET["value"].mask(later & spot_of("JPY"), 1.05 * MARKET["value"]))
    stored = fx.open_home(live.path)
    live.advance(3, rows)
    live.execute("load")
    words = " ".join(stored.risk({"JPY": 1e8}).notes)
    assert "14 days older than the prices" in words and "95% bands" not in words


def test_a_standing_book_through_a_change_of_base_and_a_broken_file(live, posts):
    (book := live.path / "book.csv").write_text("currency,amount\nJPY,1e8\nUSD,-2e5\n")
    live.configure(
        base="EUR",
        risk={"holdings": "book.csv", "levels": [0.99]},
        schedule={"send_forecasts": True},
        portfolio={"max_weight": {"JPY": 0.01}},
    )
    live.advance(2)
    output, (stored,) = live.cli("run").stdout, live.table("book_risk").to_dict("records")
    assert stored["var"] == fx.open_home(live.path).risk().risk["var"].item()
    assert f"1-week 99% VaR EUR {stored['var']:,.0f}" in output and "max_weight for JPY" in output
    assert posts[0]["base"] == "EUR" and posts[1]["risk"][0]["var"] == stored["var"]
    page = (live.path / "report.html").read_text()
    assert f"{stored['var']:,.0f}" in page and "return against EUR" in page

    book.write_text("currency,amount\nJPY,2e8\nUSD,-4e5\n")
    live.cli("report")
    assert live.table("book_risk")["var"].item() == pytest.approx(2 * stored["var"])
    assert live.table("published_book_risk")["var"].item() == stored["var"]

    book.write_text("currency,amount\nJPY,lots\n")
    live.advance(3)
    assert "'lots' is not a number" in live.cli("run", fails=True).stderr
    assert live.published() == [0, 1, 2, 3] and len(live.table("book_risk")) == 1
    assert "is not a number" in (live.path / "report.html").read_text()

    # The dollar book passes whole into euros, so only what changes in it is paid for.
    weights = live.table("published_positions").pivot(
        index="week", columns="currency", values="weight"
    )
    cells = live.table("live_pnl_by_currency", week=WEEKS[2]).set_index("currency")
    assert [*cells.index] == ["CAD", "JPY", "USD"] == [*weights.loc[WEEKS[2]].dropna().index]
    dollars = weights.loc[WEEKS[2], "USD"]
    traded = abs(dollars + weights.loc[WEEKS[1]].sum())
    assert cells["cost"]["USD"] == pytest.approx((traded + 0.1 * abs(dollars)) / 1e4, abs=3e-6)
    euro = MARKET[spot_of("EUR")].set_index("date")["value"]
    move = euro[WEEKS[2] + pd.Timedelta(days=3)] / euro[WEEKS[3]] - 1
    assert cells["gross"]["USD"] == pytest.approx(dollars * move, abs=2e-4)
    assert [*live.table("live_pnl_by_currency", week=WEEKS[1])["currency"]] == ["CAD", "EUR", "JPY"]
