"""Through the real web server and daemon: a scheduled run, and a backfill of the study."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dagster as dg
import httpx
import pandas as pd

import fx_pipeline as fx
from tests import samples
from tests.benchmarks.common import STUDY, show, timed

BACKFILL = """mutation($p: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $p) {
    ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""

REPOSITORIES = """{ repositoriesOrError {
    ... on RepositoryConnection { nodes { name location { name } } } } }"""


def until(condition, seconds=900):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if found := condition():
                return found
        time.sleep(0.5)
    raise TimeoutError


@contextlib.contextmanager
def ui(*place):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "fx_pipeline", "ui", "--port", str(port), *map(str, place)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        until(lambda: httpx.get(f"http://127.0.0.1:{port}/server_info"), 120)
        with dg.DagsterInstance.from_config(str(place[1])) as instance:
            yield f"http://127.0.0.1:{port}", instance
    finally:
        server.terminate()
        server.wait()


def finished(instance, job):
    return [
        r
        for r in instance.get_run_records(dg.RunsFilter(job_name=job))
        if r.dagster_run.is_finished
    ]


def schedule(folder):
    """The schedule is backdated, so that the daemon finds last Friday's tick due."""
    friday = samples.last_friday()
    settings = {"schedule": {"at": "00:00 UTC"}, "data": {"close": "00:00 UTC"}}  # It may be today.
    place = samples.write(folder, settings, market=samples.market(1300, end=friday))
    with ui(*place) as (_, instance):
        (state,) = until(lambda: [s for s in instance.all_instigator_state() if s.name == "friday"])
    with dg.DagsterInstance.from_config(str(place[1])) as instance:
        earlier = state.instigator_data._replace(
            start_timestamp=friday.timestamp() - 60, last_iteration_timestamp=None
        )
        instance.update_instigator_state(state.with_data(earlier))
    with ui(*place) as (_, instance):
        (record,) = until(lambda: finished(instance, "weekly"))
    published = fx.open_home(place[1]).table("publications")["week"]
    show(
        "scheduled run",
        status=record.dagster_run.status.value,
        seconds=record.end_time - record.start_time,
        published=f"{published.item():%F}",
    )


def backfill(folder):
    (folder / "gp.toml").write_text('models = ["gp"]')
    command = timed("backtest", "--home", folder / "other", "--data", STUDY, "--model", "gp")[
        "seconds"
    ]
    with ui("--home", folder, "--data", STUDY, "--config", folder / "gp.toml") as (
        address,
        instance,
    ):
        weeks = [f"{week:%F}" for week in pd.date_range("2010-01-01", "2017-08-25", freq="7D")]
        found = httpx.post(f"{address}/graphql", json={"query": REPOSITORIES}, timeout=60).json()
        (own,) = found["data"]["repositoriesOrError"]["nodes"]
        where = {"repositoryName": own["name"], "repositoryLocationName": own["location"]["name"]}
        request = {
            "selector": {"partitionSetName": "backtest_partition_set", "repositorySelector": where},
            "partitionNames": weeks,
        }
        began = time.time()
        httpx.post(
            f"{address}/graphql", json={"query": BACKFILL, "variables": {"p": request}}, timeout=60
        ).raise_for_status()
        (record,) = until(lambda: finished(instance, "backtest"))
        done = len(instance.get_materialized_partitions(dg.AssetKey("forecasts")))
        show(
            "UI backfill",
            status=record.dagster_run.status.value,
            seconds=record.end_time - began,
            waiting=record.start_time - began,
            times_the_commands=(record.end_time - record.start_time) / command,
            weeks=done,
        )


if __name__ == "__main__":
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    for part in (schedule, backfill):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                part(Path(name))
