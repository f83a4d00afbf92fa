"""Kills, interruptions, overlapping runs, and other machines."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import httpx
import numpy as np
import psutil
import pytest

import fx_pipeline as fx
from fx_pipeline.backtesting import runner
from fx_pipeline.errors import FitError, ToolchainError
from fx_pipeline.sampling import programs, toolchain
from tests import samples

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")
FACTORS, RETURNS = samples.prepared(weeks=125, factors=["carry"])
SETTINGS = samples.SHORT | {"models": ["gp"]}


def inputs(**settings):
    return fx.dataset(factors=FACTORS, returns=RETURNS, settings=SETTINGS | settings)


@pytest.fixture(scope="module")
def unbroken():
    return samples.backtest(inputs(), "gp")["forecasts"]


def assert_same(rows, expected):
    assert list(rows["week"]) == list(expected["week"])
    np.testing.assert_allclose(samples.numbers(rows), samples.numbers(expected), rtol=0, atol=1e-9)


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def chains_of(pid):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            found += (
                [child] if child.name() == "gp" and "num_samples=400" in child.cmdline() else []
            )
        except psutil.Error:
            continue
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_stopped_and_overlapping_backfills_end_where_an_unbroken_one_does(tmp_path, unbroken):
    place = samples.write(tmp_path, SETTINGS, factors=FACTORS, returns=RETURNS)
    (scratch := tmp_path / "tmp").mkdir()

    def start(*options):
        return subprocess.Popen(
            [sys.executable, "-m", "fx_pipeline", "backtest", *map(str, place), *options],
            env=os.environ | {"TMPDIR": str(scratch)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    for stop in (signal.SIGINT, signal.SIGKILL):
        command = start()
        until(lambda: chains_of(command.pid))  # noqa: B023
        if stop == signal.SIGKILL:  # This time, once some weeks are in.
            line = next(
                line
                for line in command.stderr
                if line.startswith("Forecasting") and ": 0 of" not in line
            )
        family = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(stop)
        assert command.wait() != 0
        until(lambda: all(map(is_gone, family)), 30)  # noqa: B023
        assert not list(scratch.iterdir())
        assert "Traceback" not in command.stderr.read()
    made = fx.open_home(place[1]).table("fits", model="gp")["week"].dt.strftime("%F")
    with dg.DagsterInstance.from_config(str(place[1])) as instance:  # Green as they finished.
        green = instance.get_materialized_partitions(dg.AssetKey("forecasts"))
    assert (
        line.split()[1:] == [str(len(green)), "of", "48"] and green <= {*made} and len(green) < 48
    )

    both = [start("--to", "2020-10-30"), start("--from", "2020-03-06")]
    assert [(command.communicate(), command.returncode)[1] for command in both] == [0, 0]
    assert_same(fx.open_home(place[1]).table("forecasts"), unbroken)


def test_a_killed_chain_is_run_again_to_the_same_answer(unbroken):
    with ThreadPoolExecutor(1) as side:
        killed = side.submit(lambda: until(lambda: chains_of(os.getpid()))[0].kill())
        assert_same(samples.backtest(inputs(), "gp")["forecasts"], unbroken)
        killed.result()


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_results(unbroken):
    from distributed import LocalCluster

    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        ThreadPoolExecutor(1) as side,
    ):
        killed = side.submit(lambda: until(lambda: chains_of(os.getpid()))[0].parent().kill())
        results = fx.backtest(inputs(compute={"dask_scheduler": cluster.scheduler_address}))
        killed.result()
    assert_same(results["forecasts"], unbroken)


def test_one_failed_segment_leaves_the_other_weeks_marked_done(cli, tmp_path, monkeypatch):
    outcome_of = runner._outcome_of

    def failing(task, *rest):
        if task.plan.model.name == "gp" and task.start == task.plan.grid[-1]:
            raise FitError("Stan stopped.")
        return outcome_of(task, *rest)

    monkeypatch.setattr(runner, "_outcome_of", failing)
    place = samples.write(tmp_path, SETTINGS | samples.QUICK, factors=FACTORS, returns=RETURNS)
    assert "Stan stopped" in cli("backtest", *place, fails=True).stderr
    done, failed = (
        fx.open_home(place[1]).table(name, model="gp")["week"] for name in ("fits", "fit_failures")
    )
    assert len(done) and len(failed) and len(done) + len(failed) == 48
    with dg.DagsterInstance.from_config(str(place[1])) as instance:
        assert instance.get_materialized_partitions(dg.AssetKey("forecasts")) == {
            *done.dt.strftime("%F")
        }


def test_a_damaged_program_or_a_half_made_toolchain_is_not_trusted(tmp_path, monkeypatch):
    whole = programs.compiled("gp")
    copy = programs.Program(**vars(whole) | {"path": tmp_path / "gp"})
    copy.path.with_suffix(".digest").write_bytes(whole.path.with_suffix(".digest").read_bytes())
    copy.path.write_bytes(whole.path.read_bytes()[:-100])
    copy.path.chmod(0o755)
    assert programs.is_whole(whole) and not programs.is_whole(copy)

    async def cut_off(prefix):
        (prefix / "bin/cmdstan/bin").mkdir(parents=True)
        (prefix / "bin/cmdstan/bin/stanc").touch()
        raise OSError("connection reset")

    monkeypatch.setenv("FX_PIPELINE_CACHE", str(tmp_path))
    monkeypatch.delenv("CMDSTAN")
    monkeypatch.setattr(toolchain, "_install", cut_off)
    with pytest.raises(ToolchainError, match="connection reset"):
        toolchain.ensure()
    assert toolchain.find() is None


def test_the_ui_serves_the_report_and_stops_cleanly_on_ctrl_c(live):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot serve on port {port}" in live.cli("ui", "--port", port, fails=True).stderr

    def link():
        query = """{assetNodeOrError(assetKey: {path: ["report"]}) {
            ... on AssetNode {metadataEntries {... on UrlMetadataEntry {url}}}}}"""
        with contextlib.suppress(httpx.TransportError):
            time.sleep(0.3)
            reply = httpx.post(f"http://127.0.0.1:{port}/graphql", json={"query": query}).json()
            return reply["data"]["assetNodeOrError"].get("metadataEntries")

    arguments = [
        sys.executable,
        "-m",
        "fx_pipeline",
        "ui",
        "--home",
        live.path,
        "--port",
        str(port),
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(arguments, start_new_session=True, **pipes) as ui:
        try:
            (entry,) = until(link)
            assert httpx.get(entry["url"]).content == (live.path / "report.html").read_bytes()
            assert httpx.get(entry["url"].replace("report.html", "config.toml")).status_code == 404
        finally:
            os.killpg(ui.pid, signal.SIGINT)  # As a terminal does.
        output = ui.communicate()[0]
    assert ui.returncode == 0 and "Error:" not in output, output
