import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, signal, stats
from scipy.spatial.distance import pdist

from fx_pipeline import blobs
from fx_pipeline.backtesting.segment import smoothed
from fx_pipeline.evaluation import multiple_tests, summary, verdict
from fx_pipeline.evaluation.scores import score
from fx_pipeline.models import stored
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.models.prediction import Prediction


def mixture(seed, fat):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(4, 3, 6))
    ours = Mixture(
        rng.dirichlet(np.ones(4)),
        rng.normal(size=(4, 3)),
        roots @ roots.mT,
        rng.uniform(4, 12, 4) if fat else None,
    )
    dofs = ours.dof if fat else np.full(4, 1e9)
    shapes = ours.covariances * (1 - 2 / dofs)[:, None, None]
    return ours, list(zip(ours.weights, ours.means, shapes, dofs, strict=True))


def cdf(parts, x, a):
    return sum(
        w * stats.t.cdf(x, dof, mean[a], shape[a, a] ** 0.5) for w, mean, shape, dof in parts
    )


@given(st.integers(0, 10**6), st.booleans())
def test_density_pit_and_quantiles_are_the_mixtures_own(seed, fat):
    (ours, parts), y = mixture(seed, fat), np.array([1.0, -4, 0.5])
    density = sum(
        w * stats.multivariate_t(mean, shape, dof).pdf(y) for w, mean, shape, dof in parts
    )
    assert ours.log_density(y) == pytest.approx(np.log(density), abs=1e-4)
    np.testing.assert_allclose(ours.cdf(y), [cdf(parts, y[a], a) for a in range(3)], atol=1e-7)
    levels = [0.025, 0.5, 0.84]
    np.testing.assert_allclose(cdf(parts, ours.quantiles(levels)[:, 1], 1), levels, atol=1e-5)


@pytest.mark.parametrize("fat", [False, True])
def test_crps_energy_score_and_moments(fat):
    (ours, parts), y, rng = mixture(0, fat), np.array([1.0, -4, 0.5]), np.random.default_rng(0)
    draws = ours.sample(100_000, rng)
    result = score(ours, draws, y)
    x = np.linspace(-60, 60, 48_001)
    crps = [integrate.trapezoid((cdf(parts, x, a) - (x >= y[a])) ** 2, x) for a in range(3)]
    np.testing.assert_allclose(result.crps, crps, rtol=0.02)
    theirs = np.vstack(
        [stats.multivariate_t(m, s, dof, seed=rng).rvs(int(4000 * w)) for w, m, s, dof in parts]
    )
    energy = np.linalg.norm(theirs - y, axis=1).mean() - pdist(theirs).mean() / 2
    assert result.energy_score == pytest.approx(energy, rel=0.04)
    np.testing.assert_allclose(np.cov(draws.T), ours.covariance, atol=0.05 * ours.sd.max() ** 2)
    white = np.linalg.inv(np.linalg.cholesky(ours.covariance))
    errors = [np.sum((white @ v) ** 2) for v in (y, y - ours.mean, ours.mean)]
    assert result.clark_west == pytest.approx(errors[0] - errors[1] + errors[2])
    others = np.array([True, False, True])
    without = score(ours.only(others), draws[:, others], y[others]).clark_west
    assert result.clark_west_without[1] == pytest.approx(without)


def test_monte_carlo_errors_match_the_scatter_over_repeats():
    rng = np.random.default_rng(0)
    repeats = [
        Mixture(
            rng.dirichlet(np.ones(1000)),
            rng.normal(0, 0.1, (1000, 1)),
            rng.gamma(20, size=(1000, 1, 1)),
        )
        for _ in range(300)
    ]
    scatter = np.std([[m.mean[0], m.sd[0]] for m in repeats], axis=0) / 20**0.5
    np.testing.assert_allclose(
        np.mean([m.monte_carlo_errors() for m in repeats], 0), scatter, rtol=0.15
    )


def test_the_mean_test_is_a_regression_on_a_constant_with_hac_errors():
    values = pd.Series(np.random.default_rng(0).normal(0.1, 1, 402)).rolling(3).mean().dropna()
    options = {"maxlags": 5, "use_correction": True}
    fit = sm.OLS(values.to_numpy(), np.ones(400)).fit(cov_type="HAC", cov_kwds=options, use_t=True)
    ours = verdict.MeanTest.of(values)
    np.testing.assert_allclose(
        [ours.low, ours.high, 2 * ours.p_value], [*fit.conf_int()[0], *fit.pvalues]
    )


@pytest.mark.parametrize("week_count", [26, 52])
def test_five_percent_tests_keep_their_size_on_short_autocorrelated_series(week_count):
    shocks = np.random.default_rng(0).normal(size=(week_count + 50, 2000))
    gains = signal.lfilter([1], [1, -0.3], shocks, axis=0)[50:]
    bootstrap = multiple_tests.Bootstrap(week_count)
    p_values = [
        (
            multiple_tests.stepwise_p_values(x[:, None], bootstrap)[0],
            verdict.MeanTest.of(pd.Series(x)).p_value,
        )
        for x in gains.T
    ]
    rejection_rates = (np.array(p_values) < 0.05).mean(axis=0)
    assert (rejection_rates > 0.03).all() and (rejection_rates < 0.065).all()


