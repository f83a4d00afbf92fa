"""What a table and a column are, and the groups of columns that tables share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    """A column, and what it means."""

    name: str
    type: str
    description: str


@dataclass(frozen=True)
class Table:
    """A table, and what a row of it is."""

    name: str
    description: str
    columns: tuple[Column, ...]

    @property
    def names(self) -> list[str]:
        """Its columns' names."""
        return [column.name for column in self.columns]

    @property
    def keys(self) -> list[str]:
        """The columns to sort its rows by."""
        return [c.name for c in self.columns if c.type in ("VARCHAR", "DATE", "INTEGER")]


def typed(kind: str, /, **descriptions: str) -> list[Column]:
    """Columns of one SQL type, each given as its name and its meaning."""
    return [Column(name, kind, meaning) for name, meaning in descriptions.items()]


def text(**descriptions: str) -> list[Column]:
    """Columns of text."""
    return typed("VARCHAR", **descriptions)


def real(**descriptions: str) -> list[Column]:
    """Columns of real numbers."""
    return typed("DOUBLE", **descriptions)


MODEL = text(model="Model, experiment or baseline")
WEEK = typed("DATE", week="The Friday at whose close it was known")
BY_WEEK = MODEL + WEEK
DATE = typed("DATE", date="The day at whose close it was known")
CURRENCY = text(currency="The currency, against USD")
FACTOR = text(factor="The factor's name")
PAIR = text(
    currency_a="The currency of the matrix's row", currency_b="The currency of the matrix's column"
) + real(value="Covariance of log returns")
HORIZON = typed("INTEGER", horizon="Which week ahead the return is of; 1 is next week")
SPAN = typed("INTEGER", horizon="Returns are summed over this many weeks")
CROSS = text(
    currency="The currency whose return this is", against="The currency that it is measured against"
)
MOMENTS = real(mean="The mean", sd="The standard deviation")
SUMMARY = MOMENTS + real(
    q025="2.5% quantile",
    q16="16% quantile",
    q50="Median",
    q84="84% quantile",
    q975="97.5% quantile",
)
FORECAST = BY_WEEK + HORIZON + CURRENCY + SUMMARY
OBSERVATION = [
    *DATE,
    *CURRENCY,
    *text(series="A market series, `return`, or `factor:` and a name"),
    *real(value="Spot in USD per unit; rates in percent a year"),
    *text(source="File or provider"),
    *typed("TIMESTAMP", first_seen="When it was first loaded, UTC"),
]
PNL = real(
    gross="Return on NAV before costs",
    cost="Cost of trading and of rolling positions",
    net="gross - cost",
)
DOUBT = [
    *WEEK,
    *CURRENCY,
    *text(kind="`missing` price or funding, `stalled` price, or a `jump`"),
    *typed("DATE", date="The day of the jump, or since which the price has stood"),
    *real(value="That day's value"),
    *text(problem="What is wrong, in words"),
]
LIVE = [
    *BY_WEEK,
    *real(log_score="Joint log density of the published forecast; NULL if none was published"),
    *PNL,
    *text(fill="As in `portfolio_returns`; or `late_price`, or `carried` if nothing was traded"),
]
MADE_FROM = text(forecast_fingerprint="`fits.fingerprint` of the forecast that it was made from")
HELD = text(currency="The currency that is held against the base")
WEIGHT = BY_WEEK + HELD + real(weight="Fraction of NAV")
LIMITS = text(limits="The `[portfolio]` limits that this weight or its book is at; NULL for none")
JUMPS = real(
    jump_odds="The odds of a jump of its own, relative to the usual",
    jump_size="That jump's variance, relative to the usual",
    jump_skew="That jump's mean, in its sds",
)
AS_OF = typed("DATE", as_of="The day of the prices at which the book was valued")
LEVEL = real(level="The level of the VaR, such as 0.99")
