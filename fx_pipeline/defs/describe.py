"""What the UI shows of a table."""

import html
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import dagster as dg
import pandas as pd

from fx_pipeline.store import queries
from fx_pipeline.store.database import Database
from fx_pipeline.store.schema import TABLES

if TYPE_CHECKING:
    from fx_pipeline.report.figures import Plot


def declared(table: str, group: str, kind: str = "duckdb") -> dict[str, Any]:
    """An asset's description, group, kind and column schema."""
    columns = [dg.TableColumn(c.name, c.type, c.description) for c in TABLES[table].columns]
    return {
        "description": TABLES[table].description,
        "group_name": group,
        "kinds": {kind},
        "metadata": {"dagster/column_schema": dg.TableSchema(columns), "dagster/table_name": table},
    }


def size(extent: dict[str, Any]) -> dict[str, Any]:
    """A table's number of rows and its dates, under the names that the UI knows."""
    return {
        "dagster/row_count" if k == "rows" else k: v for k, v in extent.items() if v is not None
    }


def extent(db: Database, table: str) -> dict[str, Any]:
    """A stored table's number of rows and its dates."""
    with db.reading() as session:
        return size(queries.extent(session, table))


def _escaped(value: object) -> str:
    """A value as plain text in Markdown. Users choose some of the text."""
    if pd.isna(value):
        return "-"
    if isinstance(value, pd.Timestamp | float):
        return format(value, ".4g" if isinstance(value, float) else "%Y-%m-%d")
    return re.sub(r"[\\`*_\[\]|!]", r"\\\g<0>", html.escape(" ".join(str(value).split())))


def paragraphs(lines: Iterable[str]) -> dg.MetadataValue:
    """Each line as a paragraph."""
    return dg.MetadataValue.md("\n\n".join(map(_escaped, lines)))


def markdown(rows: pd.DataFrame) -> dg.MetadataValue:
    """A frame as a table."""
    lines = [rows.columns, ["---"] * rows.shape[1], *rows.to_numpy(object)]
    return dg.MetadataValue.md(
        "\n".join(f"| {' | '.join(map(_escaped, line))} |" for line in lines)
    )


def picture(plot: Plot) -> dg.MetadataValue:
    """A chart, as an image in Markdown."""
    return dg.MetadataValue.md(f"![chart]({plot.image()})")
