"""The report's sections in order: this week, then the evidence, and the diagnostics last."""

import pandas as pd

from fx_pipeline.evaluation import verdict
from fx_pipeline.evaluation.summary import worst_bands
from fx_pipeline.models.baselines import RANDOM_WALK
from fx_pipeline.models.catalogue import is_model, source_of, zero_mean
from fx_pipeline.report import charts, earnings, text, this_week
from fx_pipeline.report.figures import Row
from fx_pipeline.report.material import Material
from fx_pipeline.report.page import Part, Section

FAN_WEEKS = 52
LEAST_WEEKS = 4
"""With fewer, a chart over time would be all but empty."""
_MOST_TRACES = 24
_COMPARISONS: text.Layout = {
    "baseline": ("against", ""),
    "weeks": ("weeks", ""),
    "gain": ("gain a week", "+.3f"),
    "low": ("95% from", "+.3f"),
    "high": ("to", "+.3f"),
    "best_week": ("best week", text.DAY),
    "gain_without_best_week": ("gain without it", "+.3f"),
}
_INSIDE: text.Layout = {
    "currency": ("currency", ""),
    "inside_68": ("inside the 68% range", ".0%"),
    "inside_95": ("inside the 95% range", ".0%"),
}
_BETAS: text.Layout = {
    "factor": ("factor", ""),
    "mean": ("beta, bp", "+.2f"),
    "sd": ("its sd", ".2f"),
}


def _ranges(m: Material) -> Section:
    outcomes = m.own("currency_scores")
    rows = m.own("forecasts").query("horizon == 1").merge(outcomes[["week", "currency", "outcome"]])
    recent = rows[rows["week"] > rows["week"].max() - pd.Timedelta(weeks=FAN_WEEKS)]
    each = m.own("score_summary").query("period == 'all' and currency != 'all'")
    parts: list[Part] = [
        "About one outcome in 20 should fall outside the wide range.",
        charts.fans(recent),
        "Over all the scored weeks, ranges that are too wide give a hump in the middle of the "
        "next chart, and shares above 68% and 95% in the table. Ranges that are too narrow give "
        "the reverse.",
        charts.percentiles(outcomes["pit"]),
        text.formatted(each, _INSIDE),
        "The same for crosses, and for returns summed over several weeks:",
        text.formatted(worst_bands(m.own("band_coverage")), text.BANDS),
    ]
    return Section("Have the ranges held?", parts)


def _scores(m: Material) -> Section:
    wide = m.tables["scores"].pivot(index="week", columns="model", values="log_score")
    wide = wide.dropna(subset=m.model)
    names = list(dict.fromkeys([m.model, *(n for n in map(str, wide) if source_of(n) == n)]))
    totals = {
        "Total gain over random_walk": wide[names]
        .sub(wide[RANDOM_WALK], axis=0)
        .drop(columns=RANDOM_WALK),
        "Total gain from the means alone": pd.DataFrame(
            {name: wide[name] - wide[zero_mean(name)] for name in filter(is_model, names)}
        ),
    }
    summary = m.tables["score_summary"].query("currency == 'all'")
    years = summary[(summary["model"] == m.model) & (summary["period"] != "all")]
    plain, statistics = verdict.plain_and_statistics(m.notes["skill"])
    parts: list[Part] = [
        "A log score is the log of the chance that a forecast gave to what then happened. Higher "
        "is better, and a rising line is a gain. The glossary says what each model is.",
        *plain,
        Row([charts.running_totals(k, "log score", v, m.colours) for k, v in totals.items()]),
        *statistics,
        text.formatted(m.own("comparisons"), _COMPARISONS),
        "CRPS is a typical miss, so lower is better. R² and the hit rate judge the means alone.",
        text.formatted(summary.query("period == 'all'").drop(columns="period"), text.SCORES),
        text.formatted(years.drop(columns="model"), text.SCORES),
    ]
    return Section("Does it beat simpler forecasts?", parts)


def _betas(m: Material) -> Section:
    known, paths = m.own("betas"), m.own("beta_paths")
    latest = known[known["week"] == known["week"].max()]
    parts: list[Part] = [
        "A beta is next week's return for one unit of a factor, in basis points. Those known at "
        f"the time made the forecasts. These are of {latest['week'].max():{text.DAY}}:",
        text.formatted(latest.assign(mean=100 * latest["mean"], sd=100 * latest["sd"]), _BETAS),
    ]
    if known["week"].nunique() >= LEAST_WEEKS:
        parts.append(charts.betas(known, paths[paths["week"] == paths["week"].max()]))
    return Section("Betas", parts)


def _diagnostics(m: Material) -> Section:
    if m.posterior is None or (found := m.posterior.diagnostics) is None:
        source = "the posterior mode" if m.posterior else "a function"
        return Section("Diagnostics", [f"These forecasts use {source}, so there are no chains."])
    draws = [(k, v) for k, v in m.posterior.parameters().items() if not k.startswith("correlation")]
    parts: list[Part] = [
        "Whether the computation can be trusted. A week that fails a limit is refitted, or has "
        f"no forecast. Weeks without one: {len(m.own('fit_failures'))}. The latest fit has an "
        f"R-hat of {found.r_hat:.3f}, and {found.ess_bulk:.0f} effective draws. Its chains should "
        "overlap.",
        *([charts.diagnostics(m.own("fits"))] if len(m.own("fits")) >= LEAST_WEEKS else []),
        charts.traces(dict(draws[:_MOST_TRACES]), m.posterior.chains),
    ]
    return Section("Diagnostics", parts)


def sections(m: Material) -> list[Section]:
    """The sections that have something to show, in order."""
    is_scored = len(m.own("scores")) >= LEAST_WEEKS
    data = [*m.notes["data"], text.coverage(m.tables["coverage"]), *m.notes["gaps"]]
    return [
        this_week.forecast(m),
        *([this_week.book(m)] if len(m.tables["book_risk"]) else []),
        *([earnings.backtest(m)] if len(m.own("portfolio_returns")) >= LEAST_WEEKS else []),
        earnings.live(m),
        *([_ranges(m), _scores(m)] if is_scored else [Section("Verdict", m.notes["skill"])]),
        *([Section("Models compared", m.comparison)] if m.comparison else []),
        *([_betas(m)] if len(m.own("betas")) else []),
        Section("Glossary", [m.glossary]),
        Section("Data and provenance", [*data, *m.notes["provenance"]]),
        _diagnostics(m),
    ]
