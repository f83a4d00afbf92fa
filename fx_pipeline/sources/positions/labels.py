"""Refuses a table in which a cell that is not read could change the result."""

import re

import numpy as np
import pandas as pd

from fx_pipeline.errors import DataError
from fx_pipeline.sources import cells
from fx_pipeline.sources.positions import vocabulary
from fx_pipeline.sources.positions.fields import (
    OPTION_NAMES,
    FieldAssignment,
    format_column_option,
    format_ignore_option,
)
from fx_pipeline.sources.positions.table import match_synonyms
from fx_pipeline.sources.positions.vocabulary import normalize_text

_REPORTING_CURRENCY = (
    r"\b(?:IN|INTO|EN|CONVERTED TO|TRANSLATED TO)\W+[KMT]?([A-Z]{3})\b|\b([A-Z]{3}) EQUIV"
    r"|\(([A-Z]{3})\)|^([A-Z]{3})$"
)
_SAMPLE_SIZE = 500
_OPTION_CONTRACT = r"\b[A-Z]{3}(?:/?[A-Z]{3})? (?i:call|put)\b.*\d"
_NOT_VALUED = "are not valued yet"


def _is_identifier_header(header: str) -> bool:
    if re.search(f"{vocabulary.IDENTIFIER_WORDS}$", header):
        return True
    is_label = re.search(f"{vocabulary.LABEL_WORDS}|{vocabulary.IDENTIFIER_WORDS}", header)
    return bool(is_label) and not re.search(vocabulary.AMOUNT_WORDS, header)


def _holds_amounts(header: str, texts: pd.Series) -> bool:
    """Return whether a column of numbers holds quantities, and not document numbers."""
    if _is_identifier_header(header):
        return bool(texts.str.fullmatch(r"\(?-.*|\d+(?:[,'’]\d{3})+(?:\.\d+)?").mean() > 0.5)
    if re.search(vocabulary.AMOUNT_WORDS, header) or not texts.str.fullmatch("[0-9]+").all():
        return True
    numbers, lengths = texts.astype(float), texts.str.len()
    if numbers.max() < 1000 or (np.diff(numbers) == 1).all():
        return bool(len(numbers) == 1 and numbers.max() >= 1e4 and numbers.max() % 1000 == 0)
    is_round = (numbers % 100 == 0).all() and numbers.max() >= 1e4
    return bool(is_round or lengths.max() - lengths.min() > 1)


def _holds_dates(header: str, texts: pd.Series) -> bool:
    if re.fullmatch(vocabulary.TRANSACTION_DATE, header):
        return False
    if re.search(vocabulary.SNAPSHOT_WORDS, header):
        return bool(texts.str.contains(r"\d").all() or "month" in header)
    return not _is_identifier_header(header) and texts.map(cells.looks_like_date).mean() > 0.5


def _is_unit(text: str) -> bool:
    words = normalize_text(text).removeprefix("in ")
    return any(re.fullmatch(pattern, words) for pattern in vocabulary.UNITS.values())


def _confirms_currency(assignment: FieldAssignment, column: int) -> bool:
    """Return whether the user's mapping shows that a column of currency codes is irrelevant.

    If it replaces the column headed `Currency` but no column headed `Amount`, the amounts may
    still be in that currency.
    """
    headers, labels = assignment.table.headers, {*assignment.label_columns}
    return "currency" in assignment.explicit_fields and (
        "amount_currency" in assignment
        or column not in match_synonyms(headers, "currency")
        or bool(labels & {*match_synonyms(headers, "amount")})
    )


