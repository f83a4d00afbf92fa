"""The compiled models, and the weekly fits and forecasts."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial

import dagster as dg
import pandas as pd
from pydantic import Field

from fx_pipeline import clock
from fx_pipeline.backtesting import runner, workers
from fx_pipeline.backtesting.plan import forecast_weeks, select_weeks
from fx_pipeline.defs import checks, describe, partitions, runs
from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.errors import CodeError, FitError, SettingsError
from fx_pipeline.home import notes, production
from fx_pipeline.home.folder import Home
from fx_pipeline.models import catalogue, covariances
from fx_pipeline.sampling import programs
from fx_pipeline.settings import Settings
from fx_pipeline.store import posteriors
from fx_pipeline.store.forecasts import Forecasts

RESEARCH = "research_forecasts"
WEEKLY = ("fits", "forecasts")
_PARENTS = ("scaled_exogs", "led_endos", "raw_returns", *covariances.MAKERS, "compiled_model")

log = logging.getLogger(__name__)


class ModelsConfig(dg.Config):
    """Which models to use."""

    models: list[str] = Field(
        default=[], description="Models or experiments. Default: `models` in the settings."
    )

    def chosen(self, settings: Settings) -> list[str]:
        """Their names, checked."""
        return settings.chosen(self.models)


class ForecastConfig(ModelsConfig):
    """What to forecast, and how."""

    exact: bool = Field(default=False, description="Sample afresh in each week.")
    first: str = Field(default="", description="Without partitions: the first Friday, YYYY-MM-DD.")
    last: str = Field(default="", description="Without partitions: the last Friday, YYYY-MM-DD.")


@dg.asset(**describe.declared("compiled_model", "model", "stan"))
def compiled_model(
    context: dg.AssetExecutionContext, config: ModelsConfig, home: HomeResource
) -> dg.MaterializeResult:
    """Installs CmdStan if need be, and compiles each program once. A posterior mode needs none."""
    with home.open(for_long=True) as at:
        built, names = {}, config.chosen(at.settings)
        if context.run.job_name == runs.PRODUCTION_JOB:  # Others' code waits for the publication.
            built_in = [name for name in names if at.settings.experiment(name).is_built_in]
            names = list(dict.fromkeys([at.settings.models[0], *built_in]))
        for name in names:
            # An experiment's own fits will report its faults.
            with contextlib.suppress(
                *[CodeError, SettingsError] * (name in at.settings.experiments)
            ):
                if (model := catalogue.build(name, at.settings)).samples and model.program:
                    built[name] = asdict(programs.compiled(model.program)) | {"name": name}
        rows = pd.DataFrame([*built.values()], dtype="str").rename(columns={"name": "model"})
        with at.db.writing() as session:
            session.replace("compiled_model", rows, model=[*built])
    return dg.MaterializeResult(metadata={"programs": describe.markdown(rows)})


def _select_weeks(
    context: dg.AssetExecutionContext, stored: Forecasts, first: str = "", last: str = ""
) -> list[int]:
    """Return the indices of the run's partitions, or else of the weeks `first` to `last`.

    Without either, a production run selects no weeks, and any other run all of them.
    """
    history, (first, last) = stored.planner.history, runs.weeks_of(context) or (first, last)
    if not first and context.run.job_name == runs.PRODUCTION_JOB:
        return []
    keys = history.weeks.strftime("%Y-%m-%d")
    return [
        n for n in forecast_weeks(history, stored.settings) if first <= keys[n] <= (last or keys[n])
    ]


def _plan_production_tasks(
    stored: Forecasts, selected_weeks: list[int]
) -> tuple[dict[str, list[int]], list[runner.Task]]:
    """Return the weeks and the tasks of the production model and the baselines.

    A user's model may read files that no fingerprint covers, so its weeks that may be published
    are always recomputed.
    """
    model, history, now = stored.settings.models[0], stored.planner.history, clock.now()
    stored.declare_holdout()
    requested = production.weeks_to_forecast(
        stored, [model], history.weeks[selected_weeks], now, only_these_models=True
    )
    tasks = stored.pending(requested)
    if not stored.settings.experiment(model).is_built_in:
        plan = stored.planner.plan(model)
        weeks = {*map(history.place_of, production.list_publishable_weeks(stored, now))}
        weeks &= {*requested[model]}
        weeks |= {n for task in tasks if task.plan is plan for n in task.wanted}
        tasks = [task for task in tasks if task.plan is not plan]
        tasks += [replace(task, must_refit=True) for task in runner.tasks(plan, weeks)]
    return requested, tasks


def _carry_out(
    context: dg.AssetExecutionContext, stored: Forecasts, tasks: Sequence[runner.Task]
) -> Iterator[list[int]]:
    """Do the tasks and store their results. Yields weeks as soon as every model has made them."""
    left, failed = Counter(n for task in tasks for n in task.wanted), set[int]()
    total = len(left)
    log.info("Forecasting", extra={"progress": (0, total)})
    with workers.executor(stored.settings.compute) as (executor, cores):
        for finished in runner.run(tasks, executor, cores, partial(posteriors.find, stored.db)):
            stored.save(finished, clock.now())
            before, failed = len(left), failed | {*finished.failed}
            left -= Counter([*finished.done, *finished.failed])
            if len(left) < before:
                yield [n for n in finished.done if n not in left and n not in failed]
                context.log.info(f"{total - len(left)} of {total} weeks are done.")
                log.info("Forecasting", extra={"progress": (total - len(left), total)})


def _bring_up_to_date(
    context: dg.AssetExecutionContext,
    config: ForecastConfig,
    stored: Forecasts,
    is_production: bool,
) -> pd.DataFrame:
    """Redo the wanted weeks that are missing or out of date, and give their `fit_failures`."""
    with stored.db.reusing():
        weeks_selected = _select_weeks(context, stored, config.first, config.last)
        if is_production:
            wanted, tasks = _plan_production_tasks(stored, weeks_selected)
        else:
            stored.flag_outdated()
            names = config.chosen(stored.settings)
            wanted = stored.planner.wanted(dict.fromkeys(names, weeks_selected))
            tasks = stored.pending(wanted, config.exact)
        dates = stored.planner.history.weeks
        stored.forget_failures(wanted)
    models, weeks = (
        [*filter(catalogue.is_model, wanted)],
        {n for own in wanted.values() for n in own},
    )
    ready = dates[sorted(weeks - {n for task in tasks for n in task.wanted})]
    if not (tasks and runs.weeks_of(context)):  # Or else, if the run failed, they would turn red.
        green = context.instance.get_materialized_partitions(dg.AssetKey("forecasts"))
        # The UI calls an asset unsynced if a parent has run since its latest partition did.
        is_latest = is_production & (ready == dates[-1])
        ready = ready[~ready.strftime("%Y-%m-%d").isin(green) | is_latest]
    partitions.mark(context, stored.db, models, ready)
    for complete in _carry_out(context, stored, tasks) if tasks else ():
        partitions.mark(context, stored.db, models, dates[complete])
    if tasks and not is_production:
        stored.drop_unused_posteriors()
    return stored.db.read("fit_failures", model=list(wanted), week=dates[sorted(weeks)])


def weekly(home: Home) -> dg.AssetsDefinition:
    """`fits` and `forecasts`, which one step makes together for a whole range of weeks."""

    @dg.multi_asset(
        specs=[
            dg.AssetSpec(name, deps=_PARENTS, **describe.declared(name, "model")) for name in WEEKLY
        ],
        check_specs=[checks.CONVERGED],
        partitions_def=partitions.fridays(home, clock.now().date()),
        backfill_policy=dg.BackfillPolicy.single_run(),
        can_subset=True,
    )
    def fits_and_forecasts(
        context: dg.AssetExecutionContext, config: ForecastConfig, home: HomeResource
    ) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
        """Samples and forecasts the weeks that need it. One that fails holds back no other."""
        selected = [name for name in WEEKLY if dg.AssetKey(name) in context.selected_asset_keys]
        with home.open(for_long=True) as at:
            stored, models = at.forecasts(), config.chosen(at.settings)
            if is_production := runs.is_production(context, at):
                models = production.select_run_models(at.settings, config.models)
            failures = (
                _bring_up_to_date(context, config, stored, is_production)
                if selected
                else pd.DataFrame()
            )
            if context.selected_asset_check_keys:
                yield dg.AssetCheckResult(**checks.converged(at.db))
            else:  # Selecting only `forecasts` makes fits too, but leaves out their check.
                evaluation = dg.AssetCheckEvaluation(**checks.converged(at.db))
                context.instance.report_runless_asset_event(evaluation)
            # The production run goes on to publish what it can, and fails at its end.
            if len(failures) and not (
                is_production and len(stored.current("fits", model=models[0])[0])
            ):
                raise FitError(notes.about_failures(failures))
            if selected and (keys := runs.weeks_of(context)):
                history = stored.planner.history  # A week outside the data must not turn green.
                weeks = history.weeks[select_weeks(history, at.settings, *map(pd.Timestamp, keys))]
                for asset, key, shown in partitions.metadata(at.db, models, weeks):
                    if asset in selected:
                        context.add_asset_metadata(shown, asset_key=asset, partition_key=key)
        for name in selected:
            yield dg.MaterializeResult(asset_key=name)

    return fits_and_forecasts


@dg.asset(name=RESEARCH, deps=["forecasts", "live_record"], group_name="model", kinds={"duckdb"})
def research_forecasts(
    context: dg.AssetExecutionContext, home: HomeResource
) -> dg.MaterializeResult:
    """In the production run, forecasts with every other model, after the week is published.

    It writes the tables of `fits` and `forecasts`. In any other run, that step fits every model.
    """
    with home.open(for_long=True) as current_home:
        if not runs.is_production(context, current_home):
            return dg.MaterializeResult(metadata={"weeks": 0})
        stored, db = current_home.forecasts(), current_home.db
        models = production.select_run_models(stored.settings, runs.get_requested_models(context))
        with db.reusing():
            stored.flag_outdated()
            dates = stored.planner.history.weeks
            selected_weeks = dates[_select_weeks(context, stored)]
            requested = production.weeks_to_forecast(stored, models, selected_weeks, clock.now())
            del requested[models[0]]
            tasks = stored.pending(requested)
            stored.forget_failures(requested)
        batches = _carry_out(context, stored, tasks) if tasks else ()
        completed = sorted(n for batch in batches for n in batch)
        stored.drop_unused_posteriors()
        if tasks:
            # A materialization would mark the publication as older than its parent.
            for asset, key, metadata in partitions.metadata(db, models, dates[completed]):
                context.log_event(dg.AssetObservation(asset, partition=key, metadata=metadata))
            evaluation = dg.AssetCheckEvaluation(**checks.converged(db))
            context.instance.report_runless_asset_event(evaluation)
    return dg.MaterializeResult(metadata={"weeks": len(completed)})
