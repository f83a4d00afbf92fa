import datetime as dt

import holidays
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fx_pipeline as fx
from fx_pipeline.features import calendar, covariance, market
from fx_pipeline.models.robust import risk
from tests import samples

seeds = st.integers(0, 10**6)


def ragged_returns(seed, weeks=70, size=4):
    rng = np.random.default_rng(seed)
    returns = rng.standard_t(4, (weeks, size)) * 0.01
    returns[rng.random(returns.shape) < 0.1] = np.nan
    returns[: rng.integers(15), 0] = np.nan
    return returns


@given(st.dates(dt.date(1940, 1, 1), dt.date(2100, 1, 1)))
def test_a_date_belongs_to_the_week_of_the_next_friday(date):
    friday = calendar.friday_from(pd.Timestamp(date))
    assert friday.weekday() == 4 and 0 <= (friday.date() - date).days < 7
    numbers = calendar.week_number(pd.DatetimeIndex([date, friday, friday + pd.Timedelta(days=1)]))
    assert numbers[0] == numbers[1] == numbers[2] - 1


@pytest.mark.parametrize(
    ("last", "today", "expected"),
    [
        ("2024-03-22", "2024-03-22", "2024-03-22"),
        ("2024-03-25", "2024-06-01", "2024-03-22"),  # It just stops on a Monday.
        ("2024-03-28", "2024-03-29", "2024-03-29"),  # Good Friday
        ("2024-03-28", "2024-03-28", "2024-03-22"),  # ... which has not come yet.
        ("2024-03-27", "2024-04-05", "2024-03-22"),  # Thursday is missing too.
        ("2025-12-24", "2025-12-27", "2025-12-26"),
    ],
)
def test_last_complete_week(last, today, expected):
    target = holidays.financial_holidays("XECB")
    found = calendar.last_complete_week(pd.Timestamp(last), target, dt.date.fromisoformat(today))
    assert found == pd.Timestamp(expected)


@given(st.lists(st.integers(0, 300), min_size=1, max_size=25, unique=True))
def test_a_weekly_value_is_the_last_one_that_has_not_expired(days):
    start = pd.Timestamp("2020-01-01")
    rows = pd.DataFrame(
        {"date": start + pd.to_timedelta(days, "D"), "currency": "EUR", "value": days}
    )
    weeks = calendar.fridays(start, start + pd.Timedelta(days=400))
    for week, value in calendar.to_weekly(rows, weeks, pd.Index(["EUR"]))["EUR"].items():
        now = (week - start).days
        past = sorted(day for day in days if day <= now)
        life = 70 if len(past) > 1 and past[-1] - past[-2] >= 25 else 14
        if len(past) > 1 and 85 <= past[-1] - past[-2] <= 95:  # It is quarterly.
            life = 130
        assert value == past[-1] if past and now - past[-1] <= life else np.isnan(value)


@given(seeds)
def test_z_score_is_trailing_and_zero_when_still(seed):
    series = pd.DataFrame({"a": np.random.default_rng(seed).normal(size=60), "still": 0.1})
    z = market.z_score(series)
    window = series["a"].rolling(25)
    np.testing.assert_allclose(z["a"], (series["a"] - window.mean()) / window.std(), atol=1e-10)
    assert (z["still"][24:] == 0).all()
    pd.testing.assert_frame_equal(market.z_score(series[:40]), z[:40], check_exact=True)


@given(seeds)
def test_ewma_follows_the_rule_for_gaps(seed):
    returns = ragged_returns(seed)
    p = 0.5 ** (np.arange(len(returns))[::-1] / 52)
    p /= p.sum()
    filled, seen = np.nan_to_num(returns), ~np.isnan(returns)
    gain = np.diag((p @ seen - p**2 @ seen / (p @ seen)) ** -0.5)
    last = covariance.ewma(returns, 52)[-1]
    np.testing.assert_allclose(last, gain @ (filled.T * p) @ filled @ gain, rtol=1e-10)
    assert np.linalg.eigvalsh(last).min() > 0


def shapes(returns):
    no_prices = np.full((len(returns), 5, returns.shape[1]), np.nan)
    return risk.walk(returns, no_prices, np.full(len(returns), 5))[0]


@given(seeds)
def test_robust_shape_is_causal_positive_definite_and_blind_to_order(seed):
    returns = ragged_returns(seed, weeks=90)
    whole = shapes(returns)
    np.testing.assert_array_equal(shapes(returns[:75]), whole[:75])
    np.testing.assert_allclose(shapes(returns[:, ::-1])[-1], whole[-1, ::-1, ::-1], atol=1e-14)
    assert np.linalg.eigvalsh(whole[-1]).min() > 0


def test_one_shock_poisons_the_ewma_but_not_the_robust_shape():
    calm = np.random.default_rng(0).normal(0, 0.01, (200, 4))
    shocked = calm.copy()
    shocked[170, 0] = 0.3
    assert covariance.ewma(shocked, 52)[-1, 0, 0] > 5 * covariance.ewma(calm, 52)[-1, 0, 0]
    assert shapes(shocked)[-1, 0, 0] < 1.6 * shapes(calm)[-1, 0, 0]


def test_garch_is_causal_and_matches_its_package():
    from arch import arch_model

    returns = np.random.default_rng(1).standard_t(5, (180, 2)) * 0.01
    whole = covariance.garch(returns, 52, 104)
    np.testing.assert_array_equal(covariance.garch(returns[:160], 52, 104), whole[:160])
    fit = arch_model(100 * returns[:156, 0], mean="zero").fit(disp="off")
    assert whole[155, 0, 0] == pytest.approx(fit.forecast().variance.iloc[-1, 0] / 1e4)


