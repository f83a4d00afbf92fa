"""All that `risk` says about a book."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from fx_pipeline.errors import SettingsError
from fx_pipeline.portfolio.costs import Costs
from fx_pipeline.portfolio.performance import VAR_TEST
from fx_pipeline.risk import measures, stress
from fx_pipeline.risk.book import Book
from fx_pipeline.risk.links import resolve_anchor, sum_by_anchor
from fx_pipeline.risk.standpoint import Standpoint
from fx_pipeline.settings.operations import PositionLayout
from fx_pipeline.sources.positions import PositionSource
from fx_pipeline.words import counted

WORST_WEEKS = 5
RECORD_WEEKS = 104
_LARGEST_MOVE = 10
_STRESS_COLUMNS = "horizon currency given q025 q50 q975 carry"


@dataclass(frozen=True)
class Question:
    """What to work out. Whatever is left empty is as the settings say.

    Attributes:
        given: the simple moves in spot of some currencies against the base, over each horizon.
        hedge: the currencies that may be traded.
        record_weeks: over how many past weeks to test the VaR; None for all that are stored.
        layout: how to read the position file.
    """

    base: str | None = None
    horizons: Sequence[int] = ()
    levels: Sequence[float] = ()
    given: Mapping[str, float] = field(default_factory=dict)
    hedge: Sequence[str] = ()
    record_weeks: int | None = RECORD_WEEKS
    layout: PositionLayout = field(default_factory=PositionLayout)


@dataclass(frozen=True, eq=False)
class Risk:
    """A book's risk. Money is in the base currency, and `var` and `es` are positive for a loss.

    Attributes:
        as_of: the day of the prices.
        restated: whether the forecast differs from the one that was published for its week.
        risk: `horizon, level, mean, volatility, var, es`, under any moves that were given.
        contributions: `position, value, horizon, level, es`. They sum to the book's `es`.
        exposure: `currency, amount, value`, net, for each currency but the base. A peg or a
            proxy counts as its anchor, unless that is the base.
        stress: `horizon, currency, given, q025, q50, q975`, of simple moves in spot against the
            base, and the `carry` over the horizon that the P&L adds to them.
        hedge: `currency, amount`, the trades in each currency's own units.
        hedge_cost: `currency, horizon, value, spread, carry`. Both costs are positive when paid.
        hedged: as `risk`, after those trades and before their spread.
        worst_weeks: `date, pnl, lacks`, for today's values in the past weeks that end there.
        record: `week, level, var, pnl, breach`, for today's values in each past week's forecast.
        notes: what all this stands on.
    """

    as_of: pd.Timestamp
    base: str
    model: str
    restated: bool
    risk: pd.DataFrame
    contributions: pd.DataFrame
    exposure: pd.DataFrame
    stress: pd.DataFrame
    hedge: pd.DataFrame
    hedge_cost: pd.DataFrame
    hedged: pd.DataFrame
    worst_weeks: pd.DataFrame
    record: pd.DataFrame
    notes: Sequence[str]

    def __repr__(self) -> str:
        return "\n".join([f"Risk in {self.base}{self.condition}", str(self.risk), *self.notes])

    @property
    def condition(self) -> str:
        """Any moves that were given, as the end of a sentence."""
        moves = self.stress[self.stress["given"].astype(bool)].drop_duplicates("currency")
        given = " and ".join(f"{row.currency} moves {row.q50:+.1%}" for row in moves.itertuples())
        return f", if {given}" if given else ""

    def record_in_words(self) -> list[str]:
        """Whether the one-week VaR would have held."""
        if self.record.empty:
            untested = "No past forecast is stored to test this VaR on. A backtest makes them."
            return [untested] if self.exposure["value"].any() else []
        lines = []
        for level, rows in self.record.groupby("level"):
            odds, dates = 1 - float(str(level)), rows["week"][rows["breach"]] + pd.Timedelta("7D")
            has_failed = special.bdtrc(len(dates) - 1, len(rows), odds) < VAR_TEST
            latest = ", ".join(dates[-3:].dt.strftime("%Y-%m-%d"))
            lines.append(
                f"Its one-week {100 - 100 * odds:g}% VaR was breached in {len(dates)} of "
                f"{counted(len(rows), 'past week')}, against {odds * len(rows):.1f} expected"
                + (", which is too many to be chance" if has_failed else "")
                + (f" (latest: {latest})." if latest else ".")
            )
        return lines


def _stress_forecasts(
    at: Standpoint, base: str, horizons: Sequence[int], given: Mapping[str, float]
) -> tuple[list[stress.StressedForecast], pd.DataFrame, list[str]]:
    """Return the total returns over each horizon, the rows of `Risk.stress`, and notes."""
    if not given:
        forecasts = (at.forecast(horizon).against(base) for horizon in horizons)
        unstressed = [stress.StressedForecast(pd.Series(dtype=float), f, {}) for f in forecasts]
        return unstressed, _stacked([], _STRESS_COLUMNS), []
    anchors = stress.find_managed_anchors(at.forecast(1))
    anchors |= {name: link.anchor for name, link in at.links.items()}
    shocks = {name: float(np.log1p(move)) for name, move in given.items()}
    if base in at.links:  # Its peg holds, unless the anchor is shocked.
        shocks.setdefault(at.links[base].anchor, 0.0)
    weekly_carry, totals, tables = at.carry - at.carry[base], [], []
    for horizon in horizons:
        stressed = stress.apply_shocks(at.forecast(horizon).against(base), shocks, anchors)
        carry = horizon * weekly_carry.fillna(0)
        totals.append(stressed.add_carry(carry))
        moves = stressed.tabulate_moves()
        moves = moves.assign(
            horizon=horizon, given=moves.index.isin([*given]), carry=np.expm1(carry)
        )
        tables.append(moves.reset_index(names="currency"))
    notes = [
        f"{name} is managed against {anchor}, so the shock is a de-peg: the other currencies "
        f"stay with {anchor}."
        for name, anchor in totals[0].depegs.items()
        if shocks.get(name) or shocks.get(anchor)
    ]
    if at.archive.funded and weekly_carry[at.forecast(1).currencies].isna().any():
        notes.append("The data does not separate carry from spot, so the stress adds no carry.")
    return totals, _stacked(tables, _STRESS_COLUMNS), notes


def _tabulate_exposure(book: Book, at: Standpoint) -> pd.DataFrame:
    links = {name: link for name, link in at.links.items() if link.anchor != book.base}
    values = sum_by_anchor(book.exposure, links).drop(book.base, errors="ignore")
    exposure = pd.DataFrame({"amount": values / book.prices[values.index], "value": values})
    return exposure.reset_index(names="currency")


def _hedge_cost(at: Standpoint, base: str, trades: pd.Series, horizon: int) -> pd.DataFrame:
    costs = Costs.of([*trades.index], at.settings.portfolio, base)
    carry = (at.carry[trades.index] - at.carry[base]) * (1 if at.archive.funded else np.nan)
    columns = {
        "horizon": horizon,
        "value": trades,
        "spread": trades.abs() * (costs.spread + horizon * costs.roll),
        "carry": 0 - trades * np.expm1(horizon * carry),
    }
    return pd.DataFrame(columns).rename_axis("currency").reset_index()


def _check(at: Standpoint, base: str, given: Mapping[str, float], hedge: Sequence[str]) -> None:
    at.require([base], "The base")
    for role, names in (("A given move", [*given]), ("A hedge", hedge)):
        at.require(names, role)
        if base in names:
            raise SettingsError(
                f"{role} is of another currency against the base, which is {base} itself. Name "
                "the others."
            )
    for name, move in given.items():
        if not isinstance(move, Real):
            raise SettingsError(
                f"{name} is given {move!r}. Write a move as a number, such as 0.05."
            )
        if not -1 < move <= _LARGEST_MOVE:
            raise SettingsError(
                f"{name} is given a move of {move:+.0%}. It must be above -100%, and at most "
                f"{_LARGEST_MOVE:+.0%}."
            )


def _stacked(frames: Sequence[pd.DataFrame], columns: str) -> pd.DataFrame:
    rows = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    return rows.reindex(columns=columns.split())


def assess(
    at: Standpoint, source: PositionSource | None, asked: Question, now: dt.datetime
) -> Risk:
    """Value the holdings, and answer the question about them."""
    base, usual = (asked.base or at.settings.base).strip().upper(), at.settings.risk
    horizons = sorted({*(asked.horizons or usual.horizons)})
    levels = sorted({*(asked.levels or usual.levels)})
    given = {name.strip().upper(): move for name, move in asked.given.items()}
    hedges = sorted({name.strip().upper() for name in asked.hedge})
    positions = at.read_positions(source, asked.layout, base)
    priced = [*positions.currency_origins.index, *positions.legs["amount_currency"].unique()]
    at = at.link_currencies([base, *given, *hedges, *priced])
    _check(at, base, given, hedges)
    at.require_positions(positions)
    book = Book.of(positions, at, base, hedges)
    values = book.exposure
    forecasts, stress_rows, stress_notes = _stress_forecasts(at, base, horizons, given)
    found = [measures.measure(f.others, values, levels, f.fixed_moves) for f in forecasts]
    contributions = [
        pd.DataFrame({"value": book.values, "es": book.legs @ each.shortfalls[level]})
        .assign(horizon=horizon, level=level)
        .reset_index(names="position")
        for horizon, each in zip(horizons, found, strict=True)
        for level in levels
    ]
    trades, hedged = values[:0], []
    if hedges:
        trades = measures.hedge(at.forecast(horizons[-1]).against(base), values, hedges)
        after = values.add(trades, fill_value=0)
        hedged = [measures.measure(f.others, after, levels, f.fixed_moves).risk for f in forecasts]
    # In the past, a linked currency had its anchor's returns.
    past_base = resolve_anchor(base, at.links)
    past_values = sum_by_anchor(values, at.links).drop(past_base, errors="ignore")
    gains = measures.past_gains(at.returns, past_values, past_base)
    past = at.archive.weeks(at.model)
    past = past[past < at.week][::-1][: asked.record_weeks][::-1]
    amounts = (trades / book.prices[trades.index]).round(2) + 0
    returns = "The gains include carry." if at.archive.funded else "The gains are in spot alone."
    return Risk(
        as_of=at.as_of,
        base=base,
        model=at.model,
        restated=at.archive.is_restated(at.model, at.week),
        risk=pd.concat([each.risk for each in found], ignore_index=True),
        contributions=_stacked(contributions, "position value horizon level es"),
        exposure=_tabulate_exposure(book, at),
        stress=stress_rows,
        hedge=amounts.rename_axis("currency").reset_index(name="amount"),
        hedge_cost=pd.concat(
            [_hedge_cost(at, base, trades, h) for h in horizons], ignore_index=True
        ),
        hedged=_stacked(hedged, " ".join(found[0].risk.columns)),
        worst_weeks=gains.nsmallest(WORST_WEEKS, "pnl").reset_index(),
        record=measures.record(
            at.archive.each_week(at.model, past), gains, past_values, past_base, levels
        ),
        notes=[*at.notes([*values.index, base], now), returns, *stress_notes, *positions.notes],
    )
