"""What a reader must know before trusting a home's figures, in plain words."""

import datetime as dt
import json
from collections.abc import Sequence

import pandas as pd

from fx_pipeline.backtesting.planner import REMOVED
from fx_pipeline.evaluation import verdict
from fx_pipeline.features import selection
from fx_pipeline.models import catalogue
from fx_pipeline.portfolio import performance
from fx_pipeline.production import gate
from fx_pipeline.research import verdicts
from fx_pipeline.settings import Settings
from fx_pipeline.settings.data import DOWNLOADED
from fx_pipeline.store import publications, queries
from fx_pipeline.store.database import Database, Session, stored_time
from fx_pipeline.store.forecasts import Forecasts
from fx_pipeline.words import counted

FILLS = {
    "next_price": "filled at the first price after the signal",
    "provisional": "filled at the first price after the signal, and marked at Friday's close",
    "late_price": "filled late, at the first price after the signal",
    "signal_close": "filled at the signal's own close, which could not quite have been traded",
}
_GAPS = {
    "filled": "{subject} was missing, and filled with 0, for {currencies}.",
    "short_rate": "{subject} used short rates, for want of 2-year rates, for {currencies}.",
    "sat_out": "Sat out for lack of {subject}: {currencies}.",
}
_CURES = {
    "funding": " A file of short rates can fill the gap: `fx-pipeline init --data FILE`.",
    "movement": " The past of a rate that is pegged to USD says nothing of its risk of breaking.",
}
TUNING_PERIOD = pd.Timestamp("2003-01-03"), pd.Timestamp("2025-12-26")
Span = tuple[pd.Timestamp, pd.Timestamp]


def about_data(session: Session, settings: Settings, now: dt.datetime) -> list[str]:
    """The source, what it lacks, and its age."""
    facts = session.facts()
    notes = [
        f"Data: {facts['source']}, to {facts['last_date']}. Factors: {', '.join(facts['factors'])}."
    ]
    if others := sorted({*selection.listed_factors(settings)} - {*facts["factors"]}):
        notes[0] += f" Experiments also use: {', '.join(others)}."
    notes += facts.get("remarks", [])
    if names := facts.get("without_returns"):
        notes.append(
            f"Left out, for lack of any return: {', '.join(names)}. Each needs two weeks' prices "
            "and, if returns are funded, a short rate or forward points."
        )
    if not facts["funded"]:
        notes.append(
            "Spot only, so returns are unfunded: they leave out carry, and are not what a "
            "position earns."
        )
    elif facts["gives_returns"]:
        notes.append("Returns are as the data gives them, and are taken to include funding.")
    unused = sorted({*facts["unused_factors"]} - {*selection.listed_factors(settings)})
    if unused and settings.data.factors is None:
        notes.append(
            f"Not used, being newer than this home: {', '.join(unused)}. List "
            "them in data.factors to use them."
        )
    last_week = pd.Timestamp(facts["last_week"])
    if (pd.Timestamp(facts["last_date"]) - last_week).days >= 7:
        notes.append(
            f"After {facts['last_week']} every currency sits out, for lack of funding rates."
        )
    if len(old := queries.carried_factors(session, last_week, facts["factors"])):
        dated = [f"{name} ({day:%Y-%m-%d})" for name, day in old.itertuples(index=False)]
        notes.append(f"No new values in the last week for: {', '.join(dated)}.")
    return notes + about_age(last_week, settings, now)


def about_age(week: pd.Timestamp, settings: Settings, now: dt.datetime) -> list[str]:
    """A warning, if that week is too long ago to trade on."""
    if not settings.portfolio.is_stale(week.date(), now):
        return []
    how = " Add --refresh to download more." * (settings.data.source in DOWNLOADED)
    return [f"The data is stale: its last week ended on {week:%Y-%m-%d}.{how}"]


def _spells(rows: pd.DataFrame) -> str:
    """How many weeks the spells add up to and, for a currency that sat out, the longest three."""
    total = counted(rows["weeks"].sum(), "week")
    if rows["kind"].iloc[0] != "sat_out":
        return total
    longest = rows.nlargest(3, "weeks").sort_values("first")[["first", "last"]]
    dates = [
        " to ".join(f"{day:%Y-%m-%d}" for day in dict.fromkeys(ends))
        for ends in longest.itertuples(False)
    ]
    return f"{total}: {', '.join(dates)}" + (f" and {len(rows) - 3} more" if len(rows) > 3 else "")


def about_gaps(session: Session, first: pd.Timestamp, last: pd.Timestamp) -> list[str]:
    """Each factor that was filled and each currency that sat out, in those weeks."""
    notes = []
    for (kind, subject), rows in queries.gaps(session, first, last).groupby(["kind", "subject"]):
        counts = [
            f"{currency} ({_spells(own)})" if first < last else str(currency)
            for currency, own in rows.groupby("currency")
        ]
        notes.append(_GAPS[kind].format(subject=subject, currencies=", ".join(counts)))
        notes[-1] += _CURES.get(str(subject), "") if kind == "sat_out" else ""
    return notes


def about_doubts(doubts: pd.DataFrame) -> list[str]:
    """The prices that hold a week back, from their rows of `price_doubts`."""
    if doubts.empty:
        return []
    return [
        "Do not act on this week's forecast yet:",
        *doubts["problem"],
        gate.how_to_accept(doubts),
    ]


