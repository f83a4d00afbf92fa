"""Turns a table into observations, as its mapping says."""

import re
from collections.abc import Mapping
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd

from fx_pipeline import currencies
from fx_pipeline import observations as obs
from fx_pipeline.errors import DataError
from fx_pipeline.settings.data import Column, File, Series
from fx_pipeline.sources import cells, names, tables, timing
from fx_pipeline.sources.headers import key
from fx_pipeline.sources.tables import Document, Table, relabel

UNKNOWN = "?"
"""Stands in a draft for a currency that only the user can name."""
_PER_UNIT = {"decimal": 1.0, "percent": 0.01, "basis_points": 0.0001}
_FORWARDS = (obs.POINTS, "forward")
_WEEKEND_QUOTE_DAYS = {"ON": 4, "TN": 3, "SN": 2}
"""For each one-day tenor, the weekday (Monday is 0) whose quote spans Friday to Monday."""
_MIN_MARKER_COUNT = 3


class _Meaning(NamedTuple):
    """What a row holds. Its price is of `currency` in `against`, or the reverse if `inverted`."""

    series: str
    currency: str
    against: str = "USD"
    inverted: bool = False
    scale: float = 1.0
    tenor: str = ""


def _meaning(series: str, code: str, spec: Column) -> _Meaning:
    first, second, tenor = names.ticker(code) or (code, None, None)
    if series not in ("spot", *_FORWARDS):
        currency = first if second in (None, "USD") else second if first == "USD" else code
        to_usual = _PER_UNIT.get(spec.unit or "", 0) / (0.01 if series in obs.RATES else 1)
        has_unit = series in (*obs.RATES, obs.RETURN) and to_usual
        return _Meaning(series, str(currency), scale=spec.scale * (to_usual if has_unit else 1))
    if series == "spot" and tenor:
        return _Meaning(series, code)
    # A forward's ticker implies the market's pair, and pips, whose size differs by pair.
    in_pips = series == obs.POINTS and (spec.unit == "pips" or bool(tenor and spec.scale == 1e-4))
    if second:
        base, counter = first, second
    elif spec.quote:
        base, counter = (p.replace("XXX", first) for p in re.findall("...", spec.quote.upper()))
    elif in_pips or tenor or (first != code):
        base, counter = re.findall("...", currencies.market_pair(first))[:2]
    else:
        base, counter = first, "USD"
    if series != "spot" and (tenor := spec.tenor or tenor):
        series += f":{currencies.days_in(tenor)}"
        tenor = tenor.replace("/", "")
    scale = currencies.pip(counter) if in_pips else spec.scale
    if counter == "USD" or (first == base != "USD" and not second):
        return _Meaning(series, base, counter, False, scale, tenor or "")
    return _Meaning(series, counter, base, True, scale, tenor or "")


def _series_names(
    rows: pd.DataFrame, table: Table, spec: Column, rename: Mapping[str, str]
) -> pd.Categorical:
    def factor(name: str) -> str:
        name = rename.get(key(name), name)
        known = (*obs.MARKET_FACTORS, "constant")
        return obs.FACTOR + (name.lower() if name.lower() in known else name) if name else ""

    if spec.factor_column:
        return relabel(rows[table.place(spec.factor_column)], factor)
    if spec.series_column:
        texts = rows[table.place(spec.series_column)]
        return relabel(texts, lambda text: rename.get(key(text), text).lower())
    return obs.label(factor(spec.factor) if spec.factor else str(spec.series), len(rows))


def block_dates(table: Table, first: int, values: int) -> tuple[int, bool]:
    """The column that dates a column of values, and whether the layout leaves no doubt of that.

    A terminal gives each series its own dates, in blocks side by side. So it is the nearest column
    of dates on the left that comes after other values, or else the `first`.
    """

    def stem(place: int) -> str:
        return re.sub(r"[\W\d_]", "", key("".join(table.heading.labels(place)[-1:])))

    for place in reversed([place for place in table.date_places if first < place < values]):
        between = [i for i in range(first + 1, place) if i not in table.date_places]
        if any(table.share(i, cells.looks_like_number) for i in between):
            return place, not table.samples[place - 1] or stem(place) in ("", stem(first))
    return first, True


def _date_place(table: Table, spec: Column, file: File) -> int:
    if spec.date:
        return table.place(spec.date, of_dates=True)
    first, values = table.place(file.date, of_dates=True), table.place(spec.column)
    if values <= first + 2 or spec.currency_column:
        return first
    place, is_clear = block_dates(table, first, values)
    if is_clear or table.samples[place] == table.samples[first]:
        return place
    raise DataError(
        f"{table.name}: is {spec.column!r} dated by {file.date!r}, or by the nearer "
        f"{table.name_of(place)!r}? Say which with `date` in that column's mapping."
    )


def _find_missing_marker(texts: pd.Series) -> str | None:
    """Return the one text without digits that recurs among the numbers in `texts`, if any."""
    if texts.dtype.kind in "fiu":
        return None
    counts = texts.value_counts()
    labels = pd.Series(counts.index.astype("str"))
    is_word = ~labels.str.contains(r"(?i)\d|inf") & ~cells.is_missing(labels)
    markers = counts[is_word.to_numpy() & (counts > 0)]
    is_marker = len(markers) == 1 and _MIN_MARKER_COUNT <= markers.iloc[0] < counts.sum()
    return str(markers.index[0]) if is_marker else None


