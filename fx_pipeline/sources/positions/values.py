"""Parses a position table's currencies and numbers."""

import re
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from fx_pipeline.currencies import split_pair
from fx_pipeline.sources import cells
from fx_pipeline.sources.positions import vocabulary
from fx_pipeline.sources.positions.fields import FieldAssignment, format_column_option
from fx_pipeline.sources.positions.table import PositionTable

MAX_AMOUNT = 1e18
_SYMBOLS = {"£": "GBP|EGP", "€": "EUR", "¥": "JPY|CNY|CNH", "$": "..D|ARS|BRL|CLP|COP|MXN"}
"""The currencies that are written with each symbol."""
_THREE_DECIMAL_CURRENCIES = "BHD|IQD|JOD|KWD|LYD|OMR|TND"
_DECIMAL_CURE = (
    'Set the decimal mark with --decimal "." or --decimal "," (`decimal` in Python and under '
    "[risk]), or save the numbers without thousands separators."
)


def _parse_currency(text: str) -> tuple[str | None, str | None, float]:
    if minor := vocabulary.MINOR_UNITS.get(text) or vocabulary.MINOR_UNITS.get(text.upper()):
        return minor, None, 0.01
    if pair := split_pair(text):
        return *pair, 1.0
    code = vocabulary.CURRENCY_ALIASES.get(text.upper(), text.upper())
    return code or None, None, 1.0


def parse_currencies(texts: pd.Series) -> pd.DataFrame:
    """Return `currency`, `against` (for a pair) and `scale` (0.01 for a minor unit), by row."""
    codes, unique_texts = pd.factorize(texts)
    types = {"currency": "str", "against": "str", "scale": "float"}
    parsed = pd.DataFrame([*map(_parse_currency, unique_texts)], columns=[*types]).astype(types)
    return parsed.iloc[codes].set_axis(texts.index)


def _parse_texts(
    table: PositionTable, texts: pd.Series, currencies: pd.Series, decimal: str | None
) -> pd.Series:
    """Parse cells that are stored as text. `1,234` and `1.234` alone are ambiguous."""
    texts = texts.str.replace(r"(?<=\d)[.,][-–—]+$", "", regex=True)  # 20'000.- is 20000.
    # A program that separates cells by commas writes a decimal point.
    has_three_decimals = currencies.str.fullmatch(_THREE_DECIMAL_CURRENCIES).any()
    try:
        try:
            numbers = cells.numbers(texts, decimal)
        except cells.UnclearMarkError:
            if table.separator != "," or has_three_decimals:
                raise
            numbers = cells.numbers(texts, ".")
    except cells.CellError as error:
        text = texts.iloc[error.position]
        problem = f"{text!r} is not a number. Correct it."
        if isinstance(error, cells.UnclearMarkError):
            problem = f"the comma in {text!r} may be a decimal mark. {_DECIMAL_CURE}"
        raise table.create_error(texts.index[error.position], problem) from None
    return pd.Series(numbers, texts.index)


def parse_numbers(
    assignment: FieldAssignment, field_name: str, rows: pd.Index, decimal: str | None
) -> pd.Series:
    """Return the field's value in each of `rows`; NaN where it is empty or unassigned.

    Args:
        decimal: the decimal mark of cells stored as text, or None to infer it.
    """
    numbers = pd.Series(np.nan, rows)
    if field_name not in assignment.columns:
        return numbers
    table, column = assignment.table, assignment.columns[field_name]
    values, texts = table.sheet.values[column][rows], table.texts[column][rows]
    if (is_uncalculated := table.sheet.is_uncalculated[column][rows]).any():
        row = is_uncalculated.idxmax()
        raise table.create_error(
            row,
            f"the formula {table.sheet.formulas[column][row]} was saved without its result. "
            "Recalculate and save the workbook, or replace the formula by its value.",
        )
    is_typed = values.map(lambda v: isinstance(v, Real | Decimal) and not isinstance(v, bool))
    is_typed = is_typed.astype(bool)
    numbers[is_typed] = values[is_typed].astype(float)
    currencies = assignment.get_texts("currency")[rows].str.upper()
    if len(texts := texts[~is_typed & (texts != "")]):
        numbers[texts.index] = _parse_texts(table, texts, currencies, decimal)
    with_point = texts[texts.str.contains(".", regex=False)]
    if len(with_point) and field_name != "spot" and not decimal:
        is_ambiguous = with_point.str.fullmatch(r"\D*[1-9]\d{0,2}\.\d{3}\D*")
        if is_ambiguous.all() and (numbers[with_point.index].abs() < 1000).all():
            raise table.create_error(
                with_point.index[0],
                f"the point in {with_point.iloc[0]!r} may mark thousands. {_DECIMAL_CURE}",
            )
    if (is_too_large := numbers.abs() > MAX_AMOUNT).any():
        row = is_too_large.idxmax()
        raise table.create_error(row, f"{numbers[row]:g} is above {MAX_AMOUNT:g}. Correct it.")
    return numbers


