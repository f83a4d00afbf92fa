-- Format 4, with a few rows. Later releases must open it whole.
CREATE TABLE meta ("key" VARCHAR, "value" VARCHAR);
CREATE TABLE market_data ("date" DATE, "currency" VARCHAR, "series" VARCHAR, "value" DOUBLE,
    "source" VARCHAR, "first_seen" TIMESTAMP);
CREATE TABLE market_revisions ("date" DATE, "currency" VARCHAR, "series" VARCHAR, "value" DOUBLE,
    "source" VARCHAR, "first_seen" TIMESTAMP, "replaced_at" TIMESTAMP);
CREATE TABLE raw_factors ("date" DATE, "currency" VARCHAR, "factor" VARCHAR, "value" DOUBLE,
    "basis" VARCHAR);
CREATE TABLE raw_returns ("date" DATE, "currency" VARCHAR, "value" DOUBLE, "carry" DOUBLE);
CREATE TABLE availability ("week" DATE, "currency" VARCHAR, "lacks" VARCHAR, "carry" DOUBLE);
CREATE TABLE price_doubts ("week" DATE, "currency" VARCHAR, "kind" VARCHAR, "date" DATE,
    "value" DOUBLE, "problem" VARCHAR);
CREATE TABLE scaled_exogs ("week" DATE, "currency" VARCHAR, "factor" VARCHAR, "value" DOUBLE,
    "filled" BOOLEAN, "from_short_rate" BOOLEAN);
CREATE TABLE led_endos ("week" DATE, "currency" VARCHAR, "value" DOUBLE);
CREATE TABLE ewma_covariance ("week" DATE, "currency_a" VARCHAR, "currency_b" VARCHAR,
    "value" DOUBLE);
CREATE TABLE robust_covariance ("week" DATE, "currency_a" VARCHAR, "currency_b" VARCHAR,
    "value" DOUBLE, "long_run" DOUBLE);
CREATE TABLE robust_traits ("week" DATE, "currency" VARCHAR, "drift" DOUBLE, "jump_odds" DOUBLE,
    "jump_size" DOUBLE, "jump_skew" DOUBLE, "days" DOUBLE);
CREATE TABLE latest_covariance ("currency_a" VARCHAR, "currency_b" VARCHAR, "value" DOUBLE);
CREATE TABLE latest_traits ("currency" VARCHAR, "jump_odds" DOUBLE, "jump_size" DOUBLE,
    "jump_skew" DOUBLE);
CREATE TABLE daily_covariance ("week" DATE, "currency_a" VARCHAR, "currency_b" VARCHAR,
    "value" DOUBLE);
CREATE TABLE gp_covariance ("week" DATE, "currency_a" VARCHAR, "currency_b" VARCHAR,
    "value" DOUBLE);
CREATE TABLE compiled_model ("model" VARCHAR, "source_hash" VARCHAR, "cmdstan_version" VARCHAR,
    "flags" VARCHAR, "path" VARCHAR);
CREATE TABLE fits ("model" VARCHAR, "week" DATE, "n_train" INTEGER, "method" VARCHAR,
    "seconds" DOUBLE, "r_hat" DOUBLE, "ess_bulk" DOUBLE, "ess_tail" DOUBLE, "divergences" INTEGER,
    "pareto_k" DOUBLE, "ess_weights" DOUBLE, "mcse_mean" DOUBLE, "mcse_sd" DOUBLE, "fit_week" DATE,
    "exact" BOOLEAN, "outdated" BOOLEAN, "fingerprint" VARCHAR, "why_outdated" VARCHAR,
    "posterior_key" VARCHAR, "e_bfmi" DOUBLE, "max_depth_share" DOUBLE);
CREATE TABLE fit_failures ("model" VARCHAR, "week" DATE, "reason" VARCHAR);
CREATE TABLE fit_parameters ("model" VARCHAR, "week" DATE, "parameter" VARCHAR, "mean" DOUBLE,
    "sd" DOUBLE, "q025" DOUBLE, "q16" DOUBLE, "q50" DOUBLE, "q84" DOUBLE, "q975" DOUBLE);
