"""Splits a table, wide or long, into the series that it holds, each with the words around it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import DataError
from fx_pipeline.sources import cells, mapping, names
from fx_pipeline.sources.reference import Days, day_numbers
from fx_pipeline.sources.tables import Table

MAX_SERIES = 1000
_LONGEST_HINT = 200


def says(pattern: str, *texts: str) -> bool:
    """Whether any of the texts has a word, or words, that the pattern matches."""
    return any(re.search(rf"(?i)(?<![a-z])(?:{pattern})(?![a-z])", text) for text in texts)


@dataclass(frozen=True, eq=False)
class Candidate:
    """One series of numbers, with one value for each day.

    Attributes:
        entry: the keys of a mapping that pick it out.
        headers: the labels above its column.
        labels: in a long table, the texts of its rows.
        context: what it shares with the rest: the title, and the sheet's and the file's names.
    """

    entry: dict[str, Any]
    place: int
    headers: tuple[str, ...]
    labels: tuple[str, ...]
    context: tuple[str, ...]
    days: Days
    values: Floats

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return " ".join([*self.entry.get("where", {}).values()] or self.headers) or (
            f"column {self.place + 1}"
        )

    @property
    def own(self) -> tuple[str, ...]:
        """The texts that tell it from the other series."""
        return tuple(map(names.normalize_forward_ticker, (*self.labels, *self.headers[::-1])))

    @cached_property
    def is_like_a_price(self) -> bool:
        """Whether it is positive, and changes by little from one row to the next."""
        if (self.values <= 0).mean() > 0.01:
            return False
        step, move = (np.median(np.abs(np.diff(x, prepend=x[0]))) for x in self.logs)
        return bool(move < 0.03 * np.sqrt(np.clip(step, 1, 7)))

    @cached_property
    def logs(self) -> tuple[Days, Floats]:
        """The days and the logs of its positive values."""
        return self.days[self.values > 0], np.log(self.values[self.values > 0])


@dataclass
class Layout:
    """A table's series, its file's keys in a mapping, and what its layout leaves open."""

    table: Table
    entry: dict[str, Any]
    candidates: list[Candidate] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    is_intraday: bool = False
    lacks_zone: bool = False


def _share_of_numbers(table: Table, place: int) -> float:
    sample = pd.Series(table.samples[place], dtype="str")
    sample = sample[~cells.is_missing(sample)]
    if sample.empty:  # It may start late.
        sample = pd.Series(table.cells[place].dropna().unique(), dtype="str")
        sample = sample[~cells.is_missing(sample)]
    return float(sample.str.strip().str.fullmatch(cells.NUMBER).mean()) if len(sample) else np.nan


def _numbers(column: pd.Series, decimal: str | None) -> Floats:
    """Text that is no number counts as missing here. Loading names it."""
    if column.dtype.kind not in "fiu":
        column = column.where(column.astype("str").str.strip().str.fullmatch(cells.NUMBER))
    while True:
        try:
            return np.where(np.isfinite(found := cells.numbers(column, decimal)), found, np.nan)
        except cells.UnclearMarkError:
            raise
        except cells.CellError as error:
            column = column.mask(column == column.iloc[error.position])


def _values(layout: Layout, places: list[int]) -> dict[int, Floats]:
    """Each column's numbers. A decimal comma that one column shows holds for all of them."""
    table = layout.table
    texts = [text for place in places for text in table.samples[place]]
    if any(table.cells[index].dtype == object for index in places):  # Typed cells show no mark.
        sample = table.cells[places].head(1000).to_numpy().ravel()
        texts = [cell for cell in sample if isinstance(cell, str)]
    has_commas = any(re.fullmatch(r"-?(\d+,\d\d?|\d+,\d{4,}|(0|\d{4,}),\d+)%?", t) for t in texts)
    has_points = any(re.search(r"\.(\d\d?|\d{4,})%?$", text) for text in texts)
    try:
        return {place: _numbers(table.cells[place], None) for place in places}
    except cells.UnclearMarkError as error:
        mark = "," if has_commas else "."
        if has_commas != has_points:
            layout.entry["decimal"] = mark
        else:
            layout.questions.append(f"{error}.")
        return {place: _numbers(table.cells[place], mark) for place in places}


