"""The statements that take a database from each format to the next. Never edit a released one."""

SCHEMA_VERSION = 4
MIGRATIONS: dict[int, str] = {
    1: """
        CREATE TABLE robust_covariance AS FROM ewma_covariance LIMIT 0;
        CREATE TABLE gp_covariance AS FROM ewma_covariance LIMIT 0;
        CREATE TABLE price_doubts (week DATE, currency VARCHAR, kind VARCHAR, date DATE,
            value DOUBLE, problem VARCHAR);
        CREATE TABLE acceptances AS SELECT *, NULL::TIMESTAMP AS accepted_at FROM price_doubts;
        CREATE TABLE forecast_components (model VARCHAR, week DATE, components BLOB);
        CREATE TABLE live_pnl_by_currency (model VARCHAR, week DATE, currency VARCHAR,
            gross DOUBLE, cost DOUBLE, filled_on DATE);
        CREATE TABLE live_restatements AS
            SELECT *, NULL::TIMESTAMP AS restated_at FROM live_record LIMIT 0;
        ALTER TABLE scores ADD forecast_fingerprint VARCHAR;
        ALTER TABLE positions ADD forecast_fingerprint VARCHAR;
        ALTER TABLE portfolio_returns ADD forecast_fingerprint VARCHAR;
        ALTER TABLE fits ADD why_outdated VARCHAR;
        ALTER TABLE fits ADD posterior_key VARCHAR;
        ALTER TABLE fits ADD e_bfmi DOUBLE;
        ALTER TABLE fits ADD max_depth_share DOUBLE;
        UPDATE fits SET posterior_key = posteriors.key FROM posteriors
            WHERE posteriors.model = fits.model AND posteriors.week = fits.fit_week;
        UPDATE fits SET outdated = true, why_outdated = 'it was made by release 0.1.0';
        INSERT INTO meta
            SELECT 'settings', settings FROM publications ORDER BY published_at DESC LIMIT 1;
    """,
    2: """
        ALTER TABLE availability ADD carry DOUBLE;
        ALTER TABLE robust_covariance ADD long_run DOUBLE;
        ALTER TABLE currency_scores ADD clark_west_without DOUBLE;
        ALTER TABLE portfolio_returns ADD value_at_risk_99 DOUBLE;
        CREATE TABLE daily_covariance AS FROM ewma_covariance LIMIT 0;
        CREATE TABLE robust_traits (week DATE, currency VARCHAR, drift DOUBLE, jump_odds DOUBLE,
            jump_size DOUBLE, jump_skew DOUBLE, days DOUBLE);
        CREATE TABLE horizon_scores (model VARCHAR, week DATE, horizon INTEGER, log_score DOUBLE);
        CREATE TABLE pair_scores (model VARCHAR, week DATE, horizon INTEGER, currency VARCHAR,
            against VARCHAR, outcome DOUBLE, pit DOUBLE);
        CREATE TABLE band_coverage (model VARCHAR, horizon INTEGER, currency VARCHAR,
            against VARCHAR, weeks INTEGER, inside_68 DOUBLE, inside_95 DOUBLE, inside_99 DOUBLE);
    """,
    3: """
        ALTER TABLE positions ADD limits VARCHAR;
        CREATE TABLE published_limits (model VARCHAR, week DATE, currency VARCHAR, limits VARCHAR);
        CREATE TABLE latest_covariance (currency_a VARCHAR, currency_b VARCHAR, value DOUBLE);
        CREATE TABLE latest_traits (currency VARCHAR, jump_odds DOUBLE, jump_size DOUBLE,
            jump_skew DOUBLE);
        CREATE TABLE book_risk (as_of DATE, model VARCHAR, base VARCHAR, horizon INTEGER,
            level DOUBLE, mean DOUBLE, volatility DOUBLE, var DOUBLE, es DOUBLE);
        CREATE TABLE published_book_risk (as_of DATE, model VARCHAR, base VARCHAR, horizon INTEGER,
            level DOUBLE, mean DOUBLE, volatility DOUBLE, var DOUBLE, es DOUBLE,
            published_at TIMESTAMP);
        CREATE TABLE book_contributions (as_of DATE, "position" VARCHAR, value DOUBLE,
            horizon INTEGER, level DOUBLE, es DOUBLE);
        CREATE TABLE book_record (week DATE, level DOUBLE, var DOUBLE, pnl DOUBLE, breach BOOLEAN);
        CREATE TABLE holdouts (holdout_from DATE, declared_at TIMESTAMP, weeks_seen INTEGER,
            opened_at TIMESTAMP);
    """,
}
