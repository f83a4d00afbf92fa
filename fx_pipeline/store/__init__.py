"""The DuckDB file: its tables, and all the SQL."""
