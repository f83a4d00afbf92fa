"""Scores of forecasts, and what they add up to."""
