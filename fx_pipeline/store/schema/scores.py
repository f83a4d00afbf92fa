"""The tables of scores, verdicts and research."""

from fx_pipeline.store.schema.columns import (
    BY_WEEK,
    CROSS,
    CURRENCY,
    MADE_FROM,
    MODEL,
    SPAN,
    Column,
    real,
    text,
    typed,
)

TABLES: dict[str, tuple[str, list[Column]]] = {
    "scores": (
        "Each joint forecast against its outcome.",
        BY_WEEK
        + real(
            log_score="The log of the joint density of the outcome; higher is better",
            energy_score="A typical joint miss; lower is better",
            clark_west="Adjusted gain in squared error over a zero mean",
        )
        + text(fingerprint="A digest of the forecast, the outcome and the scoring")
        + MADE_FROM,
    ),
    "currency_scores": (
        "Each currency's forecast against its outcome.",
        BY_WEEK
        + CURRENCY
        + real(
            outcome="The log return that came",
            mean="Forecast mean",
            crps="Continuous ranked probability score: a typical miss; lower is better",
            pit="Forecast probability of a lower return",
            clark_west_without="`scores.clark_west`, had this currency been left out",
        ),
    ),
    "horizon_scores": (
        "Joint forecasts of returns summed over 4 and 13 weeks, against their outcomes.",
        BY_WEEK + SPAN + real(log_score="Joint log density; higher is better"),
    ),
    "pair_scores": (
        "Forecasts of next week's crosses, and of currencies over 1, 4 and 13 weeks.",
        BY_WEEK
        + SPAN
        + CROSS
        + real(outcome="Log return", pit="Forecast probability of a lower return"),
    ),
    "band_coverage": (
        "The share of `pair_scores` inside each band. `all` pools currencies, or crosses.",
        MODEL
        + SPAN
        + CROSS
        + typed("INTEGER", weeks="Weeks scored")
        + real(
            inside_68="Share inside the 68% band",
            inside_95="Share inside the 95% band",
            inside_99="Share inside the 99% band",
        ),
    ),
    "score_summary": (
        "Mean scores, by year and by currency.",
        MODEL
        + text(period="A year, or `all`", currency="A currency, or `all`")
        + typed("INTEGER", weeks="Weeks scored")
        + real(
            log_score="Mean log score, where `currency` is `all`",
            energy_score="Mean energy score, where `currency` is `all`",
            crps="Mean CRPS",
            inside_95="Share inside the 95% band",
            inside_68="Share inside the 68% band",
            r_squared="Share of the squared returns that the means explained",
            hit_rate="Share with the right sign",
        ),
    ),
    "comparisons": (
        "Diebold-Mariano tests of log scores.",
        MODEL
        + text(baseline="What it is compared with")
        + typed("INTEGER", weeks="Weeks that both were scored in")
        + real(
            gain="Mean gain in log score a week",
            low="Lower end of its 95% interval",
            high="Upper end",
            p_value="One-sided p-value of a gain",
        )
        + typed("DATE", best_week="The week of the largest gain")
        + real(gain_without_best_week="The mean gain over the other weeks"),
    ),
    "verdicts": (
        "What the backtest shows.",
        MODEL
        + typed("INTEGER", weeks="Weeks scored")
        + typed(
            "BOOLEAN",
            risk_is_better="Its risk forecast beat that of `daily_ewma`",
            means_have_skill="Its means gained, and not by one currency or one spell alone",
        )
        + real(clark_west_p="One-sided p-value that the means beat zero")
        + text(text="In plain words"),
    ),
    "configurations": (
        "Every configuration that has made a forecast here.",
        MODEL
        + text(key="A digest of the configuration", settings="Its settings, as JSON")
        + typed("TIMESTAMP", first_tried="When it first made a forecast, UTC"),
    ),
    "holdouts": (
        "Every hold-out that has been declared here.",
        typed("DATE", holdout_from="Weeks from this date are held out")
        + typed("TIMESTAMP", declared_at="When it was declared, UTC")
        + typed("INTEGER", weeks_seen="How many of its weeks had been scored by then")
        + typed("TIMESTAMP", opened_at="When it was opened, UTC; NULL while it is closed"),
    ),
}
