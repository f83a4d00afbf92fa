"""A held book's risk, against plain simulations that share no code with the product."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import fx_pipeline as fx
from fx_pipeline.features.raw import long
from fx_pipeline.models.noise import Noise
from fx_pipeline.portfolio import ledger, replay
from fx_pipeline.portfolio.optimiser import Optimiser, limits_in_words
from fx_pipeline.risk import outcomes
from fx_pipeline.risk.measures import RECORD_POINTS
from fx_pipeline.settings.operations import Portfolio
from tests import samples
from tests.risk_data import FRIDAY, INTEREST, RATES, SPOT, backtest_rates

DRAWS = 1_000_000
BOOK = {"USD": 3e6, "JPY": 1e8, "EURCHF": -2e6, "TRY": -4e6, "GBP": 14.7e6}
NAMES = ["EUR", "GBP", "JPY"]
STUDENT = fx.Distribution.student(
    pd.Series([0.001, 0, -0.002], NAMES),
    pd.DataFrame(1e-4 * np.array([[1, 0.6, 0.3], [0.6, 2, 0.2], [0.3, 0.2, 1.5]]), NAMES, NAMES),
    dof=6,
)


@pytest.fixture
def results(risk_results):
    return risk_results


def plain_draws(forecast, count=DRAWS):
    """Log returns against USD, drawn by SciPy from each component in turn."""
    mixture, rng, parts = forecast.mixture, np.random.default_rng(1), []
    for k, size in enumerate(rng.multinomial(count, mixture.weights)):
        dof = np.inf if mixture.dof is None else mixture.dof[k]
        own = stats.multivariate_t(mixture.means[k], mixture.covariances[k] * (1 - 2 / dof), dof)
        parts.append(own.rvs(size, rng).reshape(size, -1))
    return pd.DataFrame(rng.permutation(np.vstack(parts)), columns=forecast.currencies).assign(
        USD=0
    )


def revalued(book, draws, base, spot=SPOT):
    """Each position's gain in the base, by pricing its currencies before and after."""
    after = spot * np.exp(draws)
    change = after.div(after[base], axis=0) - spot / spot[base]
    return pd.DataFrame(
        {
            name: amount * change[name[:3]]
            - (amount * spot[name[:3]] / spot[name[3:]] * change[name[3:]] if name[3:] else 0)
            for name, amount in book.items()
        }
    )


def assert_agrees(row, gains, contributions=None):
    """Within four standard errors of the simulation, which come from 20 batches of it."""

    def figures(some):
        total = some.sum(axis=1)
        is_bad = total <= (cut := np.quantile(total, 1 - row["level"]))
        return [total.mean(), total.std(), -cut, -total[is_bad].mean(), *-some[is_bad].mean(axis=0)]

    error = np.std([*map(figures, np.array_split(gains.to_numpy(), 20))], axis=0) / 19**0.5
    ours = [*row[["mean", "volatility", "var", "es"]]]
    ours += [] if contributions is None else [*contributions[gains.columns]]
    off = np.abs(np.array(figures(gains.to_numpy()))[: len(ours)] - ours)
    assert (off <= 4 * error[: len(ours)] + 1e-6).all(), (off, error)


@pytest.mark.parametrize(
    ("model", "horizon", "base"), [("robust", 1, "GBP"), ("robust", 13, "JPY"), ("gp", 4, "USD")]
)
def test_every_figure_agrees_with_a_plain_simulation(results, model, horizon, base):
    asked = {"base": base, "horizons": horizon, "levels": [0.9, 0.99, 0.999], "model": model}
    found = results.risk(BOOK, **asked)
    gains = revalued(BOOK, plain_draws(results.distribution(horizon=horizon, model=model)), base)
    for _, row in found.risk.iterrows():
        parts = found.contributions.query("level == @row.level").set_index("position")["es"]
        assert_agrees(row, gains, parts)
        assert parts.sum() == pytest.approx(row["es"], rel=1e-12) and parts[base] == 0
    again = results.risk(dict(reversed(BOOK.items())), **asked)
    pd.testing.assert_frame_equal(again.risk, found.risk, check_exact=True)


@pytest.mark.parametrize("values", [[0, 1, -1, 0, 0, 0], [0, 0, 0, 0, 0, -1], [1, -2, 1, 3, -1, 1]])
def test_the_grids_error_is_far_under_one_percent_even_for_a_peg(results, values):
    levels = np.array([0.95, 0.99, 0.9999])
    for weeks, points, most in (
        (13, outcomes.POINTS, 0.005),
        (1, RECORD_POINTS, [0.008, 0.008, 0.1]),
    ):
        forecast = results.distribution(horizon=weeks).mixture
        book = forecast.sums(np.array([values], float))
        np.testing.assert_allclose(
            book.cdf(book.quantiles(1 - levels))[:, 0], 1 - levels, rtol=1e-3
        )
        runs = [outcomes.simulate(forecast, np.array(values, float), points, s) for s in range(8)]
        limits = np.array([each.value_at_risk(levels) for each in runs])
        assert (limits.std(axis=0) / limits.mean(axis=0) < most).all()


