"""The fast algebra against dense Gaussians built straight from each model's definition."""

from dataclasses import replace
from unittest.mock import Mock

import cmdstanpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, special, stats

from fx_pipeline.models import catalogue, priors, state_space
from fx_pipeline.models.evidence import weigh
from fx_pipeline.models.gp import banded
from fx_pipeline.models.gp.posterior import correlation_root, filter_width
from fx_pipeline.models.interface import Posterior
from fx_pipeline.models.noise import Noise
from fx_pipeline.models.outlook import Outlook
from fx_pipeline.models.robust import QUARTER, regression, training_weeks
from fx_pipeline.models.robust.posterior import dynamics
from fx_pipeline.sampling import chains
from fx_pipeline.sampling.programs import compiled
from fx_pipeline.settings import Settings, parse
from fx_pipeline.settings.models import FAMILIES, Prior
from fx_pipeline.validation.simulator import blank_history, with_returns

CASES = ["plain", "a missing return", "fewer currencies than factors", "a factor of zeros"]


def history_of(case, weeks=40):
    rng = np.random.default_rng(CASES.index(case))
    size = 2 if case.startswith("fewer") else 4
    design = rng.normal(0, 0.01, (weeks, size, 3))
    if case == "a factor of zeros":
        design[:, :, 1] = 0
    history = blank_history(design, np.eye(size))
    roots = rng.normal(0, 0.004, (weeks + 1, size, size + 3))
    outcomes = rng.normal(0, 0.012, (weeks, size))
    if case == "a missing return":
        outcomes[-2, 1] = outcomes[-5] = np.nan
    return replace(with_returns(history, outcomes), covariance=roots @ roots.mT)


def gp_draw(seed):
    rng = np.random.default_rng(seed)
    root = correlation_root(rng.uniform(-0.6, 0.6, (1, 3)), 3)
    scales = {name: rng.uniform(0.1, 0.6, (1, 3)) for name in ("alpha", "sigma")}
    return scales | {"length_scale": rng.uniform(0.4, 2.5, (1, 3)), "correlation": root @ root.mT}


def gp_betas(draw, weeks):
    alpha, sigma, rho, omega = (values[0] for values in draw.values())
    gap = np.subtract.outer(np.arange(weeks), np.arange(weeks))
    smooth = sum(
        np.kron(alpha[b] ** 2 * np.exp(-(gap**2) / (2 * rho[b] ** 2)), np.diag(np.eye(3)[b]))
        for b in range(3)
    )
    return smooth + np.kron(np.eye(weeks), np.outer(sigma, sigma) * omega)


class Dense:
    """All returns, past and to come, as one Gaussian."""

    def __init__(self, history, betas, horizon=0):
        last = len(history) - 1
        weeks = [*range(last), *[last] * horizon]
        self.design = linalg.block_diag(*(0.01 * history.exogs[weeks]))
        self.betas = betas
        self.joint = self.design @ betas @ self.design.T + linalg.block_diag(
            *history.covariance[weeks]
        )
        past = history.returns[1:].ravel()
        self.seen = np.flatnonzero(~np.isnan(past))
        self.y, self.future = past[self.seen], np.arange(len(past), len(self.joint))
        self.past = self.joint[np.ix_(self.seen, self.seen)]

    def log_likelihood(self):
        return stats.multivariate_normal(cov=self.past).logpdf(self.y)

    def given_past(self, cross, own):
        gain = np.linalg.solve(self.past, cross.T).T
        return gain @ self.y, own - gain @ cross.T

    def forecast(self):
        return self.given_past(
            self.joint[np.ix_(self.future, self.seen)], self.joint[np.ix_(self.future, self.future)]
        )

    def hindsight(self):
        mean, covariance = self.given_past(self.betas @ self.design[self.seen].T, self.betas)
        return mean.reshape(-1, 3), np.sqrt(np.diag(covariance)).reshape(-1, 3)


