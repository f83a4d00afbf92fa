"""Experiments, and users' own factors and models, in memory."""

import gc
import threading
import types

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fx_pipeline as fx
from fx_pipeline.backtesting.planner import Planner
from fx_pipeline.evaluation import multiple_tests
from fx_pipeline.home.folder import Home
from fx_pipeline.research import comparison
from fx_pipeline.user_code import running
from tests import samples
from tests.benchmarks.experiments import useless_variants
from tests.samples import backtest

FACTORS, RETURNS = samples.prepared(130)
WIDE = RETURNS.pivot(index="date", columns="currency", values="value")
MARKET = samples.market(days=650)


def data(**settings):
    return fx.dataset(factors=FACTORS, returns=RETURNS, settings=samples.QUICK | settings)


def log_scores(results):
    return results["scores"].pivot(index="week", columns="model", values="log_score")


def ewma_normal(history):
    """The study's covariance: uncentred, with a half-life of a year, and unbiased."""
    weights = 0.5 ** (np.arange(len(history.returns))[::-1] / 52)
    products = history.returns.T @ history.returns.mul(weights, axis=0)
    covariance = products / (weights.sum() - weights @ weights / weights.sum())
    return fx.Distribution.student(0 * history.returns.iloc[-1], covariance.iloc[::-1])


def fat_tailed(history, dof=5):
    return fx.Distribution.student(history.returns.mean()[::-1], history.covariance, dof)


@pytest.fixture(scope="module")
def results():
    models = {
        "robust": "robust",
        "same": {},
        "carry_only": {"factors": ["carry"]},
        "pair": {"model": fat_tailed, "currencies": ["jpy", "EUR"], "dof": 9},
        "ewma": ewma_normal,
    }
    return backtest(data(), models)


def test_a_function_that_gives_the_ewma_normal_scores_as_the_random_walk(results):
    for table in ("scores", "currency_scores", "forecasts"):
        mine, walk = (results[table].query("model == @name") for name in ("ewma", "random_walk"))
        np.testing.assert_allclose(samples.numbers(mine), samples.numbers(walk), 1e-9, 1e-12)


def test_an_experiment_is_the_model_on_its_own_inputs(results):
    scores = log_scores(results)
    assert scores["same"].equals(scores["robust"]) and not scores["carry_only"].equals(
        scores["same"]
    )
    alone = backtest(data(data={"factors": ["carry"]}), "robust")
    np.testing.assert_array_equal(scores["carry_only"], log_scores(alone)["robust"])


def test_an_experiment_takes_any_key_of_its_models_section():
    keys = {"covariance": "constant", "lkj": 2}
    mine = backtest(data(), {"mine": {"model": "gp", **keys}}, first="2020-12-02")
    theirs = backtest(data(gp=keys), "gp", first="2020-12-04", last="2020-12-27")
    np.testing.assert_allclose(log_scores(mine)["mine"], log_scores(theirs)["gp"], rtol=1e-9)


def test_a_function_gets_scores_a_book_and_risk(results):
    week, names = WIDE.index[-2], ["EUR", "JPY"]
    forecast = results.distribution(week, model="pair")
    np.testing.assert_allclose(forecast.mean, WIDE[:week][names].mean())
    density = stats.multivariate_t(forecast.mean, forecast.covariance * 7 / 9, 9)
    assert log_scores(results)["pair"][week] == pytest.approx(density.logpdf(WIDE[names].iloc[-1]))
    month = results.distribution(week, 4, "pair")
    np.testing.assert_allclose(month.covariance, 4 * forecast.covariance)
    book = results.portfolio("pair")
    assert {*book["positions"]["currency"]} == {*names} and book["positions"]["weight"].any()
    assert book["pnl_by_factor"]["gross"].sum() == pytest.approx(
        book["portfolio_returns"]["gross"].sum()
    )
    assert {*results["horizon_scores"].query("model == 'pair'")["horizon"]} == {4, 13}


