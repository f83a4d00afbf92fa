"""The Dagster definitions. Each asset reads its parents, and writes only its own tables."""
