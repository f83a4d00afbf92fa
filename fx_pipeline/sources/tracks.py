"""Observations as one track for each series and currency, and refusals that name their row."""

import datetime as dt
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.arrays import Floats, Mask
from fx_pipeline.errors import DataError
from fx_pipeline.sources.reference import Days, day_numbers

IF_REAL = " If it is real, list the currency under data.trusted."


class ObservationError(DataError):
    """An invalid observation, with the `source` and the `currency` that it belongs to."""

    source: str = ""
    currency: str = ""


class QuoteError(ObservationError):
    """Prices whose quote, base or scale is not the one that they were read with."""


def add_row_numbers(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with `row` and `written`, as observations from a user's file have them."""
    return rows if "row" in rows else rows.assign(row=0, written=rows["value"])


def _place(row: pd.Series) -> str:
    return f" (row {row['row']})" if row["row"] else ""


def fault[E: ObservationError](
    row: pd.Series,
    problem: str,
    error_type: type[E] = ObservationError,  # type: ignore[assignment]
) -> E:
    """A refusal of one observation. In the problem, {value} stands for it as its file has it."""
    series = row["series"].removeprefix(obs.FACTOR)
    series = series.partition(":")[0] if row["series"].startswith(obs.POINTS) else series
    error = error_type(
        f"{row['source']}, {row['currency']} {series} on {row['date']:%Y-%m-%d}{_place(row)}: "
        + problem.replace("{value}", f"{row['written']:.10g}")
    )
    error.source, error.currency = row["source"], row["currency"]
    return error


@dataclass(frozen=True, eq=False)
class Track:
    """One currency's values of one series, in order of date.

    Attributes:
        starts: `data.start` by currency, which an advised value of that setting must keep.
    """

    series: str
    currency: str
    rows: pd.DataFrame
    day: Days
    value: Floats
    starts: Mapping[str, dt.date] = field(default_factory=dict)

    def refuse(
        self,
        where: Mask | np.bool | bool,
        problem: str,
        error_type: type[ObservationError] = ObservationError,
    ) -> None:
        """Raise the problem for the first row at which `where` holds."""
        if np.any(where):
            raise fault(self.rows.iloc[int(np.argmax(where))], problem, error_type)

    def date(self, place: int | np.integer) -> str:
        """A row's date, as a setting would give it."""
        return str(self.day[place].astype("datetime64[D]"))

    def start_from(self, place: int | np.integer) -> str:
        """The setting that leaves out all before that row."""
        starts = {**self.starts, self.currency: self.date(place)}
        entries = ", ".join(f"{code} = {date}" for code, date in starts.items())
        return f"start = {{{entries}}} under [data]"


def in_order(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Track]]:
    """The rows by series, currency and date, without repeats; and the same as tracks."""
    group = (
        rows["series"].cat.codes.to_numpy(np.int64) << 16 | rows["currency"].cat.codes.to_numpy()
    )
    place = (group << 24) + day_numbers(rows["date"])
    order = np.argsort(place, kind="stable")
    repeated = np.diff(place[order], prepend=place.min() - 1) == 0
    value = rows["value"].to_numpy()[order]
    if (clash := repeated & (value != np.roll(value, 1))).any():
        first, second = (rows.iloc[order[i]] for i in (clash.argmax() - 1, clash.argmax()))
        raise fault(
            second,
            f"the value {{value}} conflicts with {first['written']:.10g} in {first['source']}"
            f"{_place(first)}. Keep one of them.",
        )
    rows = rows.iloc[order[~repeated]].reset_index(drop=True)
    return rows, list(_tracks(rows, group[order[~repeated]]))


def _tracks(rows: pd.DataFrame, group: Floats) -> Iterator[Track]:
    day = day_numbers(rows["date"])
    edges = [0, *(np.flatnonzero(np.diff(group)) + 1), len(rows)]
    for start, stop in itertools.pairwise(edges):
        part = rows.iloc[start:stop]
        names = part["series"].iloc[0], part["currency"].iloc[0]
        yield Track(*names, part, day[start:stop], part["value"].to_numpy())
