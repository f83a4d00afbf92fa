"""The live record holds still, and its trades come after their publication."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from tests.homes import MARKET, WEEKS, scaled, spot_of

DAY = pd.Timedelta(days=1)
SPOT = MARKET.query("series == 'spot'").pivot(index="date", columns="currency", values="value")


def weights(live, week):
    return live.table("published_positions", week=WEEKS[week]).set_index("currency")["weight"]


def growth(live, start, end):
    """Spot from one day to another, with the carry of the weeks from the Monday before."""
    carry = live.table("raw_returns").pivot(index="date", columns="currency", values="carry")
    days = pd.date_range(start, end - DAY)
    daily = carry.loc[days + pd.to_timedelta(4 - days.day_of_week, "D")] / 7
    return SPOT.loc[end] / SPOT.loc[start] * np.exp(daily.sum())


def test_settled_weeks_hold_still_and_are_restated_beside(live):
    for week in (2, 3):
        live.advance(week)
        live.cli("run")
    before = live.table("live_record")
    assert list(before["fill"]) == ["next_price", "next_price", "provisional"]
    book = weights(live, 0)
    assert book.abs().min() > 0.01 and live.table("live_restatements").empty
    assert before["gross"][0] == pytest.approx(book @ (growth(live, *WEEKS[:2] + 3 * DAY) - 1))
    assert before["cost"][0] == pytest.approx(book.abs() @ np.array([1.65, 1.1, 1.1]) / 1e4)
    parts = np.load(io.BytesIO(live.table("publications")["mixture"][0]))
    outcome = live.table("raw_returns", date=WEEKS[1])["value"]
    each = [
        stats.multivariate_t(mean, covariance * (1 - 2 / dof), dof).logpdf(outcome)
        for mean, covariance, dof in zip(
            parts["means"], parts["covariances"], parts["dof"], strict=True
        )
    ]
    assert before["log_score"][0] == pytest.approx(special.logsumexp(each, b=parts["weights"]))

    revised = scaled("EUR", WEEKS[1] + 3 * DAY, 1.004, scaled("EUR", WEEKS[1], 1.01))
    changes = [
        lambda: live.configure(portfolio={"spread_bp": {"DEFAULT": 40}}),
        lambda: live.advance(3, revised),
    ]
    for count, change in enumerate(changes, start=1):
        change()
        live.cli("run")
        pd.testing.assert_frame_equal(live.table("live_record"), before)
        assert len(live.table("live_restatements", week=WEEKS[0])) == count
    assert live.table("live_restatements", week=WEEKS[0])["cost"].max() > 20 * before["cost"][0]

    # The yen leaves the settings while it is held. It earns its moves until it is sold.
    yen_weight, carry = weights(live, 3)["JPY"], live.table("raw_returns", currency="JPY")["carry"]
    live.configure(data={"currencies": ["CAD", "EUR"]})
    live.advance(4, revised)
    live.cli("run")
    yen = live.table("live_pnl_by_currency", week=WEEKS[3], currency="JPY")["gross"].item()
    move = SPOT["JPY"][WEEKS[4]] / SPOT["JPY"][WEEKS[3] + 3 * DAY] * np.exp(carry.iloc[-1]) - 1
    assert yen == pytest.approx(yen_weight * move, abs=5e-6) and abs(yen) > 5e-5
    assert len(live.table("live_restatements", week=WEEKS[0])) == 2
    assert "JPY" not in {*live.table("forecasts", week=WEEKS[4])["currency"]}
    after = live.table("live_record")
    pd.testing.assert_frame_equal(after[:2], before[:2])
    assert after["fill"][2] == "next_price" and after["gross"][2] != before["gross"][2]
    assert (
        after.loc[2, ["log_score", "cost"]].tolist()
        == before.loc[2, ["log_score", "cost"]].tolist()
    )
    page = (live.path / "report.html").read_text()
    assert (
        "Published on time: 4" in page
        and 'same currencies and base</td><td data-label="weeks">0<' in page
    )


def test_a_late_week_fills_late_and_the_book_carries_over_a_missed_one(live):
    thursday, monday = WEEKS[2] + 6 * DAY, WEEKS + 3 * DAY
    live.set_clock(2, hours=6 * 24 + 10)
    live.deliver(MARKET[MARKET["date"] < thursday])
    live.cli("run")
    for week in (4, 6):  # Week 3 is caught up after its end. Week 5 lacks a price, and never is.
        live.advance(week, MARKET[(MARKET["date"] != WEEKS[5]) | (MARKET["currency"] != "CAD")])
        live.cli("run")
    assert live.published() == [0, 1, 2, 3, 4, 6]
    assert list(live.table("publications")["late"]) == [False, False, True, True, False, False]
    record = live.table("live_record")
    assert list(record["fill"][2:5]) == ["late_price", "carried", "next_price"]
    assert {*live.table("live_pnl_by_currency", week=WEEKS[2])["filled_on"]} == {thursday}

    def held(week, since, until):
        """A book's value for each currency and the fund's, both as shares of the fund at first."""
        values = weights(live, week) * growth(live, since, until)
        return values / (1 + (values - weights(live, week)).sum())

    old = held(1, monday[1], monday[2]) @ (growth(live, monday[2], thursday) - 1)
    new = weights(live, 2) @ (growth(live, thursday, monday[3]) - 1)
    carried = held(2, thursday, monday[3]) @ (growth(live, monday[3], monday[4]) - 1)
    np.testing.assert_allclose(record["gross"][2:4], [old + new, carried], rtol=1e-9)
    assert np.isnan(record["log_score"][5]) and record["gross"][5] != 0
    page = (live.path / "report.html").read_text()
    assert "Published on time: 3; late: 2; not at all: 1" in page
    assert f"published on time 3 {record['log_score'][[0, 1, 4]].mean():+.3f}" in " ".join(
        re.sub("<.*?>", " ", page).split()
    )


def test_another_model_takes_over_the_one_book_and_a_gap_in_prices_hides_no_loss(live):
    gap = MARKET[~(spot_of("JPY") & MARKET["date"].between(WEEKS[1] + DAY, WEEKS[2]))]
    live.configure(models=["gp"], recent_weeks=0)
    live.cli("run")
    assert live.published() == [0, 1]
    live.advance(2, gap)
    assert "models from ['robust'] to ['gp']" in live.cli("run", "--accept", "JPY").stdout
    live.advance(3, gap)
    live.cli("run")
    record = live.table("live_record").sort_values("week")
    assert list(record["model"]) == ["robust", "robust", "gp"]
    yen = live.table("live_pnl_by_currency", currency="JPY").set_index("week")
    move = SPOT["JPY"][WEEKS[2] + 3 * DAY] / SPOT["JPY"][WEEKS[1]] - 1
    assert weights(live, 1)["JPY"] != 0 and yen["cost"][WEEKS[2]] > 0
    assert yen["gross"][WEEKS[1]] == pytest.approx(weights(live, 1)["JPY"] * move)


def test_the_record_goes_on_through_a_holdout_and_the_report_does_not_show_it(live):
    live.configure(research={"holdout_from": WEEKS[1].date()})
    for week in (1, 2):
        live.advance(week)
        live.cli("run")
    net, page = live.table("live_record")["net"], (live.path / "report.html").read_text()
    assert len(net) == 2 and "Weeks on record: 1." in page and f"sum to {net[0]:+.3%}" in page
    assert f"{net[1]:+.3%}" not in page and "position earned" not in page


def test_a_move_during_two_weeks_without_prices_is_booked_at_the_next_price(live):
    is_later = spot_of("JPY") & (MARKET["date"] > WEEKS[3])
    rows = MARKET.assign(value=MARKET["value"].mask(is_later, 0.95 * MARKET["value"]))
    rows = rows[~(spot_of("JPY") & rows["date"].between(WEEKS[1] + DAY, WEEKS[3]))]
    for week in (2, 5):
        live.advance(week, rows)
        live.cli("run", "--accept", "JPY")
        if week == 2:
            (book := live.path / "book.csv").write_text("currency,amount\nJPY,1e8\nEUR,1e5")
            output = live.cli("forecast", "--holdings", book, "--nav", 1e6).stdout
            assert "as held is unknown: there is no forecast for JPY" in output
    move = 0.95 * SPOT["JPY"][WEEKS[3] + 3 * DAY] / SPOT["JPY"][WEEKS[1]] - 1
    for pnl_table, weight_table in [
        ("live_pnl_by_currency", "published_positions"),
        ("pnl_by_currency", "positions"),
    ]:
        filters = {"model": "robust", "currency": "JPY"}
        weight = live.table(weight_table, week=WEEKS[1], **filters)["weight"].item()
        pnl = live.table(pnl_table, week=WEEKS[1:4], **filters)["gross"]
        assert abs(weight) > 0.005 and [*pnl] == pytest.approx([0, weight * move, 0])
    returns = live.table("raw_returns", currency="JPY")["date"]
    assert [*WEEKS.isin(returns)[:6]] == [True, True, False, False, False, True]
