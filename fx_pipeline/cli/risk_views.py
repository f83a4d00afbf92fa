"""What the commands print about a book or a pair."""

import json
from collections.abc import Sequence
from pathlib import Path

import click
import pandas as pd

from fx_pipeline import clock
from fx_pipeline.backtesting.rows import QUANTILES
from fx_pipeline.cli import views
from fx_pipeline.cli.terminal import data, say, table
from fx_pipeline.errors import UnfitDataError
from fx_pipeline.home import advice
from fx_pipeline.home.folder import Home
from fx_pipeline.portfolio.optimiser import limits_in_words
from fx_pipeline.report import text
from fx_pipeline.report.text import DAY, MONEY
from fx_pipeline.risk import rates
from fx_pipeline.risk.analysis import Risk
from fx_pipeline.risk.standpoint import Standpoint
from fx_pipeline.settings.operations import PositionLayout

_STRESS: text.Layout = {
    "currency": ("currency", ""),
    "horizon": ("weeks", ""),
    "q50": ("median spot move", "+.1%"),
    "q025": ("95% from", "+.1%"),
    "q975": ("to", "+.1%"),
    "carry": ("carry", "+.1%"),
}
_HEDGE: text.Layout = {
    "currency": ("currency", ""),
    "side": ("side", ""),
    "amount": ("amount, in its own units", MONEY),
    "value": ("value", MONEY),
    "spread": ("spread paid", ",.0f"),
    "carry": ("carry paid", MONEY),
}
_TRADES: text.Layout = {
    "currency": ("currency", ""),
    "weight": ("weight", "+.1%"),
    **{name: (f"{name}, units", MONEY) for name in ("held", "target", "trade")},
    "side": ("side", ""),
    "pair": ("pair", ""),
    "rate": ("rate", ".5g"),
    "value": ("trade, value", MONEY),
}
_RATES: text.Layout = {
    "pair": ("pair", ""),
    "horizon": ("weeks", ""),
    "spot": ("spot", "#.5g"),
    **{name: (f"{100 * level:g}%", "#.5g") for name, level in QUANTILES.items()},
}


def _hedge(found: Risk) -> None:
    horizon = found.risk["horizon"].max()
    rows = found.hedge.merge(found.hedge_cost[found.hedge_cost["horizon"] == horizon])
    side = ["buy" if amount > 0 else "sell" if amount else "none" for amount in rows["amount"]]
    say([f"The trades against {found.base} that leave the least {horizon}-week volatility:"])
    table(rows.assign(side=side), _HEDGE)
    if rows["carry"].isna().any():
        say(
            ["The data has no interest rates to work out their carry from. Ask for forward prices."]
        )
    say([f"The risk after them, before their spread{found.condition}:"])
    table(text.risk(found.hedged))


def risk(found: Risk, form: str) -> None:
    """A book's risk, then any stress and hedge, then its past."""
    if form == "json":
        frames = {k: text.records(v) for k, v in vars(found).items() if isinstance(v, pd.DataFrame)}
        click.echo(json.dumps(vars(found) | frames | {"as_of": f"{found.as_of:{DAY}}"}, indent=1))
        return
    say([f"Risk in {found.base}, at the prices of {found.as_of:{DAY}}{found.condition}:"])
    table(text.risk(found.risk))
    say([text.var_in_words(found.risk)])
    if len(found.contributions):
        name, parts = text.largest_parts(found.contributions)
        say([f"Where the {name} comes from:"])
        table(parts, text.CONTRIBUTIONS)
    if len(others := found.stress[~found.stress["given"].astype(bool)]):
        say([f"What the other currencies would then do against {found.base}:"])
        table(others if others["carry"].any() else others.drop(columns="carry"), _STRESS)
    if len(found.hedge):
        _hedge(found)
    if len(found.worst_weeks):
        say(["Had today's values been held in the past, without any hedge:"])
        table(text.worst_weeks(found.worst_weeks))
    say([*found.record_in_words(), *found.notes])


def pairs(
    at: Standpoint,
    names: Sequence[str],
    horizons: Sequence[int],
    below: float | None,
    form: str,
) -> None:
    """Bands for spot rates. For a script, the words go aside."""
    rows = rates.bands(at, names, horizons, below)
    if form == "table":
        chance = {} if below is None else {"probability_below": (f"chance below {below:g}", ".1%")}
        say([f"Spot rates, so many weeks after {at.as_of:{DAY}}, by their percentiles:"])
        table(rows, {**_RATES, **chance})
    else:
        data(rows, form)
    currencies = [name for pair in names for name in rates.legs(pair)]
    notes = at.link_currencies(currencies).notes(currencies, clock.now())
    say(notes, aside=form != "table")


def trades(
    home: Home, at: Standpoint, holdings: Path, layout: PositionLayout, nav: float, form: str
) -> None:
    """The forecast, the trades, their risk and stress tests. A script gets only the trades."""
    if form != "table":
        proposal = advice.trades(home, at, holdings, layout, nav, clock.now())
        data(proposal.trades, form)
        say(proposal.notes, aside=True)
        return
    views.forecast(home, [at.model], at.week, form)
    try:
        proposal = advice.trades(home, at, holdings, layout, nav, clock.now())
    except UnfitDataError as refusal:
        say([str(refusal), "`fx-pipeline risk` gives the risk of these holdings on any data."])
        return
    base, skill = home.settings.base, "".join(home.db.read("verdicts", model=at.model)["text"])
    say(
        [
            "",
            f"Trades against {base} at the prices of {at.as_of:{DAY}}, in each currency's own "
            "units. The side is that of the market's pair.",
        ]
    )
    table(proposal.trades, _TRADES)
    say([*proposal.notes, *at.old_prices([base, *proposal.trades["currency"]])])
    say(
        [
            *limits_in_words(proposal.trades),
            f"Next week, in {base}, before costs of {proposal.cost:,.0f}:",
        ]
    )
    table(text.risk(proposal.risk.drop(columns="horizon")))
    say(line for line in skill.splitlines() if line.startswith(("Do its means", "No verdict")))
    say(["The new book under stress:"])
    table(text.worst_weeks(proposal.worst_weeks))
    table(proposal.jumps, {"currency": ("a 15% jump against it in", ""), "pnl": ("gain", MONEY)})