def assert_forecasts_match(tracker, dense, horizon):
    prediction, one = tracker.predict(tracker.held_exogs(horizon)), np.ones(1)
    mean, covariance = dense.forecast()
    mean = mean.reshape(horizon, -1)
    covariance = covariance.reshape(*mean.shape, *mean.shape)
    for h in range(horizon):
        np.testing.assert_allclose(prediction.week(h, one).mean, mean[h], atol=2e-8)
        np.testing.assert_allclose(
            prediction.week(h, one).covariance, covariance[h, :, h], atol=1e-10
        )
    np.testing.assert_allclose(prediction.total(horizon, one).mean, mean.sum(0), atol=1e-7)
    np.testing.assert_allclose(
        prediction.total(horizon, one).covariance, covariance.sum((0, 2)), atol=1e-9
    )


@pytest.mark.parametrize(("horizon", "memory"), [(1, 1e9), (1, 0), (4, 1e9)])
@pytest.mark.parametrize("case", CASES)
def test_gp_densities_and_forecasts(case, horizon, memory, monkeypatch):
    monkeypatch.setattr("fx_pipeline.models.gp.tracker.FILTER_BYTES", memory)
    history, draw = history_of(case), gp_draw(1)
    tracker = catalogue.build("gp", Settings()).track(
        Posterior("mode", history.factors, draw), history.until(0)
    )
    total = sum(tracker.advance(history.until(n + 1)) for n in range(40))
    dense = Dense(history, gp_betas(draw, 40 + horizon), horizon)
    assert total[0] == pytest.approx(dense.log_likelihood(), abs=1e-4)
    assert_forecasts_match(tracker, dense, horizon)


def test_gp_hindsight():
    history, draw = history_of("a missing return"), gp_draw(2)
    estimates = banded.Estimates.of(weigh(history, 0))
    paths = banded.smooth(next(banded.kernels(draw)), estimates, 4000, np.random.default_rng(0))
    mean, sd = Dense(history, gp_betas(draw, 40)).hindsight()
    np.testing.assert_allclose(paths.mean(0), mean, atol=1e-5)
    np.testing.assert_allclose(paths.std(0), sd, rtol=0.07)


def stan_marginal(target, draw):
    """Stan's density is Gaussian in z, so its gradients give the integral over z exactly."""
    model = cmdstanpy.CmdStanModel(exe_file=compiled("gp").path)
    scale = np.hypot(draw["alpha"], draw["sigma"])[0]
    point = {
        "root_scale": np.log(np.expm1(scale / 0.05)) / 4,
        "angle": np.arctan2(draw["alpha"], draw["sigma"])[0],
        "length_scale": draw["length_scale"][0],
        "L_omega": np.linalg.cholesky(draw["correlation"][0]),
    }
    width, size = target.data["width"], target.latents
    rows = np.vstack(
        [
            model.log_prob(
                point | {"z": z.reshape(width, -1, order="F")},
                target.data,
                jacobian=False,
                sig_figs=16,
            )
            for z in np.eye(size + 1, size, k=-1)
        ]
    )
    slope = rows[0, -size:]
    precision = slope - rows[1:, -size:]
    integral = (
        rows[0, 0]
        + slope @ np.linalg.solve(precision, slope) / 2
        - np.linalg.slogdet(precision)[1] / 2
    )
    return integral - np.log(scale * (1 - np.exp(-scale / 0.05))).sum()  # From root and angle.


@pytest.mark.parametrize("case", CASES[1:])
def test_stan_and_the_optimiser_target_the_studys_posterior(case):
    history, model = history_of(case, weeks=14), catalogue.build("gp", Settings())
    target, marginal, gaps = model.target(history), model.marginal(history), []
    for seed in (3, 4):
        point = marginal.start + np.random.default_rng(seed).normal(0, 0.4, 12)
        draw = marginal.constrain(point[None])
        root = np.linalg.cholesky(draw["correlation"][0])
        exact = (
            Dense(history, gp_betas(draw, 14)).log_likelihood()
            + stats.norm(0.25, 0.5).logpdf(draw["alpha"]).sum()
            + stats.cauchy.logpdf(draw["sigma"]).sum()
            + stats.gamma(4, scale=1 / 4).logpdf(draw["length_scale"]).sum()
            + (4 - 1) * np.linalg.slogdet(draw["correlation"][0])[1]
        )

        def free(x):
            values = marginal.constrain(x[None])
            return np.r_[
                np.ravel(list(values.values())[:3]),
                values["correlation"][0][np.tril_indices(3, -1)],
            ]

        jacobian = np.array(
            [(free(point + step) - free(point)) / 1e-7 for step in 1e-7 * np.eye(12)]
        )
        in_stan = stan_marginal(target, draw) - np.log(root[1, 1])  # From a root to a correlation.
        in_python = marginal.log_density(point[None])[0] - np.linalg.slogdet(jacobian)[1]
        gaps.append((in_stan - exact, in_python - exact))
    np.testing.assert_allclose(*gaps, rtol=0, atol=3e-3)