CREATE TABLE posteriors ("model" VARCHAR, "week" DATE, "key" VARCHAR, "details" VARCHAR,
    "draws" BLOB);
CREATE TABLE betas ("model" VARCHAR, "week" DATE, "factor" VARCHAR, "mean" DOUBLE, "sd" DOUBLE);
CREATE TABLE beta_paths ("model" VARCHAR, "week" DATE, "beta_week" DATE, "factor" VARCHAR,
    "mean" DOUBLE, "sd" DOUBLE);
CREATE TABLE forecasts ("model" VARCHAR, "week" DATE, "horizon" INTEGER, "currency" VARCHAR,
    "mean" DOUBLE, "sd" DOUBLE, "q025" DOUBLE, "q16" DOUBLE, "q50" DOUBLE, "q84" DOUBLE,
    "q975" DOUBLE);
CREATE TABLE forecast_covariance ("model" VARCHAR, "week" DATE, "horizon" INTEGER,
    "currency_a" VARCHAR, "currency_b" VARCHAR, "value" DOUBLE);
CREATE TABLE forecast_draws ("model" VARCHAR, "week" DATE, "currency" VARCHAR, "draws" FLOAT[]);
CREATE TABLE forecast_components ("model" VARCHAR, "week" DATE, "components" BLOB);
CREATE TABLE forecast_contributions ("model" VARCHAR, "week" DATE, "currency" VARCHAR,
    "factor" VARCHAR, "value" DOUBLE);
CREATE TABLE scores ("model" VARCHAR, "week" DATE, "log_score" DOUBLE, "energy_score" DOUBLE,
    "clark_west" DOUBLE, "fingerprint" VARCHAR, "forecast_fingerprint" VARCHAR);
CREATE TABLE currency_scores ("model" VARCHAR, "week" DATE, "currency" VARCHAR, "outcome" DOUBLE,
    "mean" DOUBLE, "crps" DOUBLE, "pit" DOUBLE, "clark_west_without" DOUBLE);
CREATE TABLE horizon_scores ("model" VARCHAR, "week" DATE, "horizon" INTEGER, "log_score" DOUBLE);
CREATE TABLE pair_scores ("model" VARCHAR, "week" DATE, "horizon" INTEGER, "currency" VARCHAR,
    "against" VARCHAR, "outcome" DOUBLE, "pit" DOUBLE);
CREATE TABLE band_coverage ("model" VARCHAR, "horizon" INTEGER, "currency" VARCHAR,
    "against" VARCHAR, "weeks" INTEGER, "inside_68" DOUBLE, "inside_95" DOUBLE, "inside_99" DOUBLE);
CREATE TABLE score_summary ("model" VARCHAR, "period" VARCHAR, "currency" VARCHAR, "weeks" INTEGER,
    "log_score" DOUBLE, "energy_score" DOUBLE, "crps" DOUBLE, "inside_95" DOUBLE,
    "inside_68" DOUBLE, "r_squared" DOUBLE, "hit_rate" DOUBLE);
CREATE TABLE comparisons ("model" VARCHAR, "baseline" VARCHAR, "weeks" INTEGER, "gain" DOUBLE,
    "low" DOUBLE, "high" DOUBLE, "p_value" DOUBLE, "best_week" DATE,
    "gain_without_best_week" DOUBLE);
CREATE TABLE verdicts ("model" VARCHAR, "weeks" INTEGER, "risk_is_better" BOOLEAN,
    "means_have_skill" BOOLEAN, "clark_west_p" DOUBLE, "text" VARCHAR);
CREATE TABLE configurations ("model" VARCHAR, "key" VARCHAR, "settings" VARCHAR,
    "first_tried" TIMESTAMP);
CREATE TABLE holdouts ("holdout_from" DATE, "declared_at" TIMESTAMP, "weeks_seen" INTEGER,
    "opened_at" TIMESTAMP);
CREATE TABLE positions ("model" VARCHAR, "week" DATE, "currency" VARCHAR, "weight" DOUBLE,
    "forecast_fingerprint" VARCHAR, "limits" VARCHAR);
