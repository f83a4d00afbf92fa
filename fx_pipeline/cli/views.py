"""What the commands print."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fx_pipeline import clock
from fx_pipeline.backtesting.rows import describe
from fx_pipeline.cli.terminal import data, say, table
from fx_pipeline.evaluation import summary, verdict
from fx_pipeline.features import calendar
from fx_pipeline.features.calendar import WEEK
from fx_pipeline.home import notes, standing
from fx_pipeline.home.folder import Home
from fx_pipeline.home.production import gate_for
from fx_pipeline.portfolio.optimiser import limits_in_words
from fx_pipeline.report import text
from fx_pipeline.risk.standpoint import Standpoint
from fx_pipeline.store import publications, queries
from fx_pipeline.store.database import Session
from fx_pipeline.store.forecasts import Forecasts

_DAY = "%Y-%m-%d"
_MOST_CHANGES = 15


def _heading(session: Session, model: str, week: pd.Timestamp) -> str:
    fit = session.read("fits", model=model, week=week).iloc[0]
    how = "the posterior mode" if fit["method"] == "mode" else "a function"
    if pd.notna(fit["r_hat"]):
        how = f"R-hat {fit['r_hat']:.3f}, ESS {fit['ess_bulk']:.0f}"
    if fit["method"] in ("reweighted", "held"):
        how += f", fitted at {fit['fit_week']:{_DAY}} and {fit['method']}"
    how = f"{fit['n_train']} training weeks; {how}"
    return f"{model}: log returns against USD in the week after {week:{_DAY}} ({how})"


def _since(stored: Forecasts, model: str, week: pd.Timestamp) -> list[str]:
    """What the market has done since the latest week, if the data goes on past it."""
    facts = stored.db.facts()
    if not facts["last_date"] > facts["last_week"] == f"{week:{_DAY}}":
        return []
    today = "This is Friday's forecast. `risk` and `forecast --pair` take in the days since."
    return [*Standpoint(stored, model).moves_outside_bands(), today]


def _describe_restatements(
    stored: Forecasts, models: Sequence[str], week: pd.Timestamp
) -> list[str]:
    return [note for model in models for note in stored.describe_restatement(model, week)]


def _print_forecast_rows(
    stored: Forecasts, rows: pd.DataFrame, week: pd.Timestamp, form: str
) -> None:
    """Print `rows` as CSV, or as JSON with a `restated` flag."""
    is_restated = {model: stored.is_restated(model, week) for model in rows["model"].unique()}
    data(rows.assign(restated=rows["model"].map(is_restated)) if form == "json" else rows, form)


def forecast(
    home: Home, models: Sequence[str], week: pd.Timestamp, form: str, *, judged: bool = True
) -> None:
    """Each model's forecast, with the verdict on it. For a script, the words go aside."""
    now, stored = clock.now(), home.forecasts()
    words = notes.about_doubts(publications.doubts_about(home.db, week))
    words += _since(stored, models[0], week) + _describe_restatements(stored, models, week)
    with home.db.reading() as session:
        rows = session.read("forecasts", model=models, week=week)
        words += notes.about_data(session, home.settings, now) + notes.about_gaps(
            session, week, week
        )
        words += notes.about_last_week(session, week)
        stale = home.settings.portfolio.is_stale(week.date(), now)
        is_advice = session.facts()["funded"] and not stale
        for model in models:
            said = notes.about_skill(stored, model) if judged else []
            if form == "table":
                own = rows[rows["model"] == model]
                book = publications.book(home.db, model, week)
                if len(book):
                    own = own.merge(book.assign(horizon=1), how="outer")
                    recorded = session.read("publications", ["settings"], model=model, week=week)
                    base = publications.base_of(recorded["settings"][0])
                    said[:0] = [
                        f"The weights are those published for this week, against {base}"
                        + ("." if is_advice else ": an illustration, not advice."),
                        *limits_in_words(book),
                    ]
                say([_heading(session, model, week)])
                table(
                    own if home.settings.horizon > 1 else own.drop(columns="horizon"), text.FORECAST
                )
            words += itertools.chain(*verdict.plain_and_statistics(said))
    if form != "table":
        _print_forecast_rows(stored, rows, week, form)
    say(words, aside=form != "table")


