"""Brings the observations of `ecb` and `public` up to date."""

import datetime as dt

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.currencies import AREAS
from fx_pipeline.errors import DataError
from fx_pipeline.settings import Settings
from fx_pipeline.settings.data import STUDY_CURRENCIES
from fx_pipeline.sources import funding, guards, providers, reference
from fx_pipeline.sources.providers import Feed
from fx_pipeline.sources.timing import Tell
from fx_pipeline.sources.tracks import ObservationError, add_row_numbers

OUTAGE = "Went on without "
"""Begins the remark on a provider that failed."""


def _describe_outage(feed: Feed, cause: object, currency: str = "") -> str:
    effect = "the factors that need it may be filled"
    if feed.layout.columns[0].series == "short_rate":
        effect = "the policy rate is used in its place"
    return f"{OUTAGE}{feed.name}{f' for {currency}' * bool(currency)}, so {effect}. {cause}"


def _drop_invalid_currencies(
    feed: Feed, rows: pd.DataFrame, stored: pd.DataFrame, settings: Settings, tell: Tell
) -> pd.DataFrame:
    """Return the fetched `rows`, without any currency that a guard refuses beside `stored`."""
    while len(rows):
        merged = obs.stack([add_row_numbers(stored), rows]).drop_duplicates(obs.KEY, keep="last")
        try:
            guards.checked(merged, settings, reference.ecb(), tell)
            break
        except ObservationError as error:
            if not (is_invalid := rows["currency"] == error.currency).any():
                raise
            tell(_describe_outage(feed, error, error.currency))
            rows = rows[~is_invalid]
    return rows


def _report_absent_areas(feed: Feed, rows: pd.DataFrame, stored: pd.DataFrame, tell: Tell) -> None:
    """Report a currency that a reply omits, as the OECD's does once it has renamed an area."""
    expected = {*feed.layout.rename.values()} & {"EUR", *stored["currency"].unique()}
    for currency in sorted(expected - {*rows["currency"].unique()}):
        tell(_describe_outage(feed, "The reply has no rows for its area.", currency))


def load_downloads(
    settings: Settings, stored: pd.DataFrame, refresh: bool, now: dt.datetime, tell: Tell
) -> pd.DataFrame:
    """Return the packaged history, then what is `stored`, then what is fetched: the later wins.

    Without `refresh`, only `public` downloads, and only if `stored` lacks one of its currencies.
    """
    data = settings.data
    currencies = data.currencies or STUDY_CURRENCIES
    feeds = funding.list_feeds(data.source, currencies)
    kept = stored[stored["source"].isin([feed.name for feed in feeds])]
    layers = [providers.packaged_ecb(tuple(currencies)), kept]
    provided = {*currencies} & {*AREAS, *reference.ecb().rates}
    grown = not provided <= {*kept["currency"].unique()} or {*kept["series"].unique()} <= {"spot"}
    if refresh or (data.source == "public" and grown):
        available = obs.stack(layers)
        available = available[~funding.is_replaceable(available)]
        for feed in feeds:
            feed_rows = available[available["source"] == feed.name]
            ends = feed_rows.groupby(["series", "currency"])["date"].max()
            whole = ends.empty or (grown and feed.name != obs.ECB_SPOT)
            try:
                rows = feed.fetch(None if whole else ends.min().date(), now.date(), data)
                if not feed.is_needed:
                    guards.refuse_future(rows, {feed.name: feed.layout}, now)
                    _report_absent_areas(feed, rows, feed_rows, tell)
                    rows = _drop_invalid_currencies(feed, rows, feed_rows, settings, tell)
                layers.append(rows)
            except DataError as error:
                if feed.is_needed:
                    raise
                tell(_describe_outage(feed, error))
    rows = funding.drop_replaced_policy_rates(obs.stack([*map(add_row_numbers, layers)]))
    return rows.drop_duplicates(obs.KEY, keep="last")
