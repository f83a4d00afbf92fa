"""What can be asked of stored forecasts, whether a home or a backtest's results hold them."""

import datetime as dt
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import pandas as pd

from fx_pipeline import clock
from fx_pipeline.backtesting.archive import Archive
from fx_pipeline.errors import SettingsError
from fx_pipeline.models.distribution import Distribution
from fx_pipeline.research import comparison
from fx_pipeline.risk import analysis, rates
from fx_pipeline.risk.standpoint import Standpoint
from fx_pipeline.settings import parse
from fx_pipeline.sources.positions import PositionSource

Week = str | dt.date | None
log = logging.getLogger(__name__)


def as_day(week: Week) -> pd.Timestamp | None:
    """A date in any of its usual forms."""
    try:
        return None if week is None else pd.Timestamp(week).normalize()
    except ValueError, AttributeError:
        raise SettingsError(f"{week!r} is not a date. Write one such as 2024-01-05.") from None


def as_list(values: Any) -> list[Any]:
    """A list, from one value or from several."""
    return list(values) if pd.api.types.is_list_like(values) else [values]


class Questions(ABC):
    """In each method, the model defaults to the production one, and the week to its latest."""

    @abstractmethod
    def _archive(self) -> AbstractContextManager[Archive]:
        """The forecasts, for the length of a block."""

    def _compared(
        self, names: Sequence[Any], first: Week, last: Week, open_holdout: bool
    ) -> comparison.Comparison:
        with self._archive() as archive:
            chosen = [name for each in names for name in as_list(each)] or archive.settings.models
            span, opening = (as_day(first), as_day(last)), clock.now() if open_holdout else None
            found = comparison.compare(archive, chosen, span, opening)
            for words in (*found.doubts, *archive.holdouts.notes()):
                log.warning(words)
        return found

    def compare(
        self,
        *names: str | Sequence[str],
        first: Week = None,
        last: Week = None,
        open_holdout: bool = False,
    ) -> pd.DataFrame:
        """The table that the `compare` command gives. Its `attrs["notes"]` has the words.

        Args:
            names: the benchmark, then its rivals. Default: all that were backtested, in order.
        """
        found = self._compared(names, first, last, open_holdout)
        found.table.attrs["notes"] = [*found.doubts, *found.notes]
        return found.table

    def increments(
        self, *names: str | Sequence[str], first: Week = None, last: Week = None
    ) -> pd.DataFrame:
        """What one factor adds, for each two of the models that differ by it alone."""
        return self._compared(names, first, last, open_holdout=False).increments

    def distribution(
        self, week: Week = None, horizon: int = 1, model: str | None = None
    ) -> Distribution:
        """The forecast made at a Friday, of log returns against USD summed over so many weeks."""
        with self._archive() as archive:
            name, day = archive.chosen(model, as_day(week))
            for note in (notes := archive.describe_restatement(name, day)):
                log.warning(note)
            mixture = archive.mixture(name, day, horizon)
            return Distribution(mixture, week=day, horizon=horizon, restated=bool(notes))

    def risk(
        self,
        holdings: PositionSource | None = None,
        *,
        base: str | None = None,
        horizons: int | Sequence[int] = (),
        levels: float | Sequence[float] = (),
        given: Mapping[str, float] | None = None,
        hedge: str | Sequence[str] = (),
        week: Week = None,
        model: str | None = None,
        record_weeks: int | None = analysis.RECORD_WEEKS,
        columns: Mapping[str, str] | None = None,
        ignore_columns: str | Sequence[str] = (),
        sheets: str | Sequence[str] = (),
        decimal: str | None = None,
    ) -> analysis.Risk:
        """The risk of a book, as the `risk` command gives it. Without a week, as of the latest day.

        Args:
            holdings: amounts by currency or pair, or a file or frame of `currency, amount`.
            given: simple moves in spot against the base, so that 0.05 is a rise of 5%.
            hedge: the currencies that may be traded.
            record_weeks: over how many past weeks to test the VaR; None for all that are stored.
            columns: the header or constant for each field of `holdings`, as `--column` gives it.
            ignore_columns: the columns of `holdings` that do not affect the exposure.
            sheets: the sheets of `holdings` to add up.
            decimal: the decimal mark of `holdings`, `"."` or `","`.
        """
        layout = {
            "columns": {field: str(value) for field, value in (columns or {}).items()},
            "ignore_columns": [*map(str, as_list(ignore_columns))],
            "sheets": as_list(sheets),
            "decimal": decimal,
        }
        asked = analysis.Question(
            base,
            as_list(horizons),
            as_list(levels),
            dict(() if given is None else given.items()),
            as_list(hedge),
            record_weeks,
            parse({"risk": layout}, "the arguments").risk,
        )
        with self._archive() as archive:
            at = Standpoint(archive, model, as_day(week))
            return analysis.assess(at, holdings, asked, clock.now())

    def pairs(
        self,
        pairs: str | Sequence[str],
        horizons: int | Sequence[int] = 1,
        *,
        below: float | None = None,
        week: Week = None,
        model: str | None = None,
    ) -> pd.DataFrame:
        """Bands for spot rates such as EURCHF, as `forecast --pair` gives them."""
        with self._archive() as archive:
            at = Standpoint(archive, model, as_day(week))
            for note in archive.describe_restatement(at.model, at.week):
                log.warning(note)
            return rates.bands(at, as_list(pairs), as_list(horizons), below)