def test_comparisons_are_on_the_currencies_that_all_have(results):
    table = results.compare("random_walk", "pair", first="2020-06-03").set_index("model")
    weeks, names, expected = WIDE["2020-06-03":].index[:-1], ["EUR", "JPY"], []
    for week in weeks:
        covariance = results.distribution(week, model="random_walk").covariance.loc[names, names]
        outcome = WIDE[names].shift(-1).loc[week]
        expected.append(stats.multivariate_normal(cov=covariance).logpdf(outcome))
    assert table["log_score"]["random_walk"] == pytest.approx(np.mean(expected))
    assert table["gain"]["pair"] == pytest.approx(
        (log_scores(results)["pair"][weeks] - expected).mean()
    )
    assert (table["weeks"] == len(weeks)).all()
    net = results.portfolio("pair")["portfolio_returns"].set_index("week")["net"][weeks]
    assert table["sharpe"]["pair"] == pytest.approx(net.mean() / net.std() * 52**0.5)
    whole = results.compare("random_walk", "pair")["gain"][1]
    assert f"in all it gains {whole:+.3f}" in results.verdict("pair").text
    (row,) = results.increments("carry_only", "same", "ewma").to_dict("records")
    assert (row["factor"], row["model"], row["without"]) == ("trend", "same", "carry_only")


def test_every_trial_on_the_same_data_counts(results):
    few = backtest(data(), {"mine": fat_tailed}).compare("mine", "random_walk")
    many = backtest(results.inputs, {"mine": fat_tailed}).compare("mine", "random_walk")
    assert many["p_value"][1] == few["p_value"][1] < 0.1
    assert many["p_adjusted"][1] == pytest.approx(few["p_adjusted"][1] + 4 * few["p_value"][1])


def reachable(start):
    """Every array that attributes, containers, closures and views lead to."""
    seen, waiting = {}, [start]
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(
            item, type | types.ModuleType | types.FunctionType
        ):
            seen[id(item)] = item
            waiting += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    return [item for item in seen.values() if isinstance(item, np.ndarray)]


def test_a_function_can_reach_no_later_week_and_spoil_nothing():
    inputs, seen = fx.dataset(market=MARKET, settings=samples.QUICK), []
    spot = MARKET.query("series == 'spot'").pivot(index="date", columns="currency", values="value")
    daily, whole = np.log(spot).diff(), inputs.history

    def spy(history):
        n, arrays = whole.place_of(history.week), reachable(history)
        later = np.r_[whole.returns[n + 1 :].ravel(), daily[daily.index > history.week].stack()]
        assert not any(np.isin(later, array).any() for array in arrays if array.dtype == float)
        assert max(array.max() for array in arrays if array.dtype.kind == "M") == history.week
        np.testing.assert_allclose(history.daily_returns[-20:], daily[: history.week][-20:])
        np.testing.assert_array_equal(history.exogs["carry"], whole.exogs[: n + 1, :, 0])
        seen.append(history.returns.sum().sum())
        forecast = ewma_normal(history)
        history.returns.iloc[:] = 9
        return forecast

    assert backtest(inputs, spy, first="2020-11-01")["fit_failures"].empty
    assert len(seen) == 8 and max(np.abs(seen)) < 9


@pytest.mark.parametrize(
    "peek",
    [
        lambda m: m.returns.shift(-1),
        lambda m: m.returns.rolling(9, center=True, min_periods=1).mean(),
        lambda m: (m.spot - m.spot.mean()) / m.spot.std(),
        lambda m: m.returns.bfill(),
        lambda m: m.returns.groupby(m.returns.index.to_period("M")).transform("mean"),
        lambda m: m.returns.mask(m.returns.shift(-1).abs() > 0.04, 0),
        lambda m: m.returns.mask(m.spot.shift(-2) / m.spot < 0.9, 0),
        lambda m: m.returns + 1e-4 * m.short_rate["USD"].iloc[-1],
    ],
)
def test_a_factor_that_looks_ahead_is_refused(peek):
    settings = samples.QUICK | {"experiments": {"mine": {"factors": ["peek"]}}}
    with pytest.raises(fx.PipelineError, match=r"'peek' looks ahead.* for [A-Z]{3} on 20"):
        fx.dataset(market=MARKET, factors={"peek": peek}, settings=settings)


@pytest.mark.parametrize(
    ("factor", "message"),
    [
        (lambda m: m.returns.rename(columns={"EUR": "eur"}), "'eur', and none for EUR"),
        (lambda m: m.returns.resample("ME").sum(), "other days than Fridays"),
    ],
)
def test_a_factor_whose_labels_would_lose_values_is_refused(factor, message):
    settings = samples.QUICK | {"experiments": {"mine": {"factors": ["odd"]}}}
    with pytest.raises(fx.PipelineError, match=message):
        fx.dataset(market=MARKET, factors={"odd": factor}, settings=settings)


