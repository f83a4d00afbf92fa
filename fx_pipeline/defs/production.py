"""The published forecasts, their live record, and the check that ends the production run."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace

import dagster as dg
import pandas as pd
from pydantic import Field

from fx_pipeline import clock
from fx_pipeline.defs import describe, runs
from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.errors import IncompleteRunError
from fx_pipeline.home import alerts, notes, production, standing
from fx_pipeline.home.folder import Home
from fx_pipeline.home.retired import read_order_prices
from fx_pipeline.portfolio import replay
from fx_pipeline.portfolio.optimiser import Optimiser, limits_in_words
from fx_pipeline.production import gate, live
from fx_pipeline.report import text
from fx_pipeline.store import publications

_FIRST = {"dagster/priority": 1}
"""Nothing that is only research may delay the record, or stop it by failing."""


class PublishConfig(dg.Config):
    """What to accept before publishing."""

    accept: list[str] = Field(
        default=[], description="Currencies whose doubtful prices you have checked, and accept."
    )


def _publish(home: Home, fit: pd.Series, now: dt.datetime) -> None:
    """Publish a forecast, with the position that it calls for from the book as it is held."""
    model, week, settings = fit["model"], fit["week"], home.settings
    forecast, orders = (
        home.forecasts().mixture(model, week),
        publications.orders(home.db, settings, now),
    )
    in_dollars = read_order_prices(home, orders, now).until(week)
    prices, own = in_dollars.against(settings.base), replay.in_base(forecast, settings.base)
    _, held = live.trade(orders, in_dollars, settings.data.closing_time, settings.base)
    funded = home.db.facts()["funded"]
    optimiser = Optimiser([*prices.currencies], settings.portfolio, funded, settings.base)
    weights = optimiser.solve(own, held)
    rows = replay.position_rows(
        {len(prices.weeks) - 1: weights},
        [optimiser.binding(own, held, weights)],
        prices,
        shown=prices.currencies.isin(own.currencies) | (held != 0) | (not own.currencies),
    )
    publications.add(home.db, fit, forecast, rows, settings, now)


def _as_published(home: Home, model: str, week: pd.Timestamp) -> pd.DataFrame:
    rows = home.db.read("published_forecasts", model=model, week=week, horizon=1)
    book = publications.book(home.db, model, week)
    both = book.merge(rows, "outer")
    return both[["currency", "mean", "sd", "q025", "q975", "weight", "limits"]]


def _line(row: pd.Series) -> str:
    formats = {"mean": "+.3%", "sd": ".2%", "weight": "+.1%"}
    parts = [f"{name} {row[name]:{spec}}" for name, spec in formats.items() if pd.notna(row[name])]
    return f"{row['currency']}: {', '.join(parts)}"


def _message(home: Home, model: str, week: pd.Timestamp, run_id: str, now: dt.datetime) -> dict:
    rows = _as_published(home, model, week)
    late = gate.is_late(week, now, home.settings)
    with home.db.reading() as session:
        caveats = notes.about_data(session, home.settings, now)[1:]
    lines = [
        f"fx-pipeline: {model} published the week of {week:%Y-%m-%d}{', late' if late else ''}.",
        f"Returns are against USD, and weights against {home.settings.base}.",
        *(_line(row) for _, row in rows.iterrows()),
        *limits_in_words(rows),
        *caveats,
        *notes.about_new_settings(home.db, week),
    ]
    about = {"model": model, "week": f"{week:%Y-%m-%d}", "late": late, "base": home.settings.base}
    return {
        "text": "\n".join(lines),
        "job": runs.PRODUCTION_JOB,
        "run_id": run_id,
        **about,
        "forecast": text.records(rows),
    }


@dg.asset(
    deps=["forecasts", "raw_returns", "market_data"],
    op_tags=_FIRST,
    **describe.declared("published_forecasts", "production"),
)
def published_forecasts(
    context: dg.AssetExecutionContext, config: PublishConfig, home: HomeResource
) -> dg.MaterializeResult:
    """In the production run, publishes each week that passes the gate. Any other run only looks."""
    with home.open() as at:
        now, model = clock.now(), at.settings.models[0]
        entry, said = production.gate_for(at, now), []
        weeks = gate.candidates(entry.weeks, entry.published)
        if not runs.is_production(context, at):
            weeks = weeks[:0]
            said.append(
                "Nothing was published: only the weekly job does that, for its latest week."
            )
        names = [name.strip().upper() for name in config.accept]
        for week in weeks if names else ():
            doubts = entry.doubts_about(week)
            accepted = doubts[doubts["currency"].isin(names)]
            publications.accept(at.db, accepted, now)
            entry = replace(entry, doubts=publications.open_doubts(at.db))
            said += [f"Accepted: {problem}" for problem in accepted["problem"]]
        for week in weeks:
            if entry.objections(week):
                said.append(entry.explanation(week))
                continue
            _publish(at, entry.fits[entry.fits["week"] == week].iloc[0], now)
            said.append(f"The week of {week:%Y-%m-%d} was published.")
            if at.settings.schedule.send_forecasts:
                message = _message(at, model, week, context.run.run_id, now)
                try:
                    at.db.release()
                finally:  # The publication is committed, even if its checkpoint fails.
                    alerts.send(at, message)
        for line in said:
            context.log.info(line)
        shown = describe.extent(at.db, "published_forecasts") | {"notes": "\n".join(said)}
        for week in at.db.read("publications", ["week"], model=model)["week"][-1:]:
            shown[f"{model}, {week:%Y-%m-%d}"] = describe.markdown(_as_published(at, model, week))
        return dg.MaterializeResult(metadata=shown)


def _records(home: Home, orders: list[live.Order]) -> dict[str, list[live.Record]]:
    """Each model's share of the one book's record: at the costs of the time, and at today's."""
    prices = read_order_prices(home, orders, clock.now()).until(orders[-1].week)
    scores = {
        o.week: live.log_score(publications.distribution(home.db, o.model, o.week), prices, o.week)
        for o in orders
        if o.week in prices.weeks[:-1]
    }
    repriced = [replace(order, costs=home.settings.portfolio) for order in orders]
    both = [
        live.trade(each, prices, home.settings.data.closing_time)[0] for each in (orders, repriced)
    ]
    return {
        model: [live.record(cells[cells["model"] == model], scores) for cells in both]
        for model in both[0]["model"].unique()
    }


