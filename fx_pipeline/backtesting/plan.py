"""Where fits fall, and what each week's answer depends on. Neither depends on what is asked."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fx_pipeline.digest import digest
from fx_pipeline.errors import (
    DataError,
    SettingsError,
)
from fx_pipeline.features.calendar import friday_from, week_number
from fx_pipeline.features.history import History
from fx_pipeline.models import catalogue
from fx_pipeline.models.interface import Model
from fx_pipeline.settings import Settings


def forecast_weeks(history: History, settings: Settings) -> list[int]:
    """The weeks that can be forecast, or an error that says how much history is lacking."""
    rule = settings.features
    if weeks := history.forecast_weeks(rule.train_weeks):
        return weeks
    most = int((~np.isnan(history.returns)).sum(axis=0).max())
    raise DataError(
        f"The history is too short: it has at most {most} weekly returns for a currency, and a "
        f"forecast needs {rule.join_weeks + rule.train_weeks} ({rule.join_weeks} to join, then "
        f"{rule.train_weeks} to train). Add earlier data, or lower features.join_weeks and "
        "features.train_weeks."
    )


def require_friday(date: pd.Timestamp | None) -> None:
    """Refuse any other day as the name of a week."""
    if date is not None and date != friday_from(date):
        raise SettingsError(
            f"{date:%Y-%m-%d} is a {date:%A}, and a week is named by its Friday. Try "
            f"{friday_from(date):%Y-%m-%d}."
        )


def select_weeks(
    history: History, settings: Settings, first: pd.Timestamp | None, last: pd.Timestamp | None
) -> list[int]:
    """The forecast weeks between two Fridays. None stands for the earliest or the latest."""
    weeks = forecast_weeks(history, settings)
    dates = history.weeks[weeks]
    for date in (first, last):
        require_friday(date)
        if date is not None and not dates[0] <= date <= dates[-1]:
            raise SettingsError(
                f"The week {date:%Y-%m-%d} is outside the data, whose forecasts run from "
                f"{dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}. Choose one of those, or add data."
            )
    first, last = first or dates[0], last or dates[-1]
    chosen = [n for n, date in zip(weeks, dates, strict=True) if first <= date <= last]
    if not chosen:
        cause = "The range runs backwards" if first > last else "Every currency sits out"
        raise SettingsError(
            f"{cause} from {first:%Y-%m-%d} to {last:%Y-%m-%d}. Choose other weeks."
        )
    return chosen


@dataclass(frozen=True, eq=False)
class Plan:
    """A model, and the history with that model's covariance."""

    model: Model
    history: History

    @cached_property
    def _fit_settings(self) -> str:
        model = self.model
        return digest(model.name, model.identity(), model.settings.seed, self.history.window)

    def posterior_key(self, n: int) -> str:
        """Names the posterior that a fit at week `n` gives."""
        return digest(self.model.version, self._fit_settings, self.history.fingerprints[n])

    def fingerprint(self, n: int) -> str:
        """Names the forecast at week `n`: the model's version, its settings, and the data so far.

        A stored week is up to date exactly when it has this fingerprint.
        """
        settings = self.model.settings
        own = digest(self._fit_settings, settings.horizon, settings.features.train_weeks)
        return f"{self.model.version}-{own}-{self.history.fingerprints[n]}"

    @cached_property
    def grid(self) -> list[int]:
        """The weeks that are always fitted afresh."""
        history, weeks = self.history, forecast_weeks(self.history, self.model.settings)
        number, grid = week_number(history.weeks), weeks[:1]
        for before, n in itertools.pairwise(weeks):
            spacing = next(
                step for below, step in self.model.fit_spacing if n - history.first < below
            )
            if (
                (
                    catalogue.is_model(self.model.name)
                    and number[n] // spacing != number[before] // spacing
                )
                or history.start(n) != history.start(before)
                or (history.entered[n] != history.entered[before]).any()
                or (history.joined[n] != history.joined[before]).any()
            ):
                grid.append(n)
        return grid
