"""Reads that take more than a filter."""

from typing import Any

import pandas as pd

from fx_pipeline.store.database import Session
from fx_pipeline.store.schema import SCORE_TABLES, TABLES


def changes_since(session: Session, week: pd.Timestamp, time: pd.Timestamp) -> pd.DataFrame:
    """`date, currency, series, then, now` for values to the week that changed after `time`."""
    return session.query(
        """
        WITH earlier AS (
            SELECT date, currency, series, value FROM market_revisions
            WHERE first_seen <= $2 AND replaced_at > $2
        ), later AS (SELECT date, currency, series, value FROM market_data WHERE first_seen > $2)
        SELECT date, currency, series, earlier.value AS "then", later.value AS "now"
        FROM earlier FULL JOIN later USING (date, currency, series)
        WHERE date <= $1 AND earlier.value IS DISTINCT FROM later.value
        ORDER BY date DESC, currency, series
        """,
        [week, time],
    )


def sources(session: Session) -> list[str]:
    """The files and providers that the stored observations came from."""
    return list(session.query("SELECT DISTINCT source FROM market_data ORDER BY 1")["source"])


def coverage(session: Session) -> pd.DataFrame:
    """The first and last date, and the number of values, of each currency's series."""
    return session.query(
        """
        SELECT replace(series, 'factor:', '') AS series, currency,
               min(date) AS "first", max(date) AS "last", count(*) AS "values"
        FROM market_data GROUP BY ALL ORDER BY ALL
        """
    )


def gaps(session: Session, first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
    """`kind, subject, currency, first, last, weeks`: spells filled, stood in for or sat out."""
    return session.query(
        """
        WITH gaps AS (
            SELECT week, 'filled' AS kind, factor AS subject, currency
            FROM scaled_exogs WHERE filled
            UNION ALL SELECT week, 'short_rate', factor, currency
            FROM scaled_exogs WHERE from_short_rate
            UNION ALL SELECT week, 'sat_out', coalesce(lacks, 'enough history'), currency
            FROM availability a WHERE lacks IS NOT NULL OR NOT EXISTS (
                FROM ewma_covariance e
                WHERE e.week = a.week AND currency_a = a.currency AND currency_b = a.currency
            )
        ), spells AS (
            SELECT *, week - 7 * row_number() OVER (
                PARTITION BY kind, subject, currency ORDER BY week
            )::INTEGER AS spell FROM gaps WHERE week BETWEEN ? AND ?
        )
        SELECT kind, subject, currency, min(week) AS "first", max(week) AS "last", count(*) AS weeks
        FROM spells GROUP BY kind, subject, currency, spell ORDER BY ALL
        """,
        [first, last],
    )


def carried_factors(session: Session, week: pd.Timestamp, names: list[str]) -> pd.DataFrame:
    """`factor, date`: those given factors that have no value in the week, and their latest."""
    return session.query(
        """
        SELECT factor, max(date) AS date FROM raw_factors
        WHERE basis = 'given' AND date <= $1 AND factor IN (SELECT unnest($2))
        GROUP BY ALL HAVING max(date) <= $1 - INTERVAL 7 DAY ORDER BY ALL
        """,
        [week, names],
    )


def extent(session: Session, table: str) -> dict[str, Any]:
    """A table's number of rows, and its first and last date."""
    day = next((c.name for c in TABLES[table].columns if c.type == "DATE"), "NULL")
    sql = f"SELECT count(*), min({day})::VARCHAR, max({day})::VARCHAR FROM {table}"
    return dict(
        zip(("rows", "first", "last"), session.connection.execute(sql).fetchall()[0], strict=True)
    )


def replace_scores(
    session: Session, fits: pd.DataFrame, valid: list[str], new: dict[str, pd.DataFrame]
) -> None:
    """Drop those fits' scores whose fingerprints are not `valid`, and add the new rows."""
    with session.lending(fits[["model", "week"]]):
        session.connection.execute(
            "DELETE FROM scores WHERE (model, week) IN (FROM incoming) "
            "AND fingerprint NOT IN (SELECT unnest(?::VARCHAR[]))",
            [valid],
        )
    for table in SCORE_TABLES[1:]:
        session.connection.execute(
            f"DELETE FROM {table} WHERE (model, week) NOT IN (SELECT model, week FROM scores)"
        )
    for table, rows in new.items():
        session.insert(table, rows)
