"""Works out the day by whose close each of a file's values was known."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.arrays import Floats, Mask
from fx_pipeline.errors import DataError
from fx_pipeline.settings.data import ECB_CLOSE, File
from fx_pipeline.sources import periods, reference
from fx_pipeline.sources.reference import Days

Tell = Callable[[str], object]
"""Takes a sentence that the user should read."""
STAMP = ["is_period", "seconds", "zone"]
_MONDAY, _FRIDAY, _SATURDAY, _SUNDAY = 0, 4, 5, 6
_DAY = 86400
_BETTER, _FAR_BETTER = 0.75, 0.4
"""The ratio of two datings' scatter about the ECB's rates that settles which is right. Days must
differ by far more than weeks, since a New York close lies about midway between two fixes."""


class LatePriceRemark(str):
    """A remark that a file's spot prices are stamped after the close."""


def _weekday(days: Days) -> Days:
    return (days + 3) % 7


def _weekdays_on(days: Days, count: int) -> Days:
    return np.busday_offset(days.astype("datetime64[D]"), count, "backward").astype(np.int64)


@dataclass(frozen=True, eq=False)
class _Run:
    """One currency's rows of one series, as the file dates them."""

    rows: pd.DataFrame

    @cached_property
    def days(self) -> Days:
        return reference.day_numbers(self.rows["date"])

    @cached_property
    def _distinct(self) -> Days:
        return np.unique(self.days)

    @cached_property
    def step(self) -> float:
        """The usual number of days from one date to the next."""
        return float(np.median(np.diff(self._distinct))) if len(self._distinct) > 2 else 1

    @cached_property
    def shares(self) -> Floats:
        """The share of the dates on each day of the week."""
        return np.bincount(_weekday(self._distinct), minlength=7) / len(self._distinct)

    @cached_property
    def is_intraday(self) -> bool:
        timed = self.rows["seconds"].nunique() > 1
        return timed and len(self.rows.drop_duplicates(["date", "seconds"])) > len(self._distinct)

    @property
    def is_timed(self) -> bool:
        """Midnight, and the last minute of a day in no zone, only label the day."""
        seconds = self.rows["seconds"]
        labels = (seconds == 0) | (seconds >= _DAY - 60) & (self.rows["zone"] == "")
        return self.is_intraday or bool((seconds.notna() & ~labels).any())

    @property
    def is_spot(self) -> bool:
        return self.rows["series"].iloc[0] == "spot"

    @property
    def is_price(self) -> bool:
        return self.is_spot or self.rows["series"].iloc[0].startswith("forward")

    @property
    def defines_weeks(self) -> bool:
        return self.is_spot or self.rows["series"].iloc[0] == obs.RETURN

    @cached_property
    def period_ends(self) -> tuple[Days, Mask]:
        """The result of `periods.find_period_ends`. A period such as 2024-01 is dated already."""
        days, is_superseded = self.days.copy(), np.zeros(len(self.days), bool)
        is_day = ~self.rows["is_period"].to_numpy()
        is_exempt = self.is_intraday or ((self.is_price or self.defines_weeks) and self.step < 28)
        if is_day.any() and not is_exempt:
            days[is_day], is_superseded[is_day] = periods.find_period_ends(self.days[is_day])
        return days, is_superseded

    def is_weekly_on(self, *weekdays: int) -> bool:
        return self.step == 7 and self.shares[list(weekdays)].sum() > 0.8

    def has_only(self, weekday: int, not_: int) -> bool:
        """Whether these are daily rows that fall on that day of the week, and never on another."""
        is_daily = self.step == 1 and len(self._distinct) >= 10 and not self.is_intraday
        return is_daily and self.shares[weekday] > 0.1 and self.shares[not_] == 0

    @property
    def ends(self) -> Days:
        """The last day of each bar that begins on these dates; for a month, the day after."""
        if self.step >= 28:
            months = round(self.step / 30.4) * ~self.rows["is_period"].to_numpy()
            first = self.days.astype("datetime64[D]").astype("datetime64[M]")
            later = first + months.astype("timedelta64[M]")
            return later.astype("datetime64[D]").astype(np.int64)
        if self.step > 3:
            return self.days + (_FRIDAY - _weekday(self.days) - 1) % 7 + 1
        return self.days + (self.is_timed or self.has_only(_SUNDAY, not_=_FRIDAY))

    def scatter(self, days: Days) -> float:
        """How far these spot prices stray from the ECB's, if they are of those days."""
        first, value = self.rows.iloc[0], self.rows["value"].to_numpy()
        logs = np.log(value[value > 0]) * (-1 if first["inverted"] else 1)
        return reference.ecb().scatter(days[value > 0], logs, first["currency"], first["against"])


