"""The report's sections on the coming week: the forecast, the weights, and the user's book."""

import pandas as pd

from fx_pipeline.report import charts, risk_charts, text
from fx_pipeline.report.figures import Bars, Figure, Row
from fx_pipeline.report.material import Material
from fx_pipeline.report.page import Part, Section

_ROWS: text.Layout = {
    "currency": ("currency", ""),
    "weight": ("weight", "+.1%"),
    "mean": ("expected return", "+.3%"),
    "sd": ("volatility", ".2%"),
    "outcome": ("what happened", "+.2%"),
}


def _by_factor(parts: pd.DataFrame) -> pd.DataFrame:
    cells = text.formatted(1e4 * parts, {str(name): (str(name), "+.1f") for name in parts})
    cells.insert(0, "currency", parts.index, allow_duplicates=True)
    return cells


def forecast(m: Material) -> Section:
    """The ranges and the weights, beside last week's."""
    rows, base = m.now.rows, m.now.forecast.base
    figures: list[Figure] = [charts.forecast(rows.dropna(subset="mean").reset_index(), base)]
    if (weights := m.now.book["weight"]).any():
        title, signs = f"Weights against {m.base}", ("long", "short")
        figures.append(Bars.of(title, "% of NAV", 100 * weights, "+z.1f", signs))
    parts: list[Part] = [
        Row(figures),
        f"Returns are log returns against {base}, from Friday to Friday. NAV is net asset value.",
        text.formatted(rows.reset_index(), _ROWS),
        "Each expected return, split by its cause, in basis points (hundredths of a percent):",
        _by_factor(m.now.parts),
    ]
    if m.before:
        whose = "as published" if m.before.is_published else "the backtest's"
        last = text.formatted(m.before.rows.assign(outcome=m.outcome).reset_index(), _ROWS)
        parts += [f"Last week's forecast and weights, {whose}:", last]
    if len(m.now.forecast.currencies) > 1:
        parts += ["The forecast correlations:", charts.correlations(m.now.forecast.covariance)]
    return Section("This week", parts)


def book(m: Material) -> Section:
    """The risk of the standing book."""
    risk = m.tables["book_risk"]
    parts = [
        f"The risk of your holdings in {m.base}, at the prices of "
        f"{risk['as_of'].max():{text.DAY}}. " + text.var_in_words(risk),
        text.risk(risk),
        risk_charts.book(m.tables["book_contributions"], m.tables["book_record"], m.base),
    ]
    return Section("Your book", [*parts, *m.notes["book"]])
