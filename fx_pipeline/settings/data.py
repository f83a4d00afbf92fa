"""Settings that say where the data comes from and how its files are laid out."""

import datetime as dt
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from fx_pipeline.currencies import TENOR
from fx_pipeline.settings.base import Currency, Section

NAMED_SOURCES = ("ecb", "public", "case-study", "simulated", "files")
DOWNLOADED = ("ecb", "public")
ECB_CLOSE = "14:10 Europe/Berlin"
STUDY_CURRENCIES = ("AUD", "CAD", "CHF", "CZK", "EUR", "GBP", "JPY", "NOK", "NZD", "SEK", "TRY")
Series = Literal[
    "spot", "short_rate", "rate_2y", "rate_10y", "equity", "forward_points", "forward", "return"
]


def _time_and_zone(text: str) -> str:
    time, _, zone = text.partition(" ")
    dt.time.fromisoformat(time)
    if zone not in available_timezones():
        raise ValueError('write a time and a zone, such as "16:00 Europe/London"')
    return text


TimeAndZone = Annotated[str, AfterValidator(_time_and_zone)]


def _zone(text: str) -> str:
    if text not in available_timezones():
        raise ValueError('write a zone such as "UTC" or "Europe/London"')
    return text


def _encoding(text: str) -> str:
    try:
        b"0".decode(text, "ignore")
    except LookupError:
        raise ValueError('write an encoding such as "cp1252" or "shift_jis"') from None
    return text


Header = str | Annotated[int, Field(ge=1)]


class Column(Section):
    """One column of values in a mapped file."""

    column: Header
    """The header of the column that holds the values, or its number from 1. Headers in several
    rows may be joined by spaces."""
    ask: Header | None = Field(default=None, exclude_if=lambda ask: ask is None)
    """The column of asks, if `column` holds the bids. The value is then their mid."""
    date: Header | None = None
    """The column of dates for these values, in a file that has several. Default: the file's
    `date` or, where series stand side by side with their own dates, the nearest on the left."""
    currency: Currency | None = None
    """Their currency."""
    currency_column: Header | None = None
    """Or the column that names each row's currency, pair or ticker, such as USDJPY or JPY1M."""
    series: Series | None = None
    """The market series that they are. `forward` is an outright forward price."""
    series_column: Header | None = None
    """Or the column that names each row's series."""
    factor: str | None = None
    """Or the name of a factor of your own. Without a currency it applies to all of them."""
    factor_column: Header | None = None
    """Or the column that names each row's factor."""
    quote: str | None = Field(default=None, pattern="^[A-Za-z]{6}$")
    """The pair that spot or a forward is quoted as: USDJPY, EURUSD or a cross such as EURJPY. XXX
    stands for the row's currency. Default: XXXUSD, dollars per unit; for pips, the market's way."""
    unit: Literal["percent", "decimal", "basis_points", "pips"] | None = None
    """The unit of a rate (default: percent a year), of a return (default: decimal), or of forward
    points (default: the price's own)."""
    tenor: Annotated[str, StringConstraints(to_upper=True, pattern=f"^(?i:{TENOR})$")] | None = None
    """A forward's tenor, such as 1W or 3M. Default: its ticker's, or `features.forward_days`."""
    scale: float = Field(default=1.0, gt=0)
    """Multiplies each value: 0.01 for a price per 100."""
    where: dict[str, str] = {}
    """Read only the rows in which each of these columns has the given text."""

    @model_validator(mode="after")
    def _says_what_it_holds(self) -> Self:
        kinds = (self.series, self.series_column, self.factor, self.factor_column)
        if sum(kind is not None for kind in kinds) != 1:
            raise ValueError("give one of series, series_column, factor and factor_column")
        pair_names_it = self.quote is not None and "XXX" not in self.quote.upper()
        if not (self.currency or self.currency_column or self.factor or pair_names_it):
            raise ValueError("give currency, currency_column or a quote such as USDJPY")
        if self.unit == "pips" and self.scale != 1:
            raise ValueError('give unit = "pips" or a scale, not both')
        return self


class File(Section):
    """How to read one CSV, Excel, Parquet or JSON file."""

    path: str
    """The file, relative to the config file."""
    date: Header = "date"
    """The header of the column of dates, or its number. A column of times may follow it."""
    columns: tuple[Column, ...] = Field(min_length=1)
    """The columns to read."""
    sheet: str | None = None
    """The Excel sheet. Default: the first."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """Such as `cp1254`. Needed only when a file that is not UTF-8 shows garbled headers."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February. Needed only when the dates do not show it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only when the numbers do not show it."""
    rename: dict[str, str] = {}
    """Translates the file's own codes for currencies, series and factors."""
    dated: Literal["start", "end"] | None = None
    """Whether a row is dated by the start or the end of its bar, week or month. Default: as its
    dates and prices show."""
    zone: Annotated[str, AfterValidator(_zone)] | None = None
    """The zone of timestamps that name none. Default: that of the close."""
    lag_days: int = Field(default=0, ge=0)
    """Days until a value is published. A month (2024-01) counts from the first of the next."""
    snapshot: TimeAndZone | None = None
    """When the values are taken, in place of any times in the file. If that is after the close,
    they are known a day later."""
    draft: bool = False
    """Set by `init --data` where it has a question. Nothing runs until you have removed it."""


