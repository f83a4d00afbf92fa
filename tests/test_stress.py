"""Shocks to spot rates, and currencies that are valued through an anchor."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fx_pipeline as fx
from tests.risk_data import FRIDAY, INTEREST, RATES, SPOT, backtest_rates
from tests.test_books import assert_agrees, plain_draws, revalued

CURRENCIES = [*SPOT.index]
SHOCKS = (-0.2, 0.2)


def compute_log_moves(results, base, given, **arguments):
    risk = results.risk({base: 1}, base=base, given=given, record_weeks=0, **arguments)
    return np.log1p(risk.stress.set_index("currency")["q50"])


@pytest.mark.parametrize("base", CURRENCIES)
def test_the_other_log_moves_are_proportional_to_the_shock(risk_results, base):
    covariance = risk_results.distribution().against(base).covariance
    for shocked in covariance.columns:
        expected = covariance[shocked] / covariance.loc[shocked, shocked]
        if shocked == "DKK":  # It de-pegs alone.
            expected = (expected.index == "DKK") + 0 * expected
        elif (base, shocked) == ("DKK", "EUR"):  # The base de-pegs from all the others.
            expected = 1 + 0 * expected
        for shock in SHOCKS:
            moves = compute_log_moves(risk_results, base, {shocked: shock})
            np.testing.assert_allclose(
                moves[expected.index], expected * np.log1p(shock), atol=1e-12
            )


def test_the_risk_under_a_shock_is_that_of_the_regression_residuals(risk_results):
    book, draws = {"USD": 3e6, "JPY": 1e8, "EURCHF": -2e6}, plain_draws(risk_results.distribution())
    in_pounds = draws.sub(draws["GBP"], axis=0)
    slopes = in_pounds.cov()["JPY"] / in_pounds["JPY"].var()
    residuals = in_pounds - np.outer(in_pounds["JPY"], slopes)
    days = pd.Series({name: 365 if name in ("GBP", "JPY", "TRY") else 360 for name in INTEREST})
    carry = np.log1p(pd.Series(INTEREST) / 100 * 7 / days)
    signs = np.random.default_rng(0).choice([-1, 1], (len(draws), 1))
    moves = signs * (residuals - residuals.mean()) + slopes * np.log(1.08) + carry
    risk = risk_results.risk(book, base="GBP", given={"jpy": 0.08}, levels=0.95).risk.iloc[0]
    gains = revalued(book, moves, "GBP").sum(axis=1)
    expected = [gains.mean(), gains.std(), -gains.quantile(0.05)]
    np.testing.assert_allclose(
        risk[["mean", "volatility", "var"]], expected, atol=0.02 * gains.std()
    )


def test_a_shock_moves_spot_and_carry_is_added(risk_results):
    risk = risk_results.risk({"TRY": -1e6}, given={"TRY": -0.02}, horizons=13).risk.iloc[0]
    growth = ((1 + 0.17 * 7 / 365) / (1 + 0.02 * 7 / 360)) ** 13
    assert risk["mean"] == pytest.approx(-1e6 * SPOT["TRY"] * (0.98 * growth - 1), rel=1e-6)
    assert risk["mean"] < 0 and risk["volatility"] == 0


@pytest.mark.parametrize(("managed", "anchor"), [("DKK", "EUR"), ("AED", "USD")])
def test_a_depeg_is_not_hedged_by_the_anchor(risk_results, managed, anchor):
    risk = risk_results.risk({managed + anchor: 1e6}, base="GBP", given={managed: -0.1})
    value = risk.contributions["value"][0]
    assert risk.risk["mean"][0] == pytest.approx(-0.1 * value, rel=0.003)
    assert any("de-peg: the other currencies stay with " + anchor in note for note in risk.notes)


def test_a_rate_that_tracks_an_anchor_is_managed_without_being_listed():
    noise = np.random.default_rng(0).normal(0, 2e-4, len(RATES)).cumsum()
    rates = RATES.assign(CHF=RATES["EUR"] * 0.93 * np.exp(noise))[:FRIDAY]
    results = backtest_rates(rates, first=FRIDAY, data={"trusted": ["CHF"]})
    moves = compute_log_moves(results, "USD", {"CHF": 0.15, "JPY": 0.03})
    alone = compute_log_moves(results, "USD", {"JPY": 0.03})
    np.testing.assert_allclose(moves.drop("CHF"), alone[moves.drop("CHF").index], atol=1e-12)


def test_a_peg_has_its_anchors_risk_and_a_depeg_risk(risk_results):
    pegged, anchor = (
        risk_results.risk(book, base="EUR") for book in ({"AED": 3672500}, {"USD": 1e6})
    )
    pd.testing.assert_frame_equal(pegged.exposure, anchor.exposure)
    pd.testing.assert_frame_equal(pegged.worst_weeks, anchor.worst_weeks)
    assert (pegged.risk["var"] / anchor.risk["var"]).between(0.995, 1.02).all()
    assert any("AED is valued through USD" in note for note in pegged.notes)
    # Against its anchor, the whole risk is a jump with a scale of 6%, at odds of 0.0005 a week.
    risk = risk_results.risk({"AED": 3672500}, levels=0.9999, horizons=4).risk.iloc[0]
    dof = risk_results.distribution().mixture.dof[0]
    fall = 0.06 * stats.t.ppf(0.0001 / (0.002 / 1.002), dof)
    assert risk["var"] == pytest.approx(-1e6 * np.expm1(fall), rel=0.02)


def test_configured_pegs_and_proxies_and_a_pegged_base():
    links = {"pegs": {"KWD": {"anchor": "GBP", "rate": 0.4}}, "proxies": {"CNH": "JPY"}}
    results = backtest_rates(RATES[:FRIDAY], first=FRIDAY, data=links)
    risk = results.risk({"KWD": 40, "CNH": 500, "JPY": -500}, base="AED")
    assert [*risk.exposure["amount"]] == pytest.approx([100, 0])
    assert risk.exposure["value"][0] == pytest.approx(100 * SPOT["GBP"] * 3.6725)
    draws = plain_draws(results.distribution())
    row = results.risk({"CNH": 1e6}, levels=0.95).risk.iloc[0]
    assert_agrees(row, revalued({"JPY": 1e6}, draws, "USD"))
    assert results.pairs("USDAED")["spot"].item() == pytest.approx(3.6725)
    with pytest.raises(fx.PipelineError, match="no forecast for HRK"):  # It floated until 2023.
        results.risk({"HRK": 1})


def test_every_currency_may_be_shocked_and_a_pegged_base_keeps_its_peg(risk_results):
    shocks = dict.fromkeys({*CURRENCIES} - {"EUR"}, -0.05)
    risk = risk_results.risk({"CHF": 1e6}, base="EUR", given=shocks).risk
    assert risk["mean"][0] == pytest.approx(-5e4 * SPOT["CHF"] / SPOT["EUR"], rel=0.01)
    pegged, anchor = (compute_log_moves(risk_results, b, {"EUR": -0.1}) for b in ("AED", "USD"))
    np.testing.assert_allclose(pegged[anchor.index], anchor, atol=1e-9)
    assert pegged["USD"] == 0
    assert abs(risk_results.risk({"AED": 3672500}, levels=0.99).risk["var"].item()) < 1
