"""The published record. Rows are only ever added, but for a live week that is still provisional."""

import datetime as dt
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fx_pipeline import blobs
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.production import gate, live
from fx_pipeline.settings import Settings
from fx_pipeline.settings.operations import Portfolio
from fx_pipeline.settings.research import redact_arguments
from fx_pipeline.store import queries
from fx_pipeline.store.database import Database, stored_time
from fx_pipeline.user_code.arguments import REDACTED

_PARTS = ("weights", "means", "covariances", "dof")


def listed(db: Database, settings: Settings, now: dt.datetime) -> pd.DataFrame:
    """`model, week, published_at, late, settings`: one publication a week, up to now.

    Release 0.1.0 could publish a week twice, or before its time, and judged lateness leniently.
    """
    rows = db.read(
        "publications", ["model", "week", "published_at", "late", "settings", "fingerprint"]
    )
    rows = rows[rows["week"] < stored_time(now) + dt.timedelta(1)]
    rows = rows.sort_values(["week", "published_at"]).drop_duplicates("week")
    rows = rows.assign(published_at=rows["published_at"].dt.tz_localize("UTC"))
    late = [
        row["late"]
        or (
            "-" not in row["fingerprint"]
            and gate.is_late(row["week"], row["published_at"], settings)
        )
        for row in rows.to_dict("records")
    ]
    return rows.assign(late=np.array(late, bool)).drop(columns="fingerprint")


def base_of(recorded: str) -> str:
    """The base currency in a publication's `settings`."""
    return str(json.loads(recorded).get("base", "USD"))


def orders(db: Database, settings: Settings, now: dt.datetime) -> list[live.Order]:
    """The published positions, each with the costs that were set at the time."""
    books, found = dict(iter(db.read("published_positions").groupby(["model", "week"]))), []
    for model, week, time, late, recorded in listed(db, settings, now).itertuples(index=False):
        base, then = base_of(recorded), json.loads(recorded)["portfolio"]
        costs = Portfolio.model_construct(spread_bp=then["spread_bp"], roll_bp=then["roll_bp"])
        weights = books[model, week].set_index("currency")["weight"]
        found.append(live.Order(model, week, time, late, weights, costs, base))
    return found


def add(
    db: Database,
    fit: pd.Series,
    forecast: Mixture,
    positions: pd.DataFrame,
    settings: Settings,
    now: dt.datetime,
) -> None:
    """Publish the forecast that has this row of `fits`, with its positions."""
    place = {"model": fit["model"], "week": fit["week"]}
    parts = {name: getattr(forecast, name) for name in _PARTS}
    record = {
        "published_at": stored_time(now),
        "late": gate.is_late(fit["week"], now, settings),
        "settings": json.dumps(settings.recorded()),
        "fingerprint": fit["fingerprint"],
        "data_fingerprint": fit["fingerprint"].rpartition("-")[2],
        "mixture": blobs.pack(parts | {"currencies": np.array(forecast.currencies)}),
    }
    with db.writing() as session:
        session.insert("publications", pd.DataFrame([place | record]))
        session.insert("published_forecasts", session.read("forecasts", **place))
        book = positions.assign(model=fit["model"])
        session.insert("published_positions", book.drop(columns="limits"))
        session.insert("published_limits", book.drop(columns="weight").dropna())


def book(db: Database, model: str, week: pd.Timestamp) -> pd.DataFrame:
    """A week's rows of `published_positions`, with the `limits` that bound them."""
    tables = ("published_positions", "published_limits")
    weights, limits = (db.read(table, model=model, week=week) for table in tables)
    return weights.merge(limits, "left")


def distribution(db: Database, model: str, week: pd.Timestamp) -> Mixture:
    """A forecast as it was published."""
    parts = blobs.unpack(db.read("publications", ["mixture"], model=model, week=week)["mixture"][0])
    return Mixture(currencies=tuple(parts.pop("currencies").tolist()), **parts)


def open_doubts(db: Database) -> pd.DataFrame:
    """The rows of `price_doubts` that nobody has accepted."""
    with db.reading() as session:
        return session.query(
            "FROM price_doubts ANTI JOIN acceptances USING (currency, kind, date, value) "
            "ORDER BY ALL"
        )


def doubts_about(db: Database, week: pd.Timestamp) -> pd.DataFrame:
    """The open doubts that hold a week back."""
    weeks = db.read("publications", ["week"])["week"]
    return gate.holding(open_doubts(db), week, weeks[weeks <= week])


def accept(db: Database, doubts: pd.DataFrame, now: dt.datetime) -> None:
    """Record that a person accepts these rows of `price_doubts`."""
    with db.writing() as session:
        session.insert("acceptances", doubts.assign(accepted_at=stored_time(now)))


def extend_record(
    db: Database, model: str, as_published: live.Record, restated: live.Record, now: dt.datetime
) -> None:
    """Add the model's new live weeks, and a restatement of each settled one that has changed."""
    with db.writing() as session:
        kept = live.Record(
            *(session.read(name, model=model) for name in ("live_record", "live_pnl_by_currency"))
        )
        new = live.additions(kept, as_published)
        place = {"model": model, "week": new.weeks["week"]}
        session.replace("live_record", new.weeks.assign(model=model), **place)
        session.replace("live_pnl_by_currency", new.cells.assign(model=model), **place)
        versions = [
            session.read(name, model=model) for name in ("live_record", "live_restatements")
        ]
        changed = live.restatements(versions[0], versions[1], restated.weeks)
        session.insert(
            "live_restatements", changed.assign(model=model, restated_at=stored_time(now))
        )


@dataclass(frozen=True, eq=False)
class Changes:
    """A publication, and what has changed since.

    Attributes:
        inputs: `date, currency, series, then, now`.
        settings: `setting, then, now`.
    """

    publication: pd.Series
    forecasts: pd.DataFrame
    inputs: pd.DataFrame
    settings: pd.DataFrame


def changes(db: Database, settings: Settings, model: str, week: pd.Timestamp) -> Changes | None:
    """What has changed since a week was published; None if it never was."""
    with db.reading() as session:
        found = session.read("publications", model=model, week=week)
        if found.empty:
            return None
        first = found.iloc[0]
        forecasts = session.read("published_forecasts", model=model, week=week)
        inputs = queries.changes_since(session, week, first["published_at"])
    return Changes(
        first, forecasts, inputs, differences(json.loads(first["settings"]), settings.recorded())
    )


def differences(then: dict[str, Any], now: dict[str, Any]) -> pd.DataFrame:
    """`setting, then, now`, for each setting that differs between two recorded sets."""
    both = pd.json_normalize([then, now]).map(str)
    visible = pd.json_normalize([*map(redact_arguments, (then, now))]).map(str)
    changed = [
        (key, *visible.get(key, (REDACTED, REDACTED)))
        for key, values in both.items()
        if values[0] != values[1]
    ]
    return pd.DataFrame(changed, columns=["setting", "then", "now"])