def backtest(
    home: Home, models: Sequence[str], first: pd.Timestamp, last: pd.Timestamp, with_data: bool
) -> None:
    """For the weeks from `first` to `last`: the verdicts and the P&L, then the evidence."""
    stored, weeks = home.forecasts(), calendar.fridays(first, last)
    said = {model: notes.about_skill(stored, model, (first, last)) for model in models}
    for lines in said.values():
        say([*verdict.plain_and_statistics(lines)[0], ""])
    books = stored.rows("portfolio_returns", model=models, week=weeks)
    if len(books) > len(models):
        say([f"Each model's book against {home.settings.base}, after costs:"])
        table(text.books({str(name): rows for name, rows in books.groupby("model")}, stored.funded))
    joint, each = (stored.rows(name, week=weeks) for name in ("scores", "currency_scores"))
    if len(joint):
        say(["Mean scores, with the baselines'. A higher log score is better, and a lower CRPS:"])
        means = summary.summarise(joint, each).query("period == 'all' and currency == 'all'")
        table(means.drop(columns="period"), text.SCORES)
        if any(own.currencies for own in home.settings.experiments.values()):
            say(["Scores of different currencies are not alike. `compare` allows for that."])
    pairs = stored.rows("pair_scores", model=models, week=weeks)
    for model, lines in said.items():
        if (own := pairs[pairs["model"] == model])["week"].nunique() >= verdict.MIN_WEEKS:
            say([f"How often the outcome fell inside {model}'s bands:"])
            table(summary.worst_bands(summary.coverage(own)), text.BANDS)
            say([*verdict.plain_and_statistics(lines)[1], ""])
    with home.db.reading() as session:
        if with_data:
            say(notes.about_data(session, home.settings, clock.now()))
            table(text.coverage(queries.coverage(session)))
        say(notes.about_gaps(session, first, last))


def production(home: Home, models: Sequence[str], complete: bool) -> None:
    """What the production run has left: the latest forecast, the backtest, and the report.

    A run that is not `complete` ends with its own message about what it could not publish.
    """
    with home.db.reusing():
        facts = home.db.facts()
        latest = pd.Timestamp(facts["last_week"])
        first = max(pd.Timestamp(facts["first_week"]), latest - home.settings.recent_weeks * WEEK)
        if len(home.forecasts().current("fits", model=models[0], week=latest)[0]):
            forecast(home, models[:1], latest, "table", judged=False)
        backtest(home, models, first, latest, with_data=False)
        say(notes.about_new_settings(home.db, latest))
        say(standing.in_words(standing.latest(home)))
        if complete and home.db.read("publications", ["week"], week=latest).empty:
            say([gate_for(home, models[0], clock.now()).explanation(latest)])
    say([f"The report is {home.path / 'report.html'}"])


def scenario(home: Home, models: Sequence[str], week: pd.Timestamp, file: Path, form: str) -> None:
    """Each model's weekly and cumulative forecasts, under a file's exogs."""
    from fx_pipeline.home import advice

    results = {model: advice.scenario(home, model, week, file) for model in models}
    if form != "table":
        data(pd.concat(results, names=["model"]).reset_index("model").assign(week=week), form)
    for model, rows in results.items() if form == "table" else ():
        say([f"{model}: log returns after {week:%Y-%m-%d} under {file}, by week and cumulated"])
        table(rows, text.FORECAST)


