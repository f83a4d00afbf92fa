"""Locates the table of positions in a file, a workbook or a frame."""

import csv
import datetime as dt
import io
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from fx_pipeline.errors import DataError
from fx_pipeline.settings.operations import PositionLayout
from fx_pipeline.sources import cells, tables, workbooks
from fx_pipeline.sources.positions import vocabulary
from fx_pipeline.sources.positions.vocabulary import normalize_text
from fx_pipeline.sources.tables import Document
from fx_pipeline.sources.workbooks import Worksheet

MAX_HEADER_ROW = 150
_SEPARATORS = ",;\t|"
_QUALIFIER = r"\s*[(\[].*[)\]]\s*$|\s+in\s+\S+$|\s+[A-Z]{3}$(?<!CCY)(?<!AMT)(?<!DUE)"


@dataclass(frozen=True, eq=False)
class PositionTable:
    """The rows below a header. Columns are indexed from 0, and rows as in the file.

    Attributes:
        name: the file and any sheet, for messages.
        texts: each cell as text; empty if the cell is.
        sheet: the typed cells, with their number formats and formulas.
        titles: the sheet's name and all text outside the table.
        separator: that of a delimited file, or the empty string.
    """

    name: str
    headers: list[str]
    texts: pd.DataFrame
    sheet: Worksheet
    titles: list[str]
    separator: str = ""

    @cached_property
    def normalized_headers(self) -> list[str]:
        """The headers, as `normalize_text` returns them."""
        return [normalize_text(header) for header in self.headers]

    def get_column_name(self, column: int) -> str:
        """Return the header that selects `column` alone, or else its number from 1."""
        is_unique = find_columns(self.headers, self.headers[column]) == [column]
        return self.headers[column] if is_unique and self.headers[column] else str(column + 1)

    def create_error(self, row: Any, problem: str) -> DataError:
        """Return the error for `problem` in the row numbered `row`."""
        return DataError(f"{self.name}, row {row}: {problem}")


def find_columns(headers: Sequence[str], name: str) -> list[int]:
    """Return the indices of the headers that equal `name`, ignoring case and punctuation."""
    key = normalize_text(name)
    exact = [i for i, header in enumerate(headers) if header == name]
    return exact or [i for i, header in enumerate(headers) if key and normalize_text(header) == key]


def match_synonyms(headers: Sequence[str], field: str) -> list[int]:
    """Return the indices of the headers that are synonyms of `field`.

    An amount's header may end in a qualifier, as in `Amount (EUR '000)`.
    """
    pattern = re.compile(vocabulary.FIELD_HEADERS[field] or "(?!)")
    return [
        column
        for column, header in enumerate(headers)
        if pattern.fullmatch(normalize_text(header))
        or ("amount" in field and pattern.fullmatch(normalize_text(re.sub(_QUALIFIER, "", header))))
    ]


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if value is None or pd.isna(value) is True:
        return ""
    if isinstance(value, dt.date):
        return f"{value:%Y-%m-%d}"
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _format_cells(values: pd.DataFrame) -> pd.DataFrame:
    return values.map(_format_cell).astype("str")


def _is_position_row(row: Iterable[str]) -> bool:
    filled = [text for text in row if text]
    has_currency = any(map(vocabulary.is_currency_text, filled))
    return has_currency and any(map(cells.looks_like_number, filled))


def _find_header(rows: Sequence[Sequence[str]], mapping: Mapping[str, str]) -> tuple[int, int]:
    """Return a confidence from 0 (no header) to 2, and the index of the header among `rows`."""

    def has_field(row: Sequence[str], field: str) -> bool:
        if field not in mapping:
            return bool(match_synonyms(row, field))
        is_constant = field == "currency" and vocabulary.is_currency_text(mapping[field])
        return is_constant or bool(find_columns(row, mapping[field]))

    for index, row in enumerate(rows):
        if has_field(row, "currency") and has_field(row, "amount"):
            return 2, index
    for index, row in enumerate(rows):
        if _is_position_row(row):
            return int(index > 0), index - 1
    for index, row in enumerate(rows):
        if has_field(row, "amount"):
            return 1, index
    return 0, 0


def _list_texts(texts: pd.DataFrame) -> list[str]:
    return [" ".join(filter(None, row)) for row in texts.to_numpy().tolist()]