def test_a_function_finds_every_factor_that_it_lists():
    def leaning(history):
        return fx.Distribution.student(history.exogs["rare"].iloc[-1] / 1e3, history.covariance)

    rare = {"rare": lambda m: m.returns[m.returns.index.isin(WIDE.index[::10])]}
    inputs = fx.dataset(returns=WIDE, factors=rare, settings=samples.QUICK)
    results = backtest(inputs, {"mine": {"model": leaning, "factors": ["rare"]}})
    assert results["fit_failures"].empty and results["forecasts"]["mean"].any()


def test_shipped_and_coded_factors_are_used_only_where_they_are_listed():
    market, names = samples.market(days=1400), ["momentum", "reversal", "carry_to_vol", "usd"]
    inputs = fx.dataset(
        market=market, factors={"usd": lambda m: m.rate_2y["USD"]}, settings=samples.QUICK
    )
    assert not {*names} & {*inputs.raw_factors["factor"]}
    results = backtest(inputs, {"robust": "robust", "all": {"factors": names}}, first="2020-12-25")
    used = results["betas"].groupby("model")["factor"].agg(set)
    assert used["all"] == {*names, "constant"} and used["robust"] == used["kalman"] == {
        *inputs.factors
    }
    last = results.inputs.raw_factors.query("currency == 'EUR'").groupby("factor")["value"].last()
    euro = inputs.raw_returns.query("currency == 'EUR'")
    year, moves = euro["value"][-52:], (euro["value"] - euro["carry"])[-260:]
    assert last["momentum"] == pytest.approx(stats.ttest_1samp(year, 0).statistic)
    assert last["reversal"] == pytest.approx(-stats.ttest_1samp(moves, 0).statistic)
    assert last["carry_to_vol"] == pytest.approx(last["carry"] / year.std() / 52**0.5)


def test_next_weeks_return_as_a_factor_is_questioned_before_any_verdict():
    frames = {"tip": -100 * WIDE.shift(-1), "noise": 100 * WIDE[::-1].set_axis(WIDE.index)}
    for trusted in ([], ["tip"]):
        settings = samples.QUICK | {"research": {"trusted_factors": trusted}}
        results = backtest(fx.dataset(returns=WIDE, factors=frames, settings=settings), "robust")
        found, notes = results.verdict("robust"), results.compare("kalman", "robust").attrs["notes"]
        for first in (found.text.splitlines()[0], notes[0]):
            assert ("'tip' predicts implausibly well" in first) == (not trusted)
        assert found.means_have_skill == bool(trusted) and "'noise'" not in found.text
        notes = " ".join(results.compare("random_walk", "kalman").attrs["notes"])
        assert ("Doubt kalman" in notes) == (not trusted) and "Doubt random_walk" not in notes


def test_a_function_that_reads_the_future_elsewhere_is_questioned():
    def knowing(history):
        return fx.Distribution.student(later.loc[history.week] / 2, history.covariance)

    later = WIDE.shift(-1).fillna(0)
    found = backtest(data(), knowing).verdict("knowing")
    assert found.text.startswith("Doubt knowing: its means") and not found.means_have_skill
    assert "Doubt" not in backtest(data(), fat_tailed).verdict("fat_tailed").text


def test_a_changed_value_that_a_function_reads_is_another_trial():
    inputs, chosen = data(), {}

    def tuned(history):
        return fat_tailed(history, chosen["dof"])

    for chosen["dof"], first in ((5, "2020-10-01"), (6, "2020-10-01"), (5, "2020-09-01")):
        notes = backtest(inputs, tuned, first=first).compare("random_walk", "tuned").attrs["notes"]
    assert "for 2 rivals" in notes[1]


def test_a_rewritten_factor_is_another_trial_and_a_longer_one_is_not():
    def trial(factor, returns=WIDE):
        inputs = fx.dataset(returns=returns, factors={"idea": factor}, settings=samples.QUICK)
        return Planner(inputs).trial("robust")

    idea = 100 * WIDE
    assert trial(idea) == trial(idea[:-20], WIDE[:-20]) != trial(idea.rolling(2).mean())