def test_a_hedge_leaves_the_least_volatility_and_its_costs_are_the_rates(results):
    whole = results.risk({"USD": 3e6, "GBP": 1e6}, base="GBP", hedge="usd", horizons=13)
    assert whole.hedge.to_dict("records") == [{"currency": "USD", "amount": -3e6}]
    assert not whole.hedged[["volatility", "var", "es"]].any(axis=None)
    value, cost = 3e6 / SPOT["GBP"], whole.hedge_cost.iloc[0]
    assert cost["spread"] == pytest.approx(value * (1 + 13 * 0.1) / 1e4)
    assert cost["carry"] == pytest.approx(value * 91 * (0.02 / 360 - 0.01 / 365), rel=0.005)

    found = results.risk(BOOK, base="GBP", hedge=["USD", "EUR"], horizons=4, levels=0.99)
    draws, trades = plain_draws(results.distribution(horizon=4)), found.hedge.set_index("currency")
    gains, units = revalued(BOOK, draws, "GBP"), revalued({"EUR": 1, "USD": 1}, draws, "GBP")
    total = gains.sum(axis=1)
    best = np.linalg.lstsq(units - units.mean(), -total)[0]
    np.testing.assert_allclose(trades["amount"], best, atol=0.005 * np.abs(best).max())
    assert_agrees(found.hedged.iloc[0], (total + units @ trades["amount"]).to_frame())


def test_a_pair_is_its_two_legs_and_rows_add_up(results):
    legs = {"EUR": 1e6, "JPY": -1e6 * SPOT["EUR"] / SPOT["JPY"]}
    rows = pd.DataFrame({"Currency": ["eur/jpy", "EURJPY", "PLN"], "Amount": [4e5, 6e5, 0]})
    for base in ("USD", "JPY", "GBP"):
        pair, both = (results.risk(book, base=base) for book in (rows, legs))
        for name in ("risk", "exposure", "record", "worst_weeks"):
            pd.testing.assert_frame_equal(getattr(pair, name), getattr(both, name))
    assert not results.risk({"GBP": 14.7e6}, base="GBP").risk[["var", "es"]].any(axis=None)


def test_the_past_is_todays_values_in_each_weeks_own_forecast(results):
    found = results.risk({"JPY": -1e8}, base="EUR", levels=0.95, week="2020-12-04")
    yen = (RATES["JPY"] / RATES["EUR"])[:"2020-12-04"].resample("W-FRI").last()
    gains = -1e8 * yen.iloc[-1] * yen.pct_change()
    worst, record = found.worst_weeks.set_index("date")["pnl"], found.record.set_index("week")
    np.testing.assert_allclose(worst, gains.nsmallest(5), rtol=1e-9)
    np.testing.assert_allclose(record["pnl"], gains["2020-10-09":], rtol=1e-9)
    for week, limit in record["var"].items():
        rise = results.distribution(week).against("EUR").quantiles([0.95]).loc["JPY", 0.95]
        assert limit == pytest.approx(1e8 * yen.iloc[-1] * np.expm1(rise), rel=0.01)


@pytest.mark.parametrize(("pair", "horizon"), [("USDTRY", 13), ("EURDKK", 1), ("GBPJPY", 4)])
def test_a_pairs_bands_are_of_spot_without_the_carry(results, pair, horizon):
    first, second, draws = pair[:3], pair[3:], plain_draws(results.distribution(horizon=horizon))
    days = {name: 365 if name in ("GBP", "JPY", "TRY") else 360 for name in INTEREST}
    grown = {name: (1 + INTEREST[name] / 100 * 7 / days[name]) ** horizon for name in days}
    spot = SPOT[first] / SPOT[second]
    rates = spot * np.exp(draws[first] - draws[second]) * grown[second] / grown[first]
    row = results.pairs(pair.lower(), horizon, below=spot).iloc[0]
    shares = [(rates < row[name]).mean() for name in ("q025", "q16", "q50", "q84", "q975", "spot")]
    expected = [0.025, 0.16, 0.5, 0.84, 0.975, row["probability_below"]]
    np.testing.assert_allclose(shares, expected, atol=0.002)