def cumulative(
    home: Home, models: Sequence[str], week: pd.Timestamp, horizons: Sequence[int], form: str
) -> None:
    """Each model's forecast of the returns summed over so many weeks."""
    stored, parts = home.forecasts(), []
    for model, horizon in itertools.product(models, sorted({*horizons})):
        total = stored.mixture(model, week, horizon)
        place = {"model": model, "week": week, "span": "cumulative", "horizon": horizon}
        parts.append(pd.DataFrame({**place, "currency": total.currencies, **describe(total)}))
    rows = pd.concat(parts, ignore_index=True)
    if form != "table":
        _print_forecast_rows(stored, rows, week, form)
    for model in models if form == "table" else ():
        say([f"{model}: log returns against USD, summed over the weeks after {week:{_DAY}}"])
        table(rows[rows["model"] == model].drop(columns="span"), text.FORECAST)
    with home.db.reading() as session:
        words = notes.about_data(session, home.settings, clock.now())
    doubts = notes.about_doubts(publications.doubts_about(home.db, week))
    words += _describe_restatements(stored, models, week)
    say([*doubts, *_since(stored, models[0], week), *words], aside=form != "table")


def _by_factor(rows: pd.DataFrame, spec: str) -> pd.DataFrame:
    wide = rows.pivot(index="currency", columns="factor", values="value")
    return wide.map(lambda value: format(value, spec)).reset_index(allow_duplicates=True)


def _restatement(now: pd.DataFrame, fingerprint: str, found: publications.Changes) -> None:
    first = found.publication
    say(
        [
            f"First published at {first['published_at']:%Y-%m-%d %H:%M} UTC, with data fingerprint "
            f"{first['data_fingerprint']}."
        ]
    )
    both = found.forecasts.merge(
        now, "outer", ["horizon", "currency"], suffixes=("_then", "_now")
    ).query("horizon == 1")
    columns = {
        f"{name}_{when}": (f"{name} {label}", spec)
        for name, spec in (("mean", "+.4%"), ("sd", ".4%"))
        for when, label in (("then", "published"), ("now", "restated"))
    }
    table(both, {"currency": ("currency", ""), **columns})
    if first["fingerprint"] == fingerprint:
        say(["Nothing that went into it has changed."])
        return
    if len(found.inputs):
        say([f"{len(found.inputs)} input values have changed since. The latest of them:"])
        layout = {
            "date": ("date", _DAY),
            "currency": ("currency", ""),
            "series": ("series", ""),
            "then": ("then", ".8g"),
            "now": ("now", ".8g"),
        }
        table(found.inputs.head(_MOST_CHANGES), layout)
    if len(found.settings):
        table(found.settings)
    if found.inputs.empty and found.settings.empty:
        say(
            [
                "The data and the settings are the same, so your model's code, the release, a "
                "covariance file or a stored table has changed."
            ]
        )


def explanation(home: Home, model: str, week: pd.Timestamp) -> None:
    """A forecast's exogs, betas and their products, and then its published version."""
    place = {"model": model, "week": week}
    factors = home.forecasts().planner.factors_of(model)
    found = publications.changes(home.db, home.settings, model, week)
    with home.db.reading() as session:
        say(
            [
                _heading(session, model, week),
                *notes.about_data(session, home.settings, clock.now()),
                *notes.about_gaps(session, week, week),
            ]
        )
        say(["", "The scaled exogs:"])
        table(_by_factor(session.read("scaled_exogs", week=week, factor=factors), "+.3f"))
        if len(betas := session.read("betas", (), **place)):
            say(["The betas, in percent of return for a unit of each:"])
            table(betas, {"factor": ("factor", ""), "mean": ("mean", "+.4f"), "sd": ("sd", ".4f")})
        how = ": each exog times its beta, and what is known without them" * bool(len(betas))
        say([f"The parts of each forecast mean{how}:"])
        table(_by_factor(session.read("forecast_contributions", (), **place), "+.3%"))
        now, fingerprint = (
            session.read("forecasts", (), **place),
            session.read("fits", (), **place)["fingerprint"][0],
        )
    if found:
        _restatement(now, fingerprint, found)
    else:
        table(now, text.FORECAST)
        say(["This week was never published by this model: it is a backtest's forecast."])
