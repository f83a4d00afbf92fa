"""Opens a CSV, Excel, Parquet or JSON file as a table, wherever its header is."""

import contextlib
import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import python_calamine
from numpy.typing import NDArray

from fx_pipeline.errors import DataError
from fx_pipeline.settings.data import Header
from fx_pipeline.sources import boundaries, cells, headers, workbooks
from fx_pipeline.sources.headers import Heading, key

EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".json", *EXCEL)
MAX_BYTES = 1_000_000_000
_SEPARATORS = ",;\t|"
_HEAD_LINES = 150
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1254", "cp932", "cp949", "gb18030"),
)
_UNREADABLE = (
    ValueError,
    NotImplementedError,
    TypeError,
    OSError,
    csv.Error,
    zipfile.BadZipFile,
    python_calamine.CalamineError,
)
_DRAFT_IT = "`fx-pipeline init --data PATH` drafts a mapping of any table."


class NoTableError(DataError):
    """A file or a sheet that does not hold the table that was looked for."""


class ColumnError(DataError):
    """A table in which a header means no column, or several."""


@dataclass(frozen=True, eq=False)
class Document:
    """A file's or a reply's bytes, or a frame; the name to call it by; and its format."""

    name: str
    content: bytes | pd.DataFrame
    suffix: str = ".csv"

    @classmethod
    def open(cls, path: Path) -> Document:
        """A file on disk."""
        try:
            if path.stat().st_size > MAX_BYTES:
                raise DataError(f"{path} is over the limit of 1 GB. Keep only the series you use.")
            return cls(str(path), path.read_bytes(), path.suffix.lower())
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