CREATE TABLE portfolio_returns ("model" VARCHAR, "week" DATE, "gross" DOUBLE, "cost" DOUBLE,
    "net" DOUBLE, "turnover" DOUBLE, "predicted_sd" DOUBLE, "value_at_risk" DOUBLE, "fill" VARCHAR,
    "forecast_fingerprint" VARCHAR, "value_at_risk_99" DOUBLE);
CREATE TABLE pnl_by_currency ("model" VARCHAR, "week" DATE, "currency" VARCHAR, "gross" DOUBLE,
    "cost" DOUBLE, "net" DOUBLE, "spot" DOUBLE, "carry" DOUBLE);
CREATE TABLE pnl_by_factor ("model" VARCHAR, "week" DATE, "currency" VARCHAR, "factor" VARCHAR,
    "gross" DOUBLE);
CREATE TABLE benchmark_returns ("model" VARCHAR, "week" DATE, "benchmark" VARCHAR, "gross" DOUBLE,
    "cost" DOUBLE, "net" DOUBLE, "turnover" DOUBLE);
CREATE TABLE book_risk ("as_of" DATE, "model" VARCHAR, "base" VARCHAR, "horizon" INTEGER,
    "level" DOUBLE, "mean" DOUBLE, "volatility" DOUBLE, "var" DOUBLE, "es" DOUBLE);
CREATE TABLE published_book_risk ("as_of" DATE, "model" VARCHAR, "base" VARCHAR,
    "horizon" INTEGER, "level" DOUBLE, "mean" DOUBLE, "volatility" DOUBLE, "var" DOUBLE,
    "es" DOUBLE, "published_at" TIMESTAMP);
CREATE TABLE book_contributions ("as_of" DATE, "position" VARCHAR, "value" DOUBLE,
    "horizon" INTEGER, "level" DOUBLE, "es" DOUBLE);
CREATE TABLE book_record ("week" DATE, "level" DOUBLE, "var" DOUBLE, "pnl" DOUBLE,
    "breach" BOOLEAN);
CREATE TABLE publications ("model" VARCHAR, "week" DATE, "published_at" TIMESTAMP, "late" BOOLEAN,
    "settings" VARCHAR, "fingerprint" VARCHAR, "data_fingerprint" VARCHAR, "mixture" BLOB);
CREATE TABLE published_forecasts ("model" VARCHAR, "week" DATE, "horizon" INTEGER,
    "currency" VARCHAR, "mean" DOUBLE, "sd" DOUBLE, "q025" DOUBLE, "q16" DOUBLE, "q50" DOUBLE,
    "q84" DOUBLE, "q975" DOUBLE);
CREATE TABLE published_positions ("model" VARCHAR, "week" DATE, "currency" VARCHAR,
    "weight" DOUBLE);
CREATE TABLE published_limits ("model" VARCHAR, "week" DATE, "currency" VARCHAR, "limits" VARCHAR);
CREATE TABLE acceptances ("week" DATE, "currency" VARCHAR, "kind" VARCHAR, "date" DATE,
    "value" DOUBLE, "problem" VARCHAR, "accepted_at" TIMESTAMP);
CREATE TABLE live_record ("model" VARCHAR, "week" DATE, "log_score" DOUBLE, "gross" DOUBLE,
    "cost" DOUBLE, "net" DOUBLE, "fill" VARCHAR);
CREATE TABLE live_pnl_by_currency ("model" VARCHAR, "week" DATE, "currency" VARCHAR, "gross" DOUBLE,
    "cost" DOUBLE, "filled_on" DATE);
CREATE TABLE live_restatements ("model" VARCHAR, "week" DATE, "log_score" DOUBLE, "gross" DOUBLE,
    "cost" DOUBLE, "net" DOUBLE, "fill" VARCHAR, "restated_at" TIMESTAMP);
INSERT INTO meta VALUES ('schema_version', '4');
INSERT INTO published_positions VALUES ('robust', '2026-11-20', 'EUR', 0.25);
