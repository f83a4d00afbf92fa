"""Gathers what the report shows from a home's tables."""

import contextlib
import datetime as dt
import json
import os
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from fx_pipeline.errors import SettingsError
from fx_pipeline.features.calendar import WEEK
from fx_pipeline.features.rebasing import against
from fx_pipeline.home import notes, standing
from fx_pipeline.home.folder import Home
from fx_pipeline.models.distribution import Distribution
from fx_pipeline.portfolio import value_at_risk
from fx_pipeline.report import text
from fx_pipeline.report.glossary import glossary
from fx_pipeline.report.material import Material, Stance
from fx_pipeline.report.page import Part
from fx_pipeline.research import common_scores, comparison
from fx_pipeline.risk import measures
from fx_pipeline.settings.research import redact_arguments
from fx_pipeline.store import publications, queries
from fx_pipeline.store.forecasts import Forecasts

_OWN = (
    "fits", "forecasts", "betas", "beta_paths", "currency_scores", "positions", "pnl_by_currency",
    "pnl_by_factor", "benchmark_returns",
)  # fmt: skip
_WHOLE = (
    "score_summary", "comparisons", "verdicts", "published_forecasts", "fit_failures",
    "band_coverage",
)  # fmt: skip
_RECORDS = ("live_record", "live_restatements", "book_record")
"""Production keeps these through a hold-out, but they tell how the model did in it."""
Tables = dict[str, pd.DataFrame]


def _provenance(home: Home, model: str, fingerprint: str, now: dt.datetime) -> list[str]:
    changed = json.dumps(
        redact_arguments(home.settings.recorded(defaults=False)), ensure_ascii=False
    )
    with home.db.reading() as session:
        programs, sources = session.read("compiled_model", model=model), queries.sources(session)
    return [
        f"Made on {now:%Y-%m-%d %H:%M} UTC by fx-pipeline {version('fx-pipeline')}. The "
        f"latest forecast's fingerprint is {fingerprint}.",
        *(
            f"Stan source {p.source_hash}, CmdStan {p.cmdstan_version}."
            for p in programs.itertuples()
        ),
        "Settings that differ from the defaults: " + changed.replace("\\\\", "\\"),
        "gp is the model of Charles Naylor's case study, Gaussian Process Regression for FX "
        "Forecasting (2017). Data sources: " + ", ".join(sources) + ".",
    ]


def _without_folders(home: Home, said: dict[str, list[str]]) -> dict[str, list[str]]:
    """The report may be passed on, so it names files and not where they are."""
    own = pd.json_normalize(home.settings.recorded(defaults=False)).iloc[0].tolist()
    named = [*own, *(file.path for file in home.settings.data.files), str(home.path)]
    paths = [Path(name) for name in named if isinstance(name, str) and Path(name).is_absolute()]
    folders = {f"{path.parent}{os.sep}" for path in paths if path.parent.name}
    for folder in sorted(folders, key=len, reverse=True):
        said = {key: [line.replace(folder, "") for line in lines] for key, lines in said.items()}
    return said


def _tables(home: Home, stored: Forecasts, model: str, made: set[str], now: dt.datetime) -> Tables:
    tables = {name: stored.rows(name, model=model) for name in _OWN}
    tables |= {name: stored.holdouts.shown(tables[name]) for name in ("betas", "beta_paths")}
    own = common_scores.basket(stored, model)
    baskets = {name: common_scores.basket(stored, name) for name in sorted(made)}
    alike = [name for name, other in baskets.items() if other is None or (own and own <= other)]
    published, book = publications.listed(home.db, home.settings, now), standing.latest(home)
    with home.db.reading() as session:
        return (
            tables
            | {name: session.read(name) for name in _WHOLE}
            | {name: stored.holdouts.shown(session.read(name)) for name in _RECORDS}
            | {
                "scores": common_scores.on_common_currencies(stored, alike, None),
                "portfolio_returns": stored.rows("portfolio_returns"),
                "publications": published.assign(
                    base=published["settings"].map(publications.base_of)
                ),
                "book_risk": book,
                "book_contributions": session.read("book_contributions", as_of=book["as_of"]),
                "coverage": queries.coverage(session),
            }
        )


def _stance(stored: Forecasts, model: str, week: pd.Timestamp, tables: Tables) -> Stance:
    """As it was published, if it was, so that the forecast and the weights belong together."""
    base, place = stored.settings.base, {"model": model, "week": week}
    listed = tables["publications"]
    is_published = bool((listed[[*place, "base"]] == [model, week, base]).all(axis=1).any())
    if is_published:
        forecast = Distribution(publications.distribution(stored.db, model, week))
        book = publications.book(stored.db, model, week)
    else:
        forecast, book = Distribution(stored.mixture(model, week)), tables["positions"]
    return Stance(
        week=week,
        forecast=forecast.against(base) if base in forecast.currencies else forecast,
        book=book[book["week"] == week].set_index("currency")[["weight", "limits"]],
        is_published=is_published,
        contributions=stored.rows("forecast_contributions", **place),
    )