def _ratio(runs: list[_Run], other: Callable[[_Run], Days]) -> float:
    """The scatter under another dating over that under the file's own; 1 if nothing shows."""
    ratios = [(run.scatter(other(run)) + 1e-4) / (run.scatter(run.days) + 1e-4) for run in runs]
    return float(np.median([ratio for ratio in ratios if ratio > 0] or [1]))


def _weeks_are_dated_at_start(spot: list[_Run], name: str, is_standard_layout: bool) -> bool:
    weekly = [run for run in spot if run.is_weekly_on(_FRIDAY, _SATURDAY, _SUNDAY, _MONDAY)]
    ratio = _ratio(weekly, lambda run: run.ends)
    unclear = [run for run in weekly if run.is_weekly_on(_SUNDAY, _MONDAY)]
    # The other files of a data directory would not move with its prices.
    if is_standard_layout and ratio < _BETTER:
        unclear = weekly
    elif not _BETTER <= ratio <= 1 / _BETTER:
        unclear = []
    if unclear:
        row = unclear[0].rows.iloc[0]
        is_monday = unclear[0].is_weekly_on(_MONDAY)
        otherwise = (
            "otherwise give daily prices or Friday's"
            if is_monday or ratio < _BETTER
            else 'if it is the close of the Friday before, set dated = "end"'
        )
        raise DataError(
            f"{name}, {row['currency']} on {row['date']:%Y-%m-%d} (row {row['row']}): is the price "
            f"of this {row['date']:%A} the close of the week that begins then? If so, set dated = "
            f'"start" {_describe_scope(is_standard_layout)}; {otherwise}.'
        )
    return ratio < _BETTER


def _describe_scope(is_standard_layout: bool) -> str:
    return "under [data]" if is_standard_layout else "for this file"


def _check_price_dates(run: _Run, days: Days, lags: Days, file: File, name: str) -> None:
    """Refuse a `dated` or a `lag_days` that would present another day's price as Friday's.

    Args:
        days: the day of each row, as `file.dated` and the prices show it.
        lags: the days that `file.lag_days` adds to each.
    """
    is_midweek = np.isin(_weekday(run.days), (1, 2, 3))
    is_moved = is_midweek & (days != run.days) & (3 < run.step < 28)
    # A holiday can delay the start of a week, but not of four in a row.
    is_repeated = np.convolve(is_moved, np.ones(4))[3:] == 4
    restores_weekdays = run.has_only(_SUNDAY, not_=_FRIDAY) and (days + lags == run.days + 1).all()
    if is_repeated.any():
        row = run.rows.iloc[is_repeated.argmax()]
        problem = (
            f"a week that starts on a {row['date']:%A} does not end at the Friday close. Give "
            'daily prices, or sample them on Fridays, as resample("W-FRI") does, and remove `dated`'
        )
    elif lags.any() and not restores_weekdays:
        row = run.rows.iloc[lags.argmax()]
        problem = (
            f"with lag_days = {file.lag_days}, its weeks would not end at the Friday close. Remove "
            "lag_days, or map the prices and returns in a [[data.files]] entry without it. If "
            'rows are dated by the start of their week, set dated = "start"'
        )
    else:
        return
    raise DataError(
        f"{name}, {row['currency']} {row['series']} on {row['date']:%Y-%m-%d} (row {row['row']}): "
        f"{problem}."
    )