@dataclass(frozen=True, eq=False)
class Table:
    """The cells under a heading. Columns are numbered from 0, and rows as the file has them."""

    name: str
    heading: Heading
    cells: pd.DataFrame
    _stamps: dict[tuple, pd.DataFrame] = field(default_factory=dict, init=False)
    _groups: dict[tuple[str, ...], dict] = field(default_factory=dict, init=False)

    @classmethod
    def blank(cls, name: str) -> Table:
        """A table without rows or columns."""
        return cls(name, Heading(0, ()), pd.DataFrame())

    @cached_property
    def samples(self) -> list[list[str]]:
        """For each column, up to 40 of the cells that are filled, as text, from top to bottom."""
        filled = (column.dropna() for _, column in self.cells.items())
        return [list(own.iloc[:: len(own) // 40 + 1].astype("str")) for own in filled]

    def share(self, place: int, test: Callable[[str], bool]) -> float:
        """The share of a column's sample that passes a test."""
        sample = self.samples[place] if place < len(self.samples) else []
        return sum(map(test, sample)) / max(len(sample), 1)

    @cached_property
    def date_places(self) -> list[int]:
        """The columns that hold dates. Failing any, the first that could hold counts of days."""
        places = range(self.cells.shape[1])
        dated = [i for i in places if self.share(i, cells.looks_like_date) > 0.5]
        return dated or [i for i in places if self.share(i, cells.looks_like_day_count) > 0.9][:1]

    def places(self, name: Header, *, of_dates: bool = False) -> list[int]:
        """The columns that a header or a number could mean. Of several with dates, the first."""
        found = [name - 1] if isinstance(name, int) else self.heading.places(name)
        found = [place for place in found if place < self.cells.shape[1]]
        if len(found) < 2:
            return found
        found = [i for i in found if self.samples[i] and (i in self.date_places) == of_dates]
        return found[:1] if of_dates else found

    def place(self, name: Header, *, of_dates: bool = False) -> int:
        """The one column that a header or a number means."""
        if len(found := self.places(name, of_dates=of_dates)) == 1:
            return found[0]
        held = ", ".join(repr(self.name_of(i)) for i in range(min(self.cells.shape[1], 12)))
        problem = "several columns" if found else "no column"
        garbled = "" if held.isascii() else " If those are garbled, set the file's `encoding`."
        raise ColumnError(
            f"{self.name} has {problem} named {name!r}; its columns are {held}.{garbled} Correct "
            f"the header or the mapping. {_DRAFT_IT}"
        )

    def __getitem__(self, name: Header) -> pd.Series:
        return self.cells[self.place(name)]

    def name_of(self, place: int) -> Header:
        """The header that means this column alone, or else its number."""
        labels, of_dates = self.heading.labels(place), place in self.date_places
        names = [*labels[::-1], " ".join(labels)] if labels else []
        return next((n for n in names if self.places(n, of_dates=of_dates) == [place]), place + 1)

    def dates(self, place: int) -> pd.Series:
        """A column of dates, joined to the times of day if those follow it."""
        column = self.cells[place]
        if self.share(place + 1, cells.looks_like_time) < 0.5:
            return column
        days = column.astype("str").str.removesuffix(" 00:00:00")
        return (days + " " + self.cells[place + 1].astype("str")).fillna(days)

    def stamps(self, place: int, day_first: bool | None) -> pd.DataFrame:
        """A column's `cells.stamps`, and which rows are `text`: a header repeated, or a footer."""
        if (place, day_first) not in self._stamps:
            column = self.dates(place)
            try:
                found = cells.stamps(column, day_first)
            except cells.CellError as error:
                raise DataError(f"{self.name}: {error}.") from None
            labels = [*map(key, self.heading.labels(place))]
            undated = column[found["day"].isna()].dropna().astype("str")
            words = [row for row, text in undated.items() if key(text) in labels]
            if (last := found["day"].last_valid_index()) is not None:
                is_undated = found["day"].isna() & (found.index < last)
                boundaries.check_repeated_headers(self.name, self.heading, self.cells[is_undated])
                words += boundaries.find_footer_rows(self.cells[self.cells.index > last], place)
            self._stamps[place, day_first] = found.assign(text=found.index.isin(words))
        return self._stamps[place, day_first]

    def groups(self, names: Collection[str]) -> dict[tuple[str, ...], NDArray[np.intp]]:
        """The positions of the rows that share their text in these columns, by its keys."""
        if (known := tuple(names)) not in self._groups:
            texts = pd.DataFrame({name: relabel(self[name], key) for name in known})
            found = texts.groupby(list(known)).indices
            self._groups[known] = {k if isinstance(k, tuple) else (k,): v for k, v in found.items()}
        return self._groups[known]

    def rows_where(self, texts: Mapping[str, str]) -> NDArray[np.intp] | slice:
        """The positions of the rows in which each of these columns has the given text."""
        if not texts:
            return slice(None)
        return self.groups(texts).get(tuple(map(key, texts.values())), np.zeros(0, np.intp))


def relabel(column: pd.Series, change: Callable[[str], str]) -> pd.Categorical:
    """Apply a function to each distinct text. An empty cell is the empty text."""
    codes, found = pd.factorize(column)
    new_codes, labels = pd.factorize(pd.Index([*(change(headers.plain(t)) for t in found), ""]))
    return pd.Categorical.from_codes(new_codes[codes], labels).remove_unused_categories()


def _refuse_markup(name: str, text: str) -> None:
    if re.match(r"(?is)\s*<(?:[!?]|html|.*</)", text[:5000]):
        raise DataError(
            f"{name} is an HTML or XML page, not data. If it shows a table, open it in a "
            "spreadsheet and save it as .xlsx or CSV. Otherwise download it again."
        )


def _delimited(
    name: str,
    text: str,
    wanted: Collection[Header],
    numeric: Collection[Header] | None,
    dated: bool,
) -> Table:
    lines = io.StringIO(text[:1_000_000], newline="").readlines()[:_HEAD_LINES]
    if not text[:1_000_000].strip():
        raise NoTableError(f"{name} is empty. Save or download it again.")
    _refuse_markup(name, text)
    names, found = [n for n in wanted if isinstance(n, str)], []
    for separator in (mark for mark in _SEPARATORS if any(mark in line for line in lines)):
        reader = (csv.reader([line], delimiter=separator, skipinitialspace=True) for line in lines)
        rows = [[cell.strip() for cell in next(row)] for row in reader]
        if heading := headers.find(rows, names, dated):
            width = max(map(len, [*heading.rows, *rows[heading.start :][: not heading.rows]]))
            named = all(map(heading.places, names))
            body = rows[heading.start :]
            dates = sum(len(row) > 1 and any(map(cells.looks_like_date, row)) for row in body)
            found.append(((named, dates, width), separator, heading, body))
    if not found:
        raise _build_no_table_error(name, names, lines[0], dated)
    (*_, width), separator, heading, rows = max(found, key=lambda option: option[0])
    plain = _find_numeric_columns(heading, rows, width, numeric)
    stream = io.BytesIO(text.encode())
    stream.seek(len("".join(lines[: heading.start]).encode()))
    # A footer's sentences may contain the separator.
    footer_width = max(line.count(separator) + 1 for line in text[-5000:].splitlines() or [""])
    table = pd.read_csv(
        stream,
        sep=separator,
        names=range(max([width, footer_width, *map(len, rows)])),
        dtype={i: "category" if dated else "str" for i in range(width) if i not in plain},
        low_memory=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=[""],
        index_col=None,
    )
    table.index += heading.start + 1
    boundaries.check_row_widths(name, heading, table, width, separator, dated)
    return Table(name, heading, table.iloc[:, :width])


def _build_no_table_error(name: str, names: list[str], first_line: str, dated: bool) -> DataError:
    sought = f"the columns {', '.join(names)}" if names else "a column of dates"
    return NoTableError(
        f"{name} has no table with {sought}; it begins {first_line.strip()[:120]!r}. Correct "
        f"its header{', and write its dates as 2024-01-31' * dated}."
    )


def _find_numeric_columns(
    heading: Heading, rows: list[list[str]], width: int, numeric: Collection[Header] | None
) -> set[int]:
    if numeric is None:
        return {i for i in range(width) if not _may_be_dates(rows, i)}
    return {i for n in numeric for i in ([n - 1] if isinstance(n, int) else heading.places(n))}


def _build_sheet_table(
    name: str,
    grid: pd.DataFrame,
    headers_sought: Collection[Header],
    numeric: Collection[Header] | None,
    dated: bool,
) -> Table:
    """Return the table in a sheet's `grid`. Numeric cells stay numbers. See `read`."""
    if grid.empty:
        raise NoTableError(f"{name} is empty. Save or download it again.")
    grid = grid.apply(cells.normalize_sheet_column)
    rows: list[list[str]] = []
    row_numbers: list[int] = []
    for row_number, row in grid.head(_HEAD_LINES).iterrows():
        if row_numbers and row_number > row_numbers[-1] + 1:  # An empty row can end a title.
            rows.append([""] * len(row))
            row_numbers.append(row_numbers[-1] + 1)
        rows.append(["" if pd.isna(cell) else str(cell) for cell in row])
        row_numbers.append(row_number)
    names = [header for header in headers_sought if isinstance(header, str)]
    if not (heading := headers.find(rows, names, dated)):
        raise _build_no_table_error(name, names, ",".join(rows[0]), dated)
    last_heading_row = row_numbers[heading.start - 1] if heading.start else 0
    body = grid[grid.index > last_heading_row].copy()
    numeric_columns = _find_numeric_columns(heading, rows[heading.start :], grid.shape[1], numeric)
    for index, column in body.items():
        is_number = column.dropna().map(cells.is_typed_number).astype(bool)
        if not is_number.any():
            body[index] = column.astype("str")
        elif is_number.all() and index in numeric_columns:
            body[index] = pd.to_numeric(column)
    return Table(name, replace(heading, start=last_heading_row), body)


def _may_be_dates(rows: list[list[str]], place: int) -> bool:
    texts = [row[place] for row in rows if place < len(row) and row[place].isdigit()]
    return any(cells.looks_like_date(text) or cells.looks_like_day_count(text) for text in texts)


def _of_frame(name: str, frame: pd.DataFrame) -> Table:
    is_dated = isinstance(frame.index, pd.DatetimeIndex)
    frame = frame.reset_index(drop=not (any(frame.index.names) or is_dated), allow_duplicates=True)
    levels = [frame.columns.get_level_values(i) for i in range(frame.columns.nlevels)]
    heading = Heading(0, tuple([str(label).strip() for label in level] for level in levels))
    numbered = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(1, len(frame) + 1))
    return Table(name, heading, numbered)


def _records(found: Any) -> Any:
    """A JSON list of rows, or the longest list in an object."""
    lists = [v for v in found.values() if isinstance(v, list)] if isinstance(found, dict) else []
    return max(lists, key=len, default=found)


@contextlib.contextmanager
def translate_read_errors(document: Document) -> Iterator[None]:
    """Raise a parser's error in the block as a DataError that names `document`."""
    try:
        if document.suffix in EXCEL and isinstance(document.content, bytes):
            start = document.content[:5000].replace(b"\0", b"")  # Sites serve HTML as .xls.
            _refuse_markup(document.name, start.decode("ascii", "ignore"))
        yield
    except _UNREADABLE as error:
        raise DataError(
            f"Cannot read {document.name}: {str(error).strip()}. Check that its suffix matches its "
            "format, or save it again as .xlsx or CSV."
        ) from None


def sheets(document: Document) -> list[str | None]:
    """A workbook's sheets by name. Any other file, or a workbook of one sheet, has just None."""
    if document.suffix not in EXCEL or isinstance(document.content, pd.DataFrame):
        return [None]
    with translate_read_errors(document):
        names = python_calamine.load_workbook(io.BytesIO(document.content)).sheet_names
    return [*names] if len(names) > 1 else [None]


def decoded(content: bytes, encoding: str | None = None) -> str:
    """The text in the named encoding, or else in the one that the bytes show."""
    return content.decode(
        encoding
        or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)[
            "encoding"
        ]
        or "utf-8"
    ).removeprefix("\ufeff")


def read(
    document: Document,
    wanted: Collection[Header] = (),
    numeric: Collection[Header] | None = (),
    sheet: str | None = None,
    encoding: str | None = None,
    dated: bool = True,
) -> Table:
    """The table under its heading. Cells stay text unless the format types them.

    Args:
        wanted: columns that should be there, which helps to find the header.
        numeric: columns to read as numbers if all their cells are plainly that, with a point.
            None stands for all but the dates.
        dated: whether its rows are a series by date. If not, all below the header are data.
    """
    name, content = document.name, document.content
    with translate_read_errors(document):
        if isinstance(content, pd.DataFrame):
            return _of_frame(name, content)
        if document.suffix == ".parquet":
            return _of_frame(name, pd.read_parquet(io.BytesIO(content)))
        if document.suffix == ".json":
            return _of_frame(name, pd.json_normalize(_records(json.loads(content))))
        if document.suffix not in EXCEL:
            return _delimited(name, decoded(content, encoding), wanted, numeric, dated)
        grid = workbooks.read_grid(content, document.suffix, sheet)
        return _build_sheet_table(name, grid, wanted, numeric, dated)
