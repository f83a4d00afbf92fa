"""Reads a home from Python."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fx_pipeline.api.draws import for_arviz
from fx_pipeline.api.questions import Questions, Week, as_day, as_list
from fx_pipeline.errors import SettingsError, unknown
from fx_pipeline.home.folder import Home
from fx_pipeline.models.catalogue import source_of
from fx_pipeline.store.forecasts import Forecasts
from fx_pipeline.store.schema import TABLES

if TYPE_CHECKING:
    import xarray

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HomeReader(Questions):
    """Reads a home, and holds no connection between calls."""

    _path: Path

    @contextlib.contextmanager
    def _archive(self) -> Iterator[Forecasts]:
        home = Home(self._path)
        with home.db.reusing():
            if home.settings.factors and not home.is_loaded():
                log.warning("The data or a factor's code has changed. Any command loads it again.")
            yield home.forecasts()

    def table(self, name: str, **filters: Any) -> pd.DataFrame:
        """A table's rows. Each filter is a column's value, or a list of values.

        A table that follows from the forecasts has a column `outdated`. It is true for rows that
        the home's stored inputs and its settings would no longer give.
        """
        dates = (
            {c.name for c in TABLES[name].columns if c.type == "DATE"} if name in TABLES else set()
        )
        filters = {k: pd.to_datetime(v) if k in dates else v for k, v in filters.items()}
        with self._archive() as stored:
            rows = stored.marked(name, **filters)
            for model in as_list(filters.get("model", ())) if rows.empty else ():
                names = {*stored.settings.known_names, *stored.fits()["model"]}
                if source_of(model) not in names:
                    raise SettingsError(unknown("model", model, stored.settings.known_names))
            return rows

    def posterior(self, model: str, week: Week = None) -> xarray.DataTree:
        """For ArviZ: the fit behind a week's forecast, before reweighting. See `fits.fit_week`."""
        posterior, fit = Home(self._path).forecasts().posterior(model, as_day(week))
        tree = for_arviz(posterior)
        tree.attrs |= {"fit_week": f"{fit['fit_week']:%Y-%m-%d}", "outdated": int(fit["outdated"])}
        return tree


def open_home(path: str | Path | None = None) -> HomeReader:
    """A home that a command has made. Default: FX_PIPELINE_HOME, or ./fx-home."""
    return HomeReader(Home.at(path).path)