def _weekdays_off(spot: list[_Run]) -> int:
    """How many weekdays after their dates the ECB had these daily prices."""
    daily = [
        run
        for run in spot
        if run.step == 1 and len(run.days) >= 20 and not run.is_timed and not run.shares[5:].any()
    ][:5]
    if all(not run.scatter(run.days) > 5e-4 for run in daily):
        return 0
    ratios = {k: _ratio(daily, lambda run, k=k: _weekdays_on(run.days, k)) for k in (-2, -1, 1, 2)}  # type: ignore[misc]
    best = min(ratios, key=lambda k: ratios[k])
    return best if ratios[best] < _FAR_BETTER else 0


def _moments(rows: pd.DataFrame, usual_zone: str, name: str) -> pd.Series:
    """Each row's timestamp, in UTC. A row without a time stands at the end of its day."""
    local = rows["date"] + pd.to_timedelta(rows["seconds"].fillna(_DAY - 1), unit="s")
    parts = []
    for zone, own in local.groupby(rows["zone"]):
        try:
            parts.append(_in_utc(own, str(zone) or usual_zone))
        except KeyError, ValueError:
            raise DataError(
                f"{name}, row {rows['row'][own.index[0]]}: the zone {zone!r} is not known. Write "
                "it as an offset such as -05:00, or set the file's `snapshot`."
            ) from None
    return pd.concat(parts).reindex(rows.index)


def _in_utc(local: pd.Series, zone: str) -> pd.Series:
    placed = local.dt.tz_localize(zone, nonexistent="shift_forward", ambiguous=False)
    return placed.dt.tz_convert("UTC")


def _at(dates: pd.Series, time_and_zone: str) -> pd.Series:
    time, zone = time_and_zone.split()
    return _in_utc(dates + (pd.Timestamp(f"2000-01-01 {time}") - pd.Timestamp("2000-01-01")), zone)


def _first_close(moments: pd.Series, close: str) -> pd.Series:
    """The day of the first close at or after each moment."""
    day = moments.dt.tz_convert(close.split()[1]).dt.tz_localize(None).dt.normalize()
    return day + pd.to_timedelta((moments > _at(day, close)).astype(int), unit="D")


def _closes(run: _Run, moments: pd.Series, close: str) -> pd.Series:
    """From intraday rows, the day of each one that is the last before a close."""
    days = _first_close(moments, close)
    if run.is_price:  # No market closes at a weekend.
        days += pd.to_timedelta((7 - days.dt.day_of_week).where(lambda n: n < 3, 0), unit="D")
    is_last = moments == moments.groupby(days).transform("max")
    days, early = days[is_last], _at(days[is_last], close) - moments[is_last]
    # The file may have been saved before its last day was over.
    is_open = (days == days.max()) & (early > early.median() + pd.Timedelta(hours=1))
    return days[~is_open] if run.is_price else days


