"""Reads a workbook's sheets as typed cells, in memory proportional to the non-empty cells."""

import contextlib
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

OPEN_XML_SUFFIXES = (".xlsx", ".xlsm")
"""The formats whose number formats and formulas can be read."""


@dataclass(frozen=True, eq=False)
class Worksheet:
    """One sheet. Each frame is indexed by row number from 1, with columns from 0.

    Attributes:
        values: the non-empty rows; None in an empty cell.
        number_formats: the format of each numeric cell, such as `0.00%`.
        formulas: the text of each formula.
        is_uncalculated: whether the cell is a formula that was saved without its result.
    """

    name: str
    values: pd.DataFrame
    number_formats: pd.DataFrame
    formulas: pd.DataFrame
    is_uncalculated: pd.DataFrame


def build_grid(rows: Iterable[tuple[int, Sequence[Any]]]) -> pd.DataFrame:
    """Return the non-empty `rows`, each given with its number. Blank text becomes None."""
    filled_rows = {}
    for row_number, row in rows:
        if row:
            cells = [None if isinstance(cell, str) and not cell.strip() else cell for cell in row]
            while cells and cells[-1] is None:
                cells.pop()
            if cells:
                filled_rows[row_number] = cells
    width = max(map(len, filled_rows.values()), default=0)
    padded_rows = [row + [None] * (width - len(row)) for row in filled_rows.values()]
    return pd.DataFrame(padded_rows, list(filled_rows), dtype=object)


@contextlib.contextmanager
def _open_sheets(content: bytes, *, data_only: bool) -> Iterator[dict[str, Any]]:
    """Yield streaming worksheets by name. calamine would allocate each one's bounding box."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # Unsupported styles and extensions.
        try:
            workbook = openpyxl.load_workbook(io.BytesIO(content), True, data_only=data_only)
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()
            yield {sheet.title: sheet for sheet in workbook.worksheets}
        except (KeyError, SyntaxError) as error:  # A missing or malformed XML part.
            raise ValueError(f"the workbook is damaged ({error})") from None


def read_grid(content: bytes, suffix: str, sheet: str | None = None) -> pd.DataFrame:
    """Return the values of `sheet` (default: the first), laid out as by `build_grid`."""
    if suffix not in OPEN_XML_SUFFIXES:
        import python_calamine

        workbook = python_calamine.load_workbook(io.BytesIO(content))
        worksheet = workbook.get_sheet_by_name(sheet or workbook.sheet_names[0])
        return build_grid(enumerate(worksheet.to_python(skip_empty_area=False), start=1))
    with _open_sheets(content, data_only=True) as sheets:
        if sheet and sheet not in sheets:
            raise ValueError(f"it has no sheet {sheet!r}; its sheets are {', '.join(sheets)}")
        return build_grid(enumerate(sheets[sheet or next(iter(sheets))].values, start=1))


def _read_open_xml_sheet(value_sheet: Any, formula_sheet: Any, is_stale: bool) -> Worksheet:
    """Read one sheet. If `is_stale`, the writer stored 0 in place of each formula's result."""
    layers: list[dict[int, list[Any]]] = [{}, {}, {}, {}]
    row_pairs = zip(value_sheet.rows, formula_sheet.rows, strict=True)
    for row_number, (value_row, formula_row) in enumerate(row_pairs, start=1):
        if not value_row:
            continue
        formula_texts = [str(c.value) if c.data_type == "f" else None for c in formula_row]
        lacks_result = [
            (cell.value is None and cell.data_type == "n") or (is_stale and cell.value == 0)
            if formula
            else None
            for cell, formula in zip(value_row, formula_texts, strict=True)
        ]
        formats = [c.number_format if isinstance(c.value, int | float) else None for c in value_row]
        rows = ([cell.value for cell in value_row], formats, formula_texts, lacks_result)
        for layer, row in zip(layers, rows, strict=True):
            layer[row_number] = row
    values, number_formats, formulas, uncalculated = (build_grid(x.items()) for x in layers)
    values, formulas = values.align(formulas)
    return Worksheet(
        name=value_sheet.title,
        values=values.astype(object).where(values.notna(), None),
        number_formats=number_formats.reindex_like(values),
        formulas=formulas,
        is_uncalculated=uncalculated.reindex_like(values).eq(True),
    )


def create_worksheet(name: str, values: pd.DataFrame) -> Worksheet:
    """Return a sheet of `values` that has no number formats or formulas."""
    empty = pd.DataFrame(None, values.index, values.columns, dtype=object)
    return Worksheet(name, values, empty, empty, empty.notna())


def read_worksheets(content: bytes, suffix: str) -> list[Worksheet]:
    """Return every sheet, with number formats and formulas if `suffix` is an Open XML one."""
    if suffix not in OPEN_XML_SUFFIXES:
        import python_calamine

        names = python_calamine.load_workbook(io.BytesIO(content)).sheet_names
        return [create_worksheet(name, read_grid(content, suffix, name)) for name in names]
    with (
        _open_sheets(content, data_only=True) as value_sheets,
        _open_sheets(content, data_only=False) as formula_sheets,
    ):
        # openpyxl reports this flag as set when it is absent.
        is_stale = b'fullCalcOnLoad="1"' in zipfile.ZipFile(io.BytesIO(content)).read(
            "xl/workbook.xml"
        )
        return [
            _read_open_xml_sheet(sheet, formula_sheets[name], is_stale)
            for name, sheet in value_sheets.items()
        ]
