"""Separates a table's totals from its positions, by their labels, formulas and sums."""

import re
from enum import IntEnum

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import DataError
from fx_pipeline.sources.positions import vocabulary
from fx_pipeline.sources.positions.fields import FieldAssignment
from fx_pipeline.sources.positions.vocabulary import normalize_text

_RELATIVE_TOLERANCE = 1e-4
_CODES = "|".join(sorted(vocabulary.CURRENCY_CODES)).lower()
_FILLER = (
    r"(?:in|of|for|all|net|gross|fx|exposures?|positions?|(?:receiv|pay)ables?|equiv\w*"
    rf"|(?:{_CODES}){{1,2}})"
)
_BARE_TOTAL = re.compile(rf"(?:{_FILLER} )*(?:{vocabulary.TOTAL})(?: {_FILLER})*")
_NAMED_TOTAL = re.compile(rf"(?:{vocabulary.TOTAL}) (.+)|(.+) (?:{vocabulary.TOTAL})")
_NET = re.compile(rf"(?:{_FILLER} )*(?:{vocabulary.NET})(?: {_FILLER})*")


class Evidence(IntEnum):
    """How strongly a row's labels indicate a total."""

    NONE = 0
    WEAK = 1
    """An empty label or `Net sales`: refused if it is a sum."""
    POSSIBLE = 2
    """`Total return swap` or `Net exposure`: skipped if it is a sum."""
    STRONG = 3
    """`Total`, or `Total` and another row's label: refused unless it is a sum."""


def _classify_label(words: str, all_labels: set[str]) -> Evidence:
    if _BARE_TOTAL.fullmatch(words):
        return Evidence.STRONG
    if named := _NAMED_TOTAL.fullmatch(words):
        if (named[1] or named[2]) in all_labels:
            return Evidence.STRONG
        return Evidence.NONE if re.search(vocabulary.COMPANY_SUFFIX, words) else Evidence.POSSIBLE
    if _NET.fullmatch(words):
        return Evidence.POSSIBLE
    return Evidence.WEAK if words.startswith("net ") else Evidence.NONE


