"""What the report is made from."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from fx_pipeline.backtesting.rows import describe
from fx_pipeline.features.rebasing import against
from fx_pipeline.models.distribution import Distribution
from fx_pipeline.models.interface import Posterior
from fx_pipeline.report.figures import PALETTE
from fx_pipeline.report.page import Part

PLAIN = ("plain carry", "plain momentum", "plain equal weight")


@dataclass(frozen=True, eq=False)
class Stance:
    """One week's forecast, and the weights that go with it.

    Attributes:
        forecast: against the base, or against USD in a week when the base sits out.
        book: `weight, limits` by currency.
        is_published: whether both are as they were published. If not, they are the backtest's.
        contributions: the rows of `forecast_contributions`, which are always on today's data.
    """

    week: pd.Timestamp
    forecast: Distribution
    book: pd.DataFrame
    is_published: bool
    contributions: pd.DataFrame

    @cached_property
    def rows(self) -> pd.DataFrame:
        """By currency: the mean, sd and quantiles of its return, and its weight."""
        return (
            pd.DataFrame(describe(self.forecast.mixture), self.forecast.currencies)
            .join(self.book, how="outer")
            .rename_axis("currency")
        )

    @cached_property
    def parts(self) -> pd.DataFrame:
        """Currencies x factors, of the means."""
        wide = self.contributions.pivot(index="factor", columns="currency", values="value")
        base = self.forecast.base
        return (against(wide, base) if base in wide else wide).T


@dataclass(frozen=True, eq=False)
class Material:
    """A home's tables and notes. Nothing in it is out of date, or held out.

    Attributes:
        model: the one that leads.
        base: the currency of the book.
        now: its latest week.
        before: the week before that, if it has one.
        outcome: the log returns against the base between the two.
        risk: `volatility, var, es` of the latest weights next week, as shares of NAV.
        tables: rows of every model.
        notes: sentences, by subject.
        comparison: the models side by side, if there are several.
        glossary: `name, meaning`, of the factors and the models.
    """

    model: str
    base: str
    funded: bool
    is_advice: bool
    now: Stance
    before: Stance | None
    outcome: pd.Series
    risk: Mapping[str, float]
    tables: Mapping[str, pd.DataFrame]
    notes: Mapping[str, Sequence[str]]
    posterior: Posterior | None
    comparison: Sequence[Part]
    glossary: pd.DataFrame

    def own(self, table: str) -> pd.DataFrame:
        """The leading model's rows."""
        return self.tables[table][self.tables[table]["model"] == self.model]

    @cached_property
    def colours(self) -> dict[str, str]:
        """One for each model and portfolio, which it has in every chart."""
        others = {*self.tables["scores"]["model"], *self.tables["portfolio_returns"]["model"]}
        names = [self.model, *sorted(n for n in others if not n.endswith("_zero_mean")), *PLAIN]
        return dict(zip(dict.fromkeys(names), itertools.cycle(PALETTE)))
