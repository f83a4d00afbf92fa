"""Dates and numbers as people write them. What is ambiguous gets a question, not a guess."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fx_pipeline.arrays import Floats

_MISSING = r"(?i)|[.\-–—…:]+|n[./]?[ade]\.?|nan|null|none|#.*|\$\$er.*"
_CLOCK = (
    r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([AaPp][Mm])?\s*([A-Za-z]{1,4})?\s*([+-][\d:]+)?"
)
_TIME = rf"[Tt ,]+{_CLOCK}$"
_NUMERIC_DATE = r"(\d{1,2})[./\- ]+(\d{1,2})[./\- ]+(\d{4}|\d\d)\.?"
_YEAR_FIRST = r"\d{4}[./\- ]+\d{1,2}[./\- ]+\d{1,2}\.?|(?:19|20)\d\d[01]\d[0-3]\d"
_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED_MONTH = (
    rf"(?:[A-Za-z]+,? )?(?:\d+(?:st|nd|rd|th)?\W*{_NAME}\W*\d+|{_NAME}\W*\d+(?:st|nd|rd|th)?\W+\d+)"
)
_MONTH = rf"\d{{4}}(?:[-/]|-?[Mm])\d\d|{_NAME}[- ]\d{{4}}"
_QUARTER = r"\d{4}[- ]?[Qq][1-4]|[Qq][1-4][- ]\d{4}"
_DATE = re.compile("|".join([_NUMERIC_DATE, _YEAR_FIRST, _NAMED_MONTH, _MONTH, _QUARTER]))
_EXCEL_SERIAL = r"[1-7]\d{4}(?:\.\d+)?"
_UNIX_TIME = r"\d{9,10}(?:000)?"
NUMBER = "[-+−(]?[$€£¥]?[\\d., '’\xa0\u202f]*\\d\\.?(?:[eE][-+]?\\d+)? ?[-%)$€£¥]?"
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_ZONES = {
    name: zone
    for zone, names in {
        "UTC": "Z UTC GMT",
        "America/New_York": "ET EST EDT",
        "Europe/London": "BST",
        "Europe/Berlin": "CET CEST",
        "Asia/Tokyo": "JST",
    }.items()
    for name in names.split()
}


class CellError(ValueError):
    """A cell that cannot be read, and its position in the column."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(problem)
        self.position = position


class UnclearMarkError(CellError):
    """A comma that could be a decimal mark or could group thousands."""


def looks_like_date(text: str) -> bool:
    """Whether the text is a date in a spelling that is not also a plain number."""
    return _DATE.fullmatch(re.sub(_TIME, "", text.strip(" \t\xa0'"))) is not None


def looks_like_day_count(text: str) -> bool:
    """Whether the text could be a spreadsheet's serial date, or a Unix time."""
    return re.fullmatch(f"{_EXCEL_SERIAL}|{_UNIX_TIME}", text.strip()) is not None


def looks_like_time(text: str) -> bool:
    """Whether the text is a time of day alone."""
    return re.fullmatch(_CLOCK, text.strip()) is not None


def looks_like_number(text: str) -> bool:
    """Whether the text is a number, with either decimal mark."""
    return re.fullmatch(NUMBER, text.strip()) is not None


def is_typed_number(cell: object) -> bool:
    """Whether `cell` is a number by its type, as opposed to text that spells one."""
    return isinstance(cell, int | float) and not isinstance(cell, bool) and cell == cell


def normalize_sheet_column(column: pd.Series) -> pd.Series:
    """Return a sheet's `column` with its numbers as they are, and any other cell as text."""

    def normalize_cell(cell: Any) -> object:
        if is_typed_number(cell):
            return int(cell) if float(cell).is_integer() else cell
        return None if pd.isna(cell) else str(cell).strip()

    return pd.Series([*map(normalize_cell, column)], column.index, dtype=object)


def is_missing(texts: pd.Series) -> pd.Series:
    """Whether each text is a mark for a missing value, such as #N/A."""
    return texts.str.replace(" ", "").str.fullmatch(_MISSING)


