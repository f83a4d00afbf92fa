"""Gives amounts their sign from a side column: buy or sell, receivable or payable."""

import re

import numpy as np
import pandas as pd

from fx_pipeline.sources.positions import vocabulary
from fx_pipeline.sources.positions.fields import (
    OPTION_NAMES,
    FieldAssignment,
    format_column_option,
    format_ignore_option,
)
from fx_pipeline.sources.positions.vocabulary import normalize_text

_MAX_SIDE_WORDS = 20
_GENERIC_HEADER = r"\b(?:type|kind|category|class|ledger|indicator|ind|flag|art|typ)\b"


def parse_sides(texts: pd.Series, *, is_side_column: bool) -> pd.Series:
    """Return +1 or -1 for a side, 0 for a neutral or empty cell, and NaN for any other text.

    Args:
        is_side_column: if false, an abbreviation counts only if its opposite also occurs.
    """
    words = {text: normalize_text(text) for text in texts.unique()}
    positive, negative = vocabulary.POSITIVE_SIDE, vocabulary.NEGATIVE_SIDE
    pairs = sorted(
        vocabulary.SIDE_ABBREVIATIONS,
        key=lambda pair: -sum(any(re.fullmatch(p, w) for w in words.values()) for p in pair),
    )
    matches = [any(re.fullmatch(pattern, w) for w in words.values()) for pattern in pairs[0]]
    if all(matches) or (is_side_column and any(matches)):
        positive, negative = f"{positive}|{pairs[0][0]}", f"{negative}|{pairs[0][1]}"

    def parse_side(text: str) -> float:
        if is_side_column and text in ("+", "-", "1", "+1", "-1"):
            return -1 if text.startswith("-") else 1
        for sign, pattern in ((1, positive), (-1, negative), (0, f"|{vocabulary.NEUTRAL_SIDE}")):
            if re.fullmatch(pattern, words[text]):
                return sign
        return np.nan

    return texts.map({text: parse_side(text) for text in words}).astype(float)


def _refuse_ambiguous_sides(assignment: FieldAssignment, column: int, amounts: pd.Series) -> None:
    """Refuse unsigned amounts beside opposite words, such as `Sale` and `Purchase`."""
    table, texts = assignment.table, assignment.table.texts[column][amounts.index]
    if (amounts < 0).any() or texts.nunique() > _MAX_SIDE_WORDS:
        return
    words = texts.map({text: normalize_text(text) or text for text in texts.unique()})
    is_first, is_second = (
        words.str.fullmatch(f"{pattern}|{sign}")
        for pattern, sign in zip(vocabulary.AMBIGUOUS_SIDES, (r"\+", "-"), strict=True)
    )
    if is_first.any() and is_second.any():
        raise table.create_error(
            is_second.idxmax(),
            f"column {table.get_column_name(column)!r} has {texts[is_first].iloc[0]!r} and "
            f"{texts[is_second].iloc[0]!r}, but no amount is negative. Make the outflows negative, "
            f"or keep the signs with {format_ignore_option(table, column)}.{OPTION_NAMES}",
        )


def _read_heading_sides(assignment: FieldAssignment, remarks: pd.Series) -> pd.Series:
    """Return each row's side from the nearest heading above it, or else from the titles."""

    def parse_heading(text: str) -> str | None:
        is_payable, is_receivable = (
            re.search(pattern, normalize_text(text)) is not None
            for pattern in (vocabulary.PAYABLES, vocabulary.RECEIVABLES)
        )
        return None if is_payable == is_receivable else "payable" if is_payable else "receivable"

    table = assignment.table
    default = next(filter(None, map(parse_heading, table.titles)), "no heading")
    headings = pd.Series([*map(parse_heading, remarks)], remarks.index, "str")
    return headings.reindex(table.texts.index).ffill().fillna(default)