def _restatement(stance: Stance, tables: Tables, model: str) -> list[str]:
    rows = (tables[name].query("horizon == 1") for name in ("published_forecasts", "forecasts"))
    then, now = (
        own[(own["week"] == stance.week) & (own["model"] == model)].set_index("currency")
        for own in rows
    )
    moved = (now[["mean", "sd"]] - then[["mean", "sd"]]).abs().max()
    if not moved.max() > 1e-9:
        return []
    shown = "as published" if stance.is_published else "restated, since the base has changed too"
    return [
        "The data, settings or code have been revised since this week was published. The forecast "
        f"and the weights here are {shown}. Restated, the expected returns move by up to "
        f"{1e4 * moved['mean']:.1f} bp and the volatilities by up to {1e4 * moved['sd']:.1f} bp, "
        "and the split by factor is the restated one. `fx-pipeline explain` shows what changed."
    ]


def _risk(stored: Forecasts, model: str, stance: Stance) -> dict[str, float]:
    weights = stance.book["weight"].reindex(stance.forecast.currencies, fill_value=0.0)
    if not weights.any():
        return {}
    record = stored.unhidden("portfolio_returns", model=model, outdated=False)
    multiple = value_at_risk.multiple(record, "value_at_risk", stance.week)
    return measures.of_optimised(stance.forecast, weights, multiple).iloc[0].to_dict()


def _outcome(stored: Forecasts, week: pd.Timestamp) -> pd.Series:
    """The returns against the base in the week that ends there, unless it is held out."""
    rows, base = stored.rows("raw_returns", date=week), stored.settings.base
    rows = stored.holdouts.shown(rows.assign(week=week - WEEK))
    wide = rows.pivot(index="date", columns="currency", values="value")
    return (
        against(wide, base).iloc[0]
        if len(wide) and base in (*wide, "USD")
        else pd.Series(dtype=float)
    )


def _comparison(stored: Forecasts, model: str) -> list[Part]:
    """The comparison of each model that has enough scored weeks with the leading one."""
    names = dict.fromkeys([model, *stored.settings.all_models])
    weeks = stored.rows("scores", model=[*names])["model"].value_counts()
    with contextlib.suppress(SettingsError):  # There may be too few models, or weeks in common.
        found = comparison.compare(
            stored, [n for n in names if weeks.get(n, 0) >= comparison.LEAST_WEEKS]
        )
        return [*found.doubts, *text.comparison(found.table, found.increments), *found.notes]
    return []


def material(home: Home, now: dt.datetime) -> Material:
    """The tables and notes of the report. Whatever is out of date is left out, and named."""
    settings, stored = home.settings, home.forecasts()
    made = {*stored.rows("fits")["model"]}
    model = next((name for name in (*settings.models, *settings.all_models) if name in made), None)
    if model is None:
        raise SettingsError(
            "There is no up-to-date forecast to report. Make one with `fx-pipeline run`."
        )
    tables = _tables(home, stored, model, made, now)
    latest, weeks = tables["fits"].iloc[-1], {*tables["fits"]["week"]}
    week: pd.Timestamp = latest["week"]
    stance = _stance(stored, model, week, tables)
    doubts = notes.about_doubts(publications.doubts_about(home.db, week))
    stale = notes.about_age(week, settings, now)
    skill, book = notes.about_skill(stored, model), standing.notes(home)
    held_out = stored.holdouts.start is not None and stored.holdouts.start < week
    record = [line for line in book if "VaR was breached" in line]
    with home.db.reading() as session:
        said = {
            "alerts": [
                *([" ".join(doubts)] if doubts else []),
                *stale,
                *_restatement(stance, tables, model),
                *(line for line in skill if line.startswith("Doubt ")),
                *home.db.facts().get(standing.PROBLEMS, []),
                " ".join(notes.about_outdated(stored.fits(model=model))),
                *stored.holdouts.notes(),
            ],
            "skill": skill,
            "data": notes.about_data(session, settings, now),
            "last_week": [] if held_out else notes.about_last_week(session, week),
            "book": [line for line in book if not (held_out and line in record)],
            "book_summary": standing.in_words(tables["book_risk"][-1:]),
            "book_record": [] if held_out else record[-1:],
            "fills": notes.about_fills(tables["portfolio_returns"].query("model == @model")),
            "gaps": notes.about_gaps(session, min(weeks), week),
            "provenance": _provenance(home, model, latest["fingerprint"], now),
        }
    known = [name for name in settings.known_names if name in made]
    return Material(
        model=model,
        base=settings.base,
        funded=stored.funded,
        is_advice=stored.funded and not doubts and not stale,
        now=stance,
        before=_stance(stored, model, week - WEEK, tables) if week - WEEK in weeks else None,
        outcome=_outcome(stored, week),
        risk=_risk(stored, model, stance),
        tables=tables,
        notes=_without_folders(home, {k: [*filter(None, lines)] for k, lines in said.items()}),
        posterior=stored.posterior(model)[0] if pd.notna(latest["posterior_key"]) else None,
        comparison=_comparison(stored, model),
        glossary=glossary(stance.parts.columns, [*known, f"{model}_zero_mean"], settings),
    )