def about_accepted(db: Database, currencies: Sequence[str], since: dt.datetime) -> list[str]:
    """What a run that was told to accept these currencies' prices has accepted."""
    rows = db.read("acceptances", currency=(names := [c.strip().upper() for c in currencies]))
    rows = rows[rows["accepted_at"] >= stored_time(since)]
    spare = ", ".join(name for name in names if name not in {*rows["currency"]})
    nothing = [f"There was nothing to accept for {spare}."] if spare else []
    return [*(f"Accepted: {problem}" for problem in rows["problem"]), *nothing]


def outdated_weeks(fits: pd.DataFrame) -> pd.DataFrame:
    """`model, why_outdated, weeks, first, last`, for the models' outdated forecasts."""
    is_wanted = fits["model"].map(catalogue.is_model).astype(bool) & (
        fits["why_outdated"] != REMOVED
    )
    rows = fits[fits["outdated"] & is_wanted]
    spans = rows.groupby(["model", "why_outdated"])["week"]
    return spans.agg(weeks="count", first="min", last="max").reset_index()


def about_outdated(fits: pd.DataFrame) -> list[str]:
    """Which weeks are out of date, and why."""
    notes = [
        f"{row['weeks']} of {row['model']}'s weeks, from {row['first']:%Y-%m-%d} to "
        f"{row['last']:%Y-%m-%d}, are out of date: {row['why_outdated']}."
        for row in outdated_weeks(fits).to_dict("records")
    ]
    left_out = (
        "Verdicts, positions and the report leave them out until `fx-pipeline run` redoes them."
    )
    return [*notes, left_out] if notes else []


def about_failures(failures: pd.DataFrame) -> str:
    """The first few causes in `fit_failures`, as a message."""
    causes = failures.groupby(["model", "reason"])["week"].agg(["min", "count"]).reset_index()
    shown = causes.sort_values("min").groupby("model").head(2)
    lines = [
        f"{model} {week:%Y-%m-%d}{f' and {count - 1} more' * (count > 1)}: {why}"
        for model, why, week, count in shown.itertuples(index=False)
    ]
    left = len(failures) - shown["count"].sum()
    more = [f"... and {left} more, in fit_failures."] if left else []
    return "\n".join(["These weeks could not be fitted. All the others are kept.", *lines, *more])


def is_judged(stored: Forecasts) -> bool:
    """Whether the scores and the books are those of today's forecasts and settings."""
    facts = stored.db.facts()
    return stored.is_scored() and facts.get("portfolio_returns settings") == stored.settings.book


def about_skill(stored: Forecasts, model: str, span: Span | None = None) -> list[str]:
    """The verdict on all the scored weeks, or on those in a span, and what qualifies it."""
    fits, settings = stored.fits(model=model), stored.settings
    current = fits[~fits["outdated"]]
    text = "".join(stored.db.read("verdicts", model=model)["text"])
    may_show_too_much = stored.holdouts.start is not None and not stored.is_scored()
    if may_show_too_much or (span and not current["week"].between(*span).all()):
        current = current[current["week"].between(*span)] if span else current
        text = verdicts.judge(stored, model, span).text
    book = stored.book(model)
    if len(book := book[book["week"].isin(current["week"])]):
        text = verdict.with_book(text, *performance.in_words(book, stored.funded))
    notes = text.splitlines()
    tuned = settings.experiment(model).model == "robust" and settings.data.source != "simulated"
    if tuned and len(notes) > 1 and current["week"].between(*TUNING_PERIOD).any():
        notes.append(
            "robust's constants were chosen on the ECB's rates for 26 currencies, from 2003 to "
            "2025. For those this is a tuning period, not a clean test."
        )
    if "mode" in {*current["method"]}:
        notes.append("Posterior mode: a quick look that ignores the parameters' uncertainty.")
    return notes + stored.holdouts.notes() + about_outdated(fits)


def about_last_week(session: Session, week: pd.Timestamp) -> list[str]:
    """What the published book earned in the week before, if there is a record of it."""
    label = "" if session.facts()["funded"] else " (an illustration: spot only)"
    before = week - pd.Timedelta(days=7)
    days = session.read("live_pnl_by_currency", ["filled_on"], week=before)["filled_on"]
    notes = []
    for row in session.read("live_record", week=before)[-1:].to_dict("records"):
        earned = f"earned {row['net']:+z.3%} of NAV after {row['cost']:.3%} of costs{label}"
        if len(days) and days.isna().all():
            notes.append(f"No position was published in time for last week. The book {earned}.")
        else:
            how = FILLS[row["fill"]].replace("after the signal", "after its publication")
            notes.append(f"Last week's published position {earned}, {how}.")
    return notes


def about_new_settings(db: Database, week: pd.Timestamp) -> list[str]:
    """The settings in which a week's publication differs from the one before, if there are any."""
    rows = db.read("publications", ["week", "published_at", "settings"]).sort_values("published_at")
    pair = rows[rows["week"] <= week][-2:]
    if len(pair) < 2 or pair["week"].iloc[1] != week:
        return []
    changed = publications.differences(*map(json.loads, pair["settings"])).query("then != 'nan'")
    words = [f"{key} from {then} to {now}" for key, then, now in changed.itertuples(index=False)]
    return [f"Settings changed since the publication before: {'; '.join(words)}."] if words else []


def about_fills(book: pd.DataFrame) -> list[str]:
    """The prices at which the trades in some rows of `portfolio_returns` were taken to fill."""
    counts = book["fill"].value_counts().items()
    return [f"In {counted(n, 'week')}, trades were {FILLS[str(fill)]}." for fill, n in counts]
