"""Only the production run publishes, and only a week that has passed the gate."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fx_pipeline as fx
from fx_pipeline import observations as obs
from fx_pipeline.features import doubts
from fx_pipeline.features.raw import Market, long
from fx_pipeline.settings.data import STUDY_CURRENCIES, Features
from fx_pipeline.sources.reference import ecb
from tests import samples
from tests.homes import MARKET, WEEKS, scaled, spot_of

DAY = pd.Timedelta(days=1)


def trade_list(live, fails):
    (book := live.path / "book.csv").write_text("currency,amount\nEUR,100000\n")
    return live.cli("forecast", "--holdings", book, "--nav", 1e6, "--format", "csv", fails=fails)


def test_one_currencys_friday_price_is_not_a_week(live, posts):
    live.advance(2, MARKET[(MARKET["date"] != WEEKS[2]) | (MARKET["currency"] == "EUR")])
    message = live.cli("run", fails=True).stderr
    assert "market.csv, JPY: it has no price for 2024-04-19" in message
    assert "--accept CAD --accept JPY" in message and live.published() == [0, 1]
    assert "JPY: it has no price" in posts[0]["text"] and posts[0]["job"] == "weekly"
    assert "a price is in doubt" in trade_list(live, fails=True).stderr
    assert "Do not act on this" in (live.path / "report.html").read_text()

    live.configure(data={"holidays": ["2024-04-19"]})
    live.cli("run")
    assert live.published() == [0, 1, 2] and len(posts) == 1


def test_a_returns_file_cut_short(cli, tmp_path):
    factors, returns = samples.prepared(85, currencies=list("ABCDE"), factors=["carry"])
    settings = samples.SHORT | {"models": ["robust"], "recent_weeks": 0}
    place = samples.write(tmp_path, settings, factors=factors, returns=returns[:-3])
    assert "C: it has no return for 2020-12-25" in cli("run", *place).stdout
    assert fx.open_home(place[1]).table("publications").empty

    samples.write(tmp_path, settings, returns=returns)
    for _ in range(2):  # The data was old from the start, so nobody is waiting for this week's.
        cli("run", *place)
    assert list(fx.open_home(place[1]).table("publications")["late"]) == [True]
    samples.write(tmp_path, settings, returns=returns.sort_values("currency")[:-100])
    assert (
        "returns.csv lacks 100 values that are stored, for D, E"
        in cli("run", *place, fails=True).stderr
    )


def test_an_older_copy_is_refused_and_never_published(live):
    before = live.checksums()
    live.deliver(MARKET[MARKET["date"] <= WEEKS[0] - 14 * DAY])
    for command in ("run", "forecast"):
        assert "older copy" in live.cli(command, fails=True).stderr
    assert live.checksums() == before
    live.cli("run", "--accept-loss")
    assert live.published() == [0, 1] and len(live.table("market_revisions")) == 15 * 7
    assert len(live.table("live_record")) == 1


def test_a_row_from_the_future_is_refused_and_a_week_must_have_ended(live):
    before, known = live.checksums(), MARKET[MARKET["date"] <= WEEKS[1]]
    for series in ("spot", "short_rate"):
        typo = known[known["series"] == series][-1:].assign(date=pd.Timestamp("2034-04-14"))
        live.deliver(pd.concat([known, typo]))
        assert "): that day has not come" in live.cli("run", fails=True).stderr
    assert live.checksums() == before

    live.advance(2)
    live.set_clock(2, hours=11)
    assert "ends on Friday at 17:00" in live.cli("run").stdout and live.published() == [0, 1]


def test_a_price_ten_percent_off_waits_for_a_person(live):
    live.advance(2, scaled("JPY", WEEKS[2], 1.1))
    assert "JPY: it moved +" in live.cli("run", fails=True).stderr
    assert "JPY: it moved +" in live.cli("run", "--accept", "EUR", fails=True).stderr
    assert live.published() == [0, 1] and len(live.table("live_record")) == 1
    said = " ".join(live.cli("run", "--accept", "jpy", "--accept", "CAD").stdout.split())
    assert "Accepted: " in said and "nothing to accept for CAD." in said
    assert live.published() == [0, 1, 2] and "USDJPY" in trade_list(live, fails=False).stdout
    assert live.table("acceptances")[["currency", "kind"]].to_numpy().tolist() == [["JPY", "jump"]]


def test_a_currency_that_stops_gives_no_zero_returns_and_is_accepted_once(live):
    stopped = MARKET[~(spot_of("JPY") & (MARKET["date"] > WEEKS[1]))]
    live.advance(2, stopped)
    assert "its last is of 2024-04-12" in live.cli("run", fails=True).stderr
    live.cli("run", "--accept", "JPY")
    live.advance(3, stopped)
    live.cli("run")
    assert live.published() == [0, 1, 2, 3]
    assert live.table("raw_returns", currency="JPY")["date"].max() == WEEKS[1]
    assert not live.table("published_positions", currency="JPY", week=WEEKS[2:])["weight"].any()


def test_a_live_home_fails_aloud_when_the_week_does_not_come(live, posts):
    live.set_clock(1, hours=24 * 6)
    live.cli("run")
    live.set_clock(2)
    assert "2024-04-19 was not published" in live.cli("run", fails=True).stderr
    (post,) = posts
    with live.instance() as instance:
        assert (
            "Its data is late" in post["text"] and instance.get_run_by_id(post["run_id"]).is_failure
        )


def test_nothing_but_the_production_run_publishes(live):
    live.advance(2)
    live.configure(robust={"sigma": {"family": "normal", "args": [0, 0.5]}})
    live.cli("forecast")
    old = f"{WEEKS[0] - 28 * DAY:%F}"
    for job, week in ((None, old), (None, f"{WEEKS[2]:%F}"), ("weekly", old)):
        assert live.execute(job, partition_key=week).success
    assert live.published() == [0, 1] and len(live.table("fits", model="robust", week=old)) == 1
    assert live.execute("weekly", partition_key=f"{WEEKS[2]:%F}").success
    assert live.published() == [0, 1, 2]


def test_a_mode_tried_in_between_leaves_no_trace_in_what_is_published(live):
    live.advance(2)
    live.cli("backtest", "--from", f"{WEEKS[1]:%F}")
    fit = live.table("fits", model="robust", week=WEEKS[2]).iloc[0]
    sampled = live.table("forecasts", model="robust", week=WEEKS[2]).drop(columns="outdated")
    live.configure(fitting={"method": "mode"})
    live.cli("forecast", "--week", f"{fit['fit_week']:%F}")
    live.configure(fitting={"method": "sample"})
    posterior = fx.open_home(live.path).posterior("robust", WEEKS[2])["posterior"]
    assert fit["fit_week"] < WEEKS[2] and posterior.sizes["chain"] == 4
    live.cli("run")
    pd.testing.assert_frame_equal(live.table("published_forecasts", week=WEEKS[2]), sampled)
    np.testing.assert_allclose(
        *(
            live.table(name, model="robust", week=WEEKS[2])["weight"]
            for name in ("published_positions", "positions")
        ),
        atol=0.05,
    )

    live.advance(3)
    live.configure(fitting={"method": "mode"})
    assert "mode is never published" in live.cli("run", fails=True).stderr


def doubts_in(rows, trusted=(), source="a.csv"):
    market = Market(obs.stack([rows.assign(source=source)]), (), WEEKS[-1].date(), trusted)
    found = doubts.find(market, *market.returns(Features(), funded=True), join_weeks=52)
    return {*zip(WEEKS.get_indexer(found["week"]), found["currency"], found["kind"], strict=True)}


@given(st.sampled_from(samples.CURRENCIES), st.sampled_from([0.9, 1.1, 2]), st.booleans())
def test_a_lone_move_is_doubted_and_so_is_a_common_one(currency, factor, weekly):
    rows = MARKET[MARKET["date"].dt.day_of_week == 4] if weekly else MARKET
    assert doubts_in(scaled(currency, WEEKS[6], factor, rows)) == {(6, currency, "jump")}
    for each in samples.CURRENCIES:
        rows = scaled(each, WEEKS[6], factor, rows)
    assert len(doubts_in(rows)) == 3


def test_fridays_prices_all_too_high_are_held_back(live):
    is_friday_spot = (MARKET["series"] == "spot") & (MARKET["date"] == WEEKS[2])
    live.advance(
        2, MARKET.assign(value=MARKET["value"].mask(is_friday_spot, 1.055 * MARKET["value"]))
    )
    assert "--accept CAD --accept EUR --accept JPY" in live.cli("run", fails=True).stderr
    assert live.published() == [0, 1]


@pytest.mark.parametrize("weekly", [False, True])
def test_common_moves_hold_back_at_most_five_more_weeks_of_the_ecbs_history(monkeypatch, weekly):
    rates = ecb().rates[[*STUDY_CURRENCIES]]
    rates = rates.resample("W-FRI").last()[:-1] if weekly else rates

    def find_jump_weeks(prices):
        rows = obs.stack([long(prices).assign(series="spot", source="a.csv")])
        market = Market(rows, (), prices.index[-1].date())
        weeks = doubts.find(market, *market.returns(Features(), funded=False), join_weeks=52)
        return {*weeks.query("kind == 'jump'")["week"]}

    last_friday = rates.index[rates.index.day_of_week == 4][-1]
    for factor in (1.055, 0.86):
        faulty = rates["2024":last_friday].copy()
        faulty.loc[last_friday] *= factor
        assert last_friday in find_jump_weeks(faulty)
    monkeypatch.setattr(doubts, "WEEKS", len(rates))
    with_common_moves = find_jump_weeks(rates)
    monkeypatch.setattr(doubts, "COMMON_RANGE", (np.inf, np.inf))
    assert len(with_common_moves - find_jump_weeks(rates)) <= 5


@pytest.mark.parametrize(("days", "expected"), [(1, []), (2, [6]), (14, [5, 6])])
def test_a_price_that_repeats_is_doubted_unless_it_is_trusted(days, expected):
    still = spot_of("CAD") & (MARKET["date"] >= WEEKS[6] - days * DAY)
    rows = MARKET.assign(value=MARKET["value"].mask(still, MARKET["value"][still].iloc[0]))
    assert doubts_in(rows) == {(week, "CAD", "stalled") for week in expected}
    assert doubts_in(rows, trusted=["CAD"]) == set()


def test_a_friday_without_any_price_is_a_holiday_once_later_prices_have_come():
    assert doubts_in(MARKET[MARKET["date"] != WEEKS[3]]) == set()
    silent = MARKET["date"].between(WEEKS[3] - 3 * DAY, WEEKS[3])
    assert doubts_in(MARKET[~silent]) == {(3, name, "missing") for name in samples.CURRENCIES}


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_a_lone_move_is_measured_from_the_median_of_the_others(seed, size):
    rng = np.random.default_rng(seed)
    moves = pd.DataFrame(rng.normal(size=(20, size))).mask(rng.random((20, size)) < 0.3)
    expected = [own - moves.drop(columns=c).median(axis=1).fillna(0) for c, own in moves.items()]
    np.testing.assert_allclose(doubts._lone_moves(moves.to_numpy()), np.array(expected, float).T)


def test_a_jump_that_nobody_looked_at_holds_later_weeks_too(live):
    later = spot_of("JPY") & (MARKET["date"] >= WEEKS[2])
    live.advance(3, MARKET.assign(value=MARKET["value"].mask(later, 1.1 * MARKET["value"])))
    assert "on 2024-04-19, and the others" in live.cli("run", fails=True).stderr
    assert live.published() == [0, 1]
    live.cli("run", "--accept", "JPY")
    assert live.published() == [0, 1, 2, 3] and len(live.table("acceptances")) == 1


def test_a_research_fit_that_fails_does_not_stop_the_publication(live):
    live.advance(2)
    live.configure(
        models=["robust", "gp"], gp={"length_scale": {"family": "gamma", "args": [4, 0.01]}}
    )
    assert "gp.length_scale allows" in live.cli("run", fails=True).stderr
    assert live.published() == [0, 1, 2]


def test_other_signs_of_a_faulty_week():
    def of_all(kind):
        return {(6, name, kind) for name in samples.CURRENCIES}

    is_last, early = MARKET["date"] == WEEKS[6], MARKET[MARKET["date"] < WEEKS[6] - DAY]
    copied = MARKET[MARKET["date"] == WEEKS[5]].assign(date=WEEKS[6])
    assert doubts_in(pd.concat([MARKET[~is_last], copied])) == of_all("stalled")
    saturday = early[spot_of("EUR", early)][-1:].assign(date=WEEKS[6] + DAY)
    assert doubts_in(pd.concat([early, saturday])) == of_all("missing")
    rate = (MARKET["series"] == "short_rate") & (MARKET["currency"] == "JPY")
    in_bp = MARKET["value"].mask(rate & is_last, 100 * MARKET["value"])
    assert doubts_in(MARKET.assign(value=in_bp)) == {(6, "JPY", "jump")}
    assert doubts_in(MARKET[~(rate & (MARKET["date"] > WEEKS[6] - 84 * DAY))]) == set()
    lapsed = MARKET[~(rate & (MARKET["date"] > WEEKS[6] - 91 * DAY))]
    assert doubts_in(lapsed) == {(6, "JPY", "missing")}
    assert doubts_in(lapsed, source=obs.BIS_RATES) == set()  # A provider's late rate holds no week.
    newcomer = MARKET[spot_of("EUR")][-30:-3].assign(currency="NOK")
    assert doubts_in(pd.concat([MARKET, newcomer])) == set()


def test_faulty_weeks_of_given_returns_and_factors():
    factors, returns = samples.prepared(end=WEEKS[6], factors=["carry"])
    factors, returns = factors.assign(series="factor:carry"), returns.assign(series="return")

    def found(returns=returns, factors=factors):
        return doubts_in(pd.concat([returns, factors.drop(columns="factor")]))

    assert found() == set()
    last = (returns["date"] == WEEKS[6]) & (returns["currency"] == "CAD")
    assert found(returns.assign(date=returns["date"].mask(last, WEEKS[6] - 4 * DAY))) == {
        (6, "CAD", "missing")
    }
    assert found(factors=factors.assign(value=factors["value"].mask(last, 5))) == {
        (6, "CAD", "jump")
    }
    again = returns[returns["date"] == WEEKS[5]].assign(date=WEEKS[6])
    assert found(pd.concat([returns[:-3], again])) == {
        (6, c, "stalled") for c in samples.CURRENCIES
    }


def test_a_dead_feed_that_repeats_its_price_sits_out_once_accepted(live):
    still = spot_of("CAD") & (MARKET["date"] >= WEEKS[2] - 3 * DAY)
    rows = MARKET.assign(value=MARKET["value"].mask(still, MARKET["value"][still].iloc[0]))
    live.advance(3, rows)
    assert "CAD: it has not moved since 2024-04-16" in live.cli("run", fails=True).stderr
    live.cli("run", "--accept", "CAD")
    assert live.published() == [0, 1, 2, 3] and (live.table("raw_returns")["value"] != 0).all()
    assert {*live.table("published_forecasts", week=WEEKS[3])["currency"]} == {"EUR", "JPY"}