def _find_split_numbers(assignment: FieldAssignment, texts: pd.Series, column: int) -> pd.Series:
    """Return the rows whose number an unquoted thousands separator has split into two cells."""
    table = assignment.table
    if table.separator != "," or column + 1 not in assignment.label_columns:
        return pd.Series(False, texts.index)
    next_texts = table.texts[column + 1][texts.index]
    is_group = next_texts.str.fullmatch(r"\d{3}(?:\.\d+)?\)?")
    has_identifiers = next_texts.str.fullmatch(r"\d+").all()
    is_suspect = next_texts.str.startswith("000") | (not has_identifiers)
    return is_group & is_suspect & texts.str.fullmatch(r"\D*\d{1,3}")


def validate_amounts(
    assignment: FieldAssignment, field_name: str, denominations: pd.Series
) -> None:
    """Refuse a cell of the field that may not be a number of units of its currency.

    Args:
        denominations: by row, the currency that the amount is taken to be in.
    """
    table, column = assignment.table, assignment.columns[field_name]
    texts = table.texts[column][denominations.index]
    formats = table.sheet.number_formats[column][texts.index].astype("str").fillna("")
    # `[$€-407]` shows a euro sign, and `[$-409]` no symbol. Quoted text is literal.
    symbols = texts + formats.str.replace("[$", "[", regex=False)
    is_percent = (texts + formats.str.replace(r'"[^"]*"', "", regex=True)).str.contains("%")
    checks = {
        "It is a percentage. Give an amount of the currency, not a share.": is_percent,
        "Its number format adds a unit or a side. Put that in the value.": formats.str.fullmatch(
            r'(?i)[^;]*[0#]\W?"\W*(?:k|m|mn|bn|cr)"[^;]*'
        )
        & ~formats.str.contains(r'[0#],+\W?"'),
        "The next cell seems to continue it. Quote numbers that contain commas.": (
            _find_split_numbers(assignment, texts, column)
        ),
    }
    if "amount_currency" not in assignment or field_name == "counter_amount":
        for symbol, pattern in _SYMBOLS.items():
            example = re.sub(r"^\.\.D", "USD", pattern)[:3]
            problem = (
                f"It is marked with {symbol}. Give it in the currency's own units, without the "
                f"{symbol}, or state its currency with "
                f"{format_column_option('amount_currency', example)}."
            )
            has_symbol = symbols.str.contains(symbol, regex=False)
            checks[problem] = has_symbol & ~denominations.str.match(pattern)
    for problem, is_invalid in checks.items():
        if (is_invalid := is_invalid & (texts != "")).any():
            row = is_invalid.idxmax()
            raise table.create_error(
                row, f"the amount of {denominations[row]} is {texts[row]!r}. {problem}"
            )


def parse_units(assignment: FieldAssignment, rows: pd.Index) -> pd.Series:
    """Return the multiplier of each row's amounts: a number, or a word such as `thousands`."""

    def parse_unit(text: str) -> float:
        if re.fullmatch(r"1(?:[,.' ]?000)*|10*|0\.0*1|1e\d", text or "1"):
            return float(text if text.startswith("0") else re.sub("[,.' ]", "", text or "1"))
        words = vocabulary.normalize_text(text)
        is_plain = words in ("unit", "units", "ones")
        return (
            vocabulary.UNIT_LETTERS.get(words) or vocabulary.find_unit(text) or is_plain or np.nan
        )

    texts = assignment.get_texts("unit")[rows]
    units = texts.map({text: parse_unit(text) for text in texts.unique()}).astype(float)
    if units.isna().any():
        row = units.isna().idxmax()
        raise assignment.table.create_error(
            row, f"the unit {texts[row]!r} is not a power of ten. Give one such as 1000."
        )
    return units