def at(rows, **keys):
    (value,) = rows.set_index(list(keys))["value"].sort_index().loc[[tuple(keys.values())]]
    return value


def test_factors_by_hand():
    rows = samples.market()
    rows = rows[~((rows["currency"] == "CAD") & (rows["series"] == "rate_2y"))]
    inputs = fx.dataset(market=rows, settings=samples.SHORT)
    wide = rows[rows["date"].dt.day_of_week == 4].pivot(
        index="date", columns=["series", "currency"], values="value"
    )
    week, short, two, ten = (
        wide.index[-1],
        *(np.log(1 + wide[s] / 100) for s in ("short_rate", "rate_2y", "rate_10y")),
    )

    def z(series):
        return (series.iloc[-1] - series[-25:].mean()) / series[-25:].std()

    for currency, factor, expected in [
        ("EUR", "carry", two["EUR"].iloc[-1] - two["USD"].iloc[-1]),
        ("EUR", "d_carry", z(two["EUR"].diff(8)) - z(two["USD"].diff(8))),
        ("EUR", "yc_z", z(ten["EUR"] - two["EUR"]) - z(ten["USD"] - two["USD"])),
        ("CAD", "carry", short["CAD"].iloc[-1] - short["USD"].iloc[-1]),
        ("CAD", "d_carry", z(short["CAD"].diff(8)) - z(short["USD"].diff(8))),
    ]:
        assert at(inputs.raw_factors, date=week, currency=currency, factor=factor) == pytest.approx(
            expected
        )
    latest = inputs.scaled_exogs.query("week == @week and currency == 'CAD'").set_index("factor")
    assert list(latest.index[latest["from_short_rate"]]) == ["carry", "d_carry"]
    assert latest.loc["yc_z", ["value", "filled"]].tolist() == [0, True]


@given(st.floats(9, 60) | st.floats(-1, 0), st.floats(0.5, 8))
def test_rates_and_the_forwards_that_they_imply_give_one_return(own, dollar):
    """Covered parity: a week's deposit in ringgit, sold forward, pays what one in dollars does."""
    spot = samples.market(days=420, currencies=["MYR"]).query("series == 'spot'")
    forward = spot["value"] * (1 + dollar / 100 * 7 / 360) / (1 + own / 100 * 7 / 365)
    points = [spot.assign(series="forward_points", value=forward - spot["value"])]
    rates = [
        spot.assign(series="short_rate", currency=c, value=r)
        for c, r in (("MYR", own), ("USD", dollar))
    ]
    settings = {"features": samples.SHORT["features"] | {"forward_days": 7}}
    by_rates, by_points = (
        fx.dataset(market=pd.concat([spot, *more]), settings=settings).raw_returns
        for more in (rates, points)
    )
    np.testing.assert_allclose(by_rates["value"], by_points["value"], rtol=0, atol=1e-12)


def test_the_liras_carry_at_fifty_percent(shared):
    returns = fx.dataset(
        settings={"data": {"source": str(shared / "public/market.csv"), "dated": "end"}}
    ).raw_returns
    week = returns.query("currency == 'TRY' and date >= '2024-06-14'")[:1]
    assert week["carry"].item() == pytest.approx(85e-4, abs=0.5e-4)


def test_forward_points_fund_a_currency_where_they_are_given():
    rows = samples.market()
    spot = rows.query("currency == 'EUR' and series == 'spot'")
    points = spot.assign(series="forward_points", value=spot["value"] * 0.003)
    returns = fx.dataset(market=pd.concat([rows, points]), settings=samples.SHORT).raw_returns
    np.testing.assert_allclose(returns.query("currency == 'EUR'")["carry"], -np.log(1.003) * 7 / 30)


def test_a_currency_sits_out_while_it_lacks_funding():
    rows = samples.market()
    gap = rows["date"].between("2020-03-23", "2020-08-04") & (rows["series"] == "short_rate")
    inputs = fx.dataset(market=rows[~(gap & (rows["currency"] == "JPY"))], settings=samples.SHORT)
    out = inputs.availability.dropna(subset="lacks")
    assert {*out["currency"]} == {"JPY"} and {*out["lacks"]} == {"funding"}
    assert list(out["week"]) == list(pd.date_range("2020-06-19", "2020-07-31", freq="7D"))


def test_spot_alone_is_unfunded():
    inputs = fx.dataset(market=samples.market().query("series == 'spot'"), settings=samples.SHORT)
    assert (inputs.funded, inputs.factors) == (False, ("constant", "spot_z"))


def test_a_factor_far_from_the_priors_is_refused_until_it_is_scaled():
    factors, returns = samples.prepared()
    factors.loc[factors["factor"] == "trend", "value"] *= 1000
    with pytest.raises(fx.PipelineError, match=r"'trend'.*scales.*z_scored"):
        fx.dataset(factors=factors, returns=returns)
    for fix in ({"scales": {"trend": 0.001}}, {"z_scored": ["trend"]}):
        exogs = fx.dataset(
            factors=factors, returns=returns, settings={"features": fix}
        ).scaled_exogs
        assert exogs.query("factor == 'trend' and not filled")["value"].std() == pytest.approx(
            1, abs=0.15
        )
