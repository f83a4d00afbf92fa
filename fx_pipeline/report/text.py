"""Tables of numbers as tables of text, the same for the terminal and the page."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fx_pipeline.portfolio import performance
from fx_pipeline.words import chance

Layout = Mapping[str, tuple[str, str]]
"""For each column to show: its heading, and its format."""

FORECAST: Layout = {
    "span": ("span", ""),
    "horizon": ("weeks", ""),
    "currency": ("currency", ""),
    "mean": ("mean", "+.3%"),
    "sd": ("sd", ".2%"),
    "q025": ("2.5%", "+.2%"),
    "q16": ("16%", "+.2%"),
    "q84": ("84%", "+.2%"),
    "q975": ("97.5%", "+.2%"),
    "weight": ("weight", "+.1%"),
}
SCORES: Layout = {
    "model": ("model", ""),
    "period": ("year", ""),
    "weeks": ("weeks", ""),
    "log_score": ("log score", ".3f"),
    "crps": ("CRPS", ".3%"),
    "inside_95": ("in 95%", ".1%"),
    "inside_68": ("in 68%", ".1%"),
    "r_squared": ("R²", "+.2%"),
    "hit_rate": ("hit rate", ".1%"),
}
BANDS: Layout = {
    "pair": ("pairs", ""),
    "horizon": ("weeks ahead", ""),
    "inside_68": ("in 68%", ".1%"),
    "inside_95": ("in 95%", ".1%"),
    "inside_99": ("in 99%", ".1%"),
}
MONEY, DAY, P_VALUE = "+z,.0f", "%Y-%m-%d", "p"
_BOOKS: Layout = {
    "book": ("portfolio", ""),
    "weeks": ("weeks", ".0f"),
    "net": ("net return a year", "+.2%"),
    "volatility": ("volatility", ".2%"),
    "sharpe": ("Sharpe ratio", "+.2f"),
    "sharpe_error": ("its standard error", ".2f"),
    "drawdown": ("worst drawdown", ".1%"),
    "turnover": ("turnover a year, x NAV", ".1f"),
    "break_even_bp": ("break-even cost, bp", "+.1f"),
}
RISK: Layout = {
    "book": ("book", ""),
    "horizon": ("weeks", ""),
    "percent": ("level", ""),
    "mean": ("expected gain", MONEY),
    "volatility": ("volatility", ",.0f"),
    "var": ("VaR", "z,.0f"),
    "es": ("expected shortfall", "z,.0f"),
}
CONTRIBUTIONS: Layout = {
    "position": ("position", ""),
    "value": ("value", MONEY),
    "es": ("its part of the shortfall", MONEY),
    "share": ("share", "z.0%"),
}
WORST_WEEKS: Layout = {
    "date": ("worst past weeks, to", DAY),
    "pnl": ("gain", MONEY),
    "lacks": ("without a return for", ""),
}
_GAIN: Layout = {
    "gain": ("gain", "+z.4f"),
    "low": ("95% from", "+z.4f"),
    "high": ("to", "+z.4f"),
    "p_value": ("p-value", P_VALUE),
}
_COMPARISON: Layout = {
    "model": ("model", ""),
    "log_score": ("log score", ".3f"),
    **_GAIN,
    "p_adjusted": ("adjusted", P_VALUE),
    "kept": ("in confidence set", ""),
    "net": ("P&L a year", "+z.2%"),
    "sharpe": ("Sharpe ratio", "+z.2f"),
}
_INCREMENTS: Layout = {
    "factor": ("factor", ""),
    "model": ("in", ""),
    "without": ("against", ""),
    **_GAIN,
}
MOST_POSITIONS = 20


def var_in_words(rows: pd.DataFrame) -> str:
    """What the VaR and the expected shortfall mean, at the lowest level in these rows."""
    level = rows["level"].min()
    return (
        f"At a level of {100 * level:g}%, the loss is worse than the VaR one time in "
        f"{1 / (1 - level):.4g}. The expected shortfall is the mean loss at those times."
    )


def percent(level: Any) -> str:
    """A level such as 97.5%."""
    return f"{100 * level:g}%"


def risk(rows: pd.DataFrame) -> pd.DataFrame:
    """A book's mean, volatility, VaR and expected shortfall."""
    return formatted(rows.assign(percent=rows["level"].map(percent)), RISK)