def _diagnose_label(
    assignment: FieldAssignment, column: int, texts: pd.Series
) -> tuple[str, list[str]] | None:
    """Return what a label column's non-empty `texts` hold and the fields that it could be."""
    header = assignment.table.normalized_headers[column]
    sample = texts.drop_duplicates()[:_SAMPLE_SIZE]
    is_named_currency = re.search(r"\b(?:currency|ccy|curr?)\b", header)
    is_code = sample.map(vocabulary.is_currency_text)
    if _is_identifier_header(header) and not is_named_currency:  # Tickers such as AMD and ALL.
        is_code &= sample.str[:3].str.upper().isin(vocabulary.TRADED)
    if is_code.mean() > (0 if is_named_currency else 0.5):
        is_copy = any(
            (texts.str.upper() == assignment.get_texts(name)[texts.index].str.upper()).all()
            for name in ("currency", "amount_currency")
        )
        if is_copy or _confirms_currency(assignment, column):
            return None
        return "currency codes", ["currency", "amount_currency", "counter_currency"]
    is_unit_header = re.search(r"\b(?:units?|scale)\b", header)
    is_unit = sample.map(_is_unit) & ((sample.str.len() > 3) | bool(is_unit_header))
    if is_unit.any() and (is_unit_header or not _is_identifier_header(header)):
        return None if "unit" in assignment else ("units", ["unit"])
    words = sample.str.lower()
    if words.str.fullmatch(vocabulary.INACTIVE_STATUS).any() or {"budget", "actual"} <= {*words}:
        return "statuses, so some rows may not be open exposures", []
    if _holds_dates(header, sample):
        several_dates = "several dates (if its rows are successive balances, keep only the latest)"
        return (several_dates, ["value_date"]) if len(sample) > 1 else None
    is_number = sample.map(cells.looks_like_number) & ~sample.map(cells.looks_like_date)
    if is_number.mean() >= 0.5 and "amount" not in assignment.explicit_fields:
        is_copy = texts == assignment.get_texts("amount")[texts.index]
        is_date = re.search(vocabulary.SNAPSHOT_WORDS, header)
        if not (is_copy.all() or is_date) and _holds_amounts(header, sample[is_number]):
            return "a second amount", ["amount", "counter_amount"]
    return None


def validate_labels(assignment: FieldAssignment, rows: pd.Index) -> None:
    """Refuse every label column that holds currencies, units, statuses, amounts or dates."""
    table, problems = assignment.table, []
    for column in assignment.label_columns:
        texts = table.texts[column][rows]
        texts = texts[~cells.is_missing(texts)]
        if len(texts) and (diagnosis := _diagnose_label(assignment, column, texts)):
            name, (content, field_names) = table.get_column_name(column), diagnosis
            options = [format_column_option(field_name, name) for field_name in field_names]
            cure = f"Use it with {' or '.join(options)}" if options else "Delete those rows"
            problems.append(
                f"  Column {name!r} holds {content}: {texts.iloc[0]!r} in row {texts.index[0]}. "
                f"{cure}, or pass {format_ignore_option(table, column)}."
            )
    if problems:
        heading = f"{table.name} has columns that could change the result, and are not used:"
        raise DataError("\n".join([heading, *problems, OPTION_NAMES.strip()]))


