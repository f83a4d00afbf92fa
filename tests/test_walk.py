"""Walking forward with real Stan: no look-ahead, and one answer however it is asked for."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import fx_pipeline as fx
from fx_pipeline.backtesting.planner import Planner
from fx_pipeline.backtesting.rows import Rows
from fx_pipeline.backtesting.segment import Segment, walk
from fx_pipeline.models.interface import Tracker
from fx_pipeline.models.robust import RobustTracker
from fx_pipeline.sampling import chains, diagnostics
from tests import samples
from tests.samples import backtest, numbers

WEEK = pd.Timestamp("2020-09-04")
FACTORS, RETURNS = samples.prepared(weeks=110)


def inputs(factors=FACTORS, returns=RETURNS, **settings):
    return fx.dataset(factors=factors, returns=returns, settings=samples.SHORT | settings)


@pytest.fixture(scope="module", params=["gp", "robust"])
def whole(request):
    return request.param, backtest(inputs(), request.param)


def assert_same_week(results, expected):
    for table in ("forecasts", "forecast_covariance", "fit_parameters"):
        ours, theirs = (r[table][r[table]["week"] == WEEK] for r in (results, expected))
        assert len(ours)
        np.testing.assert_allclose(numbers(ours), numbers(theirs), rtol=0, atol=1e-9)


@pytest.mark.parametrize("change", ["none", "delete", "negate", "add"])
def test_a_week_alone_does_not_depend_on_the_range_or_the_future(whole, change):
    model, expected = whole
    frames = [FACTORS, RETURNS]
    if change == "delete":
        frames = [rows[rows["date"] <= WEEK] for rows in frames]
    if change == "negate":
        frames = [
            rows.assign(value=rows["value"].where(rows["date"] <= WEEK, -rows["value"]))
            for rows in frames
        ]
    if change == "add":
        later = samples.prepared(16, seed=9, currencies=["AUD"], factors=["a_new_one"])
        frames = [pd.concat(pair) for pair in zip(frames, later, strict=True)]
    assert_same_week(backtest(inputs(*frames), model, first=WEEK, last=WEEK), expected)


def test_fits_converge_and_reweighting_matches_sampling_afresh(whole):
    model, results = whole
    fits = results["fits"].query("model == @model").set_index("week")
    assert fits.loc[WEEK, "method"] == "reweighted" and len(fits) == 33
    assert (fits["r_hat"] < 1.01).all() and (fits[["ess_bulk", "ess_tail"]] >= 400).all(axis=None)
    assert (fits["pareto_k"].dropna() <= 0.7).all()
    exact = backtest(inputs(), model, first=WEEK, last=WEEK, exact=True)
    assert exact["fits"].query("model == @model")["method"].item() == "sampled"
    both = exact["forecasts"].merge(results["forecasts"], on=["model", "week", "currency"])
    assert ((both["mean_x"] - both["mean_y"]) / both["sd_x"]).abs().max() < 0.02
    assert (both["sd_x"] / both["sd_y"] - 1).abs().max() < 0.02


def test_contributions_sum_to_the_mean_and_the_random_walk_is_the_ewma(whole):
    results = whole[1]
    keys = ["model", "week", "currency"]
    parts = results["forecast_contributions"].groupby(keys)["value"].sum()
    np.testing.assert_allclose(
        parts, results["forecasts"].set_index(keys)["mean"][parts.index], atol=1e-15
    )
    rows = results["forecast_covariance"].query("model == 'random_walk'")
    both = rows.merge(results.inputs.ewma_covariance, on=["week", "currency_a", "currency_b"])
    assert len(both) == 33 * 9
    np.testing.assert_allclose(both["value_x"], both["value_y"])


def test_a_short_run_is_extended_and_a_hopeless_one_has_no_forecast():
    options = {"first": WEEK, "last": WEEK, "exact": True}
    extended = backtest(inputs(fitting={"draws": 100}), "gp", **options)
    assert len(extended.posteriors["gp", WEEK]) > chains.CHAINS * 100
    assert extended["fit_failures"].empty
    failed = backtest(
        inputs(fitting={"draws": 25, "extensions": 0, "attempts": 2}), "gp", **options
    )
    assert "gp" not in {*failed["forecasts"]["model"]}
    assert "did not converge" in failed["fit_failures"]["reason"].item()


def test_a_late_factor_enters_after_26_weeks_with_a_fresh_fit():
    start = pd.Timestamp("2020-04-03")
    late = FACTORS[(FACTORS["factor"] != "trend") | (FACTORS["date"] >= start)]
    results = backtest(inputs(late, **samples.QUICK), "robust")
    entry = results["betas"].query("model == 'robust' and factor == 'trend'")["week"].min()
    assert entry == start + pd.Timedelta(weeks=26) and ("robust", entry) in results.posteriors


def test_a_rolling_window_forgets_old_factors():
    settings = {"fitting": {"method": "mode", "window": 30}}
    old = FACTORS["date"] < WEEK - pd.Timedelta(weeks=30)
    changed = FACTORS.assign(value=FACTORS["value"].mask(old, -FACTORS["value"]))
    first, second = (
        backtest(inputs(f, **settings), "gp", first=WEEK, last=WEEK) for f in (FACTORS, changed)
    )
    assert_same_week(first, second)
    assert {*first["fits"]["n_train"]} == {30}


def test_other_covariances(tmp_path):
    def sds(**gp):
        results = backtest(inputs(gp=gp, **samples.QUICK), "gp", first=WEEK, last=WEEK)
        return results["forecasts"].query("model == 'gp'")["sd"].to_numpy()

    table = inputs().ewma_covariance.query("currency_a.astype('str') <= currency_b.astype('str')")
    table.to_csv(file := tmp_path / "own.csv", index=False)
    usual = sds()
    np.testing.assert_array_equal(sds(covariance="table", covariance_file=str(file)), usual)
    for kind in ("constant", "garch"):
        assert 0 < np.abs(sds(covariance=kind) / usual - 1).max() < 0.5
    table[table["week"] != WEEK].to_csv(file, index=False)
    with pytest.raises(fx.PipelineError, match=r"2020-09-04 is missing.*own\.csv"):
        sds(covariance="table", covariance_file=str(file))


def test_a_revision_changes_the_fingerprints_from_its_week_on():
    def prints(data, model):
        plan = Planner(data).plan(model)
        return pd.Series(
            [plan.fingerprint(n) for n in range(len(data.history))], data.history.weeks
        )

    revised = RETURNS.assign(value=RETURNS["value"] + 1e-4 * (RETURNS["date"] == WEEK))
    for model in ("gp", "robust"):
        differs = prints(inputs(), model) != prints(inputs(returns=revised), model)
        assert (differs == (differs.index >= WEEK)).all()
    other = inputs(gp={"lkj": 3}, portfolio={"max_gross": 1})
    assert (prints(other, "gp") != prints(inputs(), "gp")).all()
    assert (prints(other, "robust") == prints(inputs(), "robust")).all()


def test_an_absurd_prior_is_stopped_at_the_time_limit():
    absurd = {"alpha": {"family": "normal", "args": [50, 0.001]}}
    results = backtest(inputs(gp=absurd, compute={"fit_seconds": 1}), "gp")
    assert results["fit_failures"]["reason"].str.contains("time limit of 1 s").all()
    assert len(results["fit_failures"]) == 33 and "gp" not in {*results["fits"]["model"]}


def test_a_fit_whose_trees_are_cut_off_has_no_forecast(monkeypatch):
    monkeypatch.setattr(chains, "MAX_TREE_DEPTH", 2)
    monkeypatch.setattr(diagnostics, "MAX_TREE_DEPTH", 2)
    results = backtest(inputs(fitting={"attempts": 1}), "robust", first=WEEK, last=WEEK, exact=True)
    assert "reached the maximum tree depth" in results["fit_failures"]["reason"].item()


@pytest.mark.parametrize("persistence", [0.5, 0.95])
def test_e_bfmi_of_an_autoregressive_energy(persistence):
    rng = np.random.default_rng(0)
    energy = signal.lfilter([1], [1, -persistence], rng.normal(size=(4, 20_000)))
    sampler = {"energy__": energy, "divergent__": 0 * energy, "treedepth__": 0 * energy + 3}
    found = diagnostics.diagnose({"alpha": rng.normal(size=energy.size)}, sampler)
    assert found.e_bfmi == pytest.approx(2 * (1 - persistence), rel=0.15)
    assert ("E-BFMI" in found.shortfall) == (persistence == 0.95)


@pytest.mark.parametrize("model", ["gp", "robust"])
def test_a_model_is_handed_no_week_until_it_has_forecast_the_one_before(model, monkeypatch):
    data, events = inputs(**samples.QUICK), []
    plan = Planner(data).plan(model)

    def spy(owner, name, note):
        def noted(self, *arguments):
            events.append(note(*arguments))
            return original(self, *arguments)

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, noted)

    spy(type(plan.model), "fit", lambda history, *_: ("handed", len(history) - 1))
    spy(type(plan.model), "track", lambda _, history: ("handed", len(history) - 1))
    spy(
        RobustTracker if model == "robust" else Tracker,
        "advance",
        lambda history: ("handed", len(history) - 1),
    )
    spy(Rows, "add_forecast", lambda n, *_: ("forecast", n))
    first, last = plan.grid[0], plan.grid[1] - 1
    wanted = dict.fromkeys(range(first, last + 1), "")
    walk(Segment(plan.model, plan.history.cut(last), first, wanted, ""))
    assert len(wanted) > 5
    assert events[1:] == [(what, n) for n in wanted for what in ("handed", "forecast")]
    assert events[0] == ("handed", first)