def test_a_wednesdays_move_is_in_the_value_and_the_risk_and_fridays_forecast_stands(results):
    rates = RATES[:"2020-12-23"].copy()
    rates.loc["2020-12-23", "JPY"] *= 1.04
    later = backtest_rates(rates, ("robust", "gp"), first=FRIDAY)
    pd.testing.assert_frame_equal(
        later.distribution().covariance, results.distribution().covariance
    )
    for model in ("robust", "gp"):
        now, then = (later.risk({"JPY": 1e8}, model=model, week=week) for week in (None, FRIDAY))
        assert (now.as_of, then.as_of) == (rates.index[-1], FRIDAY)
        assert now.exposure["value"][0] == pytest.approx(1e8 * rates["JPY"].iloc[-1])
        assert now.risk["volatility"][0] > 1.2 * then.risk["volatility"][0]
    assert "JPY has moved +3." in now.notes[1] and "has moved" not in "".join(then.notes)


def test_a_week_of_news_gives_the_risk_that_the_next_forecast_has(results):
    earlier = samples.backtest(results.inputs, "robust", first="2020-12-11", last="2020-12-11")
    news, fresh = (each.risk({"EURJPY": 1e6, "TRY": 1e6}) for each in (earlier, results))
    full_week = 5 / results.inputs.table("robust_traits")["days"].iloc[-1]  # Christmas is a Friday.
    assert news.as_of == FRIDAY and full_week > 1
    assert news.risk["volatility"][0] == pytest.approx(
        fresh.risk["volatility"][0] * full_week**0.5, rel=0.01
    )


@given(st.integers(0, 10**6))
def test_rebasing_and_conditioning_keep_the_density(seed):
    rng = np.random.default_rng(seed)
    shape = np.cov(rng.normal(0, 0.01, (3, 8)))
    noise = Noise(shape, shape, 1, 6, *rng.uniform([0, 0, -1], [0.2, 1e-3, 1], (3, 3)).T, 0.001)
    forecast = fx.Distribution(replace(noise.over(0, 1), currencies=tuple(NAMES)))
    outcome = pd.Series(rng.standard_t(2, 3) / 100, NAMES)
    whole = forecast.log_density(outcome)
    in_pounds = pd.Series({**outcome, "USD": 0}).sub(outcome["GBP"]).drop("GBP")
    assert forecast.against("GBP").log_density(in_pounds) == pytest.approx(whole)
    assert forecast.against("GBP").against("USD").log_density(outcome) == pytest.approx(whole)
    known, rest = outcome[["JPY", "EUR"]], outcome[["GBP"]]
    parts = forecast.log_density(known) + forecast.given(known.to_dict()).log_density(rest)
    assert parts == pytest.approx(whole)


def test_a_distribution_of_ones_own_is_scipys():
    draws = STUDENT.sample(200_001, seed=3)
    theirs = stats.multivariate_t(STUDENT.mean, STUDENT.covariance * 4 / 6, 6)
    np.testing.assert_allclose(STUDENT.log_density(draws[NAMES[::-1]]), theirs.logpdf(draws))
    np.testing.assert_allclose(draws.cov(), STUDENT.covariance, atol=4e-6)
    assert len(draws) == 200_001 and STUDENT.sample(1, 3).shape == (1, 3)
    rise = optimize.brentq(lambda x: stats.t.cdf(x, 6, 0.001, 0.01 * (4 / 6) ** 0.5) - 0.99, 0, 1)
    short = outcomes.simulate(STUDENT.mixture, np.array([-1.0, 0, 0])).value_at_risk([0.99])
    assert short[0] == pytest.approx(np.expm1(rise), rel=1e-3)
    for wrong, message in (
        (lambda: STUDENT.against("CHF"), "no CHF. It is of EUR, GBP, JPY"),
        (lambda: STUDENT.given({"USD": 0.1}), "no USD"),
        (lambda: STUDENT.student(STUDENT.mean, STUDENT.covariance, 2), "above 2"),
        (lambda: STUDENT.student(STUDENT.mean[:2], STUDENT.covariance), "same currencies"),
        (lambda: STUDENT.student(STUDENT.mean, 0 * STUDENT.covariance), "positive definite"),
    ):
        with pytest.raises(fx.PipelineError, match=message):
            wrong()