def validate_instruments(assignment: FieldAssignment, rows: pd.Index) -> None:
    """Refuse options and contract rates: a position is valued only as a spot exposure."""
    table = assignment.table
    instrument_column = assignment.columns.get("instrument")
    for column in (*assignment.label_columns, instrument_column):
        if column is None:
            continue
        texts = table.texts[column][rows]
        if column != instrument_column:
            is_free_text = re.search(vocabulary.FREE_TEXT_WORDS, table.normalized_headers[column])
            is_lone_word = texts.str.isalpha() & bool(is_free_text)
            is_contract = texts.str.contains(_OPTION_CONTRACT)
            texts = texts[is_contract | ~(texts.str.contains(r"\d") | is_lone_word)]
        for row, text in texts[texts != ""].drop_duplicates().items():
            words = normalize_text(text)
            is_option = re.fullmatch(vocabulary.OPTION, words) or re.search(_OPTION_CONTRACT, text)
            if is_option or (
                column == instrument_column
                and not re.fullmatch(vocabulary.LINEAR_INSTRUMENT, words)
            ):
                raise table.create_error(
                    row,
                    f"column {table.get_column_name(column)!r} says {text!r}. Options and "
                    f"instruments other than cash, forward and ndf {_NOT_VALUED}. Replace the row "
                    "by its delta-equivalent amount, or delete it. If the column is only a label, "
                    f"pass {format_ignore_option(table, column)}.",
                )
    for field_name, subject in (("rate", "Contract rates"), ("volatility", "Options")):
        texts = assignment.get_texts(field_name)[rows]
        if len(texts := texts[~cells.is_missing(texts)]):
            column = assignment.columns[field_name]
            raise table.create_error(
                texts.index[0],
                f"column {table.get_column_name(column)!r} gives the {field_name} "
                f"{texts.iloc[0]!r}. {subject} {_NOT_VALUED}. To treat the rows as spot exposures "
                f"at the latest price, pass {format_ignore_option(table, column)}.{OPTION_NAMES}",
            )


def validate_titles(
    assignment: FieldAssignment, remarks: pd.Series, currencies: pd.Series, amounts: pd.Series
) -> None:
    """Refuse a unit, a currency or a side that is stated outside the rows and not applied.

    Args:
        remarks: by row, the text of the rows without a position, such as section headings.
        currencies: of the positions, by row.
        amounts: the positions' signed amounts, by row.
    """
    table = assignment.table
    amount_columns = [c for name, c in assignment.columns.items() if name.endswith("amount")]
    amount_header = table.headers[assignment.columns["amount"]]
    if "%" in amount_header:
        raise DataError(f"{table.name}: {amount_header!r} holds percentages. Give amounts.")
    for text in (*table.titles, *(table.headers[c] for c in amount_columns), *remarks):
        if "unit" not in assignment and (unit := vocabulary.find_unit(text)):
            raise DataError(
                f"{table.name}: {text!r} states a unit. Apply it with "
                f"{format_column_option('unit', f'{unit:.15g}')}, or pass "
                f"{format_column_option('unit', '1')} if amounts are in full.{OPTION_NAMES}"
            )
        pattern = r"\b[KMT]?([A-Z]{3})\b" if text == amount_header else _REPORTING_CURRENCY
        codes = re.findall(pattern, vocabulary.replace_currency_symbols(text).upper())
        for code in sorted({*map("".join, codes)} & vocabulary.TRADED):
            if "amount_currency" not in assignment and (currencies != code).any():
                source = table.get_column_name(assignment.columns.get("currency", 0))
                raise DataError(
                    f"{table.name}: {text!r} suggests that all amounts are in {code}. If so, pass "
                    f"{format_column_option('amount_currency', code)}. If each is in its row's "
                    f"currency, pass {format_column_option('amount_currency', source)}."
                    + OPTION_NAMES
                )
    if "side" in assignment or "negative_amount" in assignment:
        return
    sections = [(0, " ".join([*table.titles, amount_header])), *remarks.items()]
    ends = [*remarks.index, np.inf]
    for (start, text), end in zip(sections, ends, strict=True):
        section = amounts[(amounts.index > start) & (amounts.index < end)]
        # Under `Receivables and payables`, one negative amount shows that amounts are signed.
        is_unsigned = (section > 0).sum() > (section < 0).sum()
        if re.search(vocabulary.RECEIVABLES, normalize_text(text)):
            is_unsigned = is_unsigned and not (amounts < 0).any()
        if re.search(vocabulary.PAYABLES, normalize_text(text)) and is_unsigned:
            raise table.create_error(
                (section > 0).idxmax(),
                f"the amount is positive under the heading {text!r}. Make payables negative, or "
                f"pass {format_column_option('side', 'heading')} to take each row's side from "
                f"its heading or sheet.{OPTION_NAMES}",
            )
