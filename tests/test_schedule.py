"""The schedule, its further looks, and the webhook."""

import datetime as dt
import json
import threading
import time

import dagster as dg
import pandas as pd
import pytest
from dagster._utils.schedules import schedule_execution_time_iterator
from filelock import FileLock

from fx_pipeline import clock
from fx_pipeline.defs import partitions
from fx_pipeline.defs.build import definitions
from fx_pipeline.home.folder import Home
from tests import samples
from tests.homes import MARKET, WEEKS
from tests.server import serving


@pytest.mark.parametrize(("start", "hours"), [("2024-03-04", [23, 22]), ("2024-10-28", [22, 23])])
def test_ticks_follow_new_yorks_clock_across_daylight_saving(tmp_path, start, hours):
    schedule = definitions(Home(tmp_path)).resolve_schedule_def("friday")
    ticks = schedule_execution_time_iterator(
        pd.Timestamp(start).timestamp(), schedule.cron_schedule, schedule.execution_timezone
    )
    for days, hour, tick in zip((4, 11), hours, ticks, strict=False):
        (request,) = schedule.evaluate_tick(
            dg.build_schedule_context(scheduled_execution_time=tick)
        ).run_requests
        assert tick.astimezone(dt.UTC).hour == hour
        assert request.run_key == f"{pd.Timestamp(start) + pd.Timedelta(days=days):%F}"


@pytest.mark.parametrize("last", [pd.Timestamp("2020-12-25"), samples.last_friday()])
def test_partitions_are_the_fridays_that_can_be_forecast(tmp_path, last):
    Home(tmp_path).record_bounds(f"{last - pd.Timedelta(weeks=60):%F}", f"{last:%F}")
    keys = (
        definitions(Home(tmp_path)).resolve_assets_def("fits").partitions_def.get_partition_keys()
    )
    assert keys == list(pd.date_range(end=last, periods=61, freq="7D").strftime("%F"))


@pytest.mark.parametrize("days", range(-3, 16))
def test_on_any_day_the_last_partition_is_the_datas_or_the_latest_friday(tmp_path, days):
    last = dt.date(2024, 3, 29)
    Home(tmp_path).record_bounds("2024-01-05", f"{last}")
    today = last + dt.timedelta(days)
    offered = partitions.fridays(Home(tmp_path), today)
    for hour in (0, 23):
        keys = offered.get_partition_keys(dt.datetime.combine(today, dt.time(hour, 30), dt.UTC))
        assert keys[-1] == f"{last + dt.timedelta(weeks=max(days // 7, 0))}"


def start(live, request):
    return live.execute("weekly", config=request.run_config, tags=request.tags)


def tick(live):
    context = dg.build_schedule_context(scheduled_execution_time=clock.now())
    (request,) = live.defs.resolve_schedule_def("friday").evaluate_tick(context).run_requests
    return start(live, request)


def sense(live, name):
    with live.instance() as instance:
        context = dg.build_sensor_context(instance, definitions=live.defs)
        return live.defs.resolve_sensor_def(name).evaluate_tick(context).run_requests


def look_again(live, monkeypatch, minutes):
    """What `late_data` asks for so many minutes on. Dagster times its runs by the real clock."""
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: dt.datetime.now(dt.UTC) + dt.timedelta(minutes=minutes))
        return sense(live, "late_data")


def report_failure(live, result):
    with live.instance() as instance:
        event, run = result.get_run_failure_event(), result.dagster_run
        context = dg.build_run_status_sensor_context("failures", event, instance, run)
        live.defs.resolve_sensor_def("failures")(context.for_run_failure())


