"""Dates the averages of months, quarters and years that are labelled by their first day."""

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Mask
from fx_pipeline.sources.reference import Days

LAST_LABEL_DAY = 4
"""The latest day of a month that can be its first trading day."""
_MIN_GAP_DAYS = 25


def _shift(values: np.ndarray, offset: int, fill: int = 0) -> np.ndarray:
    """Return `values[i - offset]` at each index `i`, or `fill` where that is out of range."""
    padded = np.pad(values, abs(offset), constant_values=fill)
    return padded[abs(offset) - offset :][: len(values)]


def _find_period_starts(days: Days) -> Mask:
    """Mark the sorted `days` that are the first calendar, week or trading day of a month."""
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    is_first = np.asarray((dates.day == 1) | (dates.day <= 3) & (dates.day_of_week == 0))
    # A holiday delays the first trading day. Two adjacent rows tell that from a release date.
    before, after = (_shift(is_first, n) & _shift(is_first, 2 * n) for n in (1, -1))
    is_delayed = np.where(np.arange(len(days)) < 2, after, before)
    return is_first | is_delayed & np.asarray(dates.day <= LAST_LABEL_DAY)


def _count_period_months(months: Days, gaps: Days) -> Days:
    """Return each period's length in months, from the month `gaps` to the previous label (or 0)."""
    previous_gaps, next_gaps = _shift(gaps, 1), _shift(gaps, -1)
    aligned = [(months % n == 0) & ((gaps >= n) | (gaps == 0)) for n in (12, 6, 3)]
    lengths = np.select(aligned, [12, 6, 3], 1)
    is_regular = (gaps > 0) & ((previous_gaps == gaps) | (previous_gaps == 0))
    lengths = np.where(is_regular, gaps, lengths)
    # No earlier row shows the length of the first period at a lower frequency.
    is_slower = (gaps == 0) | np.isin(next_gaps, [3, 6, 12]) & (next_gaps == _shift(gaps, -2))
    return np.where(
        next_gaps > 0, np.where(is_slower, next_gaps, lengths.clip(max=next_gaps)), lengths
    )


def find_period_ends(days: Days) -> tuple[Days, Mask]:
    """Return the day from which each row of one series counts, and which rows are superseded.

    A row labels a period if it and an adjacent row each start a different month. It counts from
    the first day after that period. Any other row keeps its day. The rule is local, so that a
    change of frequency does not alter the dates of earlier rows.

    Args:
        days: the rows' dates as days since the epoch, in any order and with any duplicates.

    Returns:
        The days, and a mask of the period labels that a more recent row supersedes before their
        period ends.
    """
    unique_days, inverse = np.unique(days, return_inverse=True)
    is_sparse = np.diff(unique_days, prepend=unique_days[0]) >= _MIN_GAP_DAYS
    if len(unique_days) > 1 and not is_sparse.any():
        return days, np.zeros(len(days), bool)
    months = unique_days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    is_start = _find_period_starts(unique_days)
    follows_label = is_start & _shift(is_start, 1) & is_sparse
    is_label = follows_label | _shift(follows_label, -1) | is_start & (len(unique_days) == 1)
    gaps = np.diff(months, prepend=months[0]) * follows_label
    end_months = (months + _count_period_months(months, gaps)).astype("datetime64[M]")
    ends = np.where(is_label, end_months.astype("datetime64[D]").astype(np.int64), unique_days)
    is_superseded = is_label & (_shift(ends, -1, np.iinfo(np.int64).max) <= ends)
    return ends[inverse], is_superseded[inverse]
