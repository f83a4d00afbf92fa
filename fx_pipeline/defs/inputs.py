"""The assets upstream of the models."""

import datetime as dt
from collections.abc import Mapping
from functools import partial
from typing import Any

import dagster as dg
import pandas as pd
from pydantic import Field

from fx_pipeline import clock
from fx_pipeline import observations as obs
from fx_pipeline.backtesting.inputs import Inputs
from fx_pipeline.backtesting.plan import forecast_weeks
from fx_pipeline.defs import describe, reuse, runs
from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.errors import DownloadError
from fx_pipeline.features import doubts, selection, tables
from fx_pipeline.features.raw import Market
from fx_pipeline.features.rebasing import require_base
from fx_pipeline.home.folder import Home
from fx_pipeline.home.retired import load_retired_observations
from fx_pipeline.models import covariances
from fx_pipeline.settings import Settings
from fx_pipeline.settings.data import DOWNLOADED
from fx_pipeline.sources import load
from fx_pipeline.store import inputs, queries

_FIRST = ("first_factors", "first_funded")
_OF_EXOGS = ("usual_factors", "factor_problems", "exog_factors", "exog_problems")


class LoadConfig(dg.Config):
    """How to load the data."""

    refresh: bool = Field(default=False, description="Download the latest from the providers.")
    accept_loss: bool = Field(
        default=False, description="Go ahead even if the files lack values that are stored."
    )


def _inputs(
    home: Home, observations: pd.DataFrame, now: dt.datetime, settings: Settings | None = None
) -> Inputs:
    data = home.settings.data
    facts, market = home.db.facts(), Market.of(load.wanted(observations, data), data, now)
    return Inputs(
        market, settings or home.settings, facts.get("first_factors"), facts.get("first_funded")
    )


def _facts(trial: Inputs) -> dict[str, Any]:
    """What `meta` says of a data set. Working this out raises any fault that it would lead to."""
    weeks = trial.history.weeks[forecast_weeks(trial.history, trial.settings)]
    require_base(trial.settings.base, trial.history.currencies)
    return {
        "source": trial.settings.data.source,
        "readings": load.readings(trial.settings),
        "factors": trial.factors,
        "usual_factors": trial.usual_factors,
        "unused_factors": sorted({*trial.held_factors} - {*trial.factors}),
        "without_returns": sorted(
            {*trial.market.currencies} - {*trial.raw_returns["currency"].unique()}
        ),
        "funded": trial.funded,
        "gives_returns": trial.market.gives_returns,
        "first_week": f"{weeks[0]:%Y-%m-%d}",
        "last_week": f"{weeks[-1]:%Y-%m-%d}",
        "last_date": f"{trial.market.prices['date'].max():%Y-%m-%d}",
    }


def _load(context: dg.AssetExecutionContext, config: LoadConfig, at: Home) -> reuse.Metadata:
    now, data, before, stamp = clock.now(), at.settings.data, at.db.facts(), at.input_stamp
    at.require_same_data(at.settings)
    is_same = before.get("source") == data.source
    downloaded = inputs.observations(at.db) if is_same and data.source in DOWNLOADED else None
    remarks: list[str] = []
    try:
        rows = load.observations(at.settings, now, remarks.append, downloaded, config.refresh)
    except DownloadError:
        runs.ask_for_another_look(context)
        raise
    if is_same and not config.refresh:
        remarks += [text for text in before.get("remarks", ()) if text.startswith(load.OUTAGE)]
    is_open = not at.has_published(at.settings)
    if before and not config.accept_loss and (is_same or not is_open):
        load.refuse_loss(
            inputs.missing_from(at.db, rows), before.get("readings", {}), at.settings, now
        )
    retired = load_retired_observations(at, rows, now, remarks.append, config.refresh)
    remapped = {*before.get("readings", {}).values()} != {*load.readings(at.settings).values()}
    facts: dict[str, Any] = {"remarks": list(dict.fromkeys(remarks))}
    own = at.settings.model_copy(update={"experiments": {}})  # No fault of theirs stops a load.
    if is_open and (remapped or not is_same):  # It is a new data set.
        # A provider that is down today must not cost the home a factor for good.
        usual = obs.MARKET_FACTORS if data.source == "public" else None
        trial = Inputs(Market.of(rows, data, now), own, usual)
        facts["first_factors"] = usual or trial.held_factors
        facts["first_funded"] = trial.market.can_be_funded
    else:
        trial = _inputs(at, rows, now, own)
    facts |= _facts(trial) | {"settings": at.settings.recorded(defaults=False)}
    for remark in facts["remarks"]:
        context.log.warning(remark)
    with at.db.writing() as session:
        inputs.merge_observations(session, obs.stack([rows, *retired]) if retired else rows, now)
        inputs.record_made(session, "market_data", stamp)
        session.remember(**facts)
        shown = queries.extent(session, "market_data")
        coverage = describe.markdown(queries.coverage(session))
    at.record_bounds(facts["first_week"], facts["last_week"])
    return describe.size(shown) | {
        "source": data.source,
        "funded": trial.funded,
        "coverage": coverage,
    }


