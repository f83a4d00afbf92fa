"""Gives back forecasts that have been made, whether a database holds them or memory does."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.backtesting import scenarios
from fx_pipeline.backtesting.plan import require_friday
from fx_pipeline.backtesting.planner import Planner
from fx_pipeline.errors import SettingsError, unknown
from fx_pipeline.evaluation.holdout import Holdouts
from fx_pipeline.models import catalogue, stored
from fx_pipeline.models.interface import Posterior, Tracker
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.models.news import News
from fx_pipeline.models.outlook import Outlook
from fx_pipeline.models.own import Unusable
from fx_pipeline.models.supplied import Supplied
from fx_pipeline.settings import MAX_HORIZON, Settings

_BATCH_WEEKS = 104


class Archive(ABC):
    """The up-to-date forecasts, and the inputs that they were made from."""

    settings: Settings
    planner: Planner

    @abstractmethod
    def rows(self, table: str, **filters: Any) -> pd.DataFrame:
        """A table's rows, without whatever is out of date or any results that are held out."""

    @abstractmethod
    def book(self, model: str) -> pd.DataFrame:
        """A model's rows of `portfolio_returns` that are up to date and not held out."""

    @abstractmethod
    def trials(self) -> Mapping[str, str]:
        """The model's name, by the `Planner.trial` of all that have ever made a forecast here."""

    @property
    @abstractmethod
    def holdouts(self) -> Holdouts:
        """The hold-outs that have been declared."""

    @abstractmethod
    def opening_holdout(self, now: dt.datetime) -> AbstractContextManager[None]:
        """Show the held-out weeks in a block. Unless that fails, they then stay open for good."""

    @abstractmethod
    def posterior(self, model: str, week: pd.Timestamp) -> tuple[Posterior, pd.Series]:
        """The draws behind a week's forecast, and its row of `fits`."""

    @property
    @abstractmethod
    def funded(self) -> bool:
        """Whether returns include carry."""

    def doubts(self, week: pd.Timestamp) -> list[str]:
        """What is wrong with any price that holds the week back from publication."""
        return []

    def is_restated(self, model: str, week: pd.Timestamp) -> bool:
        """Return whether `model`'s forecast at `week` differs from the one that it published."""
        return False

    def describe_restatement(self, model: str, week: pd.Timestamp) -> list[str]:
        """Return a note if `is_restated`, and otherwise an empty list."""
        note = (
            f"The forecast of {week:%Y-%m-%d} is restated: its data, settings or code have changed "
            "since it was published. `fx-pipeline explain` shows the published one."
        )
        return [note] if self.is_restated(model, week) else []

    def weeks(self, model: str) -> pd.DatetimeIndex:
        """The weeks that a model has forecast, of which there must be one."""
        if (fits := self.rows("fits", model=model)).empty:
            if catalogue.source_of(model) not in self.settings.known_names:
                raise SettingsError(unknown("model", model, self.settings.known_names))
            if isinstance(own := self.planner.plan(catalogue.source_of(model)).model, Unusable):
                raise own.problem
            made = sorted(filter(catalogue.is_model, self.rows("fits")["model"].unique()))
            others = f" There are some by {', '.join(made)}." if made else ""
            raise SettingsError(
                f"There is no up-to-date forecast by {model!r}. Backtest it first.{others}"
            )
        return pd.DatetimeIndex(fits["week"]).sort_values()

    def chosen(self, model: str | None, week: pd.Timestamp | None) -> tuple[str, pd.Timestamp]:
        """A forecast that exists: by default, the production model's latest."""
        weeks = self.weeks(model := model or self.settings.models[0])
        if week is not None and week not in weeks:
            require_friday(week)
            raise SettingsError(
                f"{model} has no up-to-date forecast at {week:%Y-%m-%d}. It has {len(weeks)}, for "
                f"Fridays from {weeks[0]:%Y-%m-%d} to {weeks[-1]:%Y-%m-%d}. Backtest that week."
            )
        return model, week or weeks[-1]

    def normals(self, **filters: Any) -> dict[str, stored.ByWeek]:
        """The mean and covariance of each forecast of next week, by model and week."""
        tables = ("forecasts", "forecast_covariance")
        return stored.normals(*(self.rows(name, horizon=1, **filters) for name in tables))

    def _parts(
        self, model: str, weeks: pd.DatetimeIndex
    ) -> Iterator[tuple[pd.Timestamp, Mixture, stored.Shape]]:
        for first in range(0, len(weeks), _BATCH_WEEKS):
            some = weeks[first : first + _BATCH_WEEKS]
            parts = self.rows("forecast_components", model=catalogue.source_of(model), week=some)
            packed = dict(zip(parts["week"], parts["components"], strict=True))
            for week, normal in self.normals(model=model, week=some)[model].items():
                yield week, normal, stored.unpacked(packed.get(week))

    def each_week(
        self, model: str, weeks: pd.DatetimeIndex
    ) -> Iterator[tuple[pd.Timestamp, Mixture]]:
        """The forecast of the following week, at each of these."""
        for week, normal, shape in self._parts(model, weeks):
            yield week, stored.distribution(model, normal, shape)

    def tracker(self, model: str, week: pd.Timestamp) -> tuple[Tracker, Floats]:
        """The model as it stood at a week that it has forecast, and its draws' weights."""
        plan = self.planner.plan(model)
        fitted = n = plan.history.place_of(week)
        if plan.model.program:
            posterior, fit = self.posterior(model, week)
            fitted = plan.history.place_of(fit["fit_week"])
        else:
            posterior = plan.model.fit(plan.history.cut(n), (), 1)
        return scenarios.replay(plan, posterior, fitted, n)

    def mixture(
        self, model: str, week: pd.Timestamp, horizon: int = 1, news: News | None = None
    ) -> Mixture:
        """The forecast of returns summed over so many weeks, from Friday or from the news."""
        if horizon not in range(1, MAX_HORIZON + 1):
            raise SettingsError(f"A horizon is 1 to {MAX_HORIZON} whole weeks, not {horizon}.")
        ((_, normal, shape),) = self._parts(model, pd.DatetimeIndex([week]))
        source, names = catalogue.source_of(model), normal.currencies
        if isinstance(shape, Outlook) and (news or horizon > 1):
            noise = news.noise(shape.noise, names) if news else shape.noise
            total = replace(shape, noise=noise).total(int(horizon), np.ones(1))
            return replace(
                total, means=total.means - total.mean * (source != model), currencies=names
            )
        if horizon == 1 or isinstance(shape, Supplied):
            total = stored.distribution(model, normal, shape)
            total = Supplied(total).total(horizon, np.ones(1)) if horizon > 1 else total
        else:
            tracker, weights = self.tracker(source, week)
            total = tracker.predict(tracker.held_exogs(horizon)).total(horizon, weights)
            total = replace(total if source == model else total.with_zero_means(), currencies=names)
        return news.mixture(total) if news else total