WEEKS = pd.date_range("2020-01-03", periods=200, freq="7D")
NOISE = np.random.default_rng(0).normal(0, 0.1, (200, 3))
NOISE -= NOISE.mean(axis=0)


def judged(risk, by_currency, weeks=WEEKS, cost=0.0, **options):
    """From the risk forecast's weekly gain, and each currency's part of the means' gain."""
    means = by_currency.sum(axis=1)
    gains = {"gp": risk + means - cost, "gp_zero_mean": risk, "daily_ewma": 0, "random_walk": -1}
    scores = pd.concat(
        pd.DataFrame({"model": name, "week": WEEKS, "log_score": gain, "clark_west": means})
        for name, gain in gains.items()
    )
    without = pd.DataFrame(
        means[:, None] - by_currency, WEEKS.rename("week"), ["EUR", "JPY", "TRY"]
    )
    cells = without.rename_axis(columns="currency").stack().reset_index(name="clark_west_without")
    return verdict.judge(
        scores[scores["week"].isin(weeks)], cells.assign(model="gp"), "gp", **options
    )


def test_the_verdict_does_not_credit_one_week():
    found = judged(NOISE[:, 0] - 0.1 + 30 * (WEEKS[40] == WEEKS), NOISE, configurations=3)
    assert (found.risk_is_better, found.means_have_skill) == (False, False)
    assert f"{WEEKS[40]:%F}, -0.1" in found.text and "tried here: 3" in found.text
    assert judged(NOISE[:, 0], NOISE, WEEKS[:10]).means_have_skill is None


@pytest.mark.parametrize(
    ("premium", "options", "answer"),
    [
        (0.03, {}, "Yes"),
        (0.03, {"funded": False}, "Only to spot returns"),
        (0.03, {"cost": 0.3}, "No, they did harm"),
        ([0, 0, 0.2], {}, "No skill shown: the gain rests on TRY"),
        (
            0.5 * (np.arange(200) < 20)[:, None],
            {},
            "No skill shown: the gain rests on the spell from 2020-01-03",
        ),
    ],
)
def test_means_get_a_yes_only_for_a_broad_and_lasting_gain(premium, options, answer):
    found = judged(NOISE[:, 0] + 0.1, NOISE + premium, **options)
    assert f"Do its means add anything? {answer}" in found.text and found.risk_is_better
    assert found.means_have_skill == (answer == "Yes")
    plain = found.text.partition(verdict.STATISTICS)[0]
    assert "interval" not in plain and "p-value" not in plain


def test_summary_by_hand():
    place = {"model": "m", "week": pd.to_datetime(["2020-12-25", "2021-01-01"])}
    cells = pd.DataFrame(
        place
        | {"currency": "EUR", "outcome": [2, -1], "mean": 1, "crps": [1, 3], "pit": [0.9, 0.01]}
    )
    rows = summary.summarise(pd.DataFrame(place | {"log_score": [1, 2], "energy_score": 1}), cells)
    overall = rows.query("period == 'all' and currency == 'all'").iloc[0]
    expected = {
        "log_score": 1.5,
        "crps": 2,
        "inside_95": 0.5,
        "inside_68": 0,
        "hit_rate": 0.5,
        "r_squared": 0,
    }
    assert overall[list(expected)].to_dict() == expected
    assert rows.query("period == '2020' and currency == 'EUR'")["r_squared"].item() == 0.75


def test_importance_weights_reach_a_near_posterior_and_refuse_a_far_one():
    draws = np.random.default_rng(0).normal(size=2000)
    assert smoothed(0.5 * draws).weights @ draws == pytest.approx(0.5, abs=0.08)
    assert smoothed(3 * draws) is None


@given(st.integers(0, 10**6))
def test_a_stored_forecast_gives_back_its_density(seed):
    rng = np.random.default_rng(seed)
    roots, noise = rng.normal(0, 0.2, (500, 3, 5)), rng.normal(0, 0.005, (4, 8))
    prediction = Prediction(
        design=rng.normal(0, 0.01, (1, 4, 3)),
        beta_mean=rng.normal(0, 0.1, (500, 1, 3)),
        beta_covariance=(roots @ roots.mT)[:, None, :, None, :],
        noise=noise @ noise.T,
    )
    weights = rng.dirichlet(np.ones(500))
    whole, packed = prediction.week(0, weights), blobs.pack(prediction.components(weights))
    normal = Mixture(np.ones(1), whole.mean[None], whole.covariance[None])
    rebuilt = stored.distribution("gp", normal, stored.unpacked(packed))
    np.testing.assert_allclose(rebuilt.covariance, whole.covariance, rtol=0, atol=1e-15)
    for outcome in whole.sample(4, rng):
        assert rebuilt.log_density(outcome) == pytest.approx(whole.log_density(outcome), abs=2e-3)