@dg.asset(**describe.declared("market_data", "data"))
def market_data(
    context: dg.AssetExecutionContext, config: LoadConfig, home: HomeResource
) -> dg.MaterializeResult:
    """Reads the source and the mapped files, and stores them once they have passed every guard."""
    with home.open(for_long=True) as at:
        work, facts = (
            partial(_load, context, config, at),
            [*_FIRST, "source", "settings", "remarks"],
        )
        return reuse.unless_unchanged(
            context, at, work, ["market_data"], facts, force=config.refresh
        )


def _store(
    home: Home, facts: Mapping[str, Any] | None = None, /, **frames: pd.DataFrame
) -> reuse.Metadata:
    """Write an asset's tables, the first of which has its name."""
    asset = next(iter(frames))
    with home.db.writing() as session:
        for table, rows in frames.items():
            session.merge(table, rows)
        inputs.record_made(session, asset, home.input_stamp)
        if facts:
            session.remember(**facts)
        return describe.size(queries.extent(session, asset))


@dg.asset(deps=[market_data], **describe.declared("raw_factors", "data"))
@reuse.of(
    "market_data", "raw_factors", facts=[*_FIRST, "factor_problems", "factor_code"], runs_code=True
)
def raw_factors(context: dg.AssetExecutionContext, at: Home) -> reuse.Metadata:
    """Derives factors from market data and from code, and passes on those that are given."""
    made = _inputs(at, inputs.observations(at.db), clock.now())
    for problem in (problems := made.coded_factors[1]).values():
        context.log.warning(problem)
    facts = {"factor_problems": problems, "factor_code": dict(selection.code_stamp(at.settings))}
    return _store(at, facts, raw_factors=made.raw_factors)


@dg.asset(deps=[market_data], **describe.declared("raw_returns", "data"))
@reuse.of("market_data", "raw_returns", "availability", "price_doubts", facts=_FIRST)
def raw_returns(context: dg.AssetExecutionContext, at: Home) -> reuse.Metadata:
    """Works out each week's returns, and says which prices are missing or doubtful."""
    made = _inputs(at, inputs.observations(at.db), clock.now())
    join_weeks = at.settings.features.join_weeks
    return _store(
        at,
        raw_returns=made.raw_returns,
        availability=made.availability,
        price_doubts=doubts.find(made.market, made.raw_returns, made.availability, join_weeks),
    )


@dg.asset(deps=[raw_factors, raw_returns], **describe.declared("scaled_exogs", "data"))
@reuse.of("raw_factors", "availability", "scaled_exogs", facts=_OF_EXOGS)
def scaled_exogs(context: dg.AssetExecutionContext, at: Home) -> reuse.Metadata:
    """Scales the chosen factors, for the weeks in which each currency can trade."""
    available, raw = (
        inputs.parent(at.db, "availability"),
        at.db.read("raw_factors", ordered=False),
    )
    facts, held = at.db.facts(), {*raw["factor"].unique()}
    names = selection.chosen_factors(held, facts.get("usual_factors", ()), at.settings)
    rows, problems = selection.scaled_exogs(
        raw, available, names, at.settings, facts.get("factor_problems", {})
    )
    return _store(at, {"exog_factors": names, "exog_problems": problems}, scaled_exogs=rows)


@dg.asset(deps=[raw_returns], **describe.declared("led_endos", "data"))
@reuse.of("raw_returns", "led_endos")
def led_endos(context: dg.AssetExecutionContext, at: Home) -> reuse.Metadata:
    """Moves each return back to the week that forecasts it."""
    return _store(at, led_endos=tables.led_endos(inputs.parent(at.db, "raw_returns")))


def _covariance(name: str) -> dg.AssetsDefinition:
    is_daily = name in covariances.BY_CURRENCY
    tables = ["raw_returns", "availability", name]
    tables += covariances.WITH_ROBUST if name == covariances.ROBUST else ()

    @dg.asset(
        name=name, deps=[raw_returns, *[market_data] * is_daily], **describe.declared(name, "data")
    )
    @reuse.of(*tables, *["market_data"] * is_daily, facts=["gives_returns"])
    def covariance(context: dg.AssetExecutionContext, at: Home) -> reuse.Metadata:
        returns, available = (inputs.parent(at.db, table) for table in tables[:2])
        has_days = is_daily and not at.db.facts()["gives_returns"]
        given = covariances.Returns(returns, available, inputs.spot(at.db) if has_days else None)
        return _store(at, **covariances.MAKERS[name](given, at.settings))

    return covariance


ASSETS = [market_data, raw_factors, raw_returns, scaled_exogs, led_endos]
ASSETS += map(_covariance, covariances.MAKERS)
