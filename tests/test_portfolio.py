import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fx_pipeline as fx
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.portfolio import performance
from fx_pipeline.portfolio.optimiser import Optimiser
from fx_pipeline.settings.operations import Portfolio
from tests import samples
from tests.samples import backtest

FREE = {
    "spread_bp": {"DEFAULT": 0},
    "roll_bp": {"DEFAULT": 0},
    "volatility_floor": 0,
    **dict.fromkeys(["max_volatility", "max_gross", "max_net", "max_weight", "max_turnover"], 100),
}
TIGHT = {
    "risk_aversion": 1,
    "max_gross": 0.5,
    "max_net": 0.2,
    "max_weight": 0.25,
    "max_turnover": 0.3,
    "max_volatility": 0.025,
}
COVARIANCE = 1e-4 * np.array([[1, 0.5, 0.2], [0.5, 2, 0.1], [0.2, 0.1, 1.5]])
MEAN, ALL = np.array([3e-4, -5e-4, 1e-4]), np.ones(3, bool)


def solve(settings, covariance=COVARIANCE, active=ALL, held=(0, 0, 0), funded=True):
    optimiser = Optimiser(["CHF", "EUR", "TRY"], Portfolio(**settings), funded)
    names = tuple(np.array(["CHF", "EUR", "TRY"])[active])
    forecast = Mixture(
        np.ones(1), MEAN[None, active], covariance[None, active][:, :, active], currencies=names
    )
    return optimiser.solve(forecast, np.array(held, float))


def wide(rows, value):
    return rows.pivot(index="week", columns="currency", values=value)


def test_without_costs_or_limits_weights_are_the_closed_form():
    np.testing.assert_allclose(solve(FREE), np.linalg.solve(20 * COVARIANCE, MEAN), atol=1e-5)


@given(st.integers(0, 10**6))
def test_weights_agree_with_the_problem_as_cvxpy_states_it(seed):
    import cvxpy as cp

    rng = np.random.default_rng(seed)
    limits = {name: value * rng.uniform(0.5, 4) for name, value in TIGHT.items()}
    held, w = rng.uniform(-0.02, 0.02, 3), cp.Variable(3)
    risk = cp.quad_form(w, 1e4 * COVARIANCE)
    costs = np.array([1.5, 1, 15]) / 4 @ cp.abs(w - held) + np.array([0.15, 0.1, 3]) @ cp.abs(w)
    constraints = [
        risk <= 1e4 * limits["max_volatility"] ** 2 / 52,
        cp.abs(w) <= limits["max_weight"],
        cp.norm1(w) <= limits["max_gross"],
        cp.abs(cp.sum(w)) <= limits["max_net"],
        cp.norm1(w - held) <= limits["max_turnover"],
    ]
    utility = 1e4 * MEAN @ w - limits["risk_aversion"] / 2 * risk - costs
    cp.Problem(cp.Maximize(utility), constraints).solve()
    np.testing.assert_allclose(solve(limits, held=held), w.value, atol=2e-4)


def test_a_managed_currency_is_floored_and_an_unfunded_lira_is_not_held():
    managed = np.diag([1e-8, 1e-4, 1e-4])
    assert solve(FREE | {"volatility_floor": 0.1}, managed)[0] == pytest.approx(
        3e-4 / (20 * 0.01 / 52), rel=1e-3
    )
    assert solve(FREE, funded=False)[2] == 0 != solve(FREE)[2]


def test_a_currency_that_drops_out_is_closed_even_past_the_turnover_limit():
    weights = solve(
        {"max_turnover": 0.1}, active=np.array([True, True, False]), held=(0.1, 0.1, 0.4)
    )
    np.testing.assert_allclose(weights, [0.1, 0.1, 0], atol=1e-6)


