"""`robust`'s risk forecast, its rivals, and the book's VaR."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import fx_pipeline as fx
from fx_pipeline.features import daily
from fx_pipeline.features.raw import long
from fx_pipeline.models import stored
from fx_pipeline.models.noise import Noise
from fx_pipeline.models.robust import risk, tails
from fx_pipeline.portfolio import performance, value_at_risk
from fx_pipeline.settings.models import Robust
from fx_pipeline.sources.reference import ecb
from tests import samples

ONE = np.ones(1)
COVARIANCE = 0.005**2 * np.array([[1, 0.97, 0.4], [0.97, 1, 0.4], [0.4, 0.4, 1]])


def noise_of(seed, size=2):
    rng = np.random.default_rng(seed)
    now, later = (root @ root.T for root in rng.normal(0, 0.006, (2, size, size + 3)))
    jumps = rng.uniform([0.01, 1e-4, -1], [0.2, 1e-3, 1], (size, 3)).T
    return Noise(now, later, 0.8, rng.uniform(5, 15), *jumps, 0.002)


@pytest.mark.parametrize("weeks", [1, 13])
def test_the_density_integrates_to_one_and_all_else_agrees_with_it(weeks):
    forecast = noise_of(0).over(0, weeks)
    x = 0.02 * weeks**0.5 * np.sinh(np.linspace(-5, 5, 121))
    grid = np.array([[forecast.log_density(np.array([a, b])) for b in x] for a in x])
    marginal = integrate.simpson(np.exp(grid), x=x)
    below = integrate.cumulative_simpson(marginal, x=x, initial=0)
    assert below[-1] == pytest.approx(1, abs=1e-4)
    assert integrate.simpson(x * marginal, x=x) == pytest.approx(0, abs=1e-5)
    np.testing.assert_allclose(forecast.cdf(np.c_[x, x])[:, 0], below, atol=5e-4)
    levels = np.array([0.005, 0.16, 0.5, 0.975])
    quantiles = forecast.quantiles(levels)
    np.testing.assert_allclose(forecast.cdf(quantiles), np.c_[levels, levels], atol=1e-5)
    draws = forecast.sample(400_000, np.random.default_rng(0))
    np.testing.assert_allclose((draws[:, None] < quantiles).mean(0)[:, 0], levels, atol=2e-3)
    cross = forecast.probability_below(np.array([[1.0, -1]]), np.array([-0.02]))
    assert cross[0] == pytest.approx((draws[:, 0] - draws[:, 1] < -0.02).mean(), abs=2e-3)


@given(st.integers(0, 10**6))
def test_volatility_reverts_and_a_sums_variance_is_its_weeks(seed):
    noise = replace(noise_of(seed, 3), days=1, break_odds=1e-12)
    noise = replace(noise, long_run=3 * noise.shape)
    weeks = np.array([noise.over(h, h + 1).covariance for h in range(13)])
    assert (np.diff(weeks[:, 0, 0]) > 0).all()
    np.testing.assert_allclose(noise.over(0, 13).covariance, weeks.sum(axis=0), rtol=1e-6)


def walked(prices):
    """From (days, currencies) of log prices."""
    prices = prices.reshape(-1, 5, prices.shape[1])
    closes = pd.DataFrame(prices.reshape(-1, prices.shape[2])).ffill(limit=4).to_numpy()[4::5]
    return risk.walk(np.diff(closes, axis=0, prepend=np.nan), prices, np.full(len(prices), 5))


def random_prices(seed=0, weeks=300):
    return (
        np.random.default_rng(seed)
        .multivariate_normal(np.zeros(3), COVARIANCE, 5 * weeks)
        .cumsum(0)
    )


def gappy(kind, prices):
    prices, day = prices.copy(), np.arange(len(prices))
    missing = {
        "none": day < 0,
        "holidays": np.random.default_rng(1).random(len(day)) < 0.1,
        "late joiner": day < 500,
        "long gap": (day > 500) & (day < 900),
        "fridays only": day % 5 < 4,
    }
    if kind == "weekly, then daily":
        prices[(day % 5 < 4) & (day < 600)] = np.nan
    else:
        prices[missing[kind], 1] = np.nan
    return prices


@pytest.mark.parametrize(
    "kind", ["none", "holidays", "late joiner", "long gap", "fridays only", "weekly, then daily"]
)
def test_ragged_daily_prices_give_the_true_volatilities_and_the_tight_cross(kind):
    shapes = walked(gappy(kind, random_prices()))[0][-100:].mean(axis=0)
    amounts = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, -1, 0]])
    ratios = np.diag(amounts @ shapes @ amounts.T) / np.diag(5 * amounts @ COVARIANCE @ amounts.T)
    # Bending the surprises takes about a third off every variance, and the tails put it back.
    assert 0.5 < np.median(ratios) < 1 and ratios.max() / ratios.min() < 1.6


@given(st.integers(250, 490), st.sampled_from(["holidays", "late joiner"]))
def test_no_later_day_moves_anything_and_the_order_of_currencies_does_not_matter(day, kind):
    prices = gappy(kind, random_prices(weeks=160))[300:]
    changed = prices + 0.1 * (np.arange(len(prices)) == day)[:, None]
    (before, _, traits), (after, _, new) = walked(prices), walked(changed[:, ::-1])
    known = day // 5
    np.testing.assert_allclose(after[:known, ::-1, ::-1], before[:known], rtol=1e-7)
    np.testing.assert_allclose(new["drift"][:known, ::-1], traits["drift"][:known], atol=1e-12)
    assert after[known, 2, 2] > before[known, 0, 0]


def test_a_drift_stays_its_currencys_own():
    prices = random_prices() - np.outer(np.arange(1500), [0, 0.0006, 0])
    drift = walked(prices)[2]["drift"][-50:].mean(axis=0)
    assert -0.0035 < drift[1] < -0.001 and np.abs(drift[[0, 2]]).max() < 0.0003


def test_trading_days_come_from_holidays_that_the_data_has_kept_before():
    rates = ecb().rates[["EUR"]]["2021":"2023"]
    weeks = pd.date_range("2021-01-08", "2023-12-29", freq="7D", unit="s")
    prices = daily.log_prices(long(rates), weeks, pd.Index(["EUR"]))
    days = pd.Series(daily.coming_days(prices, weeks, [pd.Timestamp("2023-07-04").date()]), weeks)
    assert days["2021-03-26"] == 5  # No Good Friday had been seen.
    assert days["2023"][days < 5].index.strftime("%m-%d").tolist()[:4] == [
        "03-31",
        "04-07",
        "06-30",
        "12-22",
    ]


@pytest.fixture(scope="module")
def franc():
    """The ECB's rates around the end of the franc's floor, and a backtest on them."""
    rows = long(ecb().rates[["CHF", "EUR", "JPY", "NOK"]]["2011":"2015-12-18"]).assign(
        series="spot"
    )
    inputs = fx.dataset(market=rows, settings=samples.QUICK)
    return inputs, samples.backtest(inputs, "robust", first="2014-07-04")


def test_a_floor_keeps_its_risk_of_breaking_and_its_break_poisons_nothing(franc):
    scores = franc[1]["scores"].pivot(index="week", columns="model", values="log_score")
    week = scores.loc["2015-01-09"]
    assert week["robust"] > max(week["daily_ewma"] + 10, -10)
    sd = (
        franc[1]["forecasts"]
        .query("model == 'robust' and currency == 'CHF'")
        .set_index("week")["sd"]
    )
    assert sd["2015-04-17"] < 0.025


@pytest.mark.parametrize(("day", "moves"), [("2014-12-15", False), ("2014-12-10", True)])
def test_a_daily_price_enters_its_own_weeks_forecast_and_fingerprint_alone(franc, day, moves):
    rows, week = franc[0].market.observations, pd.Timestamp("2014-12-12")
    rows = rows[rows["date"] <= "2015-01-07"]
    changed = rows["value"].mask(
        (rows["date"] == day) & (rows["currency"] == "NOK"), 1.03 * rows["value"]
    )
    inputs = fx.dataset(market=rows.assign(value=changed), settings=samples.QUICK)
    results = samples.backtest(inputs, "robust", first=week, last=week)
    for table, column in (("fits", "fingerprint"), ("forecasts", "sd"), ("forecasts", "mean")):
        now, then = (
            list(
                rows[column][(rows["week"] == week) & rows["model"].isin(["robust", "daily_ewma"])]
            )
            for rows in (results[table], franc[1][table])
        )
        assert (now != then) == moves


def test_a_managed_rate_takes_no_mean_from_the_others():
    rows = long(ecb().rates[["EUR", "HKD", "RUB", "THB"]]["2012":"2015-03-27"]).assign(
        series="spot"
    )
    forecasts = samples.backtest(
        fx.dataset(market=rows, settings=samples.QUICK), "robust", first="2014-09-05"
    )["forecasts"]
    own = forecasts.query("model == 'robust'").groupby("currency")["mean"].min()
    assert own["EUR"] < -1e-4 and own["HKD"] > -2e-5


def test_the_tails_are_learnt_under_the_density_that_is_forecast(franc):
    history = franc[0].history_with("robust_covariance")
    history = replace(history.cut(len(history) - 1), window=60)
    history.extras["jump_skew"] = 0 * history.extras["jump_skew"]
    marginal, gaps = tails.TailMarginal(history, Robust()), []
    for values in ((1.0, 8.0, 0.05, 3.0), (1.3, 20.0, 0.2, 1.5)):
        outcomes = history.net_of(tails.known_means(history)).returns
        exact = sum(
            tails.Tails(*values).noise(history.until(n)).over(0, 1).log_density(outcomes[n + 1])
            for n in range(len(history) - 61, len(history) - 1)
        )
        gaps.append(marginal._log_likelihood(*values) - exact)
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-8)


def test_sums_and_crosses_are_scored_against_the_prices_themselves(franc):
    results, week = franc[1], pd.Timestamp("2015-06-05")
    place, rates = "model == 'robust' and week == @week", ecb().rates
    outlook = stored.unpacked(results["forecast_components"].query(place)["components"].item())
    pairs = results["pair_scores"].query(place).set_index(["horizon", "currency", "against"])
    for weeks, pair, amounts in (
        (1, ("CHF", "EUR"), [1, -1, 0, 0]),
        (13, ("JPY", "USD"), [0, 0, 1, 0]),
    ):
        forecast = outlook.total(weeks, ONE)
        moves = np.log(rates.loc[week + pd.Timedelta(weeks=weeks)] / rates.loc[week])
        moves = moves[["CHF", "EUR", "JPY", "NOK"]].to_numpy()
        draws = forecast.sample(200_000, np.random.default_rng(0)) @ amounts
        assert pairs["outcome"][weeks, *pair] == pytest.approx(moves @ amounts)
        assert pairs["pit"][weeks, *pair] == pytest.approx(
            (draws < moves @ amounts).mean(), abs=0.005
        )
    parts = zip(forecast.weights, forecast.means, forecast.covariances, forecast.dof, strict=True)
    density = sum(
        w * stats.multivariate_t(m, c * (1 - 2 / k), k).pdf(moves) for w, m, c, k in parts
    )
    score = results["horizon_scores"].query(f"{place} and horizon == 13")["log_score"].item()
    assert score == pytest.approx(np.log(density))


def test_the_rivals_are_a_daily_ewma_and_start_from_zero_or_the_carry():
    rows = samples.market().query("series in ('spot', 'short_rate')")
    inputs = fx.dataset(market=rows, settings=samples.QUICK)
    results = samples.backtest(inputs, "robust", first="2020-12-18", last="2020-12-18")
    means = results["forecasts"].pivot(index="currency", columns="model", values="mean")
    carry = inputs.raw_returns[inputs.raw_returns["date"] == "2020-12-25"]["carry"]
    assert (
        list(means["spot_random_walk"]) == pytest.approx(list(carry))
        and not means["daily_ewma"].any()
    )
    assert not results["currency_scores"].query("model == 'robust_zero_mean'")["mean"].any()
    split = results["forecast_contributions"].query("model == 'robust'")
    assert list(split.query("factor == '(known carry)'")["value"]) == pytest.approx(list(carry))
    np.testing.assert_allclose(split.groupby("currency")["value"].sum(), means["robust"])
    changes = np.log(
        rows.query("series == 'spot'").pivot(index="date", columns="currency", values="value")
    ).diff()
    variance = (changes[:"2020-12-18"] ** 2).ewm(halflife=63).mean().iloc[-1]
    sd = results["forecasts"].query("model == 'daily_ewma'")["sd"].to_numpy()
    assert np.ptp(ratio := sd / np.sqrt(5 * variance)) < 0.02 and 0.9 < ratio.mean() < 1.1


@pytest.mark.parametrize("error", [0.7, 1.0, 1.5])
def test_a_var_learns_from_the_past_alone_to_hold_whatever_the_forecasts_error(error):
    rng, weeks = np.random.default_rng(0), pd.date_range("2000-01-07", periods=2000, freq="7D")
    book = pd.DataFrame(
        {"week": weeks, "gross": rng.normal(0, 0.01 * error, 2000), "predicted_sd": 0.01}
    )
    hopeful = stats.norm(0.005, 0.01).ppf((np.arange(1000) + 0.5) / 1000)[:, None]
    simulated = dict.fromkeys(weeks, value_at_risk.outcomes(hopeful, ONE))
    found = value_at_risk.walk(book, simulated)
    assert found["value_at_risk"][0] == pytest.approx(0.0164, abs=2e-4)
    for column, level in value_at_risk.LEVELS.items():
        assert (
            stats.binomtest(int((found["gross"] < -found[column]).sum()), 2000, level).pvalue > 0.05
        )
    scale = value_at_risk.multiple(found, "value_at_risk", weeks[900])
    assert found["value_at_risk"][900] == pytest.approx(scale * found["value_at_risk"][0])
    ruined = value_at_risk.walk(
        book.assign(gross=book["gross"].mask(book.index >= 899, -1)), simulated
    )
    assert list(ruined["value_at_risk"][:901]) == list(found["value_at_risk"][:901])


@pytest.mark.parametrize(
    ("breaches", "severe", "holds"), [(5, 1, True), (8, 1, None), (5, 3, None), (10, 0, False)]
)
def test_a_var_with_too_many_breaches_is_not_said_to_hold(breaches, severe, holds):
    gross = np.r_[[-3] * severe, [-1.5] * (breaches - severe), [0] * (100 - breaches)]
    book = pd.DataFrame({"gross": gross}).assign(
        predicted_sd=1, value_at_risk=1, value_at_risk_99=2
    )
    assert performance.var_verdict(book)[0] is holds


def test_the_rarer_var_is_never_the_smaller():
    weeks = pd.date_range("2000-01-07", periods=200, freq="7D")
    normal = stats.norm(0, 0.01).ppf((np.arange(1000) + 0.5) / 1000)
    # Each loss lies between the two VaRs as they begin, so only the 95% one is widened by it.
    book = pd.DataFrame({"week": weeks, "gross": -0.022, "predicted_sd": 0.01})
    found = value_at_risk.walk(book, dict.fromkeys(weeks, normal))
    gaps = found["value_at_risk_99"] - found["value_at_risk"]
    assert gaps[0] == pytest.approx(0.0068, abs=2e-4) and gaps.min() == 0


def test_the_verdict_is_on_the_range_that_was_asked_for(cli, tmp_path):
    factors, returns = samples.prepared(170)
    place = [*samples.write(tmp_path, factors=factors, returns=returns), "--model", "robust"]
    whole, part = (
        " ".join(cli("backtest", *place, *end).stdout.split())
        for end in ((), ("--to", "2019-12-31"))
    )
    inputs = fx.dataset(factors=factors, returns=returns, settings=samples.QUICK)
    expected = samples.backtest(inputs, "robust", last="2019-12-27").verdict("robust").text
    assert "to 2020-12-18:" in whole
    for line in expected.splitlines():
        assert line.removeprefix("Statistics: ").lower() in part.lower()
    samples.write(tmp_path, samples.QUICK | {"portfolio": {"spread_bp": {"DEFAULT": 5000}}})
    assert "It held no position" in cli("backtest", *place).stdout
    assert part.index("after costs") < part.index("Did its VaR hold?") < part.index("Statistics")
