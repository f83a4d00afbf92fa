"""The backtest's scores, positions and returns, and the report."""

import os

import dagster as dg
import pandas as pd

from fx_pipeline import clock
from fx_pipeline.defs import describe, reuse
from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.evaluation import scores as scoring
from fx_pipeline.features.calendar import WEEK
from fx_pipeline.home.folder import Home, write_whole
from fx_pipeline.models.baselines import RANDOM_WALK
from fx_pipeline.portfolio import replay
from fx_pipeline.portfolio.optimiser import Optimiser
from fx_pipeline.research import verdicts
from fx_pipeline.store import inputs, queries, schema

_OF_BOOKS = ("fits", "raw_returns", "market_data", "positions")
# The `ui` command serves the report, since a web page may not link to a file.
_REPORT_URL = os.environ.get("FX_PIPELINE_REPORT_URL")
_LINK = {"open": dg.MetadataValue.url(_REPORT_URL)} if _REPORT_URL else {}


@dg.asset(
    deps=["forecasts", "research_forecasts", "led_endos"],
    **describe.declared("scores", "evaluation"),
)
@reuse.of(
    "fits",
    "forecast_components",
    *schema.SCORE_TABLES,
    *schema.VERDICT_TABLES,
    facts=["scored", "funded"],
)
def scores(context: dg.AssetExecutionContext, at: Home) -> reuse.Metadata:
    """Scores the up-to-date forecasts whose outcomes are in, and gives the verdicts."""
    stored = at.forecasts()
    stamp, fits = stored.score_stamp, stored.fits()
    current = fits[~fits["outdated"]]
    cases = scoring.cases(stored.normals(), current, inputs.parent(at.db, "led_endos"))
    done = {*at.db.read("scores", ["fingerprint"])["fingerprint"]}
    new = scoring.tables(
        [case for case in cases if case.fingerprint not in done],
        lambda weeks: at.db.read("forecast_components", week=weeks),
        at.settings.seed,
    )
    with at.db.writing() as session:
        queries.replace_scores(session, current, [case.fingerprint for case in cases], new)
    judged = verdicts.tables(stored)
    with at.db.writing() as session:
        for table, rows in judged.items():
            session.replace(table, rows)
        session.remember(scored=stamp)
    said = {
        f"{row['model']} verdict": describe.paragraphs(
            [*row["text"].splitlines(), *stored.holdouts.notes()]
        )
        for row in judged["verdicts"].to_dict("records")
    }
    overall = judged["score_summary"].query("period == 'all' and currency == 'all'")
    summary = {"summary": describe.markdown(overall.drop(columns=["period", "currency"]))}
    return describe.extent(at.db, "scores") | said | summary


@dg.asset(
    deps=["forecasts", "research_forecasts", "raw_returns", "market_data"],
    **describe.declared("positions", "portfolio"),
)
@reuse.of(*_OF_BOOKS, facts=["funded", "positions settings"])
def positions(context: dg.AssetExecutionContext, at: Home) -> reuse.Metadata:
    """Each week's weights depend on the last's, so every book is replayed from its start."""
    stored, prices = at.forecasts(), inputs.prices(at.db).against(at.settings.base)
    optimiser = Optimiser([*prices.currencies], at.settings.portfolio, stored.funded, prices.base)
    made_from = stored.fits()[["model", "week", "fingerprint"]]
    books = [
        replay.positions(forecasts, prices, optimiser).assign(model=model).merge(made_from)
        for model, forecasts in stored.normals().items()
    ]
    rows = pd.concat(books or [at.db.read("positions").iloc[:0]])
    with at.db.writing() as session:
        session.replace("positions", rows.rename(columns={"fingerprint": "forecast_fingerprint"}))
        session.remember(**{"positions settings": at.settings.book})
    own = rows[rows["model"].isin(at.settings.all_models)]
    latest = own[own["week"] == own["week"].max()][
        ["model", "week", "currency", "weight", "limits"]
    ]
    return describe.extent(at.db, "positions") | {"latest weights": describe.markdown(latest)}


@dg.asset(
    deps=[positions, "forecasts", "raw_returns", "market_data", "scaled_exogs"],
    **describe.declared("portfolio_returns", "portfolio"),
)
@reuse.of(
    *_OF_BOOKS,
    "forecast_draws",
    "forecast_contributions",
    *schema.PNL_TABLES,
    facts=["funded", "positions settings", "portfolio_returns settings"],
)
def portfolio_returns(context: dg.AssetExecutionContext, at: Home) -> reuse.Metadata:
    """Works out what the positions earned after costs, and where that came from."""
    stored, prices = at.forecasts(), inputs.prices(at.db).against(at.settings.base)
    fits, normals = stored.fits().query("not outdated"), stored.normals()
    current = fits[["model", "week"]].assign(forecast_fingerprint=fits["fingerprint"])
    books = at.db.read("positions").merge(current)
    carry, funded = at.db.read("scaled_exogs", factor="carry"), at.db.facts()["funded"]
    parts = stored.current("forecast_draws", "forecast_contributions", model=at.settings.all_models)
    results = {}
    plain = replay.plain_books(
        normals.get(RANDOM_WALK, {}), prices, carry, at.settings.portfolio, funded
    )
    for model, own in books.groupby("model"):
        draws, contributions = (rows[rows["model"] == model] for rows in parts)
        accounts = replay.Accounts(own, normals[str(model)], prices, at.settings.portfolio, funded)
        results[model] = made = accounts.tables(draws, contributions, plain)
        made_from = own[["week", "forecast_fingerprint"]].drop_duplicates()
        made["portfolio_returns"] = made["portfolio_returns"].merge(made_from)
    with at.db.writing() as session:
        used = at.settings.book
        same = used == session.facts().get("positions settings")
        session.remember(**{"portfolio_returns settings": used if same else None})
        for table in schema.PNL_TABLES:
            session.delete(table)
            for model, made in results.items():
                session.insert(table, made.get(table, pd.DataFrame()).assign(model=model))
    return describe.extent(at.db, "portfolio_returns")


@dg.asset(
    deps=["fits", scores, portfolio_returns, "live_record", "book_risk"],
    description="One HTML file that works offline: the verdict, the forecast, and the evidence.",
    group_name="report",
    kinds={"html"},
    metadata=_LINK,
)
def report(home: HomeResource) -> dg.MaterializeResult:
    """Writes the page, and shows its key charts."""
    from fx_pipeline.home import reporting
    from fx_pipeline.report import brief, figures, page, sections

    with home.open() as at:
        material, path = reporting.material(at, clock.now()), at.path / "report.html"
    parts, first = sections.sections(material), brief.brief(material)
    title = f"Currency forecast for the week to {material.now.week + WEEK:%Y-%m-%d}"
    write_whole(path, page.render(title, parts, first))
    shown = {
        answer.question: describe.paragraphs(
            [answer.text, *(f"{trust.verdict} {trust.reason}" for trust in answer.trust)]
        )
        for answer in first.answers
    }
    drawn = [each for s in parts for part in s.parts for each in getattr(part, "figures", [part])]
    pictures = {p.title: describe.picture(p) for p in drawn if isinstance(p, figures.Plot)}
    if tables := [part for part in material.comparison if isinstance(part, pd.DataFrame)]:
        pictures["Models compared"] = describe.markdown(tables[0])
    return dg.MaterializeResult(
        metadata={**_LINK, "path": dg.MetadataValue.path(path), **shown, **pictures}
    )


ASSETS = [scores, positions, portfolio_returns, report]