def test_late_data_is_looked_for_again_and_the_last_look_does_not_go_ahead(
    live, posts, monkeypatch
):
    live.configure(schedule={"retries": 1})
    live.advance(2, MARKET[(MARKET["date"] < WEEKS[2]) | (MARKET["currency"] != "JPY")])
    assert tick(live).success and not look_again(live, monkeypatch, 50)
    (request,) = look_again(live, monkeypatch, 61)
    last = start(live, request)
    assert not last.success and live.published() == [0, 1] and not look_again(live, monkeypatch, 61)
    report_failure(live, last)
    assert "JPY: it has no price for 2024-04-19" in posts[0]["text"]

    live.configure(schedule={"send_forecasts": True})
    live.advance(3)
    live.set_clock(4)
    assert tick(live).success and live.published() == [0, 1, 2, 3]
    live.advance(4)
    result = start(live, *look_again(live, monkeypatch, 61))
    assert result.success and live.published() == [0, 1, 2, 3, 4]
    assert all(check.passed for check in result.get_asset_check_evaluations())
    assert [(post["week"], post["late"]) for post in posts[2:]] == [
        ("2024-04-26", True),
        ("2024-05-03", False),
    ]
    sent, book = (
        pd.DataFrame(posts[-1]["forecast"]),
        live.table("published_positions", week=WEEKS[4]),
    )
    assert list(sent["weight"]) == list(book["weight"]) and not look_again(live, monkeypatch, 61)


@pytest.mark.parametrize("typo", ["\n[data.typo]\nkey = 1", "\nretries = ", "\n# caf\xe9", "file"])
def test_a_fault_alerts_at_once_even_if_it_is_in_the_config(live, posts, monkeypatch, typo):
    live.advance(2)
    if typo == "file":
        (live.path / "data/market.csv").write_text("dat,currency,series,value\n1,EUR,spot,1")
    else:
        with (live.path / "config.toml").open("ab") as config:
            config.write(typo.encode("latin-1"))
    result = tick(live)
    report_failure(live, result)
    assert not result.success and not look_again(live, monkeypatch, 61)
    live.cli("run", fails=True)
    assert [("market.csv" if typo == "file" else "config.toml") in p["text"] for p in posts] == [
        True
    ] * 2


def test_an_alert_outlasts_a_webhook_that_is_down(live):
    replies = [(503, {}, ""), (503, {}, ""), ""]
    with serving(lambda _: replies.pop(0)) as (address, requests):
        live.configure(schedule={"webhook": f"{address}/secret"})
        live.deliver(MARKET[:0])
        assert "secret" not in live.cli("run", fails=True).output
        for _ in range(3):
            sense(live, "outbox")
    assert len(requests) == 3 and "market.csv" in json.loads(requests[-1][1])["text"]
    assert b"secret" not in (live.path / "fx.duckdb").read_bytes()


def test_the_failure_sensor_watches_only_its_own_code_location(live):
    from dagster._core.remote_origin import (
        RegisteredCodeLocationOrigin,
        RemoteJobOrigin,
        RemoteRepositoryOrigin,
    )

    def fail_in(location):
        repository = RemoteRepositoryOrigin(
            RegisteredCodeLocationOrigin(location), "__repository__"
        )
        run = dg.DagsterRun(
            job_name=location, remote_job_origin=RemoteJobOrigin(repository, location)
        )
        instance.report_run_failed(instance.add_run(run), "It broke.")

    def watch(cursor=None):
        context = dg.SensorEvaluationContext(
            instance.get_ref(),
            cursor=cursor,
            repository_name="__repository__",
            sensor_name="failures",
            code_location_origin=RegisteredCodeLocationOrigin("ours"),
        )
        return live.defs.resolve_sensor_def("failures").evaluate_tick(context).cursor

    with serving(lambda _: "") as (address, requests), live.instance() as instance:
        live.configure(schedule={"webhook": address})
        cursor = watch()
        fail_in("theirs"), fail_in("ours")
        watch(cursor)
    assert [json.loads(body)["job"] for _, body in requests] == ["ours"]


def test_a_run_that_waits_for_the_lock_says_so(live):
    def is_waiting():
        with live.instance() as instance:
            logs = instance.all_logs(instance.get_runs(limit=1)[0].run_id)
        return any("Waiting for another run" in entry.user_message for entry in logs)

    def hold():
        with FileLock(live.path / "run.lock"):
            held.set()
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline and not is_waiting():
                time.sleep(0.1)

    held, other = threading.Event(), threading.Thread(target=hold)
    other.start()
    held.wait()
    assert live.execute(assets=["led_endos"]).success and is_waiting()
    other.join()
