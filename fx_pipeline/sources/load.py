"""Gathers a data set's observations from its source and its mapped files."""

import datetime as dt
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.errors import DataError, SettingsError
from fx_pipeline.settings import Settings
from fx_pipeline.settings.data import DOWNLOADED, NAMED_SOURCES, STUDY_CURRENCIES, Data, File
from fx_pipeline.sources import (
    folders,
    funding,
    guards,
    mapping,
    names,
    overlaps,
    periods,
    provider_data,
    providers,
    quotes,
    reference,
    simulated,
)
from fx_pipeline.sources.tables import Document, relabel
from fx_pipeline.sources.timing import Tell
from fx_pipeline.sources.tracks import add_row_numbers

OUTAGE = provider_data.OUTAGE


def _currencies(settings: Data) -> Sequence[str] | None:
    return settings.currencies or (STUDY_CURRENCIES if settings.source in DOWNLOADED else None)


def wanted(rows: pd.DataFrame, settings: Data) -> pd.DataFrame:
    """The observations of the currencies, factors and dates that the settings choose."""
    if currencies := _currencies(settings):
        rows = rows[rows["currency"].isin([*currencies, "USD", obs.EVERY_CURRENCY])]
    if settings.factors is not None:
        unused = {name for name in rows["series"].unique() if name.startswith(obs.FACTOR)}
        rows = rows[~rows["series"].isin(unused - {obs.FACTOR + f for f in settings.factors})]
    if isinstance(settings.start, dict):
        for currency, start in settings.start.items():
            rows = rows[(rows["currency"] != currency) | (rows["date"] >= pd.Timestamp(start))]
    elif settings.start:
        rows = rows[rows["date"] >= pd.Timestamp(settings.start)]
    return rows


def _strays(rows: pd.DataFrame, settings: Data) -> pd.Series:
    """The rows, other than prices, whose label is no currency, such as an area left unrenamed."""
    known = (obs.EVERY_CURRENCY, *(settings.currencies or ()))
    odd = [c for c in rows["currency"].unique() if not names.is_currency(c) and c not in known]
    prices = [s for s in rows["series"].unique() if s.startswith(("spot", obs.RETURN, obs.POINTS))]
    return rows["currency"].isin(odd) & ~rows["series"].isin(prices)


def _chosen(rows: pd.DataFrame, settings: Settings, now: dt.datetime, tell: Tell) -> pd.DataFrame:
    """The wanted observations, past all the guards."""
    data = settings.data
    priced = {*rows["currency"][rows["series"].isin(["spot", obs.RETURN])].unique()} - {"USD"}
    if not priced:
        raise DataError("The data has neither returns nor spot prices. Add one of them.")
    if unknown := sorted({*(_currencies(data) or ())} - priced):
        raise SettingsError(
            f"data.currencies names {', '.join(unknown)}, for which the data has no prices or "
            "returns against USD. Remove them, or add their data."
        )
    named = {*data.accepted, *(data.start if isinstance(data.start, dict) else ())}
    if unknown := sorted(named - {*rows["currency"].unique()}):
        raise SettingsError(
            f"data.start or data.accepted names {unknown[0]}, which the data lacks."
        )
    if (rows := wanted(rows, data)).empty:
        raise SettingsError("Nothing in the data is dated from data.start on. Set an earlier one.")
    if (strays := _strays(rows, data)).any():
        labels = ", ".join(map(repr, rows["currency"][strays].unique()[:5]))
        tell(f"{rows['source'][strays].iloc[0]}: left out, as no currencies' codes: {labels}.")
        rows = rows[~strays]
    feeds = funding.list_feeds("public", _currencies(data) or ()) * (data.source == "public")
    layouts = {feed.name: feed.layout for feed in feeds} | {f.path: f for f in data.files}
    guards.refuse_future(rows, layouts, now)
    if data.files:
        rows = overlaps.drop_leading_prices(rows, data, now.date(), tell)
    return guards.checked(rows, settings, reference.ecb(), tell)


def read_mapped_file(file: File, settings: Data, tell: Tell) -> pd.DataFrame:
    """Return the observations of `file`, as quoted, dated against the close in `settings`."""
    table = mapping.open_table(Document.open(Path(file.path)), file)
    if (rows := mapping.read(table, file, settings.closing_time, tell)).empty:
        raise DataError(f"{file.path} has no values where its mapping looks. Check `where`.")
    return rows


