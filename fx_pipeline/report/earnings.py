"""The report's sections on money: the backtest's book, and the published one."""

import pandas as pd

from fx_pipeline.models.catalogue import is_model
from fx_pipeline.portfolio import performance, replay, value_at_risk
from fx_pipeline.portfolio.optimiser import limits_in_words
from fx_pipeline.report import charts, risk_charts, text
from fx_pipeline.report.material import Material
from fx_pipeline.report.page import Part, Section

_WEEK = pd.Timedelta(weeks=1)
_WORST: text.Layout = {
    "ended": ("worst weeks, to", text.DAY),
    "net": ("net return", "+.2%"),
    "value_at_risk": ("its 95% VaR", ".2%"),
    "currency": ("largest loss in", ""),
}
_LIVE: text.Layout = {
    "record": ("record", ""),
    "weeks": ("weeks", ""),
    "log_score": ("mean log score", "+.3f"),
    "net": ("mean net return a week", "+.4%"),
}


def _splits(m: Material) -> dict[str, pd.Series]:
    cells = m.own("pnl_by_currency")
    source = cells[["spot", "carry"] if m.funded and cells["carry"].notna().all() else ["gross"]]
    splits = {
        "By factor, before costs": m.own("pnl_by_factor").groupby("factor")["gross"].sum(),
        "By currency, before costs": cells.groupby("currency")["gross"].sum(),
        "By source": source.assign(costs=-cells["cost"]).sum().rename({"gross": "before costs"}),
    }
    return {title: pd.concat([v, pd.Series({"total": v.sum()})]) for title, v in splits.items()}


def _bad_weeks(m: Material) -> list[Part]:
    book = m.own("portfolio_returns")
    held = value_at_risk.held(book)
    if len(held) < 2:
        return []
    record = pd.concat(
        held[["week"]].assign(level=1 - odds, var=100 * held[column], pnl=100 * held["gross"])
        for column, odds in value_at_risk.LEVELS.items()
    )
    record = record.assign(breach=record["pnl"] < -record["var"])
    losers = m.own("pnl_by_currency").sort_values("gross").drop_duplicates("week")
    worst = held.nsmallest(5, "net").merge(losers[["week", "currency"]])
    dates = [
        f"The {text.percent(level)} VaR was breached in the weeks to "
        f"{', '.join((rows['week'] + _WEEK).dt.strftime(text.DAY))}."
        for level, rows in record[record["breach"]].groupby("level")
    ]
    return [
        performance.risk_check(book),
        risk_charts.breaches(record, "Each week's return before costs, and its VaR", "% of NAV"),
        *dates,
        text.formatted(worst.assign(ended=worst["week"] + _WEEK), _WORST),
    ]


def backtest(m: Material) -> Section:
    """What the model's weights would have earned, beside other books."""
    returns, positions = m.tables["portfolio_returns"], m.own("positions")
    names = dict.fromkeys([m.model, *filter(is_model, returns["model"].unique())])
    books = {name: returns[returns["model"] == name] for name in names} | {
        f"plain {name}".replace("_", " "): rows
        for name, rows in m.own("benchmark_returns").groupby("benchmark")
    }
    net = pd.DataFrame({name: 100 * rows.set_index("week")["net"] for name, rows in books.items()})
    gross = positions["weight"].abs().groupby(positions["week"]).sum()
    parts: list[Part] = [
        f"This is the backtest's book against {m.base}, traded from its own first week, so its "
        f"weights may differ from the published ones. They were {gross.mean():.0%} gross on "
        f"average, and are {gross.iloc[-1]:.0%} now."
        + " It is an illustration only: spot returns leave out carry."
        * (not m.funded),
        charts.running_totals("Sum of weekly returns after costs", "% of NAV", net, m.colours),
        text.books(books, m.funded),
        f"The plain portfolios use no model. They run at {replay.PLAIN_VOLATILITY:.0%} volatility "
        "a year, with the same costs. The break-even cost is that of each trade which would "
        "leave nothing.",
        *m.notes["fills"],
        *limits_in_words(positions),
        charts.attribution(_splits(m)),
        "Each factor is credited with its part of the ideal portfolio, among the currencies that "
        "could be held. Limits and inertia is the rest.",
        *_bad_weeks(m),
    ]
    return Section("Backtest P&L" if m.funded else "Illustrative P&L", parts)


def _baskets(rows: pd.DataFrame) -> pd.Series:
    return rows.query("horizon == 1").groupby("week")["currency"].agg(frozenset)


def live(m: Material) -> Section:
    """What the published forecasts scored, and their weights earned."""
    published, rows = m.tables["publications"], m.tables["live_record"]
    rows = pd.concat([rows.merge(published[["model", "week"]]), rows]).drop_duplicates("week")
    live = rows.set_index("week")[["log_score", "net"]]
    if live.empty:
        return Section(
            "Live record", ["No published forecast has an outcome yet, outside any hold-out."]
        )
    late = published.set_index("week")["late"].reindex(live.index)
    timely = live[late.eq(False)]
    backtest = m.own("scores").merge(m.own("portfolio_returns")).set_index("week")[[*live]]
    then, now = (_baskets(m.own(name)) for name in ("published_forecasts", "forecasts"))
    weeks = timely.index.intersection(backtest.index)
    weeks = weeks[weeks.isin(published["week"][published["base"] == m.base])]
    alike = [week for week in weeks if then.get(week) == now[week]]
    parts = {
        "published on time": timely,
        "of those, where the backtest has the same currencies and base": timely.loc[alike],
        "the backtest in those weeks": backtest.loc[alike],
        "gap": timely.loc[alike] - backtest.loc[alike],
    }
    means = pd.DataFrame([{"record": k, "weeks": len(v), **v.mean()} for k, v in parts.items()])
    words = [
        f"Weeks on record: {len(live)}. Published on time: {len(timely)}; late: "
        f"{late.eq(True).sum()}; not at all: {late.isna().sum()}. Over all of them the book's net "
        f"returns sum to {live['net'].sum():+z.3%} of NAV. Only weeks published on time are "
        "averaged."
    ]
    if restated := m.tables["live_restatements"]["week"].nunique():
        words.append(
            f"Weeks that today's data or costs would change: {restated}. They stand here as first "
            "recorded, and live_restatements has the new figures."
        )
    return Section("Live record", [*words, text.formatted(means, _LIVE)])
