"""Charts of a book's risk, and of quoted rates."""

import pandas as pd

from fx_pipeline.features.calendar import WEEK
from fx_pipeline.report import charts, text
from fx_pipeline.report.figures import (
    BLACK,
    GREY,
    PALETTE,
    RED,
    Bars,
    Figure,
    Panels,
    Plot,
    Row,
    Series,
)


def breaches(record: pd.DataFrame, title: str, unit: str) -> Plot:
    """From `week, level, var, pnl, breach`: each week's gain beside its VaR, at the week's end."""
    record = record.assign(week=record["week"] + WEEK)
    weeks = record.sort_values("level").drop_duplicates("week")
    series = [
        Series("dots", name, rows["week"], rows["pnl"], colour)
        for name, rows, colour in (
            ("within the VaR", weeks[~weeks["breach"]], GREY),
            ("breach", weeks[weeks["breach"]], RED),
        )
    ]
    series += [
        Series("line", f"{text.percent(level)} VaR", rows["week"], -rows["var"], colour)
        for (level, rows), colour in zip(record.groupby("level"), PALETTE, strict=False)
    ]
    return Plot(title, unit, series)


def book(contributions: pd.DataFrame, record: pd.DataFrame, base: str, condition: str = "") -> Row:
    """The largest parts of the expected shortfall and, if it has one, the VaR's record."""
    figures: list[Figure] = []
    if len(contributions):
        name, parts = text.largest_parts(contributions)
        values, signs = parts.set_index("position")["es"], ("adds to the risk", "offsets it")
        figures.append(Bars.of(f"Parts of the {name}{condition}", base, values, "+z,.0f", signs))
    if record["week"].nunique() > 1:
        figures.append(breaches(record, "Had today's book been held in each past week", base))
    return Row(figures)


def rates(rows: pd.DataFrame) -> Panels:
    """For each pair, a fan from its spot rate through its bands at each horizon."""
    plots = []
    for pair, own in rows.groupby("pair", sort=False):
        start = pd.DataFrame(own["spot"].iloc[0], [0], own.filter(regex=r"^q\d").columns)
        path = pd.concat([start.assign(horizon=0), own])
        median = Series("line", "median", path["horizon"], path["q50"], BLACK)
        series = [*charts.bands(path, path["horizon"], 1), median]
        plots.append(Plot(str(pair), f"{str(pair)[3:]} per {str(pair)[:3]}", series, "weeks ahead"))
    return Panels("Spot rates", plots)