def _column_rows(
    table: Table, date_place: int, stamps: pd.DataFrame, spec: Column, file: File, tell: timing.Tell
) -> pd.DataFrame:
    chosen = table.rows_where(spec.where)
    rows, stamps = table.cells.iloc[chosen], stamps.iloc[chosen]
    if stamps["text"].any():
        rows, stamps = rows[~stamps["text"]], stamps[~stamps["text"]]
    rename = {key(code): meaning for code, meaning in file.rename.items()}
    if spec.currency_column:
        texts = rows[table.place(spec.currency_column)]
        codes = relabel(texts, lambda text: rename.get(key(text), text).upper().rstrip("."))
    else:
        codes = obs.label(
            spec.currency or (UNKNOWN if spec.quote else obs.EVERY_CURRENCY), len(rows)
        )
    series = _series_names(rows, table, spec, rename)
    size = len(codes.categories)
    which, kinds = pd.factorize(series.codes.astype(np.int64) * size + codes.codes)
    meanings = pd.DataFrame(
        [_meaning(series.categories[k // size], codes.categories[k % size], spec) for k in kinds],
        columns=_Meaning._fields,
    ).astype(
        dict.fromkeys((*_Meaning._fields[:3], "tenor"), "category")
        | {"inverted": bool, "scale": float}
    )
    found = meanings.iloc[which].set_axis(rows.index)

    def fault(position: int, problem: str) -> DataError:
        day, currency = stamps["day"].iloc[position], found["currency"].iloc[position]
        when = f"{day:%Y-%m-%d}" if pd.notna(day) else rows[date_place].iloc[position]
        return DataError(
            f"{table.name}, {currency or 'no currency'} on {'no date' if pd.isna(when) else when}: "
            f"{problem} (row {rows.index[position]})."
        )

    try:
        # A percent sign on a rate only restates its default unit.
        is_rate = np.asarray(series.isin(obs.RATES))
        as_percent = np.where(is_rate, spec.unit in (None, "percent"), spec.unit == "percent")
        sides = []
        for header in filter(None, (spec.column, spec.ask)):
            texts = rows[table.place(header)]
            if marker := _find_missing_marker(texts[stamps["day"].notna()]):
                tell(f"{table.name}: {marker!r} is read as a missing value.")
                texts = texts.mask(texts == marker)
            sides.append(cells.numbers(texts, file.decimal, np.where(as_percent, 1.0, 0.01)))
        written = np.mean(sides, axis=0)
    except cells.CellError as error:
        raise fault(error.position, str(error)) from None
    given = ~np.isnan(written)
    known = [s for s in series.categories if s.startswith(obs.FACTOR) or s in get_args(Series)]
    for wrong, problem in (
        (stamps["day"].isna(), "that is not a date. Write it as 2024-01-31"),
        (codes == "", "the row names no currency. Fill it in"),
        (
            ~series.isin(known),
            f"the row must name a factor or one of {', '.join(get_args(Series))}",
        ),
        (np.isinf(written), "the value is infinite. Correct it"),
        (
            (series == "forward") & found["tenor"].isin(["ON", "TN"]),
            "an ON or TN outright settles before spot. Map its points, or a longer tenor",
        ),
    ):
        if (bad := given & np.asarray(wrong)).any():
            raise fault(int(bad.argmax()), problem)
    scale, tenors = found.pop("scale"), found.pop("tenor")
    for tenor in {*_WEEKEND_QUOTE_DAYS} & {*tenors.cat.categories}:
        spans_weekend = (tenors == tenor) & (
            stamps["day"].dt.day_of_week == _WEEKEND_QUOTE_DAYS[tenor]
        )
        scale = scale.mask(spans_weekend & (series == obs.POINTS), scale / 3)
    found = found.assign(date=stamps["day"], value=written * scale, written=written)
    return pd.concat([found, stamps[timing.STAMP]], axis=1).assign(row=rows.index)[given]


def open_table(document: Document, file: File) -> Table:
    """The table that a mapping describes."""
    numeric = [header for spec in file.columns for header in (spec.column, spec.ask) if header]
    labels = [
        column
        for spec in file.columns
        for column in (spec.currency_column, spec.series_column, spec.factor_column, *spec.where)
        if column
    ]
    wanted = list(dict.fromkeys([file.date, *labels, *numeric]))
    plain = () if file.decimal == "," else numeric
    table = tables.read(document, wanted, plain, file.sheet, file.encoding)
    for header in (*labels, *numeric):  # A missing column is reported before any invalid cell.
        table.place(header)
    return table


def read(
    table: Table, file: File, close: str, tell: timing.Tell, *, is_standard_layout: bool = False
) -> pd.DataFrame:
    """A table's observations, with prices still as quoted (see `quotes.in_dollars`).

    Each also has its `row` in the file, and its value as `written` there. For
    `is_standard_layout`, see `timing.known`.
    """
    if file.draft:
        raise DataError(
            f"The mapping of {table.name} is a draft. Answer its questions in the config, then "
            "remove `draft = true`."
        )
    for spec in file.columns:
        if spec.currency == UNKNOWN:
            raise DataError(
                f"{table.name}: which currency is {spec.column!r} of? Put its code in place of "
                f'"{UNKNOWN}" in the mapping, with its quote if it is a price; or delete that line.'
            )
    places = [_date_place(table, spec, file) for spec in file.columns]
    parts = [
        _column_rows(table, place, table.stamps(place, file.day_first), spec, file, tell)
        for place, spec in zip(places, file.columns, strict=True)
    ]
    rows = timing.known(obs.stack(parts), file, table.name, close, tell, is_standard_layout)
    return rows.assign(source=obs.label(table.name, len(rows)))
