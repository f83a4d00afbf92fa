"""Refuses prices and returns whose weeks do not end at the Friday close.

A factor is read at Friday's close. If a week's price is older than that, the factor already holds
a part of the return that it is to forecast.
"""

import datetime as dt
from collections.abc import Container

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.arrays import Floats
from fx_pipeline.features import calendar
from fx_pipeline.sources.reference import Days, Reference
from fx_pipeline.sources.tracks import Track, fault

MAX_CONSECUTIVE_HOLIDAYS = 3
"""Consecutive weekly rows that holidays can move off Friday, as at the turn of a year."""
WINDOW_WEEKS = 26
_MAX_ERROR_RATIO = 0.4
"""Another weekday must match the ECB's rates this much better, since closing times differ."""
_RESAMPLE = 'Give daily prices, or sample them on Fridays, as resample("W-FRI") does.'
_DATED_START = (
    ' If each row is dated by the start of a week that ends on Friday, set dated = "start" under '
    "[data], or in the mapping of a mapped file."
)


def _find_early_weeks(track: Track, holidays: Container[dt.date]) -> pd.DataFrame:
    """Return each week's last row `index`, its `row_count`, and whether it `is_early`."""
    weeks = calendar.week_number(track.rows["date"])
    last_indices = np.flatnonzero(np.diff(weeks, append=weeks[-1] + 1))
    days = track.day[last_indices]
    days_to_friday = (1 - days) % 7
    is_early = days_to_friday > 0
    for i in np.flatnonzero(is_early):
        remaining = (days[i] + 1 + np.arange(days_to_friday[i])).astype("datetime64[D]").tolist()
        is_early[i] = any(day.weekday() < 5 and day not in holidays for day in remaining)
    row_counts = np.diff(last_indices, prepend=-1)
    return pd.DataFrame({"index": last_indices, "row_count": row_counts, "is_early": is_early})


def check_week_ends(track: Track, holidays: Container[dt.date]) -> None:
    """Refuse a `track` of spot prices or returns that lacks Fridays, other than `holidays`."""
    weeks = _find_early_weeks(track, holidays)
    is_early, is_rejected = weeks["is_early"], np.zeros(len(weeks), bool)
    run_length = MAX_CONSECUTIVE_HOLIDAYS + 1
    window = max(min(WINDOW_WEEKS, len(weeks)), 2 * run_length)
    for flags, length, limit in (
        (is_early & (weeks["row_count"] == 1), run_length, MAX_CONSECUTIVE_HOLIDAYS),
        (is_early, window, window / 2),
    ):
        exceeds_limit = flags.rolling(length).sum() > limit
        is_rejected |= flags & (exceeds_limit[::-1].rolling(length, min_periods=1).max()[::-1] > 0)
    if track.series == obs.RETURN:  # A weekend's date would put the return in the next week.
        is_rejected |= track.rows["date"].dt.day_of_week.to_numpy()[weeks["index"]] > 4
    if not len(indices := weeks["index"][is_rejected].to_numpy()):
        return
    row = track.rows.iloc[indices[0]]
    problem = (
        f"{{value}} ends its week on a {row['date']:%A}, and {len(indices)} of {len(weeks)} weeks "
        "do not end at the Friday close. A factor of Friday would hold a part of the return that "
        f"it forecasts. {_RESAMPLE}"
    )
    if track.rows["date"].dt.day_of_week.isin([0, 5, 6]).mean() > 0.1:
        problem += _DATED_START
    if row["date"].day_of_week == 5:
        problem += (
            " If Friday's rows are stamped after the close, correct data.close or `snapshot`."
        )
    if indices[-1] + WINDOW_WEEKS < len(track.day):
        problem += f" To leave those weeks out, set {track.start_from(indices[-1] + 1)}."
    raise fault(row, problem + " List any days without trading in data.holidays.")


def _compute_tracking_error(track: Track, reference: Reference, days: Days) -> float:
    """Return the median absolute deviation from the ECB's weekly log returns up to `days`."""
    log_returns: Floats = track.value
    if track.series != obs.RETURN:
        log_returns = np.diff(np.log(track.value), prepend=np.nan)
    expected = reference.logs(days, track.currency) - reference.logs(days - 7, track.currency)
    errors = (log_returns - expected)[np.diff(track.day, prepend=0) == 7]
    if len(errors := errors[~np.isnan(errors)]) < WINDOW_WEEKS:
        return np.nan
    return float(np.median(np.abs(errors - np.median(errors)))) + 1e-4


def check_week_alignment(track: Track, reference: Reference) -> None:
    """Refuse weekly rows that are dated Friday, but match the `reference` on another day."""
    dates = track.day.astype("datetime64[D]")
    if np.isnan(friday_error := _compute_tracking_error(track, reference, track.day)):
        return
    errors = {
        offset: _compute_tracking_error(
            track, reference, np.busday_offset(dates, offset, "backward").astype(np.int64)
        )
        for offset in range(-5, 6)
    }
    offset = min(errors, key=lambda offset: np.nan_to_num(errors[offset], nan=np.inf))
    if errors[offset] < _MAX_ERROR_RATIO * friday_error:
        raise fault(
            track.rows.iloc[0],
            f"{{value}} and the later rows match the ECB's rates {offset:+} weekdays from their "
            f"dates, so their weeks do not end at that Friday's close. {_RESAMPLE}"
            + _DATED_START * (offset == 5)
            + " If the dates are right, list the currency under data.trusted.",
        )
