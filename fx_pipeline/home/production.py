"""What the production run reads from a home to decide what to do."""

import datetime as dt
from collections.abc import Sequence

import pandas as pd

from fx_pipeline.backtesting.plan import forecast_weeks
from fx_pipeline.features.calendar import WEEK
from fx_pipeline.home.folder import Home
from fx_pipeline.production import gate
from fx_pipeline.settings import Settings
from fx_pipeline.store import publications
from fx_pipeline.store.forecasts import Forecasts


def _forecast_dates(stored: Forecasts) -> pd.DatetimeIndex:
    history = stored.planner.history
    return history.weeks[forecast_weeks(history, stored.settings)]


def select_run_models(settings: Settings, requested: Sequence[str]) -> list[str]:
    """Return the production model, and then the `requested` ones or else those of `models`."""
    return list(dict.fromkeys([settings.models[0], *settings.chosen(requested)]))


def list_publishable_weeks(stored: Forecasts, now: dt.datetime) -> pd.DatetimeIndex:
    """Return the weeks that a production run may publish."""
    published = publications.listed(stored.db, stored.settings, now)["week"]
    return gate.candidates(_forecast_dates(stored), published)


def weeks_to_forecast(
    stored: Forecasts,
    models: Sequence[str],
    more: pd.DatetimeIndex,
    now: dt.datetime,
    *,
    only_these_models: bool = False,
) -> dict[str, list[int]]:
    """By model: the recent weeks, those that may yet be published or are outdated, and `more`.

    Args:
        models: the production model first.
        only_these_models: whether to leave the outdated weeks of all other models.
    """
    dates = _forecast_dates(stored)
    recent = dates[dates >= dates[-1] - stored.settings.recent_weeks * WEEK]
    wanted = {name: {*recent, *more} for name in models}
    wanted[models[0]] |= {*list_publishable_weeks(stored, now)}
    names = stored.planner.with_baselines(
        models if only_these_models else stored.settings.all_models
    )
    fits = stored.fits(model=names)
    for name, weeks in fits[fits["outdated"] & fits["week"].isin(dates)].groupby("model")["week"]:
        wanted[str(name)] = wanted.get(str(name), set()) | {*weeks}
    place_of = stored.planner.history.place_of
    return stored.planner.wanted({name: [*map(place_of, own)] for name, own in wanted.items()})


def failures(stored: Forecasts, models: Sequence[str], now: dt.datetime) -> pd.DataFrame:
    """The rows of `fit_failures` for weeks that the production run was to forecast."""
    rows = stored.db.read("fit_failures")
    if rows.empty:
        return rows
    wanted, history = (
        weeks_to_forecast(stored, models, pd.DatetimeIndex([]), now),
        stored.planner.history,
    )
    places = zip(rows["model"], rows["week"], strict=True)
    return rows[[history.place_of(week) in wanted.get(model, ()) for model, week in places]]


def gate_for(home: Home, now: dt.datetime) -> gate.Gate:
    """Return the gate of the production model, which is the first of `models`."""
    stored, model = home.forecasts(), home.settings.models[0]
    fits = stored.current("fits", model=model)[0]
    # A week whose recomputation failed keeps an earlier forecast, which is not to be published.
    failed_weeks = home.db.read("fit_failures", model=model)["week"]
    return gate.Gate(
        model=model,
        settings=home.settings,
        now=now,
        weeks=_forecast_dates(stored),
        publications=publications.listed(home.db, home.settings, now),
        fits=fits[~fits["week"].isin(failed_weeks)],
        doubts=publications.open_doubts(home.db),
        is_loaded=home.is_loaded(),
    )
