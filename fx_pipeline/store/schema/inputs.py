"""The tables of data, and of what the models take as given."""

from fx_pipeline.store.schema.columns import (
    CURRENCY,
    DATE,
    DOUBT,
    FACTOR,
    JUMPS,
    OBSERVATION,
    PAIR,
    WEEK,
    Column,
    real,
    text,
    typed,
)

TABLES: dict[str, tuple[str, list[Column]]] = {
    "meta": (
        "Facts about the home, `schema_version` among them.",
        text(key="The fact's name", value="Its value, as JSON"),
    ),
    "market_data": ("Every observation, as it now stands.", OBSERVATION),
    "market_revisions": (
        "Observations that have since been revised or withdrawn.",
        OBSERVATION + typed("TIMESTAMP", replaced_at="When it was replaced, UTC"),
    ),
    "raw_factors": (
        "Factors before scaling, given or derived from market data.",
        DATE
        + CURRENCY
        + FACTOR
        + real(value="The factor, in its own units")
        + text(basis="`given`, `code`, `market`, or `short_rate` if that stood in for the 2-year"),
    ),
    "raw_returns": (
        "The log return of the week that ends on each date.",
        DATE + CURRENCY + real(value="Decimal log return", carry="Its carry, where known"),
    ),
    "availability": (
        "Whether each currency can be forecast in each week.",
        WEEK
        + CURRENCY
        + text(lacks="Why it sits out: `price`, `funding` or `movement`")
        + real(carry="What the coming week's return will earn if spot stays still, where known"),
    ),
    "price_doubts": ("Values that hold one of the last 27 weeks back from publication.", DOUBT),
    "scaled_exogs": (
        "The exogs: the scaled factors that the models regress on, with the constant.",
        WEEK
        + CURRENCY
        + FACTOR
        + real(value="The factor, scaled to a size of about 1")
        + typed(
            "BOOLEAN",
            filled="The value was missing, and 0 was used",
            from_short_rate="A short rate stood in for the 2-year rate",
        ),
    ),
    "led_endos": (
        "The endos: each week's outcome, which is the return of the following week.",
        WEEK + CURRENCY + real(value="Decimal log return"),
    ),
    "ewma_covariance": ("The exponentially weighted covariance known at each week.", WEEK + PAIR),
    "robust_covariance": (
        "The shape matrix of `robust`'s Student-t noise, as known at each week.",
        WEEK + PAIR + real(long_run="What it reverts to in later weeks"),
    ),
    "robust_traits": (
        "What `robust` knows of each currency before any fit.",
        WEEK
        + CURRENCY
        + real(drift="Its own expected move in a week, carry aside")
        + JUMPS
        + real(days="Trading days in the coming week"),
    ),
    "latest_covariance": (
        "`robust_covariance` as of the latest daily price.",
        PAIR,
    ),
    "latest_traits": (
        "Each currency's jumps, as in `robust_traits`, brought up to the latest daily price.",
        CURRENCY + JUMPS,
    ),
    "daily_covariance": (
        "The exponentially weighted covariance of daily returns, scaled to a week. The baselines "
        "`daily_ewma` and `spot_random_walk` use it.",
        WEEK + PAIR,
    ),
    "gp_covariance": (
        "The covariance that `gp.covariance` chooses. It is empty while that is `ewma`.",
        WEEK + PAIR,
    ),
}