def test_a_prior_for_longer_length_scales_gets_a_longer_filter():
    settings = parse({"gp": {"length_scale": {"family": "inv_gamma", "args": [5, 5]}}})
    width = catalogue.build("gp", settings).target(history_of("plain")).data["width"]
    assert width == filter_width(stats.invgamma(5, scale=5).ppf(0.999)) > 16


ROBUST = {
    "alpha": np.array([[0.2, 0.1, 0.3]]),
    "sigma": np.array([[0.1, 0.3, 0.2]]),
    "length_scale": np.array([[20.0, 50, 90]]),
    "noise_scale": np.ones(1),
    "dof": None,
}


def robust_betas(history, horizon):
    weeks = state_space.Standardised.of(history, 0, QUARTER)
    number = (history.weeks[0] - np.datetime64("1970-01-02")).days // 7 + np.arange(
        len(history) - 1 + horizon
    )
    gap = QUARTER * np.abs(np.subtract.outer(number // QUARTER, number // QUARTER))
    alpha, sigma, rho = (ROBUST[name][0] for name in ("alpha", "sigma", "length_scale"))
    kernel = sum(
        np.kron(sigma[b] ** 2 + alpha[b] ** 2 * np.exp(-gap / rho[b]), np.diag(np.eye(3)[b]))
        for b in range(3)
    )
    unit = np.vstack([weeks.unit[:-1], *[weeks.unit[-1:]] * horizon]).ravel()
    return kernel * np.outer(unit, unit)


@pytest.mark.parametrize("case", CASES)
def test_the_kalman_filter_is_exact_for_normal_noise(case):
    history = history_of(case)
    tracker = state_space.KalmanTracker(dynamics(ROBUST), history.until(0), QUARTER)
    total = sum(tracker.advance(history.until(n + 1)) for n in range(40))
    dense = Dense(history, robust_betas(history, 13), 13)
    log_dets = [
        np.linalg.slogdet(c[on][:, on])[1]
        for c, on in zip(history.covariance, history.observed, strict=False)
    ]
    assert total[0] - sum(log_dets) / 2 == pytest.approx(dense.log_likelihood())
    assert_forecasts_match(tracker, dense, 13)
    outlook, one = (
        Outlook(
            0.01 * tracker.held_exogs(13),
            *tracker.belief(13),
            *np.zeros((2, len(history.currencies))),
            Noise.student(history.covariance[-1], 1e12),
        ),
        np.ones(1),
    )
    assert_forecasts_match(Mock(predict=lambda _: Outlook.of(outlook.components(one))), dense, 13)
    weeks, flat = (
        state_space.Standardised.of(history, 0, QUARTER),
        dynamics(ROBUST | {"alpha": np.zeros((1, 3)), "sigma": np.zeros((1, 3))}),
    )
    gain = state_space.log_likelihood(dynamics(ROBUST), weeks) - state_space.log_likelihood(
        flat, weeks
    )
    assert gain[0] == pytest.approx(
        dense.log_likelihood() - Dense(history, 0 * dense.betas, 13).log_likelihood()
    )
    expected = Dense(history, robust_betas(history, 0)).hindsight()
    np.testing.assert_allclose(state_space.smooth(dynamics(ROBUST), weeks), expected, atol=1e-8)


@pytest.mark.parametrize("case", CASES[1:3])
def test_robusts_stan_program_has_the_density_of_its_definition(case):
    history, rng = history_of(case), np.random.default_rng(0)
    target, seen = catalogue.build("robust", Settings()).target(history), regression(history)
    weeks, gaps = training_weeks(history), []
    stan = cmdstanpy.CmdStanModel(exe_file=compiled("robust").path)
    for point in (target.start(rng) for _ in range(3)):
        alpha, sigma = (
            k * np.logaddexp(0, point[f"root_{n}"]) for k, n in ((0.02, "alpha"), (0.04, "sigma"))
        )
        gap = QUARTER * np.abs(np.subtract.outer(*[np.arange(point["z"].shape[1])] * 2))
        roots = np.linalg.cholesky(np.exp(-gap / point["length_scale"][:, None, None]))
        betas = sigma * point["z_lasting"] + alpha * np.einsum("bqk,bk->qb", roots, point["z"])
        exact = (
            stats.norm(0, 0.05).logpdf(alpha).sum()
            + stats.norm(0, 0.1).logpdf(sigma).sum()
            + np.log(special.expit([point["root_alpha"], point["root_sigma"]])).sum()
            + stats.gamma(4, scale=1 / 0.08).logpdf(point["length_scale"]).sum()
            + stats.gamma(2, scale=1 / 0.2).logpdf(point["dof"] - 3)
            + stats.lognorm(0.2).logpdf(point["noise_scale"])
            + stats.norm.logpdf(np.c_[point["z"], point["z_lasting"]]).sum()
        )
        for n, on in enumerate(history.observed):
            if on.any():
                mean = (
                    0.01
                    * seen.exogs[n]
                    @ (weeks.unit[n] * betas[weeks.period[n] - weeks.period[0]])
                )
                shape = point["noise_scale"] ** 2 * seen.covariance[n][on][:, on]
                exact += stats.multivariate_t(mean[on], shape, point["dof"]).logpdf(
                    history.returns[n + 1, on]
                )
        found = stan.log_prob(point, target.data, jacobian=False, sig_figs=14)["lp__"][0]
        gaps.append(found - exact)
    assert np.ptp(gaps) < 1e-7


def test_the_filter_agrees_with_stans_own_betas_under_fat_tails():
    rng = np.random.default_rng(5)
    design = rng.normal(0, 0.01, (160, 5, 2))
    outcomes = design @ [0.15, 0] + 0.01 * stats.multivariate_t(np.zeros(5), df=4, seed=1).rvs(160)
    history = with_returns(blank_history(design, 1e-4 * np.eye(5)), outcomes)
    model = catalogue.build("robust", Settings())
    target = model.target(history)
    draws, _ = chains.sample(
        replace(target, keep=(*target.keep, "z_lasting", "z")), Settings().fitting, (1,), 2, 600
    )
    z, keep = draws.pop("z").mT, np.exp(-QUARTER / draws["length_scale"])
    f = z[:, 0]
    for q in range(1, z.shape[1]):
        f = keep * f + np.sqrt(1 - keep**2) * z[:, q]
    sampled = (draws["sigma"] * draws.pop("z_lasting") + draws["alpha"] * f) * training_weeks(
        history
    ).unit[-1]
    tracker = state_space.KalmanTracker(dynamics(draws), regression(history), QUARTER)
    mean, sd = tracker.next_week().betas(np.full(len(f), 1 / len(f)))
    np.testing.assert_array_less(np.abs(mean - sampled.mean(0)), 0.15 * sd)
    np.testing.assert_allclose(sd, sampled.std(0), rtol=0.12)
    assert 3 < draws["dof"].mean() < 6


@given(st.sampled_from(FAMILIES), st.floats(0.2, 4), st.floats(0.1, 3), st.booleans())
def test_priors_are_scipys(family, a, b, is_negative):
    a *= -1 if is_negative and "gamma" not in family else 1
    theirs = {
        "normal": lambda: stats.norm(a, b),
        "cauchy": lambda: stats.cauchy(a, b),
        "gamma": lambda: stats.gamma(a, scale=1 / b),
        "inv_gamma": lambda: stats.invgamma(a, scale=b),
        "lognormal": lambda: stats.lognorm(b, scale=np.exp(a)),
    }[family]()
    prior, levels = Prior(family=family, args=(a, b)), np.array([0.05, 0.5, 0.99])
    if theirs.sf(0) > 1e-100:
        values = priors.quantile(prior, levels)
        np.testing.assert_allclose(theirs.sf(values) / theirs.sf(0), 1 - levels, rtol=1e-7)
        apart = priors.log_scale_density(prior, values) - theirs.logpdf(values) - np.log(values)
        assert np.ptp(apart) < 1e-8