def test_code_that_cannot_be_pickled_runs_from_its_file_with_its_own_traceback(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "shelved.py").write_text("DOF = 5")
    start = "import os, sqlite3, sys\nimport fx_pipeline as fx\n"
    model = "def model(h):\n    return fx.Distribution.student(h.returns.mean(), h.covariance, {})"
    for name, text in {
        "linked": "DB = sqlite3.connect(':memory:')\n"
        + model.format("DB.execute('SELECT 5').fetchone()[0]"),
        "nested": "sys.path.append(os.path.join(os.path.dirname(__file__), 'lib'))\n"
        "import shelved\n" + model.format("shelved.DOF"),
        "faulty": model.format("1 / 0"),
    }.items():
        (tmp_path / f"{name}.py").write_text(start + text)
    inputs = data(research={"code_folder": str(tmp_path)}, compute={"workers": 1})
    models = {name: f"{name}:model" for name in ("linked", "nested", "faulty")}
    results = fx.backtest(inputs, models | {"plain": fat_tailed}, first="2020-12-01")
    scores, (reason,) = log_scores(results), results["fit_failures"]["reason"].unique()
    np.testing.assert_allclose(scores[["linked", "nested"]], scores[["plain", "plain"]])
    assert 'faulty.py", line 4, in model\n    return fx.' in reason

    lock = threading.Lock()
    locked = fx.backtest(inputs, lambda h: lock and fat_tailed(h), first="2020-12-01")
    assert "cannot be sent to a worker" in locked["fit_failures"]["reason"][0]


def test_an_error_has_its_own_traceback_and_loses_only_its_weeks():
    def fussy(history):
        return fat_tailed(history, dof=5 + 1 / (history.week.month - 11))

    results = backtest(data(), {"fussy": fussy, "lazy": lambda _: 0}, first="2020-10-01")
    failures = results["fit_failures"].set_index("model")
    assert [*failures["week"]["fussy"].dt.month] == [11] * 4
    assert len(results["fits"].query("model == 'fussy'")) == 9
    reason = failures["reason"]["fussy"].iloc[0]
    assert "in fussy\n    return fat_tailed" in reason and "ZeroDivisionError" in reason
    assert (
        "fx_pipeline/" not in reason and "Return an fx.Distribution" in failures["reason"].iloc[-1]
    )


def test_a_holdout_changes_nothing_shown_until_it_is_opened():
    start, models = pd.Timestamp("2020-10-02"), {"robust": "robust", "mine": fat_tailed}
    settings = samples.QUICK | {"research": {"holdout_from": start.date()}}
    other = WIDE.mask(np.broadcast_to((WIDE.index > start)[:, None], WIDE.shape), -2 * WIDE)
    ours, theirs = (
        backtest(fx.dataset(returns=r, settings=settings), models) for r in (WIDE, other)
    )
    assert (
        ours.verdict("mine") == theirs.verdict("mine") and "is closed" in ours.verdict("mine").text
    )
    for view in (fx.Results.compare, fx.Results.coverage, fx.Results.summary):
        pd.testing.assert_frame_equal(view(ours), view(theirs))
    assert ours["forecasts"]["week"].max() == WIDE.index[-1]
    assert ours.compare()["weeks"][0] + 12 == ours.compare(open_holdout=True)["weeks"][0]
    assert "was opened on" in backtest(ours.inputs, "mine").verdict("mine").text


def test_wide_frames_are_the_long_ones_and_a_mistyped_name_gets_the_choices(results):
    wide = FACTORS.pivot(index="date", columns=["factor", "currency"], values="value")
    inputs = fx.dataset(factors=wide, returns=WIDE.reset_index(), settings=samples.QUICK)
    assert inputs.history.fingerprints == results.inputs.history.fingerprints
    for wrong, message in (
        (lambda: results["score"], "Did you mean scores"),
        (lambda: results.verdict("emwa"), "Did you mean ewma"),
        (lambda: results.compare("robust", "piar"), "Did you mean pair"),
        (lambda: backtest(inputs, "robus"), "choices are: robust, gp"),
        (lambda: backtest(inputs, {"x": {"factors": ["trnd"]}}), "Did you mean trend"),
        (lambda: backtest(inputs, {"x": {"currencies": ["CHF"]}}), "choices are: CAD, EUR, JPY"),
        (lambda: backtest(inputs, {"x": {"sigm": 1}}), "experiments.x.sigm: .* Did you mean sigma"),
        (lambda: backtest(inputs, {"x": "no_such_file:model"}), "no module no_such_file"),
        (lambda: backtest(inputs, {"carry": fat_tailed}), "baseline has that name"),
    ):
        with pytest.raises(fx.PipelineError, match=message):
            wrong()