@dataclass(frozen=True)
class _Dating:
    """What a file's settings and its spot prices show about its dates."""

    file: File
    name: str
    close: str
    weeks_at_start: bool
    days_at_start: bool
    weekdays_off: int
    is_standard_layout: bool

    def days(self, run: _Run) -> tuple[Days, str]:
        """The day that each row's date stands for, and in words how that differs from it."""
        if self.file.dated == "start" and not run.is_intraday:
            has_periods = run.step >= 28 and (run.period_ends[0] != run.days).any()
            return run.days if has_periods else run.ends, ""
        if self.weeks_at_start and run.step == 7:
            return run.ends, "weeks are dated by their start, and count from their Friday"
        if self.days_at_start and run.has_only(_SUNDAY, not_=_FRIDAY):
            return (
                run.ends,
                "days are dated by their open, Sunday to Thursday, and count a day later",
            )
        if run.is_price and not run.is_timed:
            if run.is_weekly_on(_SATURDAY, _SUNDAY):
                return _weekdays_on(run.days, 0), "prices dated at a weekend are Friday's"
            if run.has_only(_SATURDAY, not_=_MONDAY):
                return run.days - 1, "prices dated Tuesday to Saturday are the day before's"
        if run.step == 1 and (self.weekdays_off > 0 or (self.weekdays_off and run.is_price)):
            words = f"its prices are the ECB's of {self.weekdays_off:+} weekdays from their dates"
            return _weekdays_on(run.days, self.weekdays_off), f"{words}, and count from then"
        return run.days, ""

    def known(self, run: _Run) -> tuple[pd.Series, list[str]]:
        """The day on which each of the rows to keep was known, and any remarks on it."""
        file, (days, remark) = self.file, self.days(run)
        is_moved, remarks = bool((days != run.days).any()), [remark]
        is_period, is_superseded = np.zeros((2, len(days)), bool)
        if file.dated != "end":
            period_ends, is_superseded = run.period_ends
            is_period = period_ends != run.days
            days = np.where(is_period, period_ends, days)
        if is_period.any() and file.dated is None:
            scope = _describe_scope(self.is_standard_layout)
            remarks.append(
                "values dated the first of a month count from the end of their period. If they "
                f'were known on that date, set dated = "end" {scope}'
            )
        # A lag that was set to make up for dates that come early is not added on top.
        is_inferred = np.where(is_period, file.dated is None, bool(remark))
        lag = np.maximum(file.lag_days - (days - run.days).clip(0) * is_inferred, 0)
        if run.defines_weeks:
            _check_price_dates(run, days, lag, file, self.name)
        dates = pd.Series(days.astype("datetime64[D]").astype("datetime64[s]"), run.rows.index)
        if run.is_timed and not is_moved and (run.is_intraday or not file.snapshot):
            moments = _moments(run.rows, file.zone or self.close.split()[1], self.name)
            if run.is_intraday and run.rows["series"].iloc[0] != obs.RETURN:
                if file.dated == "start":
                    moments += moments.drop_duplicates().sort_values().diff().median()
                return _closes(run, moments, self.close) + pd.Timedelta(days=file.lag_days), []
            dates = dates.where(is_period, _first_close(moments, self.close))
            if run.is_spot and (dates > run.rows["date"]).mean() > 0.4:
                remarks.append(self._describe_late_prices())
        elif file.snapshot:
            closes = _first_close(_at(dates, file.snapshot), self.close)
            if run.is_spot and (closes > dates).mean() > 0.4:
                remarks.append(self._describe_late_prices())
            dates = dates.clip(lower=closes)
        return (dates + pd.to_timedelta(lag, unit="D"))[~is_superseded], remarks

    def _describe_late_prices(self) -> str:
        text = (
            f"its prices are stamped after the close ({self.close}), so they count from the next "
            "day"
        )
        if self.close == ECB_CLOSE:  # data.close does not apply.
            return text
        return LatePriceRemark(f"{text}. If they are the close, set data.close to their time")


def known(
    rows: pd.DataFrame,
    file: File,
    name: str,
    close: str,
    tell: Tell,
    is_standard_layout: bool = False,
) -> pd.DataFrame:
    """The rows, each dated by the first close at which it was known, without their `STAMP`.

    Args:
        is_standard_layout: whether they are from a data directory or a frame. Its tables share
            their dates, so its prices alone never move them to a later day.
    """
    if rows.empty:
        return rows.drop(columns=STAMP)
    groups = rows.groupby(["series", "currency", "against"], sort=False).indices
    runs = [_Run(rows.iloc[places]) for places in groups.values()]
    spot = [run for run in runs if run.is_spot]
    unsaid = spot if file.dated is None else []
    daily_spot = [] if is_standard_layout else unsaid
    dating = _Dating(
        file,
        name,
        close,
        weeks_at_start=_weeks_are_dated_at_start(unsaid, name, is_standard_layout),
        days_at_start=any(run.has_only(_SUNDAY, not_=_FRIDAY) for run in daily_spot),
        weekdays_off=_weekdays_off(daily_spot),
        is_standard_layout=is_standard_layout,
    )
    dates, remarks = zip(*map(dating.known, runs), strict=True)
    for remark in filter(None, dict.fromkeys(itertools.chain(*remarks))):
        tell(type(remark)(f"{name}: {remark}."))
    day = np.full(len(rows), np.datetime64("NaT", "s"))
    for own in dates:
        day[own.index] = own
    rows = rows.drop(columns=STAMP).assign(date=day)
    return rows[~np.isnat(day)] if np.isnat(day).any() else rows