def test_accounts_and_limits():
    factors, returns = samples.prepared(140)
    returns = returns[(returns["currency"] != "JPY") | (returns["date"] < "2020-10-01")]
    inputs = fx.dataset(
        factors=factors, returns=returns, settings=samples.QUICK | {"portfolio": TIGHT}
    )
    book = backtest(inputs, "gp").portfolio("gp")
    weights, pnl = wide(book["positions"], "weight"), book["portfolio_returns"].set_index("week")
    growth = np.exp(
        wide(inputs.led_endos.astype({"currency": str}), "value").reindex_like(weights).fillna(0)
    )
    gross = (weights * (growth - 1)).sum(axis=1)
    trades = (weights - (weights * growth).div(1 + gross, axis=0).shift().fillna(0)).abs()
    cost = trades @ np.array([1.5, 1, 1]) / 1e4 + weights.abs() @ np.array([0.15, 0.1, 0.1]) / 1e4
    np.testing.assert_allclose(
        pnl[["gross", "cost", "net"]], np.c_[gross, cost, gross - cost][:-1], atol=1e-12
    )
    for table in ("pnl_by_currency", "pnl_by_factor"):
        np.testing.assert_allclose(
            book[table].groupby("week")["gross"].sum(), pnl["gross"], atol=1e-12
        )
    assert (weights["JPY"]["2020-10-02":] == 0).all() and trades["JPY"]["2020-10-02"] > 0
    for used, limit in [
        (weights.abs().sum(axis=1), 0.5),
        (weights.sum(axis=1).abs(), 0.2),
        (weights.abs().max(axis=1), 0.25),
        (trades.sum(axis=1).drop("2020-10-02"), 0.3),  # Closing the yen takes more.
        (pnl["predicted_sd"] * 52**0.5, 0.025),
    ]:
        assert 0.95 * limit < used.max() <= limit
    assert {*pnl["fill"]} == {"signal_close"}


def test_daily_prices_fill_after_the_signal_and_the_future_moves_no_position():
    rows, week = samples.market(), pd.Timestamp("2020-10-02")

    def book(frame):
        inputs = fx.dataset(market=frame, settings=samples.QUICK | {"portfolio": FREE})
        return inputs, backtest(inputs, "robust", first="2020-08-07").portfolio("robust")

    (inputs, whole), (_, cut) = book(rows), book(rows[rows["date"] <= week])
    weights = wide(whole["positions"], "weight")
    np.testing.assert_allclose(wide(cut["positions"], "weight"), weights[:week], atol=1e-9)
    spot = rows.query("series == 'spot'").pivot(index="date", columns="currency", values="value")
    carry = inputs.raw_returns.set_index("date").loc["2020-10-09"]["carry"].to_numpy()
    earned = spot.loc["2020-10-12"] / spot.loc["2020-10-05"] * np.exp(carry) - 1
    pnl = whole["portfolio_returns"].set_index("week")
    assert pnl.loc[week, "gross"] == pytest.approx(weights.loc[week] @ earned)
    assert list(pnl["fill"][-2:]) == ["next_price", "provisional"]


@pytest.mark.parametrize(("missing", "base"), [(["JPY"], "USD"), (["CAD", "EUR", "JPY"], "EUR")])
def test_a_friday_without_prices_hides_no_move(missing, base):
    rows, (before, gap, after) = samples.market(), pd.date_range("2020-09-25", periods=3, freq="7D")
    rows = rows[(rows["series"] == "spot") & (rows["date"].dt.day_of_week == 4)]
    rows = rows[(rows["date"] != gap) | ~rows["currency"].isin(missing)]
    inputs = fx.dataset(market=rows, settings=samples.QUICK | {"portfolio": FREE, "base": base})
    book = backtest(inputs, "robust", first="2020-09-04").portfolio("robust")
    spot = rows.pivot(index="date", columns="currency", values="value").assign(USD=1.0)
    yen, held = spot["JPY"] / spot[base], wide(book["positions"], "weight")["JPY"][before]
    earned = wide(book["pnl_by_currency"], "gross")["JPY"]
    assert held != 0
    assert earned[before:gap].sum() == pytest.approx(held * (yen[after] / yen[before] - 1))


def test_a_planted_premium_is_found_and_earns_money():
    data = {
        "source": "simulated",
        "simulation": {"weeks": 330, "currencies": 5, "factors": 1, "sharpe": 3},
    }
    results = backtest(fx.dataset(settings=samples.QUICK | {"data": data}), "robust")
    assert results.verdict("robust").means_have_skill
    figures = performance.statistics(results.portfolio("robust")["portfolio_returns"], funded=True)
    assert figures["sharpe"] > 2 * figures["sharpe_error"]


def test_statistics_by_hand():
    net = pd.Series([-0.1, 0.2, -0.25, -0.2, 0.5])
    figures = performance.statistics(
        pd.DataFrame({"net": net, "gross": net + 0.01, "turnover": 2.0}), True
    )
    assert figures["drawdown"] == pytest.approx(0.4) and figures["break_even_bp"] == pytest.approx(
        200
    )
    many = np.random.default_rng(0).normal(0.1, 1, (200, 400))
    found = pd.DataFrame(
        performance.statistics(pd.DataFrame({"net": n / 100, "gross": 0, "turnover": 0}), True)
        for n in many
    )
    assert found["sharpe_error"].mean() == pytest.approx(found["sharpe"].std(), rel=0.15)
    assert np.isnan(
        performance.statistics(pd.DataFrame({"net": net, "gross": net, "turnover": 1}), False)[
            "sharpe"
        ]
    )
