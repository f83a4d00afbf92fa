"""Weeks whose results are kept from view, so that they stay a clean test."""

import datetime as dt
from dataclasses import dataclass

import pandas as pd

COLUMNS = {
    "holdout_from": "datetime64[s]",
    "declared_at": "datetime64[us]",
    "weeks_seen": "int32",
    "opened_at": "datetime64[us]",
}


@dataclass(frozen=True, eq=False)
class Holdouts:
    """Every hold-out that has been declared, as the rows of `holdouts`.

    One stays in force until it is opened, whatever becomes of the setting that declared it.
    """

    rows: pd.DataFrame

    @classmethod
    def none(cls) -> Holdouts:
        """The record of a home in which no hold-out has been declared."""
        return cls(pd.DataFrame(columns=[*COLUMNS]).astype(COLUMNS))

    def declared(self, day: dt.date | None, scored: pd.Series, now: dt.datetime) -> Holdouts:
        """With one from that day, unless it is known. `scored` are the weeks that have scores."""
        if day is None or (start := pd.Timestamp(day)) in {*self.rows["holdout_from"]}:
            return self
        seen = scored[scored.between(start, self.start or pd.Timestamp.max, "left")].nunique()
        new = pd.DataFrame([[start, now.replace(tzinfo=None), seen, None]], columns=[*COLUMNS])
        return Holdouts(pd.concat([self.rows, new.astype(COLUMNS)], ignore_index=True))

    def opened(self, now: dt.datetime) -> Holdouts:
        """The record once every hold-out has been opened."""
        return Holdouts(self.rows.fillna({"opened_at": pd.Timestamp(now.replace(tzinfo=None))}))

    @property
    def start(self) -> pd.Timestamp | None:
        """The date from which weeks are hidden, if any are."""
        return min(self.rows["holdout_from"][self.rows["opened_at"].isna()], default=None)

    def shown(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of some results whose weeks, to the end of any `horizon`, are not hidden."""
        if self.start is None:
            return rows
        last = rows["week"] + pd.Timedelta(weeks=1) * (rows.get("horizon", 1) - 1)
        return rows[last < self.start].reset_index(drop=True)

    def notes(self) -> list[str]:
        """For each hold-out, a sentence on whether it is closed or was opened."""
        notes = []
        for start, _, seen, opened in self.rows[[*COLUMNS]].itertuples(index=False):
            state = (
                "is closed, and its weeks are left out. `compare --open-holdout` opens it for good"
                if pd.isna(opened)
                else f"was opened on {opened:%Y-%m-%d}, so it tests no choice made since then"
            )
            late = f" {seen} of its weeks had been scored before it was declared." if seen else ""
            notes.append(f"The hold-out from {start:%Y-%m-%d} {state}.{late}")
        return notes
