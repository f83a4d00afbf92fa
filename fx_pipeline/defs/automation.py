"""The weekly schedule, and the sensors that look after a home between its runs."""

import contextlib

import dagster as dg

from fx_pipeline import clock
from fx_pipeline.defs import checks, recovery, runs
from fx_pipeline.errors import PipelineError
from fx_pipeline.home import alerts
from fx_pipeline.home.folder import Home

_ON = dg.DefaultSensorStatus.RUNNING


def _request(due: str, look: int) -> dg.RunRequest:
    return dg.RunRequest(
        run_key=f"{due} look {look}" if look else due,
        run_config={"ops": {"market_data": {"config": {"refresh": True}}}},
        tags={"week": due, runs.LOOK: str(look)},
    )


def weekly_schedule(home: Home) -> dg.ScheduleDefinition:
    """Each Friday after the close. It is on by default, unless the data can never grow."""
    time, status = home.schedule.time, dg.DefaultScheduleStatus.RUNNING
    with contextlib.suppress(PipelineError):  # Faulty settings are the run's to report.
        if home.settings.data.source in ("case-study", "simulated"):
            status = dg.DefaultScheduleStatus.STOPPED

    @dg.schedule(
        job_name=runs.PRODUCTION_JOB,
        cron_schedule=f"{time.minute} {time.hour} * * 5",
        execution_timezone=home.schedule.zone,
        default_status=status,
        description="Refreshes the data, publishes this week and any missed, and reports.",
    )
    def friday(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return _request(f"{context.scheduled_execution_time:%Y-%m-%d}", look=0)

    return friday


def _cause(context: dg.RunFailureSensorContext) -> str:
    causes = []
    for event in context.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            causes.append(failure.user_failure_data.description or "")
        elif failure.error:
            causes.append((failure.error.cause or failure.error).message.strip())
    return " ".join(dict.fromkeys(causes)) or context.failure_event.message or ""


def sensors(home: Home) -> list[dg.SensorDefinition]:
    """The sensors. Each reads the settings afresh at every tick."""

    @dg.sensor(job_name=runs.PRODUCTION_JOB, default_status=_ON)
    def late_data(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Starts the weekly job again, after a wait, when a scheduled run found no data."""
        schedule, recent = Home(home.path).schedule, dg.RunsFilter(job_name=runs.PRODUCTION_JOB)
        records = context.instance.get_run_records(recent, limit=20)
        latest = next((r for r in records if runs.LOOK in r.dagster_run.tags), None)
        tags = latest.dagster_run.tags if latest else {}
        if (
            not (latest and latest.end_time and runs.WAITING in tags)
            or int(tags[runs.LOOK]) >= schedule.retries
        ):
            return dg.SkipReason("No scheduled run is waiting for data.")
        if clock.now().timestamp() < latest.end_time + 60 * schedule.retry_minutes:
            return dg.SkipReason(
                f"The data for {tags['week']} is late. It is too soon to look again."
            )
        return _request(tags["week"], int(tags[runs.LOOK]) + 1)

    @dg.sensor(job_name=runs.PRODUCTION_JOB, default_status=_ON)
    def interrupted_runs(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Fails and alerts each run whose process has died. Starts a scheduled one again."""
        current_home, retry = Home(home.path), None
        for run in recovery.find_interrupted_runs(context.instance, current_home):
            recovery.fail_interrupted_run(context.instance, current_home, run)
            attempt = int(run.tags.get(runs.LOOK, current_home.schedule.retries))
            if (
                attempt < current_home.schedule.retries
                and run.status != dg.DagsterRunStatus.CANCELING
            ):
                retry = _request(run.tags["week"], attempt + 1)
        return retry or dg.SkipReason("No scheduled run was interrupted.")

    @dg.run_failure_sensor(default_status=_ON)
    def failures(context: dg.RunFailureSensorContext) -> None:
        """Posts each failed run of this code location to `schedule.webhook`, if that is set."""
        run = context.dagster_run
        if recovery.INTERRUPTED not in run.tags:
            alerts.send_failure(Home(home.path), run.job_name, run.run_id, _cause(context))

    @dg.sensor(default_status=_ON, minimum_interval_seconds=60)
    def outbox() -> dg.SkipReason:
        """Posts the messages that the webhook has not yet taken."""
        return dg.SkipReason(f"Messages still waiting: {alerts.deliver(Home(home.path))}.")

    @dg.sensor(default_status=_ON)
    def outdated_weeks(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Brings the `up_to_date` check up to date when the settings or the inputs change."""
        at = Home(home.path)
        try:
            with at.lock.acquire(timeout=0):
                if (stamp := at.forecasts().score_stamp) == context.cursor:
                    return dg.SkipReason("Nothing has changed.")
                result = checks.outdated_weeks(at)
        except (PipelineError, OSError) as error:  # A run may be holding the lock.
            return dg.SkipReason(str(error))
        evaluation = dg.AssetCheckEvaluation(dg.AssetKey("forecasts"), "up_to_date", **result)
        return dg.SensorResult(asset_events=[evaluation], cursor=stamp)

    return [late_data, interrupted_runs, failures, outbox, outdated_weeks]