class Simulation(Section):
    """The `simulated` source."""

    weeks: int = Field(default=260, ge=2, le=5200)
    """Weeks of history."""
    currencies: int = Field(default=11, ge=1, le=60)
    """Number of currencies."""
    factors: int = Field(default=3, ge=1, le=15)
    """Number of factors, besides the constant."""
    sharpe: float = Field(default=0.0, ge=0)
    """The true annual Sharpe ratio of a premium planted on the first factor."""
    seed: int = Field(default=1, ge=0)
    """Seeds the history."""


class Peg(Section):
    """A currency that `risk` values through its anchor. It adds to the built-in pegs."""

    anchor: Currency
    """The currency to which it is pegged."""
    rate: float = Field(gt=0)
    """Its units per unit of the anchor."""


class Data(Section):
    """Where the data comes from."""

    source: str = "ecb"
    """`ecb`, `public`, `case-study`, `simulated`, a path, or `files` for mapped files alone."""
    files: tuple[File, ...] = ()
    """Mapped files, read beside the source."""
    currencies: tuple[Currency, ...] | None = Field(default=None, min_length=1)
    """Default: all that the data holds; for `ecb` and `public`, the study's eleven."""
    factors: tuple[str, ...] | None = None
    """Default: those that the data held when the home was made, and any named in `files`."""
    funded: bool | None = None
    """Whether returns include carry. Default: yes if, when the home was made, the data had
    returns, forward points or short rates."""
    holidays: tuple[dt.date, ...] = ()
    """Days without prices, so that a week that ends in them counts as complete."""
    close: TimeAndZone = "17:00 America/New_York"
    """When your files' spot prices are taken. For `ecb` and `public` it is always the ECB's fix, at
    14:10 in Frankfurt. Friday's close ends the week."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February, in a data folder whose dates do not show it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, in a data folder whose numbers do not show it."""
    dated: Literal["start", "end"] | None = None
    """Whether the rows of a data directory or a frame are dated by the start or the end of their
    period. Default: a month or a quarter dated its first day counts from the first of the next.
    Set `"end"` if each date already is the day on which the value was known."""
    start: dt.date | dict[Currency, dt.date] | None = None
    """Leave out whatever is dated earlier: `2005-01-03`, or by currency, `{EUR = 1999-01-04}`."""
    accepted: dict[Currency, tuple[dt.date, ...]] = {}
    """Days whose prices are real, though a guard doubts them: `{TRY = [2021-12-20]}`."""
    trusted: tuple[Currency, ...] = ()
    """Currencies whose every jump and flat spell is real, and is not to be refused."""
    pegs: dict[Currency, Peg] = {}
    proxies: dict[Currency, Currency] = {}
    """Currencies that `risk` values as another, one for one: `{CNH = "CNY"}`."""
    mirrors: dict[str, str] = {}
    """Replaces a provider's scheme and host, by provider: `ecb = "https://proxy.example"`."""
    timeout_seconds: float = Field(default=60, gt=0)
    """How long to wait for a provider's reply."""
    retries: int = Field(default=3, ge=0, le=10)
    """Further attempts after a timeout, a 429 or a server error."""
    simulation: Simulation = Simulation()

    @property
    def closing_time(self) -> str:
        """When each day's prices are taken: at the ECB's fix for its rates, or else at `close`."""
        return ECB_CLOSE if self.source in DOWNLOADED else self.close


class Features(Section):
    """How data becomes scaled factors (exogs), returns and the covariance."""

    scales: dict[str, float] = {}
    """Multiplies a factor. Default: 25 for `carry`, otherwise 1."""
    z_scored: tuple[str, ...] = ()
    """Factors to replace by their trailing 25-week z-score."""
    half_life: float = Field(default=52, ge=4)
    """The half-life of the exponentially weighted (EWMA) covariance, in weeks."""
    join_weeks: int = Field(default=104, ge=52)
    """Returns that a currency needs before it joins."""
    train_weeks: int = Field(default=52, ge=26)
    """Training weeks before the first forecast."""
    day_counts: dict[Currency, Literal[252, 360, 365]] = {}
    """Days in a short rate's year. Default: the currency's money-market convention. With 252, the
    rate compounds over business days."""
    forward_days: int = Field(default=30, ge=1)
    """The tenor in days of forwards that state none."""
