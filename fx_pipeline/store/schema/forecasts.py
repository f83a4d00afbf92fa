"""The tables of fits and of forecasts."""

from fx_pipeline.store.schema.columns import (
    BY_WEEK,
    CURRENCY,
    FACTOR,
    FORECAST,
    HORIZON,
    MODEL,
    MOMENTS,
    PAIR,
    SUMMARY,
    Column,
    real,
    text,
    typed,
)

TABLES: dict[str, tuple[str, list[Column]]] = {
    "compiled_model": (
        "The compiled Stan programs.",
        MODEL
        + text(
            source_hash="A digest of the Stan source",
            cmdstan_version="CmdStan's version",
            flags="Compiler flags",
            path="The executable",
        ),
    ),
    "fits": (
        "How each week's posterior was reached. A reweighted week shows its fit's diagnostics.",
        BY_WEEK
        + typed("INTEGER", n_train="Training weeks")
        + text(
            method="`sampled` afresh; an earlier fit's draws, `reweighted` or `held` as they were; "
            "the posterior `mode`; your own `function`; a baseline's `filter`; or `derived` from "
            "another model's forecast"
        )
        + real(
            seconds="Wall time, retries included",
            r_hat="The largest R-hat of any parameter but the correlations",
            ess_bulk="The smallest bulk effective sample size of those parameters",
            ess_tail="The smallest tail effective sample size of those parameters",
        )
        + typed("INTEGER", divergences="Divergent transitions")
        + real(
            pareto_k="The tail index of the importance weights; over 0.7 forces a fresh fit",
            ess_weights="The effective number of draws under those weights",
        )
        + real(
            mcse_mean="The largest Monte Carlo error of a forecast mean, as a share of its sd",
            mcse_sd="The largest Monte Carlo error of a forecast sd, as a share of it",
        )
        + typed("DATE", fit_week="The week whose draws it uses")
        + typed("BOOLEAN", exact="Made by `--exact`", outdated="Its fingerprint no longer holds")
        + text(
            fingerprint="The model's version, and digests of its settings and its inputs so far",
            why_outdated="What has changed, if it is outdated",
            posterior_key="`posteriors.key` of the draws that it uses",
        )
        + real(
            e_bfmi="The lowest chain's E-BFMI, which must be at least 0.3",
            max_depth_share="The share of transitions that reached the maximum tree depth",
        ),
    ),
    "fit_failures": ("Weeks whose latest fit failed.", BY_WEEK + text(reason="The cause")),
    "fit_parameters": (
        "Summaries of each parameter's posterior.",
        BY_WEEK + text(parameter="Such as `alpha[carry]`") + SUMMARY,
    ),
    "posteriors": (
        "Each fit's draws, without loss.",
        BY_WEEK
        + text(
            key="A digest of the model, settings and data",
            details="The method and the diagnostics, as JSON",
        )
        + typed("BLOB", draws="NumPy .npz"),
    ),
    "betas": ("The coming week's betas, as known at the time.", BY_WEEK + FACTOR + MOMENTS),
    "beta_paths": (
        "Earlier weeks' betas in hindsight, at each fit.",
        BY_WEEK + typed("DATE", beta_week="The earlier week") + FACTOR + MOMENTS,
    ),
    "forecasts": ("The predictive distribution of each currency's decimal log return.", FORECAST),
    "forecast_covariance": ("The joint forecast's covariance.", BY_WEEK + HORIZON + PAIR),
    "forecast_draws": (
        "Draws of next week's returns. A place in the lists is one joint draw.",
        BY_WEEK + CURRENCY + typed("FLOAT[]", draws="1,000 log returns"),
    ),
    "forecast_components": (
        "The parameters from which the whole joint distribution is rebuilt. They cover next week "
        "for `gp`, and 13 weeks for the others.",
        BY_WEEK + typed("BLOB", components="NumPy .npz"),
    ),
    "forecast_contributions": (
        "Next week's forecast mean, split by factor, `(known carry)` and `(own drift)`.",
        BY_WEEK + CURRENCY + FACTOR + real(value="Log return"),
    ),
}