def detect_side_column(assignment: FieldAssignment, amounts: pd.Series) -> None:
    """Assign the label column that holds only sides, or refuse one that may hold them.

    A column whose sides agree with the signs of `amounts` cannot change the result.
    """
    table = assignment.table
    if "side" in assignment:
        return
    instrument = [assignment.columns["instrument"]] if "instrument" in assignment.columns else []
    columns_by_signs = {}
    for column in (*assignment.label_columns, *instrument):
        texts, header = table.texts[column][amounts.index], table.normalized_headers[column]
        is_ledger = re.search(_GENERIC_HEADER, header) and texts.str.fullmatch("(?i)a/?[rp]").any()
        sides = parse_sides(texts, is_side_column=bool(is_ledger))
        if re.search(vocabulary.FREE_TEXT_WORDS, header) and (sides > 0).sum() == 0:
            continue
        _refuse_ambiguous_sides(assignment, column, amounts)
        is_abbreviated = texts.str.len() <= 3
        # Among other labels, such as countries or initials, abbreviations are not sides.
        if re.search(vocabulary.LABEL_WORDS, header) and not is_ledger:
            sides = sides.mask(is_abbreviated)
        elif sides.isna().any():
            sides = sides.mask(is_abbreviated & ~texts.str.fullmatch("(?i)a/?[rp]"))
        is_payable = texts.str.contains(r"(?i)\b(?:payables?|liabilities|verbindlichkeiten)\b")
        is_payable &= ~texts.str.contains(f"(?i){vocabulary.RECEIVABLES}")
        is_flipped = ((sides < 0) | is_payable) & (amounts > 0)
        if not is_flipped.any():
            continue
        if sides.isna().any() or (texts.str.len() <= 1).all():
            row = is_flipped.idxmax()
            raise table.create_error(
                row,
                f"column {table.get_column_name(column)!r} says {texts[row]!r}, which may be a "
                f"side, but the amount is positive. "
                + (
                    "Make payables and sales negative"
                    if sides.isna().any()
                    else f"Pass {format_column_option('side', table.get_column_name(column))}"
                )
                + f", or keep the signs with {format_ignore_option(table, column)}.{OPTION_NAMES}",
            )
        columns_by_signs[*(sides < 0),] = column
    if len(columns := list(columns_by_signs.values())) > 1:
        options = [format_column_option("side", table.get_column_name(c)) for c in columns]
        raise table.create_error(
            amounts.index[0], f"several columns hold sides. Select one: {' or '.join(options)}."
        )
    if columns:
        assignment.columns["side"] = columns[0]


def apply_sides(assignment: FieldAssignment, amounts: pd.Series, remarks: pd.Series) -> pd.Series:
    """Return `amounts` with the signs of the side field. Refuse a sign that contradicts it.

    Args:
        remarks: by row, the text of the rows without a position, such as section headings.
    """
    if "side" not in assignment:
        return amounts
    table, texts = assignment.table, assignment.get_texts("side")[amounts.index]
    if assignment.constants.get("side") == "heading":
        texts = _read_heading_sides(assignment, remarks)[amounts.index]
    sides = parse_sides(texts, is_side_column=True)
    is_flipped = (sides < 0) & (amounts > 0)
    # A merged cell leaves the rest of its group empty.
    follows_flipped = is_flipped.astype(float).mask(texts == "").ffill() == 1
    cure = "Correct it"
    if "side" in assignment.columns:
        option = format_ignore_option(table, assignment.columns["side"])
        cure += f", or give every amount its own sign and pass {option}"
    checks = {
        "is not a side such as buy, sell, receivable or payable": sides.isna() & (amounts != 0),
        "is empty, below a negative side": (texts == "") & follows_flipped & (amounts > 0),
        "contradicts the negative amount": (amounts < 0)
        & ((sides > 0) | ((sides < 0) & is_flipped.any())),
    }
    for problem, is_invalid in checks.items():
        if is_invalid.any():
            row = is_invalid.idxmax()
            raise table.create_error(
                row, f"the side {texts[row]!r} of {amounts[row]:,.15g} {problem}. {cure}."
            )
    return amounts.mask(is_flipped, -amounts)