def _splitting(table: Table, texts: list[int], dates: int) -> list[int]:
    """The columns of a long table that tell its series apart. A wide table has none."""
    codes = {p: pd.factorize(table.cells[p])[0] + 1 for p in texts}
    moment = pd.factorize(table.dates(dates))[0].astype(np.int64)
    options = [p for p in texts if 1 < len(np.unique(codes[p][moment >= 0])) <= MAX_SERIES]
    options = [p for p in options if isinstance(table.name_of(p), str)]
    chosen: list[int] = []

    def names_currencies(place: int) -> bool:
        return table.share(place, lambda t: bool(names.pair_in(t) or names.currency_in(t))) > 0.9

    while options:
        keys = {p: pd.factorize(moment * (MAX_SERIES + 2) + codes[p])[0] for p in options}
        best = max(options, key=lambda place: keys[place].max())
        if keys[best].max() <= 1.02 * moment.max() + 1:
            break
        chosen.append(best)
        options.remove(best)
        moment = keys[best].astype(np.int64)
    return sorted(chosen) or [p for p in options if names_currencies(p)][:1]


def _stamps(layout: Layout, place: int) -> pd.DataFrame:
    try:
        return layout.table.stamps(place, None)
    except DataError:  # The order of day and month is not shown. Loading asks for it.
        return layout.table.stamps(place, False)


def _first_dates(table: Table) -> int:
    """Of several columns of dates at a table's start, the one that tells the rows apart best."""
    places = table.date_places
    return max(places, key=lambda place: table.cells[place].nunique() * _leads(table, place))


def _leads(table: Table, place: int) -> bool:
    first = table.date_places[0]
    return mapping.block_dates(table, first, place + 1)[0] == first


def _groups(table: Table, places: list[int]) -> Iterator[tuple[dict[str, str], Any]]:
    headers = [str(table.name_of(place)) for place in places]
    groups = table.groups(headers) if places else {(): np.arange(len(table.cells))}
    if len(groups) > MAX_SERIES:
        raise DataError(f"{table.name} has over {MAX_SERIES} series. Keep only those you use.")
    for rows in sorted(groups.values(), key=lambda rows: rows[0]):
        texts = [table.cells[place].iloc[rows[0]] for place in places]
        if not any(map(pd.isna, texts)):
            yield {h: str(text).strip() for h, text in zip(headers, texts, strict=True)}, rows


def layout_of(table: Table, sheet: str | None) -> Layout:
    """The table's candidates. It has none if it lacks dates or numbers."""
    layout = Layout(table, {"path": table.name} | ({"sheet": sheet} if sheet else {}))
    if not table.date_places:
        return layout
    first = _first_dates(table)
    layout.entry["date"] = table.name_of(first)
    rest = [p for p in table.cells if p not in table.date_places and table.samples[p]]
    rest = [p for p in rest if table.share(p, cells.looks_like_time) < 0.5]
    shares = {place: _share_of_numbers(table, place) for place in rest}
    values = _values(layout, [place for place in rest if shares[place] > 0.5])
    texts = [place for place in rest if shares[place] <= 0.5]
    splitting = _splitting(table, texts, first)
    context = (
        sheet or "",
        Path(table.name).stem,
        table.heading.title,
        Path(table.name).parent.name,
    )
    dating = {place: mapping.block_dates(table, first, place) for place in values}
    stamps = {place: _stamps(layout, place) for place in {first, *(d for d, _ in dating.values())}}
    for where, rows in _groups(table, splitting):
        others = [table.cells[place].iloc[rows].dropna().unique() for place in texts]
        steady = [str(own[0]) for own in others if len(own) == 1]
        labels = tuple(
            dict.fromkeys([*where.values(), *(t for t in steady if len(t) < _LONGEST_HINT)])
        )
        for place, numbers in values.items():
            dates, is_clear = dating[place]
            own = (
                stamps[dates].iloc[rows].assign(value=numbers[rows]).dropna(subset=["day", "value"])
            )
            if own.empty:
                continue
            daily = own.sort_values(["day", "seconds"]).drop_duplicates("day", keep="last")
            if len(daily) < len(own) and own["seconds"].nunique() > 1:
                layout.is_intraday = True
            if own["seconds"].between(1, 86339).any() and (own["zone"] == "").any():
                layout.lacks_zone = True
            entry: dict[str, Any] = {"column": table.name_of(place)}
            if dates != first:
                entry["date"] = table.name_of(dates)
                if not is_clear:
                    layout.questions.append(f"Is {entry['column']!r} dated by {entry['date']!r}?")
            layout.candidates.append(
                Candidate(
                    entry | ({"where": where} if where else {}),
                    place,
                    tuple(table.heading.labels(place)),
                    labels,
                    context,
                    day_numbers(daily["day"]),
                    daily["value"].to_numpy(),
                )
            )
    return layout