def _extract_table(
    name: str, sheet: Worksheet, layout: PositionLayout, titles: list[str], separator: str = ""
) -> PositionTable:
    texts = _format_cells(sheet.values)
    top_rows = texts[:MAX_HEADER_ROW].to_numpy().tolist()
    confidence, header_index = _find_header(top_rows, layout.columns)
    if not confidence:
        raise DataError(
            f"{name} has no header with the columns currency and amount; it begins "
            f"{next(iter(_list_texts(texts[:1])), '')[:120]!r}. Add that header above the rows."
        )
    for row_number, row in zip(texts.index, top_rows[:header_index], strict=False):
        if _is_position_row(row):
            raise DataError(
                f"{name}, row {row_number}: {' '.join(filter(None, row))!r} is above the header in "
                f"row {texts.index[header_index]}. Move it into the table, or delete it."
            )
    titles = [*titles, *_list_texts(texts[:header_index])]
    body = texts[header_index + 1 :]
    return PositionTable(name, top_rows[header_index], body, sheet, titles, separator)


def _read_delimited(name: str, content: bytes, layout: PositionLayout) -> PositionTable:
    text = tables.decoded(content)

    def parse_rows(separator: str) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)

    def score_separator(separator: str) -> tuple[int, int]:
        top_rows = itertools.islice(parse_rows(separator), MAX_HEADER_ROW)
        rows = [[cell.strip() for cell in row] for row in top_rows if any(row)]
        confidence, header_index = _find_header(rows, layout.columns)
        return confidence, len(rows[header_index]) if confidence else 0

    separator = max(_SEPARATORS, key=score_separator)
    grid = workbooks.build_grid(enumerate(parse_rows(separator), start=1))
    table = _extract_table(name, workbooks.create_worksheet("", grid), layout, [], separator)
    width = score_separator(separator)[1]
    if (is_too_wide := (table.texts.iloc[:, width:] != "").any(axis=1)).any():
        row_text = separator.join(filter(None, table.texts[is_too_wide].iloc[0]))
        raise table.create_error(
            is_too_wide.idxmax(),
            f"{row_text!r} has more cells than the header. Quote each cell that contains "
            f"{separator!r}, or add a header for the extra column.",
        )
    merged_row = rf"[\r\n].*\b[A-Za-z]{{3}}[{separator}]\W*\d"
    for _, column in table.texts.items():
        if (is_merged := column.str.contains(merged_row)).any():
            raise table.create_error(
                is_merged.idxmax(), "a quotation mark encloses the following rows. Remove it."
            )
    return table


def _may_hold_positions(texts: pd.DataFrame, layout: PositionLayout) -> bool:
    rows = texts.to_numpy().tolist()
    if any(map(_is_position_row, rows)):
        return True
    mentions_currency = any(
        vocabulary.is_currency_text(word) for line in _list_texts(texts) for word in line.split()
    )
    has_amounts = _find_header(rows[:MAX_HEADER_ROW], layout.columns)[0] > 0
    has_numbers = any(cells.looks_like_number(text) for row in rows for text in row)
    return has_numbers and (has_amounts or mentions_currency)


def _read_workbook(
    document: Document, content: bytes, layout: PositionLayout
) -> tuple[list[PositionTable], list[str]]:
    sheets = {sheet.name: sheet for sheet in workbooks.read_worksheets(content, document.suffix)}
    texts = {name: _format_cells(sheet.values) for name, sheet in sheets.items()}
    candidates = [name for name in sheets if _may_hold_positions(texts[name], layout)]
    selected = list(dict.fromkeys(layout.sheets)) or candidates or list(sheets)[:1]
    if unknown_names := [name for name in selected if name not in sheets]:
        raise DataError(
            f"{document.name} has no sheet {unknown_names[0]!r}. Its sheets are "
            f"{', '.join(map(repr, sheets))}."
        )
    if len(selected) > 1 and not layout.sheets:
        raise DataError(
            f"{document.name} has {len(selected)} sheets that may hold positions: "
            f"{', '.join(map(repr, selected))}. Select each one to add with --sheet NAME "
            "(`sheets` in Python and under [risk])."
        )
    remarks = [
        line for name in sheets if name not in candidates for line in _list_texts(texts[name])
    ]
    position_tables = [
        _extract_table(
            f"{document.name}, sheet {name!r}" if len(sheets) > 1 else document.name,
            sheets[name],
            layout,
            [name, *remarks],
        )
        for name in selected
    ]
    return position_tables, [n for n in sheets if n not in selected and not texts[n].empty]


def read_tables(
    document: Document, layout: PositionLayout
) -> tuple[list[PositionTable], list[str]]:
    """Return the tables to read, and the names of the non-empty sheets that are skipped."""
    content = document.content
    if isinstance(content, pd.DataFrame) or document.suffix in (".parquet", ".json"):
        frame = tables.read(document)
        headers = [" ".join(frame.heading.labels(column)) for column in range(frame.cells.shape[1])]
        sheet = workbooks.create_worksheet("", frame.cells.astype(object))
        return [PositionTable(document.name, headers, _format_cells(sheet.values), sheet, [])], []
    with tables.translate_read_errors(document):
        if document.suffix in tables.EXCEL:
            return _read_workbook(document, content, layout)
        return [_read_delimited(document.name, content, layout)], []
