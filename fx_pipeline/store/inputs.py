"""Reads and writes of the observations, and of the tables that the models take."""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.features import selection, tables
from fx_pipeline.features.history import History
from fx_pipeline.models import covariances
from fx_pipeline.portfolio.ledger import Prices
from fx_pipeline.settings import Settings
from fx_pipeline.store import queries
from fx_pipeline.store.database import Database, Session, stored_time

LAYERS = (
    ("market_data",),
    ("raw_factors", "raw_returns"),
    ("scaled_exogs", "led_endos", *covariances.MAKERS),
)
"""The input assets. Each layer is made from the one before."""
_histories: dict[object, History] = {}


def observations(db: Database) -> pd.DataFrame:
    """`market_data`, as the sources give it."""
    rows = db.read("market_data", [*obs.KEY, "value", "source"], ordered=False)
    return obs.stack([db.require("market_data", rows)])


def missing_from(db: Database, rows: pd.DataFrame) -> pd.DataFrame:
    """The stored observations for whose series, currency and date these rows have no value."""
    with db.reading() as session, session.lending(rows):
        return session.query(
            "FROM market_data ANTI JOIN incoming USING (series, currency, date) ORDER BY ALL"
        )


def merge_observations(session: Session, rows: pd.DataFrame, now: dt.datetime) -> None:
    """Make `market_data` hold these rows, and keep those that they replace as revisions."""
    rows, compared = rows.assign(first_seen=stored_time(now)), [*obs.KEY, "value"]
    replaced = session.merge("market_data", rows, compared)
    session.insert("market_revisions", replaced.assign(replaced_at=stored_time(now)))
    if {*queries.sources(session)} != {*rows["source"].unique()}:
        with session.lending(rows):  # A file has been moved or renamed.
            session.connection.execute(
                "UPDATE market_data m SET source = i.source FROM incoming i "
                "WHERE m.series = i.series AND m.currency = i.currency AND m.date = i.date"
            )


def record_made(session: Session, asset: str, stamp: str) -> None:
    """Note the stamp under which an input asset was made. Later layers must then be made again."""
    layer = next(i for i, names in enumerate(LAYERS) if asset in names)
    kept = {name for names in LAYERS[: layer + 1] for name in names}
    made = {name: old for name, old in session.facts().get("made", {}).items() if name in kept}
    session.remember(made=made | {asset: stamp})


def all_made(db: Database, stamp: str) -> bool:
    """Whether every input asset was made under that stamp, each after its parents."""
    made = db.facts().get("made", {})
    return all(made.get(name) == stamp for names in LAYERS for name in names)


def parent(db: Database, table: str) -> pd.DataFrame:
    """A table that must have been materialized."""
    return db.require(table, db.read(table, ordered=False))


def history(db: Database, window: int | None, covariance: str) -> History:
    """The stored inputs as arrays, with the covariance table of that name.

    A run's steps share the last few results, for as long as the tables' checksums hold.
    """
    names = ("led_endos", "scaled_exogs", covariance, *covariances.BY_CURRENCY.get(covariance, ()))
    key = (db.checksums(*names), window)
    if key not in _histories:
        endos, exogs = (parent(db, name) for name in names[:2])
        matrices, *extras = (db.read(name, ordered=False) for name in names[2:])
        _histories[key] = tables.history(endos, exogs, matrices, window, extras)
        if len(_histories) > len(covariances.MAKERS):
            del _histories[next(iter(_histories))]
    return _histories[key]


def spot(db: Database) -> pd.DataFrame:
    """`date, currency, value` of every spot price."""
    return db.read("market_data", ["date", "currency", "value"], ordered=False, series="spot")


def prices(db: Database) -> Prices:
    """What positions in the home's currencies earn against USD."""
    return Prices.of(parent(db, "raw_returns"), spot(db))


@dataclass(frozen=True)
class Stored:
    """The stored input tables, as a planner takes them."""

    db: Database
    settings: Settings

    @cached_property
    def _facts(self) -> dict[str, Any]:
        return self.db.facts()

    @property
    def factors(self) -> list[str]:
        """The factors of the built-in models and the baselines, the constant among them."""
        return list(self._facts.get("exog_factors") or self._facts.get("factors", ()))

    @property
    def factor_problems(self) -> dict[str, str]:
        """Why each factor that an experiment lists and `scaled_exogs` lacks is missing."""
        return dict(self._facts.get("exog_problems", {}))

    @cached_property
    def edited_factors(self) -> list[str]:
        """The factors whose code has changed since their values were worked out."""
        then = self._facts.get("factor_code", {})
        now = selection.code_stamp(self.settings) if then else []
        return [name for name, code in now if then.get(name, code) != code]

    @property
    def funded(self) -> bool:
        """Whether returns include carry."""
        return bool(self._facts["funded"])

    @cached_property
    def spot(self) -> pd.DataFrame:
        """`date, currency, value` of every spot price."""
        return spot(self.db)

    def history_with(self, covariance: str) -> History:
        """All the factors and currencies as arrays, with the covariance table of that name."""
        return history(self.db, self.settings.fitting.window, covariance)
