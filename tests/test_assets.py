"""Each asset reads its parents and writes its own tables. One rule says what is out of date."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest
import yaml

import fx_pipeline as fx
from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.evaluation import scores
from fx_pipeline.models.robust import RobustModel
from fx_pipeline.sampling import chains
from fx_pipeline.store import schema
from tests.homes import WEEKS, scaled

ROOT = Path(__file__).parents[1]
WEEK = f"{WEEKS[1]:%F}"
OWN_TABLES = {
    "raw_returns": {"raw_returns", "availability", "price_doubts"},
    "robust_covariance": {
        "robust_covariance",
        "robust_traits",
        "latest_covariance",
        "latest_traits",
    },
    "forecasts": {*schema.FORECAST_TABLES, "posteriors", "fit_failures", "configurations"},
    "scores": {*schema.SCORE_TABLES, *schema.VERDICT_TABLES},
    "portfolio_returns": {*schema.PNL_TABLES},
    "published_forecasts": {
        "publications",
        "published_forecasts",
        "published_positions",
        "published_limits",
    },
    "live_record": {"live_record", "live_pnl_by_currency", "live_restatements"},
}
STRETCH = "SET value = value * 1.5"
LIFT = "forecasts SET mean = mean + 0.004"
MONDAY = "market_data SET value = value * 1.01 WHERE series = 'spot' AND dayofweek(date) = 1"
EDITS = [
    ("raw_factors", f"market_data {STRETCH} WHERE series = 'short_rate'"),
    ("raw_returns", f"market_data {STRETCH} WHERE series = 'short_rate'"),
    ("scaled_exogs", f"raw_factors {STRETCH}"),
    ("scaled_exogs", "availability SET lacks = 'price' WHERE currency = 'JPY'"),
    *(
        (name, f"raw_returns {STRETCH}")
        for name in ("led_endos", "ewma_covariance", "robust_covariance")
    ),
    *(
        ("forecasts", f"{name} {STRETCH}")
        for name in ("scaled_exogs", "led_endos", "robust_covariance")
    ),
    ("robust_covariance", MONDAY),
    ("daily_covariance", MONDAY),
    ("forecasts", "robust_traits SET drift = drift + 0.001"),
    ("scores", LIFT),
    ("scores", f"forecast_covariance {STRETCH}"),
    ("scores", f"led_endos {STRETCH} WHERE week = '{WEEKS[0]:%F}'"),
    ("positions", LIFT),
    ("positions", f"forecast_covariance {STRETCH}"),
    ("portfolio_returns", "positions SET weight = -weight"),
    ("portfolio_returns", f"raw_returns {STRETCH}"),
    ("portfolio_returns", MONDAY),
]


def materialize(live, asset):
    """The tables that materializing an asset changes."""
    before, is_weekly = live.checksums(), asset == "forecasts"
    names = ["fits", asset] if is_weekly else [asset]
    assert live.execute(assets=names, partition_key=WEEK if is_weekly else None).success
    return {name for name, value in live.checksums().items() if value != before[name]} - {"meta"}


def test_the_workspace_loads_described_assets():
    module = yaml.safe_load((ROOT / "workspace.yaml").read_text())["load_from"][0]["python_module"]
    defs = __import__(module["module_name"], fromlist=["defs"]).defs
    dg.Definitions.validate_loadable(defs)
    specs = {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}
    assert {name for name, spec in specs.items() if spec.partitions_def} == {"fits", "forecasts"}
    assert all(spec.description for spec in specs.values())
    without_table = {n for n, spec in specs.items() if "dagster/column_schema" not in spec.metadata}
    assert without_table == {"research_forecasts", "report"}
    in_production = defs.resolve_job_def("weekly").asset_layer.executable_asset_keys
    assert {key.to_user_string() for key in in_production} == {*specs}


@pytest.mark.parametrize(("asset", "edit"), EDITS)
def test_an_edit_to_a_parent_changes_the_asset_and_nothing_else(live, asset, edit):
    assert materialize(live, asset) == set()
    live.sql(f"UPDATE {edit}")
    changed = materialize(live, asset)
    assert asset in changed and changed <= OWN_TABLES.get(asset, {asset})


def test_the_other_assets_read_their_parents_too(live):
    live.configure(gp={"covariance": "constant"})
    assert materialize(live, "gp_covariance") == {"gp_covariance"}
    live.advance(2)
    assert materialize(live, "market_data") == {"market_data"}
    assert materialize(live, "compiled_model") == set()

    live.cli("forecast")
    live.sql(f"UPDATE {LIFT}")
    before = live.checksums()
    assert live.execute("weekly", ["published_forecasts"]).success
    changed = {name for name, value in live.checksums().items() if value != before[name]}
    assert changed == OWN_TABLES["published_forecasts"]
    net = live.table("published_positions").groupby("week")["weight"].sum()
    assert net[WEEKS[2]] == pytest.approx(min(net[WEEKS[1]] + 1, 1), abs=0.02)  # As far as allowed.

    assert materialize(live, "live_record") == {"live_record", "live_pnl_by_currency"}
    live.sql("UPDATE published_positions SET weight = -weight")
    assert materialize(live, "live_record") == {"live_restatements"}
    live.sql("UPDATE verdicts SET text = 'Edited by hand.'")
    assert materialize(live, "report") == set()
    assert "Edited by hand." in (live.path / "report.html").read_text()


def test_nine_times_the_covariance_gives_three_times_the_random_walks_sd(live):
    live.configure(models=["gp", "robust"], fitting={"method": "mode"})
    materialize(live, "forecasts")
    before = live.table("forecasts", week=WEEK).set_index("model")["sd"]
    live.sql("UPDATE ewma_covariance SET value = 9 * value")
    materialize(live, "forecasts")
    ratio = live.table("forecasts", week=WEEK).set_index("model")["sd"] / before
    assert list(ratio["random_walk"]) == pytest.approx([3] * 3) and (ratio["robust"] == 1).all()
    assert (ratio["gp"] > 2).all()


def test_a_users_asset_joins_downstream(live):
    @dg.asset(deps=["forecasts"])
    def riskiest(home: HomeResource):
        with home.open() as at:
            rows = fx.open_home(at.path).table("forecasts", model="robust", week=WEEK)
        return dg.MaterializeResult(metadata={"currency": rows["currency"][rows["sd"].idxmax()]})

    defs = dg.Definitions.merge(live.defs, dg.Definitions(assets=[riskiest]))
    result = live.execute(assets=["fits", "forecasts", "riskiest"], defs=defs, partition_key=WEEK)
    (made,) = result.asset_materializations_for_node("riskiest")
    sds = live.table("published_forecasts", week=WEEK).set_index("currency")["sd"]
    assert made.metadata["currency"].value == sds.idxmax()


def test_outdated_weeks_are_named_marked_and_mended(live):
    live.configure(recent_weeks=0)
    weeks = live.table("fits", model="robust")["week"]
    live.advance(1, scaled("EUR", weeks.iloc[1], 1.002))
    (check,) = (
        c
        for c in live.execute("load").get_asset_check_evaluations()
        if c.check_name == "up_to_date"
    )
    assert not check.passed
    assert (
        f"4 of robust's weeks, from {weeks.iloc[1]:%F} to {WEEK}, are out of date: the data"
        in check.description
    )

    def marks():
        live.cli("export")
        found = {}
        for name in ("fits", "forecasts", "scores", "positions", "portfolio_returns"):
            exported = pd.read_csv(live.path / f"export/{name}.csv", parse_dates=["week"])
            for how, rows in (("file", exported), ("frame", live.table(name))):
                found[name, how] = {*rows["week"][rows["outdated"]]}, {*rows["week"]}
        return found

    for outdated, everything in marks().values():
        assert outdated == everything - {weeks.iloc[0]}
    assert live.table("verdicts")["outdated"].all()
    assert live.execute("weekly").success
    for outdated, everything in marks().values():
        assert not outdated and everything >= {*weeks[:-1]}
    assert not live.table("verdicts")["outdated"].any()

    live.configure(portfolio={"max_weight": 0.01})
    assert [live.table(t)["outdated"].mean() for t in ("positions", "pnl_by_factor", "scores")] == [
        1,
        1,
        0,
    ]
    live.configure(robust={"tail": {"family": "gamma", "args": [2, 0.1]}})
    with live.instance() as instance:
        sensor = live.defs.resolve_sensor_def("outdated_weeks")
        tick = sensor.evaluate_tick(dg.build_sensor_context(instance, definitions=live.defs))
    assert "5 of robust's weeks" in tick.asset_events[0].description
    assert {*live.table("fits", outdated=True)["why_outdated"]} == {"the settings changed"}


def test_comments_and_docstrings_outdate_nothing(live, tmp_path, monkeypatch):
    for folder, comment in (("fx_pipeline", "# A remark."), ("stan", "// A remark.")):
        copy = shutil.copytree(ROOT / folder, tmp_path / folder)
        for file in (*copy.rglob("*.py"), *copy.rglob("*.stan")):
            text = re.sub(r'"""(?=[A-Z])', '"""Reworded. ', file.read_text(encoding="utf-8"))
            file.write_text(f"{comment}\n{text}", encoding="utf-8")
    live.sql("DELETE FROM meta WHERE key = 'flagged'")
    script = (
        "import fx_pipeline as fx; print(fx.__file__, fx.open_home().table('fits').outdated.mean())"
    )
    environment = os.environ | {"FX_PIPELINE_HOME": str(live.path)}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert output.decode().strip() == f"{tmp_path / 'fx_pipeline/__init__.py'} 0.0"
    monkeypatch.setattr(RobustModel, "version", RobustModel.version + 1)
    reasons = live.table("fits", model="robust")["why_outdated"]
    assert {*reasons} == {"the model's version changed"}


def test_another_cpus_rounding_outdates_nothing(live):
    live.sql("UPDATE robust_covariance SET value = value * (1 + 1e-14)")
    materialize(live, "forecasts")
    assert materialize(live, "robust_covariance") == set()
    assert not live.table("fits", week=WEEK)["outdated"].any()


def test_a_change_of_scoring_refits_nothing(live, monkeypatch):
    monkeypatch.setattr(scores, "VERSION", scores.VERSION + 1)
    monkeypatch.setattr(scores, "DRAWS", 500)
    before = live.checksums()
    live.cli("run")
    changed = {name for name, value in live.checksums().items() if value != before[name]}
    assert {"scores", "currency_scores"} <= changed <= OWN_TABLES["scores"] | {"meta"}


def test_the_checks_can_fail_and_a_failed_refit_keeps_the_forecast(live, monkeypatch):
    def failed(result):
        checks = result.get_asset_check_evaluations()
        return {(c.asset_key.path[0], c.check_name) for c in checks if not c.passed}

    exact = {"ops": {"fits_and_forecasts": {"config": {"exact": True}}}}
    before = live.table("forecasts")
    with monkeypatch.context() as patch:
        patch.setattr(chains._Launcher, "_launch", lambda *_: int("killed"))
        result = live.execute("backtest", config=exact, partition_key=WEEK)
    assert not result.success and failed(result) == {("fits", "converged")}
    pd.testing.assert_frame_equal(live.table("forecasts"), before)

    result = live.execute("backtest", config=exact, partition_key=WEEK)
    assert result.success and not failed(result)
    assert live.table("fits", model="robust", week=WEEK)["method"].item() == "sampled"

    live.sql(f"UPDATE ewma_covariance SET value = 1 WHERE week = '{WEEK}'")
    assert not live.execute("backtest", partition_key=WEEK).success
    assert "not positive definite" in live.table("fit_failures", model="kalman")["reason"].item()
    check = dg.AssetCheckKey(dg.AssetKey("ewma_covariance"), "positive_definite")
    job = live.defs.resolve_job_def("load").get_subset(
        asset_selection=set(), asset_check_selection={check}
    )
    assert failed(job.execute_in_process()) == {("ewma_covariance", "positive_definite")}


def test_the_ui_shows_the_forecast_and_the_weights(live):
    with live.instance() as instance:
        for asset, table in (
            ("published_forecasts", "published_positions"),
            ("positions", "positions"),
        ):
            event = instance.get_latest_materialization_event(dg.AssetKey(asset))
            shown = " ".join(str(v.value) for v in event.asset_materialization.metadata.values())
            book = live.table(table, model="robust", week=WEEK)
            assert all(f"{weight:.4g}" in shown for weight in book["weight"]) and "JPY" in shown


def test_a_home_is_restored_from_its_database_alone(live):
    before = live.table("publications")
    live.configure(portfolio={"max_gross": 1.5})
    live.cli("forecast")
    for path in {*live.path.iterdir()} - {live.path / "fx.duckdb", live.path / "data"}:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert not live.table("fits")["outdated"].any()
    dg.Definitions.validate_loadable(live.defs)
    assert f"week after {WEEK}" in live.cli("forecast").stdout
    live.advance(2)
    live.cli("run")
    pd.testing.assert_frame_equal(live.table("publications")[:2], before)
    assert (
        live.published() == [0, 1, 2]
        and "max_gross = 1.5" in (live.path / "config.toml").read_text()
    )


def test_the_data_folder_may_be_renamed(live):
    live.advance(2)
    (live.path / "data").rename(live.path / "prices")
    live.cli("run", "--data", live.path / "prices")
    assert live.published() == [0, 1, 2] and live.table("market_revisions").empty
    assert {*live.table("market_data")["source"]} == {str(live.path / "prices/market.csv")}
