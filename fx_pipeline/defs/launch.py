"""Runs the definitions' jobs in this process, on the home's own Dagster history."""

import contextlib
import sqlite3
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg
import pandas as pd
import sqlalchemy.exc

from fx_pipeline.backtesting.plan import select_weeks
from fx_pipeline.defs import recovery, runs
from fx_pipeline.defs.build import definitions
from fx_pipeline.errors import PipelineError, StoreError
from fx_pipeline.home import notes
from fx_pipeline.home.folder import Home
from fx_pipeline.models.own import Unusable

_FROM_COMMAND = {"fx_pipeline/launcher": "command"}


@dataclass(frozen=True)
class Launcher:
    """Starts a home's jobs. Use it while holding the home's lock."""

    home: Home
    instance: dg.DagsterInstance

    def run(self, job: str, **ops: Mapping[str, Any]) -> None:
        """Run a job, with each op's config. What the user can mend is a PipelineError."""
        config = {
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            "ops": {name: {"config": values} for name, values in ops.items()},
        }
        run_id = str(uuid.uuid4())
        try:
            definitions(self.home).resolve_job_def(job).execute_in_process(
                config, instance=self.instance, tags=_FROM_COMMAND, run_id=run_id
            )
        except dg.Failure as failure:
            cause = failure.__cause__
            error = (
                cause if isinstance(cause, PipelineError) else PipelineError(failure.description)
            )
            error.run_id = run_id
            raise error from None
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None

    def load(self, refresh: bool = False, accept_loss: bool = False) -> None:
        """Bring the input tables up to date, if the files or the settings have changed."""
        if refresh or not self.home.is_loaded():
            self.run("load", market_data={"refresh": refresh, "accept_loss": accept_loss})
        self.home.forecasts().flag_outdated()

    def score(self) -> None:
        """Bring the scores and the books of the stored forecasts up to date."""
        if not notes.is_judged(self.home.forecasts()):
            self.run("score")

    def produce(
        self, models: Sequence[str], accept: Sequence[str], refresh: bool, accept_loss: bool
    ) -> None:
        """Run the production job."""
        chosen = {"models": self.home.settings.chosen(models)}
        self.run(
            runs.PRODUCTION_JOB,
            market_data={"refresh": refresh, "accept_loss": accept_loss},
            compiled_model=chosen,
            fits_and_forecasts=chosen,
            published_forecasts={"accept": list(accept)},
        )

    def backtest(
        self,
        models: Sequence[str],
        first: pd.Timestamp | None,
        last: pd.Timestamp | None,
        exact: bool = False,
    ) -> pd.DatetimeIndex:
        """Forecast and score a range, unless all of that is done, and give its weeks."""
        stored, chosen = self.home.forecasts(), {"models": list(models)}
        unusable = [stored.planner.plan(name).model for name in stored.settings.chosen(models)]
        if all(isinstance(model, Unusable) for model in unusable):
            unusable[0].require_usable(stored.planner.history, 0)
        places = select_weeks(stored.planner.history, stored.settings, first, last)
        weeks = stored.planner.history.weeks[places]
        keys = weeks.strftime("%Y-%m-%d")
        if (
            stored.pending(stored.planner.wanted(dict.fromkeys(models, places)), exact)
            or not {*keys} <= self.instance.get_materialized_partitions(dg.AssetKey("forecasts"))
            or not notes.is_judged(stored)
        ):
            span = {"first": keys[0], "last": keys[-1], "exact": exact}
            self.run("backtest", compiled_model=chosen, fits_and_forecasts=chosen | span)
        return weeks


@contextlib.contextmanager
def launcher_for(home: Home) -> Iterator[Launcher]:
    """A launcher on the history that the home's UI shows."""
    try:
        with dg.DagsterInstance.from_config(str(home.path)) as instance:
            # We hold the lock, so these were killed. Left as they are, they would fill the queue.
            unfinished = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.NOT_STARTED]
            for run in instance.get_runs(dg.RunsFilter(statuses=unfinished, tags=_FROM_COMMAND)):
                recovery.fail_interrupted_run(instance, home, run)
            yield Launcher(home, instance)
    except (sqlalchemy.exc.DatabaseError, sqlite3.DatabaseError) as error:
        raise StoreError(
            f"Dagster cannot write its history in {home.path}: {str(error).splitlines()[0]}. Check "
            "that the disk has room and can be written. If the history is damaged, delete the "
            "`history` folder there: no forecast is kept in it."
        ) from None
