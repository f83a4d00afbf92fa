"""The charts of forecasts, scores and fits. Each takes rows of a table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fx_pipeline.backtesting.segment import MAX_PARETO_K, MIN_WEIGHTS_ESS
from fx_pipeline.features.calendar import WEEK
from fx_pipeline.report.figures import (
    BLACK,
    BLUE,
    ORANGE,
    PALETTE,
    RED,
    Bars,
    Panels,
    Plot,
    Row,
    Series,
    Table,
)
from fx_pipeline.sampling.diagnostics import MAX_R_HAT

_SMALL, _TRACE_POINTS = 110, 50


def bands(rows: pd.DataFrame, x: object, times: float = 100) -> list[Series]:
    """The 95% and the 68% band, from a forecast's quantiles."""
    return [
        Series("band", f"{name} range", x, times * rows[low], BLUE, times * rows[high], opacity)
        for name, low, high, opacity in (("95%", "q025", "q975", 0.2), ("68%", "q16", "q84", 0.45))
    ]


def forecast(rows: pd.DataFrame, base: str, horizon: int = 1) -> Bars:
    """Each currency's bands, for its return against the base over so many weeks."""
    ranges = [f"{row.q025:+z.1%} to {row.q975:+z.1%}" for row in rows.itertuples()]
    series = [*bands(rows, None), Series("dots", "expected", None, 100 * rows["mean"], BLACK)]
    return Bars(f"{horizon}-week return against {base}", "%", [*rows["currency"]], ranges, series)


def correlations(covariance: pd.DataFrame) -> Table:
    """The correlations in percent, as a shaded table."""
    sd = np.sqrt(np.diag(covariance))
    values = covariance / np.outer(sd, sd)
    cells = values.map(lambda value: f"{100 * value:z.0f}").rename_axis(index="%", columns=None)
    return Table(cells.reset_index(), values.to_numpy().tolist())


def fans(rows: pd.DataFrame) -> Panels:
    """Each week's bands and its `outcome`, a panel to a currency."""
    plots = []
    for currency, own in rows.groupby("currency"):
        week, outcome = own["week"] + WEEK, 100 * own["outcome"]
        is_outside = (own["outcome"] < own["q025"]) | (own["outcome"] > own["q975"])
        dots = [
            Series("dots", name, week[which], outcome[which], colour)
            for name, which, colour in (
                ("outcome", ~is_outside, BLACK),
                ("outside", is_outside, RED),
            )
        ]
        plots.append(
            Plot(str(currency), "% against USD", [*bands(own, week), *dots], height=_SMALL)
        )
    return Panels("Each week's forecast, and what then happened", plots)


def betas(known: pd.DataFrame, hindsight: pd.DataFrame) -> Panels:
    """Each factor's beta as it was known at the time, with hindsight over the same weeks."""
    plots = []
    for factor, own in known.groupby("factor"):
        week, mean, sd = own["week"], 100 * own["mean"], 100 * own["sd"]
        later = hindsight[(hindsight["factor"] == factor) & (hindsight["beta_week"] >= week.min())]
        series = [
            Series("band", "one sd either side", week, mean - sd, BLUE, mean + sd, 0.2),
            Series("line", "as known at the time", week, mean),
        ]
        if len(later) > 1:
            series.append(
                Series("line", "in hindsight", later["beta_week"], 100 * later["mean"], ORANGE)
            )
        plots.append(Plot(str(factor), "bp for a unit", series, height=_SMALL + 20))
    return Panels("The betas", plots)


def running_totals(
    title: str, unit: str, columns: pd.DataFrame, colours: Mapping[str, str]
) -> Plot:
    """The cumulative sum of each column of weekly results, dated by the week's end."""
    own = {str(name): values.dropna() for name, values in columns.items()}
    series = [
        Series("line", k, v.index + WEEK, v.cumsum(), colours[k]) for k, v in own.items() if len(v)
    ]
    return Plot(title, unit, series, totals=True)


