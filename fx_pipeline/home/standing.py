"""The standing book: the holdings that the config names, whose risk the weekly job stores."""

import datetime as dt

import pandas as pd

from fx_pipeline.errors import PipelineError
from fx_pipeline.home.folder import Home
from fx_pipeline.risk import analysis
from fx_pipeline.risk.analysis import Question, Risk
from fx_pipeline.risk.standpoint import Standpoint

PROBLEMS = "book_risk problems"
"""The entry of `meta` that says why the last run could not work out its risk, if it could not."""
NOTES = "book_risk notes"
"""The entry that says what the latest figures stand on, and how that VaR would have held."""


def assess(home: Home, now: dt.datetime) -> tuple[Risk | None, list[str]]:
    """Its risk as of the latest prices, or else the reason why not. Neither if there is no book."""
    if home.settings.risk.holdings is None:
        return None, []
    try:
        return analysis.assess(Standpoint(home.forecasts()), None, Question(), now), []
    except PipelineError as error:
        return None, [f"The risk of risk.holdings was not worked out. {error}"]


def latest(home: Home) -> pd.DataFrame:
    """The newest rows of `book_risk`, if the last run worked them out."""
    rows = home.db.read("book_risk")
    is_current = home.settings.risk.holdings and not home.db.facts().get(PROBLEMS)
    return rows[(rows["as_of"] == rows["as_of"].max()) & bool(is_current)]


def notes(home: Home) -> list[str]:
    """What the last run said of the book, or else why it could say nothing."""
    facts = home.db.facts() if home.settings.risk.holdings else {}
    return list(facts.get(PROBLEMS) or facts.get(NOTES, []))


def in_words(rows: pd.DataFrame) -> list[str]:
    """A line for each row of `book_risk`."""
    return [
        f"Your book on {row['as_of']:%Y-%m-%d}: {row['horizon']}-week {100 * row['level']:g}% VaR "
        f"{row['base']} {row['var']:,.0f}, expected shortfall {row['es']:,.0f}."
        for row in rows.to_dict("records")
    ]