def _narrow(texts: pd.Series) -> pd.Series:
    """With full-width digits and signs as the usual ones, and digits of other scripts spoilt."""
    wide = ~texts.str.isascii() & texts.notna()
    if not wide.any():
        return texts
    usual = texts[wide].astype(object).str.translate(_FULL_WIDTH)
    return texts.mask(wide, usual.str.replace(r"(?![0-9])\d", "?", regex=True))


def _numeric_dates(texts: pd.Series, day_first: bool | None) -> pd.Series:
    first, second, year = (part for _, part in texts.str.extract(_NUMERIC_DATE).astype(int).items())
    year = year.where(year >= 100, year + np.where(year >= 69, 1900, 2000))
    if day_first is None:
        if (first > 12).any() == (second > 12).any() and (first != second).any():
            example = texts[first != second].iloc[0]
            raise CellError(
                f"is the date {example} day-first or month-first? Set day_first = true or false "
                "for this file (under [data], for a data folder), or write dates as 2024-01-31",
                -1,
            )
        day_first = bool((first > 12).any())
    day, month = (first, second) if day_first else (second, first)
    return pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": day}), errors="coerce")


def _days(texts: pd.Series, day_first: bool | None) -> pd.DataFrame:
    """`day, is_period` of texts that have no time of day."""
    days = pd.to_datetime(texts, format="%Y-%m-%d", errors="coerce").astype("datetime64[s]")
    is_period = pd.Series(False, texts.index)

    left = texts[days.isna() & (texts != "")]

    def rest(pattern: str) -> pd.Series:
        return left[left.str.fullmatch(pattern)].astype(object) if len(left) else left

    if len(some := rest(_NUMERIC_DATE)):
        days[some.index] = _numeric_dates(some, day_first)
    if len(some := rest(_MONTH)):
        plain = some.str.replace(r"(?<=\d)-?[Mm]", "-", regex=True)
        months = pd.to_datetime(plain, format="mixed", errors="coerce")
        days[some.index], is_period[some.index] = months + pd.offsets.MonthBegin(), True
    if len(some := rest(_QUARTER)):
        plain = some.str.upper().str.replace(r"(Q.).(.{4})", r"\2\1", regex=True)
        quarters = pd.PeriodIndex(plain.str.replace(" ", ""), freq="Q")
        days[some.index], is_period[some.index] = (quarters + 1).start_time, True
    if len(some := rest(f"{_YEAR_FIRST}|{_NAMED_MONTH}")):
        parsed = pd.to_datetime(some, format="mixed", errors="coerce")
        # dateutil puts a two-digit year within 50 years of today. Use the pivot of numeric dates.
        is_too_late = (parsed.dt.year > 2068) & ~some.str.contains(r"\d{4}")
        days[some.index] = parsed.mask(is_too_late, parsed - pd.DateOffset(years=100))
    return pd.DataFrame({"day": days, "is_period": is_period})


def _clock(text: str) -> tuple[float, str]:
    """Seconds since midnight, and the zone or the empty text."""
    if not (found := re.search(_CLOCK, text)):
        return np.nan, ""
    hour, minute, second, half, name, offset = found.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    zone = _ZONES.get(name.upper(), name)
    if parts := re.fullmatch(r"([+-])(\d\d?):?(\d\d)?", offset):
        zone = f"{parts[1]}{int(parts[2]):02}:{parts[3] or '00'}"
    return 3600 * hours + 60 * int(minute) + int(second or 0), zone