def test_the_base_setting_is_the_same_as_rebasing_the_prices_by_hand(results):
    """By hand, the pound takes the dollar's name and the dollar the pound's."""
    limits = {"spread_bp": {"DEFAULT": 1}, "roll_bp": {"DEFAULT": 0.1}, "risk_aversion": 2}
    ours = results.portfolio("robust", base="gbp", **limits)
    rows, swap = results.inputs.market.observations, {"GBP": "USD", "USD": "GBP"}
    crosses = RATES[:FRIDAY].assign(GBP=1.0).div(RATES["GBP"][:FRIDAY], axis=0)
    interest = rows[rows["series"] == "short_rate"].astype({"currency": str}).replace(swap)
    settings = samples.QUICK | {
        "features": {"day_counts": {"USD": 365, "GBP": 360}, "join_weeks": 52}
    }
    market = pd.concat([long(crosses).assign(series="spot"), interest])
    by_hand = fx.dataset(market=market, settings=settings | {"data": {"trusted": [*crosses]}})
    prices, forecasts = ledger.Prices.of(by_hand.raw_returns, by_hand.market.spot), {}
    change = np.eye(6) - np.outer(np.ones(6) + (RATES.columns == "GBP"), RATES.columns == "GBP")
    for week in ours["positions"]["week"].unique():
        old = results.distribution(week)
        mean = pd.Series(change @ old.mean, RATES.columns)
        covariance = pd.DataFrame(
            change @ old.covariance.to_numpy() @ change.T, mean.index, mean.index
        )
        forecasts[week] = fx.Distribution.student(mean, covariance).mixture
    theirs = replay.positions(forecasts, prices, Optimiser([*RATES], Portfolio(**limits), True))
    both = ours["positions"].merge(theirs.replace(swap), on=["week", "currency"])
    assert len(both) == len(theirs) and both["weight_x"].abs().max() > 0.1
    np.testing.assert_allclose(both["weight_x"], both["weight_y"], atol=1e-5)
    earned = replay.Accounts(theirs, forecasts, prices, Portfolio(**limits)).returns({})
    for column in ("gross", "cost", "turnover", "predicted_sd"):
        pair = (each["portfolio_returns"][column] for each in (ours, earned))
        np.testing.assert_allclose(*pair, atol=1e-5 if column == "turnover" else 1e-7)
    parts = ours["pnl_by_factor"].groupby("week")["gross"].sum()
    np.testing.assert_allclose(parts, ours["portfolio_returns"]["gross"], atol=1e-12)


def test_a_currencys_own_limit_holds_and_is_said_to_bind(results):
    free = {"risk_aversion": 1, "holding_weeks": 500, "roll_bp": {"DEFAULT": 0}}
    usual = results.portfolio("robust", **free)["positions"].set_index("currency")
    limited = results.portfolio("robust", **free, max_weight={"try": 0.05, "JPY": 0})["positions"]
    sizes = limited["weight"].abs().groupby(limited["currency"]).max()
    assert usual["weight"]["TRY"].abs().max() > 0.1 and 0.0499 < sizes["TRY"] <= 0.05
    assert sizes["JPY"] == 0 and 0.1 < sizes.max() <= 0.5
    weeks = (limited.query("currency == 'TRY'")["weight"].abs() > 0.04996).sum()
    assert f"TRY in {weeks})" in limits_in_words(limited)[0]
    assert limits_in_words(results.portfolio("robust", risk_aversion=1e3)["positions"]) == []
    with pytest.raises(fx.PipelineError, match="max_weight names TYR"):
        results.portfolio("robust", max_weight={"TYR": 0.05})
    with pytest.raises(fx.PipelineError, match=r":\n  portfolio.max_weight.TRY: [^\n]* to 0$"):
        results.portfolio("robust", max_weight={"TRY": -0.05})


@pytest.mark.parametrize(
    ("holdings", "asked", "message"),
    [
        ({"PLN": 1}, {}, "no forecast for PLN. To get one: add a file of prices for PLN"),
        ({"JYP": 1}, {}, "'JYP' is not a currency or a pair. Did you mean JPY"),
        ({"EUR": 1, "JPY": np.nan}, {}, "the amount of JPY is ''"),
        (BOOK, {"given": {"GBPUSD": 0.1}}, "GBPUSD is a pair"),
        (BOOK, {"given": pd.Series({"JPY": "5%"})}, "such as 0.05"),
        ({"EUREUR": 1}, {}, "against itself"),
        ({}, {}, "no amounts"),
        (None, {}, "Name the holdings"),
        (BOOK, {"base": "SEK"}, "The base: there is no forecast for SEK"),
        (BOOK, {"levels": 99}, "such as 0.99"),
        (BOOK, {"horizons": 14}, "1 to 13"),
        (BOOK, {"hedge": "USD"}, "which is USD itself"),
        (BOOK, {"given": {"JPY": -1}}, "above -100%"),
        (BOOK, {"week": "2020-12-16"}, "is a Wednesday"),
        (BOOK, {"week": "2020-09-25"}, "Fridays from 2020-10-02 to 2020-12-18"),
        (BOOK, {"model": "robst"}, "Did you mean robust"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(results, holdings, asked, message):
    with pytest.raises(fx.PipelineError, match=message):
        results.risk(holdings, **asked)


def test_plots_show_in_a_notebook(results):
    shown = (results.distribution().against("GBP"), results.risk(BOOK), results.pairs("EURCHF"))
    for each, words in zip(shown, ("against GBP", "99% expected shortfall", "EURCHF"), strict=True):
        html = fx.plot(each)._repr_html_()
        assert words in html and "<svg" in html and "<style>" in html