@dg.asset(
    deps=[published_forecasts, "raw_returns", "market_data"],
    op_tags=_FIRST,
    **describe.declared("live_record", "production"),
)
def live_record(home: HomeResource) -> dg.MaterializeResult:
    """Extends the record up to the last published week, whose prices have passed the gate."""
    with home.open() as at:
        now, settings = clock.now(), at.settings
        orders = publications.orders(at.db, settings, now)
        for model, (as_published, restated) in _records(at, orders).items() if orders else ():
            publications.extend_record(at.db, model, as_published, restated, now)
        latest = describe.markdown(at.db.read("live_record").sort_values("week").tail(8))
        return dg.MaterializeResult(
            metadata=describe.extent(at.db, "live_record") | {"latest": latest}
        )


_PUBLISHED = dg.AssetCheckSpec(
    "published",
    asset="published_forecasts",
    additional_deps=["report"],
    description="The week that is due has been published. It ends the production run.",
)


@dg.multi_asset_check(specs=[_PUBLISHED])
def published(
    context: dg.AssetCheckExecutionContext, home: HomeResource
) -> Iterator[dg.AssetCheckResult]:
    """Fails the production run if a week that someone is waiting for is not published or fitted."""
    with home.open() as at:
        models = production.select_run_models(at.settings, runs.get_requested_models(context))
        entry = production.gate_for(at, clock.now())
        look = context.run.tags.get(runs.LOOK)
        due = pd.Timestamp(context.run.tags["week"]) if look else entry.due
        is_done = bool((entry.published >= due).any())
        said = f"The week of {due:%Y-%m-%d} is published." if is_done else entry.explanation(due)
        yield dg.AssetCheckResult(
            passed=is_done, severity=dg.AssetCheckSeverity.WARN, description=said
        )
        if not runs.is_production(context, at):
            return
        at.db.checkpoint()
        faults, is_doubted = [], due in entry.weeks and len(entry.doubts_about(due))
        if not is_done and (look or entry.is_live or is_doubted):
            may_pass = all(objection.may_pass for objection in entry.objections(due))
            if look and may_pass and int(look) < at.settings.schedule.retries:
                runs.ask_for_another_look(context)
                context.log.warning(f"{said}\nAnother run will look again.")
            else:
                faults.append(said)
        if len(failures := production.failures(at.forecasts(), models, entry.now)):
            faults.append(notes.about_failures(failures))
        faults += at.db.facts().get(standing.PROBLEMS, [])
        if faults:
            raise IncompleteRunError("\n".join(faults))


ASSETS = [published_forecasts, live_record]
