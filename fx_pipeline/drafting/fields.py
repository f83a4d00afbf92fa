"""Finds the close among the fields that an export gives for one price."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.drafting.candidates import Candidate, says
from fx_pipeline.sources import names

_CLOSE = "close|last|mid|price|value|settle(?:ment)?|^(?:\\w+\\.)?c$"
_OTHER = "open|high|low|vol|volume|tickvol|turnover|spread|change|chg|dividends|splits|gains"
_OTHER += "|prev|previous|yest|^(?:\\w+\\.)?[ohl]$"
_OTHER += "|opening|highest|lowest"
_SIDE = "bid|ask|offer|adj"


def is_a_close(candidate: Candidate) -> bool:
    """Whether its own header calls it the close, or the value."""
    texts = (*candidate.headers, *candidate.entry.get("where", {}).values())
    return says(_CLOSE, *texts) and not says(_OTHER, *texts)


def is_beside_a_close(candidate: Candidate) -> bool:
    """Whether it is named as one of the fields that come with a close."""
    return says(_OTHER, *candidate.headers, *candidate.entry.get("where", {}).values())


def _close_of_bars(values: Floats) -> int | None:
    """Which of four rows is the close, if they are an open, a high, a low and a close."""
    high, low = ((values == end).mean(axis=1) for end in (values.max(axis=0), values.min(axis=0)))
    inner = sorted({0, 1, 2, 3} - {int(high.argmax()), int(low.argmax())})
    ranges = np.ptp(values, axis=0) / np.abs(values).max(axis=0).clip(1e-300)
    if min(high.max(), low.max()) < 0.95 or len(inner) != 2 or np.median(ranges) > 0.06:
        return None
    # A bar opens where the one before it closed.
    a, b = values[inner]
    a_opens, b_opens = np.median(np.abs(a[1:] - b[:-1])), np.median(np.abs(b[1:] - a[:-1]))
    if b_opens < a_opens / 2:
        return inner[0]
    return inner[1] if a_opens < b_opens / 2 or inner == [0, 3] else None


def unnamed_fields(candidates: Sequence[Candidate]) -> Iterator[Candidate]:
    """The opens, highs and lows among neighbouring columns, whatever their headers say."""
    at = 0
    while len(four := candidates[at : at + 4]) == 4:
        is_one = (
            len({(c.labels, c.days.tobytes(), *map(names.currency_in, c.headers)) for c in four})
            == 1
        )
        is_one &= len(four[0].days) > 2 and not any(names.tenors_in(c.name) for c in four)
        close = _close_of_bars(np.array([c.values for c in four])) if is_one else None
        if close is not None:
            yield from (c for c in four if c is not four[close])
        at += 1 if close is None else 4


def standing(candidate: Candidate) -> int:
    """How far its sheet's or its file's name is from saying that it holds spot closes."""
    texts = candidate.context[:2]
    if says(_OTHER, *texts[:1]) or any(map(names.tenors_in, texts)):
        return 3
    return 0 if says(f"spot|{_CLOSE}", *texts) else 1 + says(f"{_OTHER}|ask|offer", *texts)


def _find_close_by_values(candidates: Sequence[Candidate]) -> tuple[Candidate, bool]:
    """Return the field from which another continues on the next row, and whether that is clear.

    A bar opens near the previous close, whereas its close is two bars from the previous open.
    """
    days = functools.reduce(np.intersect1d, (candidate.days for candidate in candidates))
    if len(days) < 4:
        return candidates[0], False
    values = np.array([c.values[np.isin(c.days, days)] for c in candidates])
    is_extreme = [(values == end).mean(axis=1) > 0.95 for end in (values.max(0), values.min(0))]
    indices = np.flatnonzero(~(is_extreme[0] | is_extreme[1])).tolist()
    if len(indices) < 2:
        return candidates[indices[0] if indices else 0], False
    gaps = {
        (opening, close): np.mean(np.abs(values[opening, 1:] - values[close, :-1]))
        for opening, close in itertools.permutations(indices, 2)
    }
    opening, close = min(gaps, key=lambda pair: gaps[pair])
    return candidates[close], bool(gaps[opening, close] < 0.6 * gaps[close, opening])


def rank_side(candidate: Candidate) -> int:
    """Return 0 for a last or a mid, 1 for a field without a side, 2 for a bid and 3 for an ask."""
    if says("ask|offer", *candidate.own):
        return 3
    return 2 if says("bid", *candidate.own) else int(not is_a_close(candidate))


def closing(candidates: Sequence[Candidate]) -> tuple[Candidate, bool]:
    """The close among fields of one price, and whether their names or values settle that."""
    if all(np.array_equal(c.values, candidates[0].values) for c in candidates):
        return candidates[0], True
    if named := [c for c in candidates if is_a_close(c)]:
        plain = [c for c in named if not says(_SIDE, *c.own)] or named
        if len(plain) > 1 and not says(_SIDE, *plain[0].own):
            return _find_close_by_values(plain)
        return min(plain, key=rank_side), True
    if any(says(_SIDE, *c.own) for c in candidates):
        unsided = (c for c in candidates if not says(_SIDE, *c.own))
        return next(unsided, min(candidates, key=rank_side)), len(candidates) < 4
    return _find_close_by_values(candidates)