def largest_parts(rows: pd.DataFrame, most: int = MOST_POSITIONS) -> tuple[str, pd.DataFrame]:
    """The name of the shortfall at the longest horizon and highest level, and its contributions."""
    horizon, level = rows["horizon"].max(), rows["level"].max()
    own = rows[(rows["horizon"] == horizon) & (rows["level"] == level)]
    own = own.sort_values("es", key=abs, ascending=False)
    if len(rest := own[most:]) > 1:
        others = pd.DataFrame({"position": [f"{len(rest)} others"], "es": rest["es"].sum()})
        own = pd.concat([own[:most], others])
    share = own["es"] / (own["es"].sum() or float("nan"))
    return f"{horizon}-week {percent(level)} expected shortfall", own.assign(share=share)


def worst_weeks(rows: pd.DataFrame) -> pd.DataFrame:
    """A book's worst past weeks."""
    return formatted(rows if any(rows["lacks"]) else rows.drop(columns="lacks"), WORST_WEEKS)


def comparison(table: pd.DataFrame, increments: pd.DataFrame) -> list[str | pd.DataFrame]:
    """Models side by side, with what the columns mean."""
    rows = table.assign(kept=table["in_confidence_set"].map({True: "yes", False: "no"}))
    rows.loc[rows.index[0], ["gain", "low", "high", "p_value", "p_adjusted"]] = float("nan")
    parts: list[str | pd.DataFrame] = [
        f"Each gain is in log score a week over {table['model'].iloc[0]}, and higher is better. A "
        "model is better only if its adjusted p-value is under 0.05. The confidence set holds the "
        "best one 19 times in 20. P&L is after costs.",
        formatted(rows.dropna(axis=1, how="all"), _COMPARISON),
    ]
    if len(increments):
        parts += ["What one factor adds, with no allowance for the rest that were tried:"]
        parts += [formatted(increments, _INCREMENTS)]
    return parts


def records(rows: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows as JSON takes them, with dates as text and None for what is missing."""
    dates = {str(n): c.dt.strftime(DAY) for n, c in rows.select_dtypes("datetime").items()}
    return rows.assign(**dates).astype(object).where(rows.notna(), None).to_dict("records")


def _cell(value: Any, spec: str) -> str:
    """A number never shows as -0.0, nor a p-value as 0."""
    if spec == P_VALUE:
        return chance(value)
    is_signed_zero = isinstance(value, float) and spec[-1:] in ("f", "%") and "z" not in spec
    return format(value, re.sub(r"^\+?", r"\g<0>z", spec) if is_signed_zero else spec)


def books(rows: Mapping[str, pd.DataFrame], funded: bool) -> pd.DataFrame:
    """Each book's annual figures, from its weekly `gross, net, turnover`."""
    figures = pd.DataFrame({"book": k} | performance.statistics(v, funded) for k, v in rows.items())
    return formatted(figures.dropna(axis=1, how="all"), _BOOKS)


def formatted(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Those of the layout's columns that the rows have. A missing value is a dash."""
    return pd.DataFrame(
        {
            heading: ["-" if pd.isna(value) else _cell(value, spec) for value in rows[column]]
            for column, (heading, spec) in layout.items()
            if column in rows
        }
    )


def coverage(rows: pd.DataFrame) -> pd.DataFrame:
    """Each series' span, with the currencies that share it."""
    spans = rows.assign(
        **{"from": rows["first"].dt.strftime("%Y-%m"), "to": rows["last"].dt.strftime("%Y-%m-%d")}
    )
    return (
        spans.groupby(["series", "from", "to"])["currency"]
        .agg(" ".join)
        .reset_index(name="currencies")
    )


def for_spreadsheet(rows: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    texts = rows.select_dtypes(["str", "category"]).astype("str")
    return rows.assign(
        **{str(n): c.str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True) for n, c in texts.items()}
    )
