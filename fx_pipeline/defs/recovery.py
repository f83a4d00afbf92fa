"""Finds runs whose process has died, which Dagster would leave as started indefinitely."""

import time

import dagster as dg
from filelock import Timeout

from fx_pipeline.defs import runs
from fx_pipeline.home import alerts
from fx_pipeline.home.folder import Home

INTERRUPTED = "fx_pipeline/interrupted"
"""Tags a run that `fail_interrupted_run` has already reported to the webhook."""
GRACE_SECONDS = 5.0
"""A live run takes the home's lock, logs an event or ends within this time."""
START_TIMEOUT_SECONDS = 600
_ACTIVE = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def fail_interrupted_run(instance: dg.DagsterInstance, home: Home, run: dg.DagsterRun) -> None:
    """Mark `run` as failed, and send the alert that its own process could not."""
    cause = "Its process ended before the run did, as after a restart or a kill."
    instance.add_run_tags(run.run_id, {INTERRUPTED: "true"})
    alerts.send_failure(home, run.job_name, run.run_id, cause)
    instance.report_run_failed(run, cause)


def _belongs_to_home(run: dg.DagsterRun, home: Home) -> bool:
    """A run that died before it could be tagged is recognised by its job."""
    if runs.HOME in run.tags:
        return run.tags[runs.HOME] == str(home.path)
    return run.job_name == runs.PRODUCTION_JOB


def _observe_unlocked_runs(instance: dg.DagsterInstance, home: Home) -> set[tuple[str, int]]:
    """Return the ID and event count of each active run, or nothing if a run holds the lock."""
    deadline = time.time() - START_TIMEOUT_SECONDS
    records = instance.get_run_records(dg.RunsFilter(statuses=_ACTIVE))
    starting = instance.get_run_records(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTING]))
    stalled = [record for record in starting if record.update_timestamp.timestamp() < deadline]
    run_ids = [
        record.dagster_run.run_id
        for record in (*records, *stalled)
        if _belongs_to_home(record.dagster_run, home)
    ]
    if not run_ids:
        return set()
    try:
        home.lock.acquire(timeout=0)
    except Timeout:
        return set()
    home.lock.release()
    return {(run_id, len(instance.all_logs(run_id))) for run_id in run_ids}


def find_interrupted_runs(instance: dg.DagsterInstance, home: Home) -> list[dg.DagsterRun]:
    """Return the active runs that neither held the lock nor logged during `GRACE_SECONDS`."""
    if not (suspects := _observe_unlocked_runs(instance, home)):
        return []
    time.sleep(GRACE_SECONDS)
    run_ids = [run_id for run_id, _ in sorted(suspects & _observe_unlocked_runs(instance, home))]
    return [run for run_id in run_ids if (run := instance.get_run_by_id(run_id))]