def percentiles(pit: pd.Series) -> Plot:
    """Where outcomes fell within their forecasts."""
    counts, edges = np.histogram(100 * pit, 20, (0, 100))
    series = [
        Series("columns", "observed", edges[1:] - 2.5, 100 * counts / len(pit), opacity=0.7),
        Series("rule", "if the forecasts are right", None, 5, BLACK),
    ]
    return Plot("Where outcomes fell", "% of outcomes", series, "percentile of the forecast", 160)


def diagnostics(fits: pd.DataFrame) -> Panels:
    """Each week's R-hat, effective draws and Pareto k against its limit."""
    plots, sampled = [], fits[fits["method"] == "sampled"]
    for column, limit, title, unit in (
        ("r_hat", MAX_R_HAT, "R-hat", "a ratio; must be below"),
        ("ess_weights", MIN_WEIGHTS_ESS, "Effective draws", "must be above"),
        ("pareto_k", MAX_PARETO_K, "Pareto k", "tail index; must be below"),
    ):
        series = [
            Series("line", "each week", fits["week"], fits[column]),
            Series("dots", "a fresh fit", sampled["week"], sampled[column], BLACK),
            Series("rule", "the limit", None, limit, RED),
        ]
        if fits[column].notna().any():
            plots.append(Plot(title, f"{unit} {limit:g}", series, height=_SMALL))
    return Panels("Convergence, and the quality of the reweighting", plots)


def traces(parameters: Mapping[str, np.ndarray], chains: int) -> Panels:
    """Some draws from each parameter's chains, which should overlap."""
    plots = []
    for name, draws in parameters.items():
        each = draws.reshape(chains, -1)
        shown = np.arange(0, each.shape[1], each.shape[1] // _TRACE_POINTS or 1)
        series = [
            Series("line", f"chain {i + 1}", shown, own[shown], PALETTE[i], opacity=0.7)
            for i, own in enumerate(each)
        ]
        plots.append(Plot(name, "value, by draw", series, height=70))
    return Panels("The chains of the latest fit", plots)


def recovery(rows: pd.DataFrame) -> Bars:
    """Each parameter's 95% interval, and its true value."""
    series = [
        Series("band", "95% interval", None, rows["low"], BLUE, rows["high"], 0.4),
        Series("dots", "truth", None, rows["truth"], RED),
    ]
    values = [f"{r.truth:.3g} in {r.low:.2g} to {r.high:.2g}" for r in rows.itertuples()]
    return Bars("Recovered parameters", "value", [*rows["parameter"]], values, series)


def prior_predictive(observed: float, simulated: np.ndarray) -> Plot:
    """The size of returns drawn from the prior, against the size of the real ones."""
    counts, edges = np.histogram(100 * simulated.clip(max=10 * observed), 40)
    series = [
        Series(
            "columns",
            "from the prior, capped at ten times the real",
            (edges[1:] + edges[:-1]) / 2,
            counts,
            opacity=0.6,
        ),
        Series("line", f"real: {observed:.2%}", [100 * observed] * 2, [0, counts.max()], RED),
    ]
    return Plot(
        "Years drawn from the prior", "count", series, "root mean square of weekly returns, %"
    )


def ranks(counts: pd.DataFrame) -> Panels:
    """Each parameter's histogram of ranks, which should be flat."""
    plots = []
    for name, own in counts.items():
        series = [
            Series("columns", "observed", own.index + 1, own, opacity=0.7),
            Series("rule", "if the sampler is right", None, own.mean(), BLACK),
        ]
        plots.append(Plot(str(name), "count, by tenth", series, height=80))
    return Panels("The rank of the true value among the draws", plots)


def attribution(splits: Mapping[str, pd.Series]) -> Row:
    """For each title, parts of a total return."""
    signs = ("gained", "lost")
    return Row([Bars.of(k, "% of NAV", 100 * v, "+z.2f", signs) for k, v in splits.items()])
