"""Settings of the portfolio, the schedule and the machines."""

import datetime as dt
from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import Field

from fx_pipeline.currencies import TRADED
from fx_pipeline.errors import SettingsError
from fx_pipeline.settings.base import MAX_HORIZON, Currency, Section
from fx_pipeline.settings.data import TimeAndZone

NotNegative = Annotated[float, Field(ge=0)]
MAX_LEVEL = 0.9999
_USUAL_WEIGHT = 0.5


class Portfolio(Section):
    """How forecasts become positions. Weights are fractions of net asset value."""

    risk_aversion: float = Field(default=20, gt=0)
    """The optimiser maximises mean - risk_aversion / 2 x variance - costs."""
    max_volatility: float = Field(default=0.10, gt=0)
    """Ceiling on forecast volatility, a year."""
    max_gross: float = Field(default=3.0, gt=0)
    """Limit on the sum of absolute weights."""
    max_net: float = Field(default=1.0, ge=0)
    """Limit on the absolute sum of weights: the position against the base."""
    max_weight: Annotated[float, Field(gt=0)] | dict[Currency, NotNegative] = _USUAL_WEIGHT
    """Limit on each currency's absolute weight: one number, or by currency, as in `{TRY = 0.05}`.
    There, `DEFAULT` stands for the rest."""
    max_turnover: float = Field(default=1.0, gt=0)
    """Limit on a week's trades. It gives way only to close a position or meet another limit."""
    volatility_floor: float = Field(default=0.05, ge=0, le=10)
    """No currency's volatility is taken as less than this, a year."""
    holding_weeks: float = Field(default=4, ge=1)
    """The optimiser spreads the cost of a trade over this many weeks."""
    spread_bp: dict[Currency, NotNegative] = {}
    """Cost of trading, one way, by currency. `DEFAULT` replaces all the built-in figures."""
    roll_bp: dict[Currency, NotNegative] = {}
    """Cost of rolling a position for a week, by currency. It takes `DEFAULT` too."""
    unfunded_excluded: tuple[Currency, ...] = ("TRY",)
    """Never held when returns are spot only, since their drift is mostly their interest rate."""
    stale_days: int = Field(default=6, ge=0)
    """No trade list once the forecast's week is more than this many days old."""

    def weight_limit(self, currency: str) -> float:
        """The largest absolute weight that a currency may have."""
        if isinstance(self.max_weight, dict):
            return self.max_weight.get(currency, self.max_weight.get("DEFAULT", _USUAL_WEIGHT))
        return self.max_weight

    def require_known(self, currencies: Collection[str]) -> None:
        """Refuse a mistyped currency: one that is neither among these nor commonly traded."""
        known = {*currencies, *TRADED, "DEFAULT"}
        for key in ("spread_bp", "roll_bp", "unfunded_excluded", "max_weight"):
            names = getattr(self, key)
            if not isinstance(names, float) and (unknown := sorted({*names} - known)):
                raise SettingsError(
                    f"portfolio.{key} names {', '.join(unknown)}, and the currencies are "
                    f"{', '.join(currencies)}. Correct or remove it."
                )

    def is_stale(self, week: dt.date, now: dt.datetime) -> bool:
        """Whether a forecast made at that week is too old to trade on now."""
        return (now.date() - week).days > self.stale_days


class PositionLayout(Section):
    """How to read a position file whose headers do not settle it."""

    columns: dict[str, str] = {}
    """The header, column number or constant for each field of `holdings`:
    `{amount = "Market Value", amount_currency = "USD"}`."""
    ignore_columns: tuple[str, ...] = ()
    """Columns of `holdings` that do not affect the exposure, although they could."""
    sheets: tuple[str, ...] = ()
    """The sheets of `holdings` to add up. Default: the only one that may hold positions."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of `holdings`, if its numbers do not show it. Default: `data.decimal`."""


class Risk(PositionLayout):
    """The book that you hold, and what `risk` works out unless it is told otherwise."""

    holdings: str | None = None
    """A file of `currency, amount`. The weekly job stores its risk, and the report shows it."""
    horizons: tuple[Annotated[int, Field(ge=1, le=MAX_HORIZON)], ...] = Field(
        default=(1,), min_length=1
    )
    """The numbers of weeks over which to measure risk."""
    levels: tuple[Annotated[float, Field(ge=0.5, le=MAX_LEVEL)], ...] = Field(
        default=(0.95, 0.99), min_length=1
    )
    """The levels of VaR and expected shortfall, as fractions."""


class Schedule(Section):
    """The weekly production run."""

    at: TimeAndZone = "18:00 America/New_York"
    """When it runs, each Friday."""
    retries: int = Field(default=12, ge=0)
    """How many more runs to start when Friday's data is late."""
    retry_minutes: float = Field(default=60, ge=0)
    """The wait before each of those runs."""
    webhook: str | None = Field(default=None, pattern="^https?://")
    """Receives a JSON POST when a run fails."""
    send_forecasts: bool = False
    """Whether the webhook also receives each publication, and the risk of `risk.holdings`."""

    @property
    def time(self) -> dt.time:
        """The time of day of `at`."""
        return dt.time.fromisoformat(self.at.split()[0])

    @property
    def zone(self) -> str:
        """The time zone of `at`."""
        return self.at.split()[1]


class Compute(Section):
    """Where fits run. No result depends on these."""

    workers: int | None = Field(default=None, ge=1)
    """Local cores to use. Default: all."""
    dask_scheduler: str | None = None
    """Run fits on this Dask scheduler, such as `tcp://head:8786`."""
    fit_seconds: float | None = Field(default=None, gt=0)
    """The timeout of a fit, and of each call of your own code, in seconds. Default: 120, plus a
    model's number of training weeks."""
    database_wait_seconds: float = Field(default=30, ge=0)
    """How long to wait for another program to close the database."""
