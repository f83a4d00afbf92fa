import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fx_pipeline.errors import StoreError
from fx_pipeline.store import migrations
from fx_pipeline.store.database import Database
from fx_pipeline.store.schema import TABLES

OFFLINE = {"autoinstall_known_extensions": False}


def written_in(version, folder):
    """A database as a release wrote it. Never edit a format's script."""
    with duckdb.connect(folder / "fx.duckdb", config=OFFLINE) as connection:
        connection.execute((Path(__file__).parent / f"formats/{version}.sql").read_text())
    return Database(folder / "fx.duckdb", wait_seconds=0.3)


@pytest.fixture
def first_format(tmp_path):
    return written_in(1, tmp_path)


@pytest.mark.parametrize("version", range(1, migrations.SCHEMA_VERSION + 1))
def test_every_format_opens_whole(tmp_path, version):
    with written_in(version, tmp_path).reading() as session:
        for name, table in TABLES.items():
            found = session.query(f"DESCRIBE {name}")
            assert list(zip(found["column_name"], found["column_type"], strict=True)) == [
                (c.name, c.type) for c in table.columns
            ]
        assert session.read("published_positions")["weight"].item() == 0.25


def test_a_migration_follows_a_backup_and_is_all_or_nothing(first_format, monkeypatch):
    first_format.facts()
    monkeypatch.setattr(migrations, "SCHEMA_VERSION", 5)
    change = "UPDATE published_positions SET weight = 1"
    monkeypatch.setitem(migrations.MIGRATIONS, 4, f"{change}; DROP TABLE absent")
    with pytest.raises(StoreError):
        first_format.facts()
    monkeypatch.setitem(
        migrations.MIGRATIONS, 4, "UPDATE published_positions SET weight = 2 * weight"
    )
    assert first_format.read("published_positions")["weight"].item() == 0.5
    assert first_format.facts()["schema_version"] == 5
    monkeypatch.undo()
    backup = Database(first_format.path.with_suffix(".v4.backup"))
    assert backup.read("published_positions")["weight"].item() == 0.25
    before = first_format.path.read_bytes()
    with pytest.raises(StoreError, match="newer release"), first_format.writing():
        pass
    assert first_format.path.read_bytes() == before


def test_a_failed_write_changes_nothing(first_format):
    with pytest.raises(duckdb.Error), first_format.writing() as session:
        session.replace("published_positions", pd.DataFrame({"weight": ["heavy"]}))
    assert len(first_format.read("published_positions")) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"junk" + b[:50], lambda b: b[:13000], lambda b: b[:12288] + b"x" * len(b[12288:])],
)
def test_a_damaged_file_is_named_and_left_alone(first_format, damage):
    first_format.path.write_bytes(damaged := damage(first_format.path.read_bytes()))
    with pytest.raises(StoreError, match=r"(?s)fx\.duckdb.*damaged"), first_format.writing():
        pass
    assert first_format.path.read_bytes() == damaged


def test_an_analysts_connection_is_waited_for_and_named(first_format):
    script = "import duckdb, sys; c = duckdb.connect(sys.argv[1], True); input('open\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, first_format.path], **pipes) as analyst:
        analyst.stdout.readline()
        with pytest.raises(StoreError, match=f"PID {analyst.pid}"), first_format.writing():
            pass
        analyst.stdin.write(b"\n")
        analyst.stdin.flush()
        with Database(first_format.path, wait_seconds=30).writing() as session:
            session.remember(written=True)
    assert first_format.facts()["written"]


@given(st.integers(0, 10**6))
def test_a_merge_keeps_rows_that_agree_to_rounding_and_takes_all_the_others(tmp_path_factory, seed):
    db, rng = (
        Database(tmp_path_factory.getbasetemp() / "merged.duckdb"),
        np.random.default_rng(seed),
    )
    weeks = pd.date_range("2020-01-03", periods=40, freq="7D", unit="s")
    old = pd.DataFrame({"week": weeks, "currency": "EUR", "value": rng.normal(0, 0.01, 40)})
    changed = rng.random(40) < 0.3
    new = old.assign(value=old["value"] * np.where(changed, 1 + 1e-6, 1 + 1e-14))
    kept, sent = rng.random(40) < 0.8, rng.random(40) < 0.8
    with db.writing() as session:
        session.replace("led_endos", old[kept])
        gone = session.merge("led_endos", new[sent])
    assert list(db.read("led_endos")["value"]) == list(
        old["value"].where(kept & ~changed, new["value"])[sent]
    )
    assert sorted(gone["value"]) == sorted(old["value"][kept & (changed | ~sent)])


def test_a_homes_name_is_text_and_this_process_may_read_it_too(tmp_path):
    (folder := tmp_path / "Q1's rates; -- é").mkdir()
    with (db := Database(folder / "fx.duckdb", wait_seconds=0)).writing() as session:
        session.remember(kept=1)
    with duckdb.connect(db.path, read_only=True):
        assert db.facts()["kept"] == 1
        with pytest.raises(StoreError, match="Close its connection"), db.writing():
            pass
    assert [file.name for file in folder.iterdir()] == ["fx.duckdb"]
