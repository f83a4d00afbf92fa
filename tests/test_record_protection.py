"""No trial reaches the published record, and no failure goes unreported."""

import json
import os
import signal
import subprocess
import sys

import dagster as dg
import numpy as np
import pytest
import tomlkit

import fx_pipeline as fx
from fx_pipeline.defs import recovery, runs
from fx_pipeline.errors import FitError
from fx_pipeline.home import alerts
from fx_pipeline.home.folder import Home
from fx_pipeline.models.bayesian import posterior_mode
from fx_pipeline.store.database import Session
from tests import samples
from tests.homes import WEEKS, scaled
from tests.server import serving
from tests.test_schedule import sense, start

MODELS = """
import os, pathlib, re
import fx_pipeline as fx

DIRECTORY = pathlib.Path(__file__).parent
print("importing")
MULTIPLIER = float((DIRECTORY / ("multi" + "plier")).read_text())

def from_file(history, api_key="", token=""):
    print("forecasting"), os.write(1, b"below Python")
    assert MULTIPLIER > 0, f"refused {api_key} and {token}"
    scale = MULTIPLIER * (len(token) or 1)
    return fx.Distribution.student(0 * history.returns.mean(), scale * history.covariance)

def hangs(history):
    weeks = fx.open_home(DIRECTORY).table("publications")["week"]
    (DIRECTORY / "last_published").write_text(f"{weeks.max():%F}")
    re.fullmatch("(a+)+b", "a" * 99)  # This holds the GIL.

def exits(history):
    os._exit(3)

def exhausts(history):
    bytearray(2**60)
"""


def install_models(home, multiplier):
    (home.path / "trial_models.py").write_text(MODELS)
    (home.path / "multiplier").write_text(str(multiplier))


def test_only_init_and_run_change_the_settings_of_a_home_that_has_published(live):
    config, original = live.path / "config.toml", (live.path / "config.toml").read_text()
    (trial := live.path / "trial.toml").write_text(tomlkit.dumps(live.settings | {"seed": 2}))
    checksums = live.checksums()
    for command in (
        "risk",
        "forecast",
        "backtest",
        "explain",
        "report",
        "export",
        "ui",
        "validate",
    ):
        assert "[experiments]" in live.cli(command, "--config", trial, fails=True).stderr
    assert "published" in live.cli("forecast", "--data", "simulated", fails=True).stderr
    (same := live.path / "same.toml").write_text("# A copy\n" + original)
    live.cli("forecast", "--config", same)
    assert config.read_text() == original and live.checksums() == checksums
    for seed in (2, 3):
        trial.write_text(tomlkit.dumps(live.settings | {"seed": seed}))
        live.cli("init", "--config", trial)
    backups = [file.read_text() for file in live.path.glob("config.history/*.toml")]
    assert Home(live.path).settings.seed == 3 and original in backups


def test_the_production_model_publishes_before_experiments_that_hang_or_crash(live):
    install_models(live, 1)
    (live.path / "stuck.py").write_text("import time\ntime.sleep(999)")
    (live.path / "fatal.py").write_text("import os\ndef factor(market): os._exit(0)")
    names = ("from_file", "hangs", "exits", "exhausts")
    experiments = {name: {"model": f"trial_models:{name}"} for name in names}
    experiments |= {"stuck": {"model": "stuck:model"}, "with_factor": {"factors": ["fatal"]}}
    live.configure(
        experiments=experiments, factors={"fatal": "fatal:factor"}, recent_weeks=0,
        compute={"fit_seconds": 3},
    )  # fmt: skip
    live.advance(2)
    live.cli("run", *(f"--model={name}" for name in experiments), fails=True)
    assert live.table("publications", week=WEEKS[2])["model"].item() == "robust"
    assert (live.path / "last_published").read_text() == f"{WEEKS[2]:%F}"
    reasons = live.table("fit_failures").set_index("model")["reason"]
    expected = {
        "hangs": "timeout (compute.fit_seconds) at File",
        "exits": "exited with code 3",
        "exhausts": "ran out of memory",
        "stuck": "timeout",
        "with_factor": "exited with code 0",
    }
    assert {*reasons.index} == {*expected} and len(live.table("fits", model="from_file")) == 1
    assert all(name in reasons[name] and cause in reasons[name] for name, cause in expected.items())


