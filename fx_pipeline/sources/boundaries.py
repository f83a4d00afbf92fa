"""Finds where a dated table's rows end: at a footer, or at a second header."""

import pandas as pd

from fx_pipeline.errors import DataError
from fx_pipeline.sources import cells
from fx_pipeline.sources.headers import Heading, key

MAX_FOOTER_ROWS = 200


def _list_texts(row: pd.Series) -> list[str]:
    return list(row.astype("str").fillna("").str.strip())


def _build_header_error(name: str, row_number: object, texts: list[str]) -> DataError:
    return DataError(
        f"{name}: row {row_number} is a second header, {', '.join(filter(None, texts))!r}, "
        "whose columns differ from the first's. Put each series in one column throughout, "
        "or split the file at that row and give `fx-pipeline init --data` their directory."
    )


def _is_header(heading: Heading, rows: pd.DataFrame) -> pd.Series:
    """Mark the `rows` in which a text cell is one of the labels in `heading`."""
    labels = {key(label) for row in heading.rows for label in row if label}
    labels = {label for label in labels if not cells.looks_like_number(label)}
    is_header = pd.Series(False, rows.index)
    for _, column in rows.select_dtypes(exclude="number").items():
        is_header |= column.isin([text for text in column.dropna().unique() if key(text) in labels])
    return is_header


def check_repeated_headers(name: str, heading: Heading, rows: pd.DataFrame) -> None:
    """Refuse a header among the undated `rows` of the table `name`, unless it is its `heading`."""
    for row_number, row in rows[_is_header(heading, rows)].drop_duplicates().iterrows():
        texts = _list_texts(row)
        labels = {
            index: key(text)
            for index, text in enumerate(texts)
            if text and not cells.looks_like_number(text) and not cells.looks_like_date(text)
        }
        if any(label not in map(key, heading.labels(index)) for index, label in labels.items()):
            raise _build_header_error(name, row_number, texts)


def check_row_widths(
    name: str, heading: Heading, rows: pd.DataFrame, width: int, separator: str, is_dated: bool
) -> None:
    """Refuse any of `rows` with over `width` cells. If `is_dated`, a footer may have them."""
    is_too_wide = rows.iloc[:, width:].notna().any(axis=1)
    if is_dated and is_too_wide.any():
        is_too_wide &= rows.index <= _find_last_dated_row(rows)
    if (first := rows[is_too_wide].head(1)).empty:
        return
    texts = list(filter(None, _list_texts(first.iloc[0])))
    if is_dated and _is_header(heading, first).any():
        raise _build_header_error(name, first.index[0], texts)
    raise DataError(
        f"{name}: row {first.index[0]}, {separator.join(texts)!r}, has more cells than the header. "
        "If its numbers have commas in them, quote them or separate the cells with semicolons."
    )


def find_footer_rows(rows: pd.DataFrame, date_index: int) -> list[int]:
    """Return the numbers of the `rows`, all below the last date, that make up a footer.

    It starts at the first row that has a word in the column `date_index`, or that has neither a
    date nor a number. A value without a date above that is still an error.
    """
    for row_number, row in rows.dropna(how="all").tail(MAX_FOOTER_ROWS).iterrows():
        texts = _list_texts(row)
        has_number = any(map(cells.looks_like_number, texts))
        has_date = cells.looks_like_date(texts[date_index])
        if not has_date and (texts[date_index][:1].isalpha() or not has_number):
            footer = rows.loc[row_number:, date_index].astype("str").fillna("")
            return list(footer.index[~footer.map(cells.looks_like_date).astype(bool)])
    return []


def _find_last_dated_row(table: pd.DataFrame) -> int:
    """Return the number of the last row of `table` with a date in a cell, or else of its last."""
    for row_number, row in table.tail(MAX_FOOTER_ROWS)[::-1].iterrows():
        texts = _list_texts(row)
        if any(map(cells.looks_like_date, texts)) and any(map(cells.looks_like_number, texts)):
            return int(row_number)
    return int(table.index[-1])
