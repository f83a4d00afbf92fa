"""A backtest's results, in memory."""

import contextlib
import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from fx_pipeline import clock
from fx_pipeline.api.questions import Questions, as_list
from fx_pipeline.backtesting.archive import Archive
from fx_pipeline.backtesting.inputs import Inputs
from fx_pipeline.backtesting.planner import Planner
from fx_pipeline.errors import NoSuchTableError, unknown
from fx_pipeline.evaluation import summary, verdict
from fx_pipeline.evaluation.holdout import Holdouts
from fx_pipeline.models.baselines import RANDOM_WALK
from fx_pipeline.models.interface import Posterior
from fx_pipeline.portfolio import ledger, performance, replay
from fx_pipeline.portfolio.optimiser import Optimiser
from fx_pipeline.research import verdicts
from fx_pipeline.settings import Settings, parse
from fx_pipeline.store import schema


class _InMemory(Archive):
    def __init__(
        self,
        inputs: Inputs,
        tables: Mapping[str, pd.DataFrame],
        posteriors: Mapping[tuple[str, pd.Timestamp], Posterior],
    ) -> None:
        self.inputs, self.settings, self.planner = inputs, inputs.settings, Planner(inputs)
        self.tables, self.posteriors, self._books = tables, posteriors, dict[str, pd.DataFrame]()

    def rows(self, table: str, **filters: Any) -> pd.DataFrame:
        rows = self.tables[table] if table in self.tables else self.inputs.table(table)
        for column, wanted in filters.items():
            rows = rows[rows[column].isin(as_list(wanted))]
        return self.holdouts.shown(rows) if table in schema.HELD_OUT else rows

    def accounts(self, model: str, settings: Settings) -> dict[str, pd.DataFrame]:
        inputs, normals = self.inputs, self.normals(model=model, week=self.weeks(model))[model]
        prices = ledger.Prices.of(inputs.raw_returns, inputs.spot).against(settings.base)
        optimiser = Optimiser([*prices.currencies], settings.portfolio, inputs.funded, prices.base)
        positions = replay.positions(normals, prices, optimiser)
        walk, carry = (
            self.normals(model=RANDOM_WALK)[RANDOM_WALK],
            self.rows("scaled_exogs", factor="carry"),
        )
        accounts = replay.Accounts(positions, normals, prices, settings.portfolio, inputs.funded)
        return {"positions": positions} | accounts.tables(
            self.rows("forecast_draws", model=model),
            self.rows("forecast_contributions", model=model),
            replay.plain_books(walk, prices, carry, settings.portfolio, inputs.funded),
        )

    def book(self, model: str) -> pd.DataFrame:
        if model not in self._books:
            self._books[model] = self.accounts(model, self.settings)["portfolio_returns"]
        return self.holdouts.shown(self._books[model])

    def posterior(self, model: str, week: pd.Timestamp) -> tuple[Posterior, pd.Series]:
        fit = self.rows("fits", model=model, week=week).iloc[0]
        return self.posteriors[model, fit["fit_week"]], fit

    @contextlib.contextmanager
    def opening_holdout(self, now: dt.datetime) -> Iterator[None]:
        closed = self.holdouts
        self.inputs.lab.holdouts = closed.opened(now)
        try:
            yield
        except BaseException:
            self.inputs.lab.holdouts = closed
            raise

    def trials(self) -> Mapping[str, str]:
        return self.inputs.lab.trials

    @property
    def holdouts(self) -> Holdouts:
        lab, day = self.inputs.lab, self.settings.research.holdout_from
        lab.holdouts = lab.holdouts.declared(day, pd.Series([], dtype="datetime64[s]"), clock.now())
        return lab.holdouts

    @property
    def funded(self) -> bool:
        return self.inputs.funded


class Results(Questions):
    """Forecasts in memory. `results["forecasts"]` is a frame like the table of that name.

    Attributes:
        inputs: what they were made from. Its settings name the models that were backtested.
        posteriors: each fit's draws, by model and week.
    """

    def __init__(
        self,
        inputs: Inputs,
        tables: Mapping[str, pd.DataFrame],
        posteriors: Mapping[tuple[str, pd.Timestamp], Posterior],
    ) -> None:
        self.inputs, self.posteriors = inputs, posteriors
        self._stored = _InMemory(inputs, tables, posteriors)

    def __getitem__(self, table: str) -> pd.DataFrame:
        if table not in self._stored.tables:
            raise NoSuchTableError(unknown("table", table, self._stored.tables))
        return self._stored.rows(table)

    def __repr__(self) -> str:
        models, weeks = ", ".join(self.inputs.settings.models), self["fits"]["week"].nunique()
        return f"Results of {models} for {weeks} weeks. Tables: {', '.join(self._stored.tables)}."

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """All the frames, by name."""
        return {name: self[name] for name in self._stored.tables}

    def _archive(self) -> contextlib.AbstractContextManager[Archive]:
        return contextlib.nullcontext(self._stored)

    def summary(self) -> pd.DataFrame:
        """Mean scores, as in `score_summary`."""
        return summary.summarise(self["scores"], self["currency_scores"])

    def verdict(self, model: str) -> verdict.Verdict:
        """Whether the model beat its rivals, what its book earned, and whether its VaR held."""
        stored = self._stored
        stored.weeks(*stored.settings.chosen([model]))
        found = verdicts.judge(stored, model)
        text = found.text
        if found.risk_is_better is not None:
            text = verdict.with_book(text, *performance.in_words(stored.book(model), stored.funded))
        return replace(found, text="\n".join([text, *stored.holdouts.notes()]))

    def coverage(self) -> pd.DataFrame:
        """How often outcomes fell inside the bands, as in `band_coverage`."""
        return summary.coverage(self["pair_scores"])

    def portfolio(
        self, model: str, *, base: str | None = None, **limits: Any
    ) -> dict[str, pd.DataFrame]:
        """`positions`, `portfolio_returns` and their attribution.

        Args:
            limits: any keys of `[portfolio]`, in place of the settings'. One that is by currency
                changes only the currencies that it names. Nothing is fitted again.
        """
        book = self.inputs.settings.book
        usual = book.pop("base")
        for key, value in limits.items():
            old = book.get(key, {})
            if isinstance(value, Mapping):
                value = {**(old if isinstance(old, dict) else {"DEFAULT": old}), **value}
            book[key] = value
        settings = parse({"base": base or usual, "portfolio": book}, "the limits")
        return {
            name: self._stored.holdouts.shown(rows)
            if name in schema.HELD_OUT and len(rows)
            else rows
            for name, rows in self._stored.accounts(model, settings).items()
        }