def _classify_rows(assignment: FieldAssignment, names: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return each row's strongest evidence, and the text of the cell that gives it."""
    rows = names.index
    numeric = {c for name, c in assignment.columns.items() if name.endswith(("amount", "spot"))}
    texts = assignment.table.texts.loc[rows].drop(columns=[*numeric])
    unique_texts = pd.unique(texts.to_numpy().ravel())
    words = {text: normalize_text(text) for text in unique_texts if not text.isdecimal()}
    all_labels = {*words.values(), *unique_texts}
    by_text = {text: int(_classify_label(words[text], all_labels)) for text in words}
    evidence, labels = pd.Series(0, rows), pd.Series("", rows)
    for _, column in texts.items():
        strength = column.map(by_text).fillna(0).astype(int)
        # Evidence that every row has distinguishes none, unless two totals may be nested.
        if strength.nunique() > 1 or (strength.max() == Evidence.STRONG and not names.is_unique):
            labels, evidence = labels.mask(strength > evidence, column), evidence.clip(strength)
    is_unlabelled = (texts[assignment.label_columns] == "").all(axis=1)
    if not is_unlabelled.all():
        evidence = evidence.clip(is_unlabelled * int(Evidence.WEAK))
    return evidence, labels


def _is_running_sum(amount: float, neighbours: Floats, min_count: int, tolerance: float) -> bool:
    """Return whether `amount` is the sum of the first k `neighbours`, for any k >= `min_count`."""
    matches = np.abs(neighbours.cumsum() - amount) <= max(tolerance * abs(amount), 0.005)
    return bool(
        matches.any() and matches[min_count - 1 :].any() and (min_count < 2 or not matches[0])
    )


def _find_sums(amounts: pd.Series, evidence: pd.Series) -> pd.Series:
    """Return which of one currency's rows with evidence equal the sum of adjacent rows."""
    values, strengths = amounts.to_numpy(), evidence.to_numpy()
    is_sum = np.zeros(len(values), bool)
    for index in np.flatnonzero(strengths):
        above = values[:index][~is_sum[:index]][::-1]
        below = values[index + 1 :][strengths[index + 1 :] <= Evidence.WEAK]
        min_count = 1 if strengths[index] == Evidence.STRONG else 2
        tolerance = _RELATIVE_TOLERANCE
        if strengths[index] == Evidence.WEAK:  # Only the whole group above, to the cent.
            is_boundary = is_sum[:index] | (strengths[:index] > Evidence.NONE)
            group = values[max(np.flatnonzero(is_boundary), default=-1) + 1 : index]
            is_sum[index] = values[index] != 0 and any(
                len(part) > 1 and abs(part.sum() - values[index]) <= 0.005
                for part in (group, above)
            )
        else:
            is_sum[index] = any(
                _is_running_sum(values[index], part, min_count, tolerance)
                for part in (above, below)
            )
    return pd.Series(is_sum, amounts.index)


def _find_improbable_sum(amounts: pd.Series) -> pd.Index:
    """Return the last row if it sums all the others to four or more significant digits."""
    digits = f"{abs(amounts.iloc[-1]):.2f}".replace(".", "").strip("0")
    is_sum = abs(amounts.iloc[:-1].sum() - amounts.iloc[-1]) <= 0.005
    is_repeat = (amounts.iloc[:-1] == amounts.iloc[-1]).any()
    return amounts.index[-1:][: int(is_sum and len(digits) >= 4 and not is_repeat)]


def _find_sum_formulas(assignment: FieldAssignment, rows: pd.Index) -> pd.Series:
    """Return the rows whose amount is a SUM or SUBTOTAL over a range of its own column."""
    formulas = assignment.table.sheet.formulas[assignment.columns["amount"]][rows]
    if formulas.isna().all():
        return pd.Series(False, rows)
    from openpyxl.utils import get_column_letter

    cell = rf"\$?{get_column_letter(assignment.columns['amount'] + 1)}\$?\d+"
    pattern = rf"(?i)=\+?(?:SUM\(|SUBTOTAL\((?:9|109), ?){cell}:{cell}\)"
    return formulas.fillna("").astype("str").str.fullmatch(pattern)


def _refuse_overlaps(assignment: FieldAssignment, rows: pd.Index) -> None:
    """Refuse a row such as `Carried forward`, unless every row has that label."""
    for column in assignment.label_columns:
        texts = assignment.table.texts[column][rows]
        words = texts.str.lower().str.replace("ü", "u").str.replace(r"\W+", " ", regex=True)
        is_overlap = words.str.strip().str.fullmatch(vocabulary.OVERLAP)
        if is_overlap.any() and texts.nunique() > 1:
            row = is_overlap.idxmax()
            raise assignment.table.create_error(
                row,
                f"{texts[row]!r} may repeat or offset other rows. Keep only the rows that add up "
                "to the exposure, with their signs, and reword that label.",
            )


def find_totals(
    assignment: FieldAssignment, names: pd.Series, amounts: pd.Series, signed_amounts: pd.Series
) -> pd.Series:
    """Return which rows are totals. Refuse a row that could be either a total or a position.

    Amounts in different currencies are never compared.

    Args:
        names: each row's currency or pair; the empty string if it has none.
        amounts: as written; NaN where empty.
        signed_amounts: the same with any sides applied, which a net total sums.
    """
    evidence, labels = _classify_rows(assignment, names)
    _refuse_overlaps(assignment, amounts.index)
    is_total = _find_sum_formulas(assignment, amounts.index)
    is_total |= (evidence >= Evidence.POSSIBLE) & (amounts.isna() | (names == ""))
    is_open, is_sum = ~is_total & amounts.notna(), pd.Series(False, amounts.index)
    for _, rows in names[is_open & (names != "")].groupby(names):
        for values in (amounts, signed_amounts) if evidence[rows.index].any() else ():
            is_sum[rows.index] |= _find_sums(values[rows.index], evidence[rows.index])
        if len(others := amounts[rows.index][~is_sum[rows.index]]):
            is_sum[_find_improbable_sum(others).union(_find_improbable_sum(others[::-1]))] = True
    if (has_no_name := is_open & (names == "")).any():
        is_total |= _find_sums(amounts[is_open], has_no_name[is_open] * int(Evidence.POSSIBLE))
    is_total |= is_sum & (evidence >= Evidence.POSSIBLE)

    table, position_names = assignment.table, names[is_open & (evidence < Evidence.STRONG)]
    for row in amounts.index[is_sum & ~is_total]:
        raise table.create_error(
            row,
            f"{names[row]} {amounts[row]:,.15g} is the sum of other rows, but is not labelled "
            "as a total. Label it Total if it is one. If it is a position, move it between them.",
        )
    for row in amounts.index[(evidence == Evidence.STRONG) & ~is_total]:
        # `Total JPY` is a position if no other row has yen, but a grand total is first or last.
        is_only_row = names[row] in labels[row].upper() and not (position_names == names[row]).any()
        if not (is_only_row and row not in amounts.index[[0, -1]]):
            raise DataError(
                f"{table.name}: row {row} says {labels[row]!r}, but {names[row]} "
                f"{amounts[row]:,.15g} is not the sum of other rows. Delete it if it is a total. "
                "If it is a position, reword that cell."
            )
    return is_total
