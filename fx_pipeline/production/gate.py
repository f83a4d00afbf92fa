"""The one gate through which a week is published."""

import datetime as dt
import shlex
from dataclasses import dataclass

import pandas as pd

from fx_pipeline import clock
from fx_pipeline.features import calendar
from fx_pipeline.features.doubts import JUMP, MISSING, WEEKS
from fx_pipeline.settings import Settings


def is_late(week: pd.Timestamp, time: dt.datetime, settings: Settings) -> bool:
    """Whether a publication at that time misses the first close after its week, or is stale."""
    day, holidays = week.date() + dt.timedelta(3), calendar.holidays_of(settings.data)
    while day in holidays or day.weekday() > 4:
        day += dt.timedelta(1)
    missed = time >= clock.moment(day, settings.data.closing_time)
    return missed or settings.portfolio.is_stale(week.date(), time)


def candidates(weeks: pd.DatetimeIndex, published: pd.Series) -> pd.DatetimeIndex:
    """The latest of the weeks, and up to 26 that were missed since the last publication."""
    recent = weeks[-WEEKS:]
    return recent[recent > published.max()] if len(published) else weeks[-1:]


def holding(doubts: pd.DataFrame, week: pd.Timestamp, published: pd.Series) -> pd.DataFrame:
    """The doubts that hold a week back: its own, and any recent jump.

    A jump lingers because it may have moved every later price. It counts from two weeks before the
    last publication, which is as far back as the live record is still open.
    """
    since = min([week, *published.nlargest(1)]) - 2 * calendar.WEEK
    lingers = (doubts["kind"] == JUMP) & doubts["week"].between(since, week, "right")
    return doubts[lingers | (doubts["week"] == week)]


def how_to_accept(doubts: pd.DataFrame) -> str:
    """What a person can do about these rows of `price_doubts`."""
    options = " ".join(f"--accept {shlex.quote(name)}" for name in doubts["currency"].unique())
    return (
        f"Correct the data or, if it is right, run `fx-pipeline run {options}`. In the UI, "
        "that is `accept` in the weekly job's launchpad. List a holiday in data.holidays."
    )


@dataclass(frozen=True)
class Objection:
    """Why a week cannot be published, and whether waiting may be enough to cure that."""

    text: str
    may_pass: bool = False


@dataclass(frozen=True, eq=False)
class Gate:
    """All that decides whether a week may be published with that model's forecast.

    Attributes:
        weeks: those that the data can forecast.
        publications: `week, published_at`, of every publication.
        fits: the model's rows of `fits` that are up to date.
        doubts: the rows of `price_doubts` that nobody has accepted.
        is_loaded: whether the input tables are those of today's files and settings.
    """

    model: str
    settings: Settings
    now: dt.datetime
    weeks: pd.DatetimeIndex
    publications: pd.DataFrame
    fits: pd.DataFrame
    doubts: pd.DataFrame
    is_loaded: bool

    @property
    def published(self) -> pd.Series:
        """The weeks that have been published, by whichever model."""
        return self.publications["week"]

    @property
    def due(self) -> pd.Timestamp:
        """The latest week that has ended by the clock."""
        return pd.Timestamp(clock.last_friday(self.now, self.settings.data.closing_time))

    @property
    def is_live(self) -> bool:
        """Whether the home has ever published a week before the next one ended."""
        delay = self.publications["published_at"].dt.tz_localize(None) - self.publications["week"]
        return bool((delay < calendar.WEEK).any())

    def doubts_about(self, week: pd.Timestamp) -> pd.DataFrame:
        """The doubts that hold that week back."""
        return holding(self.doubts, week, self.published)

    def objections(self, week: pd.Timestamp) -> list[Objection]:
        """Every reason not to publish the week. It may be published only if there is none."""
        if week <= (last := self.published.max()):
            return [Objection(f"The week of {last:%Y-%m-%d} has been published already.")]
        if week > self.due:
            ends = self.settings.data.closing_time
            return [Objection(f"The week ends on Friday at {ends} (see data.close).", True)]
        if week not in self.weeks:
            text = (
                f"Its data is late: the last week it can forecast is {self.weeks[-1]:%Y-%m-%d}. "
                "Add the prices and funding rates (--refresh downloads a provider's), or list a "
                "holiday in data.holidays."
            )
            return [Objection(text, True)]
        doubts = self.doubts_about(week)
        found = [
            Objection(problem, kind == MISSING)
            for kind, problem in zip(doubts["kind"], doubts["problem"], strict=True)
        ]
        found += [Objection(how_to_accept(doubts), True)] if found else []
        methods = {*self.fits["method"][self.fits["week"] == week]}
        for fails, text in (
            (not self.is_loaded, "The files or settings have changed since the data was loaded."),
            (not methods, f"{self.model} has no up-to-date forecast of it."),
            ("mode" in methods, 'A posterior mode is never published: set method = "sample".'),
        ):
            found += [Objection(text)] if fails else []
        return found

    def explanation(self, week: pd.Timestamp) -> str:
        """The objections to a week, as a paragraph."""
        lines = [objection.text for objection in self.objections(week)]
        return "\n".join([f"The week of {week:%Y-%m-%d} was not published.", *lines])
