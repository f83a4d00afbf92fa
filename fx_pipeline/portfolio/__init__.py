"""From forecasts to positions, and what those would have earned."""
