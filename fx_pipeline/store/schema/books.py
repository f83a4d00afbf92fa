"""The tables of positions, risk and the published record."""

from fx_pipeline.store.schema.columns import (
    AS_OF,
    BY_WEEK,
    DOUBT,
    FORECAST,
    HELD,
    LEVEL,
    LIMITS,
    LIVE,
    MADE_FROM,
    MODEL,
    PNL,
    SPAN,
    WEEK,
    WEIGHT,
    Column,
    real,
    text,
    typed,
)

BOOK_RISK = (
    AS_OF
    + MODEL
    + text(base="The currency of the money")
    + SPAN
    + LEVEL
    + real(
        mean="Expected gain",
        volatility="Standard deviation of the gain",
        var="Value at risk, positive for a loss",
        es="Mean loss beyond the value at risk",
    )
)

TABLES: dict[str, tuple[str, list[Column]]] = {
    "positions": ("The backtest's weights.", WEIGHT + MADE_FROM + LIMITS),
    "portfolio_returns": (
        "What those weights earned over the following week.",
        BY_WEEK
        + PNL
        + real(
            turnover="Sum of absolute trades",
            predicted_sd="The forecast sd of `gross`",
            value_at_risk="Loss forecast to be passed one week in 20",
        )
        + text(fill="`next_price`, `signal_close`, or `provisional` until the exit price is in")
        + MADE_FROM
        + real(value_at_risk_99="Loss forecast to be passed one week in 100"),
    ),
    "pnl_by_currency": (
        "`portfolio_returns`, split by currency.",
        BY_WEEK
        + HELD
        + PNL
        + real(
            spot="The part of `gross` due to the spot rate",
            carry="The part due to interest, where known",
        ),
    ),
    "pnl_by_factor": (
        "Gross returns, split by the factor behind each weight.",
        BY_WEEK + HELD + text(factor="A factor, or `(limits and inertia)`") + PNL[:1],
    ),
    "benchmark_returns": (
        "Plain portfolios at 5% volatility a year, in each model's weeks. They use no model.",
        BY_WEEK
        + text(benchmark="`carry`, `momentum` or `equal_weight`")
        + PNL
        + real(turnover="Sum of absolute trades"),
    ),
    "book_risk": (
        "The risk of `risk.holdings`, as it was last worked out at each day's prices.",
        BOOK_RISK,
    ),
    "published_book_risk": (
        "Each different answer that a production run has given in `book_risk`. Nothing overwrites "
        "it.",
        BOOK_RISK + typed("TIMESTAMP", published_at="When it was published, UTC"),
    ),
    "book_contributions": (
        "`book_risk`'s expected shortfall, split by position.",
        AS_OF
        + text(position="A currency or a pair")
        + real(value="In the base currency")
        + SPAN
        + LEVEL
        + real(es="Its mean loss when the book's is beyond the value at risk"),
    ),
    "book_record": (
        "The one-week VaR that the latest values of `risk.holdings` would have had in past weeks.",
        WEEK
        + LEVEL
        + real(var="As forecast at the time", pnl="The following week's gain")
        + typed("BOOLEAN", breach="The loss was beyond the VaR"),
    ),
    "publications": (
        "The first production forecast of each week. Nothing overwrites it.",
        BY_WEEK
        + typed("TIMESTAMP", published_at="When it was published, UTC")
        + typed("BOOLEAN", late="Published after the first close that follows its week")
        + text(
            settings="The settings at the time, as JSON",
            fingerprint="As in `fits`",
            data_fingerprint="The part of the fingerprint that is of the data",
        )
        + typed("BLOB", mixture="The whole joint forecast, as NumPy .npz"),
    ),
    "published_forecasts": ("Forecasts as first published.", FORECAST),
    "published_positions": ("Weights as first published.", WEIGHT),
    "published_limits": (
        "The limits that bound those weights, where any did.",
        BY_WEEK + HELD + LIMITS,
    ),
    "acceptances": (
        "Doubtful prices that a person has accepted.",
        DOUBT + typed("TIMESTAMP", accepted_at="When it was accepted, UTC"),
    ),
    "live_record": (
        "The score of each published forecast, and the return of its weights. A row is final "
        "once its `fill` is not `provisional`.",
        LIVE,
    ),
    "live_pnl_by_currency": (
        "`live_record`, split by currency. `gross` is NULL for a holding that had no price.",
        BY_WEEK
        + HELD
        + PNL[:2]
        + typed("DATE", filled_on="The day of the trade; NULL if the book was carried"),
    ),
    "live_restatements": (
        "Settled live weeks, worked out again after the data or the costs changed.",
        LIVE + typed("TIMESTAMP", restated_at="When it was restated, UTC"),
    ),
}
