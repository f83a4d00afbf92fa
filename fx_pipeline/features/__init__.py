"""From dated observations to weekly factors, returns and covariances."""