def with_mapped_files(
    parts: list[pd.DataFrame], settings: Settings, now: dt.datetime, tell: Tell
) -> pd.DataFrame:
    """The source's observations and the mapped files', filtered and checked."""
    mapped = [read_mapped_file(file, settings.data, tell) for file in settings.data.files]
    return joined(parts, mapped, settings, now, tell)


def joined(
    parts: list[pd.DataFrame],
    mapped: list[pd.DataFrame],
    settings: Settings,
    now: dt.datetime,
    tell: Tell,
) -> pd.DataFrame:
    """Observations in dollars and observations as quoted, together, chosen and checked."""
    data, parts = settings.data, [*map(add_row_numbers, parts)]
    if mapped:
        parts = [*parts, quotes.in_dollars(obs.stack(mapped), *parts)]
    if not parts:
        raise SettingsError('data.source = "files" needs at least one [[data.files]] mapping.')
    rows = obs.stack(parts)
    if (usual := f"{obs.POINTS}:{settings.features.forward_days}") in rows["series"].cat.categories:
        rows["series"] = relabel(rows["series"], lambda name: obs.POINTS if name == usual else name)
    if mapped and data.source in DOWNLOADED:
        rows = overlaps.drop_overlaps(rows, data, tell)
    return _chosen(rows, settings, now, tell)


def observations(
    settings: Settings,
    now: dt.datetime,
    tell: Tell,
    stored: pd.DataFrame | None = None,
    refresh: bool = False,
) -> pd.DataFrame:
    """All the observations. Only `refresh`, or a first use of a download, touches the network."""
    data = settings.data
    if data.source in DOWNLOADED:
        before = providers.packaged_ecb(()).iloc[:0] if stored is None else stored
        parts = [provider_data.load_downloads(settings, before, refresh, now, tell)]
    elif data.source == "simulated":
        parts = simulated.observations(data.simulation)
    elif data.source == "case-study":
        parts = folders.read_study(providers.study_file(data))
    elif data.source == "files":
        parts = []
    else:
        parts = folders.read_path(Path(data.source), data, tell)
    return with_mapped_files(parts, settings, now, tell)


def readings(settings: Settings) -> dict[str, str]:
    """How each mapped file is read, by its path. The empty name stands for `data.source`."""
    data = settings.data
    named = {"source"} if data.source in NAMED_SOURCES else set()
    own = data.model_dump_json(include={"day_first", "decimal", "dated", "simulation", *named})
    shared = f"{data.closing_time} {settings.features.forward_days}"
    return {"": own} | {f.path: shared + f.model_dump_json(exclude={"path"}) for f in data.files}


def _is_period_label(rows: pd.DataFrame, settings: Data) -> pd.Series:
    """Mark the `rows` that a release without `data.dated` may have stored a period too early."""
    lags = {file.path: file.lag_days for file in settings.files}
    lag_days = rows["source"].astype("str").map(lags).fillna(0)
    labels = rows["date"] - pd.to_timedelta(lag_days, unit="D")
    return (labels.dt.day <= periods.LAST_LABEL_DAY) & ~rows["series"].isin(["spot", obs.RETURN])


def refuse_loss(
    missing: pd.DataFrame, before: Mapping[str, str], settings: Settings, now: dt.datetime
) -> None:
    """Refuse a load that lacks stored observations, unless a change of settings explains them.

    Args:
        missing: the stored observations that the new ones do not replace.
        before: the `readings` under which those were stored.
    """
    after = readings(settings)
    if "dated" not in (source_reading := json.loads(before.get("", "{}"))):
        missing = missing[~_is_period_label(missing, settings.data)]
        if source_reading | {"dated": None} == json.loads(after[""]):
            before = {**before, "": after[""]}
    sources, usual = missing["source"].unique(), before.get("", after[""])
    same = [source for source in sources if before.get(source, usual) in after.values()]
    lost = wanted(missing, settings.data)
    lost = lost[~_strays(lost, settings.data) & ~funding.is_replaceable(lost)]
    if settings.data.files:  # A mapped file's prices replace the ECB's.
        lost = lost[lost["source"] != obs.ECB_SPOT]
    lost = lost[lost["source"].isin(same) & (lost["date"] <= pd.Timestamp(now.date()))]
    if len(lost):
        own = lost[lost["source"] == lost["source"].iloc[0]]
        raise DataError(
            f"{own['source'].iloc[0]} lacks {len(own)} values that are stored, for "
            f"{', '.join(sorted(own['currency'].unique()))} from {own['date'].min():%Y-%m-%d} to "
            f"{own['date'].max():%Y-%m-%d}. Is it cut short, or an older copy? Nothing was "
            "changed. Restore the file or, if they are meant to go, add --accept-loss."
        )