def test_user_code_is_recomputed_for_publication_and_its_arguments_stay_hidden(live, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", "tok-5678")
    arguments = {"api_key": "key-1234", "token": {"env": "VENDOR_TOKEN"}}
    experiments = {"mine": {"model": "trial_models:from_file", **arguments}}
    live.configure(models=["mine"], experiments=experiments, recent_weeks=0)
    install_models(live, 1)
    live.advance(2)
    command = [
        sys.executable,
        "-m",
        "fx_pipeline",
        "forecast",
        "--home",
        live.path,
        "--format=json",
    ]
    printed = subprocess.run(command, capture_output=True, check=True, text=True)
    assert "forecasting" in printed.stderr and "below Python" in printed.stderr
    stored_sds = np.array([row["sd"] for row in json.loads(printed.stdout)])

    install_models(live, -1)  # The recomputation fails, so the stored forecast is not published.
    assert "refused (hidden) and (hidden)" in live.cli("run", fails=True).stderr
    assert live.published() == [0, 1]
    install_models(live, 4)
    output = live.cli("run").stdout
    np.testing.assert_allclose(
        live.table("published_forecasts", week=WEEKS[2])["sd"], 2 * stored_sds
    )
    random_walk = live.table("forecasts", model="random_walk", week=WEEKS[2])["sd"]
    np.testing.assert_allclose(stored_sds, len("tok-5678") ** 0.5 * random_walk)

    live.cli("export", "--table=meta", "--table=publications", "--table=configurations")
    shared = [live.path / "report.html", *live.path.glob("export/*")]
    assert not any("key-1234" in text for text in (output, *(f.read_text() for f in shared)))
    assert not any(b"tok-5678" in f.read_bytes() for f in live.path.rglob("*") if f.is_file())
    monkeypatch.delenv("VENDOR_TOKEN")
    live.advance(3)
    assert "environment variable VENDOR_TOKEN" in live.cli("run", fails=True).stderr


def test_a_restated_week_says_so(live):
    home, week = fx.open_home(live.path), f"{WEEKS[1]:%F}"
    assert not home.distribution().restated and not home.risk({"JPY": 1}).restated
    live.advance(1, scaled("EUR", WEEKS[0], 1.01))
    printed = live.cli("forecast", "--format", "json")
    assert all(row["restated"] for row in json.loads(printed.stdout))
    (book := live.path / "book.csv").write_text("currency,amount\nJPY,1e8")
    for arguments in (["risk", "--holdings", book], ["forecast", "--pair", "EURJPY"]):
        assert f"{week} is restated" in live.cli(*arguments, "--week", week).stdout
    assert "is restated" in printed.stderr and "restated" in repr(home.distribution(week))


def test_a_run_that_died_is_failed_alerted_and_started_again(live, posts, monkeypatch):
    monkeypatch.setattr(recovery, "GRACE_SECONDS", 0.01)
    live.advance(2)
    tags = {"week": f"{WEEKS[2]:%F}", runs.LOOK: "0"}
    with live.instance() as instance:
        dead, unrelated = (
            instance.add_run(dg.DagsterRun(job, status=dg.DagsterRunStatus.STARTING, tags=tags))
            for job in ("weekly", "another_projects")
        )
        for run in (dead, unrelated):
            instance.report_dagster_event(
                dg.DagsterEvent("PIPELINE_START", run.job_name), run.run_id
            )
    script = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); "
    command = [sys.executable, "-c", script + "print(flush=True); input()", live.path / "run.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert not sense(live, "interrupted_runs")
        os.kill(holder.pid, signal.SIGKILL)
    (request,) = sense(live, "interrupted_runs")
    assert [post["run_id"] for post in posts] == [dead.run_id]
    assert start(live, request).success and live.published() == [0, 1, 2]
    with live.instance() as instance:
        assert instance.get_run_by_id(dead.run_id).is_failure
        assert not instance.get_run_by_id(unrelated.run_id).is_finished


def test_no_alert_blocks_another_or_is_deleted_unsent(tmp_path):
    def reply(_):
        body = json.loads(requests[-1][1])
        return (400 if len(body["content"]) > 2000 else statuses.get(body["text"], 200), {}, "")

    def configure(text):
        (tmp_path / "config.toml").write_text(text)
        return Home(tmp_path)

    statuses = {"malformed": 400, "unlucky": 500}
    with serving(reply) as (address, requests):
        home = configure(config := f'schedule.webhook = "{address}"')
        for text in ("malformed", "unlucky", "long " * 999):
            alerts.send(home, {"text": text})
        assert [json.loads(body)["text"][:4] for _, body in requests] == [
            "malf",
            "unlu",
            "unlu",
            "long",
        ]
        assert alerts.deliver(configure("")) == 1
        statuses.clear()
        assert alerts.deliver(configure(config)) == 0 and b"unlucky" in requests[-1][1]
    assert "malformed" in alerts.list_rejected(home)[0].read_text()


def test_a_failed_checkpoint_fails_the_run_and_the_next_one_completes_the_file(live, tmp_path):
    insert = Session.insert

    def insert_and_break_checkpoints(session, table, rows):
        insert(session, table, rows)
        if table == "publications":
            session.connection.execute("SET GLOBAL debug_checkpoint_abort = 'before_header'")

    live.advance(2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Session, "insert", insert_and_break_checkpoints)
        assert "only in fx.duckdb.wal" in live.cli("run", fails=True).stderr
    live.cli("run")
    (live.path / "fx.duckdb").copy_into(tmp_path)
    assert fx.open_home(tmp_path).table("publications")["week"].max() == WEEKS[2]


class Quadratic:
    """A normal posterior in two dimensions, or an improper one if `mode` is infinite."""

    start = np.zeros(2)

    def __init__(self, mode):
        self.mode = mode

    def constrain(self, points):
        return {"x": points}

    def log_density(self, points):
        if np.isinf(self.mode):
            return points.sum(axis=1)
        return -((points - self.mode) ** 2).sum(axis=1)


def test_a_mode_beyond_the_first_bounds_is_found_and_none_is_invented():
    for mode in (0.5, 8, -20):
        np.testing.assert_allclose(posterior_mode(Quadratic(mode))["x"], [[mode] * 2], atol=1e-3)
    with pytest.raises(FitError, match="did not converge"):
        posterior_mode(Quadratic(np.inf))


def test_the_tails_follow_the_data_far_from_their_prior():
    _, returns = samples.prepared(200)
    prior = {"noise_scale": {"family": "lognormal", "args": [-5, 10]}}
    sds = [
        samples.backtest(
            fx.dataset(returns=returns, settings=samples.QUICK | s), "robust", first="2020-12-25"
        )
        .distribution()
        .mixture.sd
        for s in ({}, {"robust": prior})
    ]
    np.testing.assert_allclose(*sds, rtol=0.1)