def test_code_has_changed_only_if_something_that_it_refers_to_has(tmp_path):
    files = {
        "plans.py": "import math\nfrom kit import shift\nSIZE = 1\nOTHER = 1\n"
        "def half(): return SIZE / 2\ndef model(): return half() + shift() + len('a.stan')\n",
        "kit.py": "def shift(): return 10\ndef unused(): return 20\n",
        "a.stan": "#include b.stan\n",
        "b.stan": "// 30",
    }

    def state(name="", old="", new=""):
        for file, text in files.items():
            (tmp_path / file).write_text(text.replace(old, new) if file == name else text)
        return tuple(f("plans:model", str(tmp_path)) for f in (running.fingerprint, running.load))

    before, model = state()
    assert model() == 16.5
    for *edit, result in (
        ("plans.py", "SIZE = 1", "SIZE = 2", 17),
        ("plans.py", "/ 2", "/ 4", 16.25),
        ("plans.py", "OTHER = 1", "SIZE += 2", 17.5),
        ("kit.py", "10", "11", 17.5),
        ("b.stan", "30", "31", 16.5),
    ):
        after, model = state(*edit)
        assert after != before and model() == result
    for edit in (
        ("plans.py", "OTHER = 1", "OTHER = 2  # A comment\ndef idea(): pass"),
        ("plans.py", "import math", "import math, os"),
        ("kit.py", "20", "21"),
    ):
        assert state(*edit)[0] == before


REGISTRY = "ALL = []\ndef register(f):\n    ALL.append(f)\n    return f\n"


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        (REGISTRY + "@register\ndef part(): return 1\ndef model(): return ALL[0]()", True),
        ("from kit import *\n@register\ndef part(): return 1\ndef model(): return ALL[0]()", True),
        ("import plugin\nfrom kit import ALL\ndef model(): return ALL[0]()", True),
        ("def part(): return 1\ndef model(): return globals()['part']()", True),
        (
            "import functools\n@functools.singledispatch\ndef model(x): pass\n"
            "@model.register\ndef part(x: int): return 1",
            True,
        ),
        ("import functools\n@functools.cache\ndef part(): return 1\ndef model(): pass", False),
        ("def wrap(f): return f\n@wrap\ndef part(): return 1\n@wrap\ndef model(): pass", False),
    ],
)
def test_code_that_is_reached_without_its_name_counts(tmp_path, text, counts):
    plugin = "from kit import register\n@register\ndef part(): return 1"
    digests = set()
    for value in ("return 1", "return 2"):
        for name, code in {"plans": text, "kit": REGISTRY, "plugin": plugin}.items():
            (tmp_path / f"{name}.py").write_text(code.replace("return 1", value))
        digests.add(running.fingerprint("plans:model", str(tmp_path)))
    assert len(digests) == 1 + counts


def test_a_file_that_a_factor_names_is_watched(tmp_path):
    (tmp_path / "reads.py").write_text("def f(market): return open('window.txt').read()")
    (tmp_path / "config.toml").write_text('factors.f = "reads:f"\nexperiments.e.factors = ["f"]')
    stamps = [(tmp_path / "window.txt").write_text(n) and Home(tmp_path).input_stamp for n in "454"]
    assert stamps[0] == stamps[2] != stamps[1]


def test_useless_variants_are_rarely_called_better():
    trials = (useless_variants(np.random.default_rng(seed), 150) for seed in range(100))
    found = np.array(
        [comparison.tests(scores)[["p_value", "p_adjusted"]].min() for scores in trials]
    )
    naive, adjusted = (found < 0.05).mean(axis=0)
    assert adjusted <= 0.08 and naive > 0.2


@given(st.integers(0, 10**6))
def test_adjusted_p_values_are_in_order_and_the_best_stays_in_the_set(seed):
    rng = np.random.default_rng(seed)
    scores = useless_variants(rng, int(rng.integers(8, 200)), 4) + rng.normal(0, 0.05, 5)
    table = comparison.tests(scores)
    assert (table["p_adjusted"] >= table["p_value"]).all() and table["p_adjusted"].max() == 1
    assert table["in_confidence_set"][table["log_score"].idxmax()]


def test_the_stepwise_test_and_the_confidence_set_agree_with_arch():
    from arch.bootstrap import MCS, StepM

    scores = np.random.default_rng(0).normal([0, 0.5, 0.45, 0.02, -0.3, 0.24], 1, (600, 6))
    bootstrap = multiple_tests.Bootstrap(600)
    kept, better = MCS(-scores, 0.05, seed=1), StepM(-scores[:, 0], -scores[:, 1:], seed=1)
    kept.compute(), better.compute()
    assert [
        *np.flatnonzero(multiple_tests.confidence_set(scores, bootstrap, 0.05))
    ] == kept.included
    p_values = multiple_tests.stepwise_p_values(scores[:, 1:] - scores[:, :1], bootstrap)
    assert [*np.flatnonzero(p_values < 0.05)] == better.superior_models == [0, 1, 4]