def _spelt_out(texts: pd.Series) -> pd.Series:
    """With a spreadsheet's serial dates and Unix times as ISO timestamps."""
    if (serial := texts.str.fullmatch(_EXCEL_SERIAL)).any():
        counted = pd.to_datetime(texts[serial].astype(float), unit="D", origin="1899-12-30")
        texts = texts.mask(serial, counted.dt.round("s").astype("str"))
    if (unix := texts.str.fullmatch(_UNIX_TIME)).any():
        count = texts[unix].astype("int64")
        counted = pd.to_datetime(count.where(count < 1e11, count // 1000), unit="s", utc=True)
        texts = texts.mask(unix, counted.astype("str"))
    return texts


def stamps(column: pd.Series, day_first: bool | None = None) -> pd.DataFrame:
    """`day, is_period, seconds, zone` of each cell. The day is NaT if it cannot be read.

    A bare month or quarter stands for the first day of the next one. Without a time of day,
    `seconds` is NaN.
    """
    codes, found = pd.factorize(column)
    texts = pd.Series([*found.astype("str"), ""], dtype="str")
    texts = _spelt_out(_narrow(texts).str.strip(" \t\xa0'"))
    timed = texts[texts.str.contains(":", regex=False)]
    day_texts = timed.str.replace(_TIME, "", regex=True).reindex(texts.index).fillna(texts)
    times = timed.str.replace(rf"^.*?({_TIME})", r"\1", regex=True).reindex(texts.index).fillna("")
    (day_codes, days), (time_codes, clocks) = pd.factorize(day_texts), pd.factorize(times)
    parts = (
        _days(pd.Series(days), day_first).iloc[day_codes[codes]],
        pd.DataFrame(map(_clock, clocks), columns=["seconds", "zone"])
        .astype({"zone": "category"})
        .iloc[time_codes[codes]],
    )
    return pd.concat([part.set_axis(column.index) for part in parts], axis=1)


def _decimal_mark(texts: pd.Series) -> str:
    """The mark that the numbers show. In 1,234 and 1.234 alone it could be either."""
    grouped = r"[-+]?[1-9]\d{0,2}"
    commas, points = (texts[texts.str.contains(rf"{m}\d*(?:[eE].*)?$")] for m in (",", r"\."))
    is_comma = ~commas.str.fullmatch(grouped + r"(?:,\d{2,3})*,\d{3}")
    is_point = ~points.str.fullmatch(grouped + r"(?:\.\d{3})+")
    if is_comma.any() != is_point.any():
        return "," if is_comma.any() else "."
    twice = {m: texts.str.fullmatch(grouped + rf"(?:[{m}]\d{{2,3}}){{2,}}").any() for m in ",."}
    if not is_comma.any() and twice[","] != twice["."]:  # A number has only one decimal mark.
        return "." if twice[","] else ","
    if commas.empty:
        return "."
    raise UnclearMarkError(
        f"is the comma in {commas.iloc[0]} a decimal mark? Use one mark throughout, or set "
        'decimal = "," or "." for this file (under [data], for a data folder)',
        int(commas.index[0]),
    )


def _cast(texts: pd.Series) -> Floats:
    """Arrow rounds correctly, so every spelling of a number gives the same bits."""
    return pa.array(texts, pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)


def numbers(column: pd.Series, decimal: str | None = None, percent: float | Floats = 1.0) -> Floats:
    """The value of each cell, or NaN where it is marked missing. `percent` is what 1% is worth."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan)
    if column.dtype == object and (is_typed := column.map(is_typed_number).to_numpy(bool)).any():
        # A spreadsheet's numeric cell has no decimal mark to interpret.
        values = numbers(column.mask(is_typed), decimal, percent).copy()
        values[is_typed] = column[is_typed].to_numpy(float)
        return values
    texts = column.astype("str").reset_index(drop=True)
    if decimal != ",":
        try:
            return _cast(texts)
        except pa.ArrowInvalid:
            pass
    texts = (
        _narrow(texts).str.replace("[\\s\xa0\u202f'’$€£¥]", "", regex=True).str.replace("−", "-")
    )
    texts = texts.mask(is_missing(texts))
    texts = texts.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
    in_percent, texts = texts.str.endswith("%"), texts.str.removesuffix("%")
    mark = decimal or _decimal_mark(texts)
    group = "." if mark == "," else ","
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})"
    readable = texts.str.fullmatch(rf"[-+]?{whole}(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")
    bad = texts.notna() & ~(readable & texts.str.contains(rf"^[-+]?[{mark}]?\d"))
    if bad.any():
        position = int(bad.argmax())
        raise CellError(f"{column.iloc[position]!r} is not a number. Correct it", position)
    plain = texts.str.replace(group, "", regex=False).str.replace(mark, ".", regex=False)
    return _cast(plain) * np.where(in_percent, percent, 1.0)
