"""Finds where a table's title ends, which rows head it, and where its data begins."""

import collections
import itertools
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fx_pipeline.sources import cells

Row = Sequence[str]


def plain(text: object) -> str:
    """A label in its usual characters, without spaces around it."""
    return unicodedata.normalize("NFKC", str(text)).strip()


def key(label: object) -> str:
    """A label without regard to case or spacing."""
    return " ".join(plain(label).split()).casefold()


@dataclass(frozen=True)
class Heading:
    """All that stands above the data.

    Attributes:
        start: how many lines that is.
        rows: the header rows. In all but the last, a label also covers the blanks on its right.
    """

    start: int
    rows: tuple[Row, ...]
    title: str = ""

    def labels(self, place: int) -> list[str]:
        """A column's labels, from the top."""
        return [row[place] for row in self.rows if place < len(row) and row[place]]

    def places(self, name: str) -> list[int]:
        """The columns that a name could mean. One that is spelt exactly so comes before others."""
        width = max(map(len, self.rows), default=0)
        joined = [" ".join(self.labels(place)) for place in range(width)]
        for spelling, row in itertools.product((plain, key), (*self.rows[::-1], joined)):
            if found := [i for i, label in enumerate(row) if spelling(label) == spelling(name)]:
                return found
        return []


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _first_dated(rows: Sequence[Row]) -> tuple[int, int] | None:
    """The row and column at which a run of dates begins. A date or two in a title is no run."""
    for is_date in (cells.looks_like_date, cells.looks_like_day_count):
        dated = [{i for i, cell in enumerate(row) if is_date(cell)} for row in rows]
        if counts := collections.Counter(place for places in dated for place in sorted(places)):
            column = counts.most_common(1)[0][0]
            used = [i for i, row in enumerate(rows) if any(row)]
            groups = itertools.groupby(used, [column in places for places in dated].__getitem__)
            runs = [list(run) for has_date, run in groups if has_date]
            enough = min(3, max(map(len, runs)))
            valued = [run for run in runs if any(map(cells.looks_like_number, rows[run[0]]))]
            first = next(run for run in runs if len(run) >= enough or run in valued)
            return first[0], column
    return None


def _is_data(row: Row, dates: int) -> bool:
    """Whether a row that lacks a date holds values all the same."""
    label = row[dates] if dates < len(row) else ""
    return not label[:1].isalpha() and any(map(cells.looks_like_number, row[dates + 1 :]))


def _spread(row: Row, width: int) -> Row:
    labels = [*row, *[""] * (width - len(row))]
    for place in range(1, width):
        labels[place] = labels[place] or labels[place - 1]
    return labels


def _heading(rows: Sequence[Row], start: int) -> Heading:
    last = max((i for i in range(start) if _filled(rows[i])), default=-1)
    first = last + 1
    while first and (first > last or any(rows[first - 1][1:])):
        first -= 1
    width = max(map(len, rows[first : start + 1]), default=0)
    spread = [_spread(row, width) for row in rows[first:last]]
    title = " ".join(cell for row in rows[:first] for cell in row if cell)
    return Heading(start, (*spread, rows[last]) if last >= 0 else (), title)


def find(rows: Sequence[Row], wanted: Collection[str], dated_rows: bool = True) -> Heading | None:
    """The heading, from a table's first rows and the headers that it should have.

    Data begins with the dates. A table without dates, or one whose rows need not be dated, begins
    below the row of wanted headers.
    """
    keys = {*map(key, wanted)}
    named = next((i for i, row in enumerate(rows) if keys and keys <= {*map(key, row)}), None)
    top = 0 if named is None else named + 1
    if (named is not None and not dated_rows) or (dated := _first_dated(rows[top:])) is None:
        return None if named is None else _heading(rows, top)
    start, column = top + dated[0], dated[1]
    if named is None:
        if start and _filled(rows[start - 1]) and _is_data(rows[start - 1], column):
            return _heading(rows, start - bool(start > 1))
        return _heading(rows, start)
    is_headed = key(rows[named][column] if column < len(rows[named]) else "") in keys
    if not is_headed or any(_is_data(row, column) for row in rows[top:start]):
        return _heading(rows, top)
    labelled = [row for row in rows[named:start] if any(row)]
    return Heading(start, (*_heading(rows, top).rows[:-1], *labelled[::-1]))
