"""A home that release 0.1.0 made, by running that release's own code."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from fx_pipeline.backtesting import workers
from tests.homes import WEEKS, LiveHome, in_threads, scaled

RECORD = (
    "publications",
    "published_forecasts",
    "published_positions",
    "live_record",
    "market_revisions",
)


@pytest.fixture
def first_release(tmp_path):
    archive = subprocess.run(
        ["git", "archive", "35628e4", "fx_pipeline", "stan"],
        cwd=Path(__file__).parents[1],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip("this checkout has no history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "release", filter="data")
    return tmp_path / "release"


def test_a_home_of_the_first_release_opens_whole_and_goes_on(
    first_release, tmp_path, cli, monkeypatch
):
    def record():
        with duckdb.connect(live.path / "fx.duckdb", read_only=True) as connection:
            return {name: connection.sql(f"FROM {name} ORDER BY ALL").df() for name in RECORD}

    live, revised = LiveHome(tmp_path / "home", cli, monkeypatch), scaled("EUR", WEEKS[0], 1.002)
    (live.path / "data").mkdir(parents=True)
    live.configure(models=["gp"])  # Its program is the same in both releases, so is built once.
    for week, command in enumerate(["forecast", "forecast", "run"]):
        live.advance(week, revised) if week else live.advance(week)
        arguments = [sys.executable, "-m", "fx_pipeline", command, "--home", live.path]
        subprocess.run(arguments, cwd=first_release, check=True, capture_output=True)
    before = record()
    assert [len(before[name]) for name in RECORD] == [3, 9, 9, 2, 1]

    old = live.table("forecasts", model="gp")
    assert old["outdated"].all() and (live.path / "fx.v1.backup").exists()
    for name, rows in record().items():
        pd.testing.assert_frame_equal(rows, before[name])

    monkeypatch.undo()  # That release published by the real clock, so this one must too.
    monkeypatch.setattr(workers, "_local", in_threads)
    live.deliver(revised[revised["date"] <= WEEKS[3]])
    live.cli("run")
    before["live_record"] = before["live_record"].query("fill != 'provisional'")
    for name, rows in record().items():
        pd.testing.assert_frame_equal(rows[: len(before[name])], before[name])
    assert live.published() == [0, 1, 2, 3] and len(live.table("live_record")) == 3
    new = live.table("forecasts", model="gp", week=old["week"])
    assert not new["outdated"].any() and (abs(new["sd"] / old["sd"] - 1) < 0.01).all()
    assert "mean restated" in live.cli("explain", "--week", f"{WEEKS[0]:%F}").stdout


def test_weeks_that_the_first_release_published_before_their_time_stop_nothing(live):
    for table in ("publications", "published_positions", "published_forecasts"):
        for days in (7, 3507):
            later = f"SELECT * REPLACE (week + {days} AS week) FROM {table}"
            live.sql(f"INSERT INTO {table} {later} WHERE week = '{WEEKS[1]:%F}'")
    for week in (2, 3):
        live.advance(week)
        live.cli("run")
    assert live.published() == [0, 1, 2, 3, -1] and len(live.table("live_record")) == 3
