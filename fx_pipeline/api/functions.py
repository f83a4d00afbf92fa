"""Forecasting and backtesting in memory."""

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import pandas as pd

from fx_pipeline.api.draws import for_arviz
from fx_pipeline.api.questions import Week, as_day, as_list
from fx_pipeline.api.results import Results
from fx_pipeline.backtesting import runner, workers
from fx_pipeline.backtesting.inputs import Inputs
from fx_pipeline.backtesting.plan import select_weeks
from fx_pipeline.backtesting.planner import Planner
from fx_pipeline.errors import FitError, SettingsError
from fx_pipeline.evaluation import scores
from fx_pipeline.features.calendar import fridays_within
from fx_pipeline.home import notes
from fx_pipeline.models import stored
from fx_pipeline.models.catalogue import is_model
from fx_pipeline.settings import Settings, parse
from fx_pipeline.store.schema import FORECAST_TABLES, SCORE_TABLES, TABLES

if TYPE_CHECKING:
    import xarray

Models = str | Sequence[str] | Callable[..., Any] | Mapping[str, Any] | None
log = logging.getLogger(__name__)


def _table(name: str, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    schema = TABLES[name]
    empty = pd.DataFrame(columns=schema.names).astype({"week": "datetime64[s]"})
    rows = pd.concat([frame for frame in frames if len(frame)] or [empty])
    return rows[schema.names].sort_values(schema.keys, ignore_index=True)


def _scored(
    rows: Mapping[str, pd.DataFrame], outcomes: pd.DataFrame, seed: int
) -> dict[str, pd.DataFrame]:
    normals = stored.normals(rows["forecasts"], rows["forecast_covariance"])
    parts = rows.get("forecast_components", _table("forecast_components", []))
    return scores.tables(scores.cases(normals, rows["fits"], outcomes), lambda _: parts, seed, 1)


Scored = tuple[runner.Finished, dict[str, pd.DataFrame]]


def _work(inputs: Inputs, tasks: Sequence[runner.Task], pool: Executor, cores: int) -> list[Scored]:
    """Each segment's rows, and its scores, which are worked out while others are fitted."""
    outcomes, seed = inputs.led_endos, inputs.settings.seed
    scoring = [
        (done, pool.submit(_scored, done.rows, outcomes, seed) if done.done else None)
        for done in runner.run(tasks, pool, cores)
    ]
    return [(done, found.result() if found else {}) for done, found in scoring]


def _collect(inputs: Inputs, segments: Sequence[Scored]) -> Results:
    parts = [tables for done, scored in segments for tables in (done.rows, scored)]
    tables = {
        name: _table(name, [rows[name] for rows in parts if name in rows])
        for name in (*FORECAST_TABLES, *SCORE_TABLES)
    }
    tables["fit_failures"] = _table("fit_failures", [done.failures for done, _ in segments])
    fitted = {
        (done.task.plan.model.name, inputs.history.weeks[done.task.start]): done.new_posterior
        for done, _ in segments
        if done.new_posterior
    }
    return Results(inputs, tables, fitted)


def _with_models(settings: Settings, models: Models) -> Settings:
    """The settings with these as their `models`, and any that are new as experiments."""
    if callable(models):
        models = {getattr(models, "__name__", "model").strip("<>"): models}
    if not isinstance(models, Mapping):
        return settings.model_copy(update={"models": (*settings.chosen(as_list(models or ())),)})
    experiments: dict[str, Any] = dict(settings.experiments)
    for name, model in models.items():
        if isinstance(model, str) and model in settings.experiments:
            experiments[name] = settings.experiments[model]
        elif model != name:
            experiments[name] = model if isinstance(model, Mapping) else {"model": model}
    return parse({**dict(settings), "models": [*models], "experiments": experiments}, "the models")


def backtest(
    inputs: Inputs,
    models: Models = None,
    *,
    first: Week = None,
    last: Week = None,
    exact: bool = False,
    executor: Executor | None = None,
) -> Results:
    """Forecast and score the Fridays from `first` to `last`, with the baselines.

    A week that fails is listed in `results["fit_failures"]`, and logged.

    Args:
        models: names; or a dict from a name to a built-in model's name, a function or class of
            your own, or a dict like an experiment's table in the config.
        executor: where the fits run. Default: as `[compute]` says.
    """
    inputs = inputs.under(settings := _with_models(inputs.settings, models))
    own = contextlib.nullcontext((executor, 1)) if executor else workers.executor(settings.compute)
    with own as (pool, cores):  # The workers start while the inputs are worked out.
        weeks = select_weeks(inputs.history, settings, *fridays_within(as_day(first), as_day(last)))
        planner, lab, work = Planner(inputs), inputs.lab, []
        shared = lab.baselines.get(tuple(weeks))
        for name, places in planner.wanted(dict.fromkeys(settings.models, weeks)).items():
            if places and (is_model(name) or shared is None):
                plan = planner.plan(name)
                plan.model.require_usable(plan.history, places[-1])
                work += runner.tasks(plan, places, exact and is_model(name))
        segments = _work(inputs, work, pool, cores)
    made = {done.task.plan.model.name for done, _ in segments if done.done}
    baselines = shared or [each for each in segments if not is_model(each[0].task.plan.model.name)]
    lab.baselines = {tuple(weeks): baselines}
    results = _collect(inputs, [*segments, *(shared or ())])
    for name in filter(is_model, made):
        own = results["scores"].query("model == @name").set_index("week")["log_score"]
        is_sampled = planner.plan(name).model.program is not None  # Its scores vary by `exact`.
        lab.count(planner.trial(name), name, own[:0] if is_sampled else own)
    if len(failures := results["fit_failures"]):
        log.warning(notes.about_failures(failures))
    return results


def _one_week(inputs: Inputs, model: Models, week: Week, exact: bool) -> tuple[str, Results]:
    inputs = inputs.under(_with_models(inputs.settings, model))
    name, day = inputs.settings.models[0], as_day(week)
    as_of = inputs.history.weeks[select_weeks(inputs.history, inputs.settings, day, day)[-1]]
    results = backtest(inputs, [name], first=as_of, last=as_of, exact=exact)
    if len(results["fit_failures"]):
        raise FitError(results["fit_failures"]["reason"][0])
    return name, results


def forecast(inputs: Inputs, model: Models = None, week: Week = None) -> pd.DataFrame:
    """One week's rows of `forecasts` (default: the production model's, for the latest week)."""
    name, results = _one_week(inputs, model, week, exact=False)
    return results["forecasts"][results["forecasts"]["model"] == name].reset_index(drop=True)


def fit(inputs: Inputs, model: Models = None, week: Week = None) -> xarray.DataTree:
    """A fresh fit at one week, for ArviZ."""
    name, results = _one_week(inputs, model, week, exact=True)
    if not results.posteriors:
        raise SettingsError(f"{name} is a function, so it has no posterior.")
    return for_arviz(*results.posteriors.values())
