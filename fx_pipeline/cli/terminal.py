"""Results go to standard output. Progress goes to standard error."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterable, Iterator

import click
import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from fx_pipeline.report import text


def say(lines: Iterable[str], *, aside: bool = False) -> None:
    """Sentences, wrapped to fit a terminal."""
    console = Console(stderr=aside, highlight=False)
    for line in lines:
        console.print(Text(line), soft_wrap=not console.is_terminal)


def table(rows: pd.DataFrame, layout: text.Layout | None = None) -> None:
    """A table, never cut to fit."""
    cells = text.formatted(rows, layout) if layout else rows
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for i, name in enumerate(cells):
        grid.add_column(Text(str(name)), justify="right" if i else "left")
    for row in cells.itertuples(index=False):
        grid.add_row(*(Text(str(cell)) for cell in row))
    Console(width=1000).print(grid)


def data(rows: pd.DataFrame, form: str) -> None:
    """Rows as CSV, or as a JSON list of objects, at full precision."""
    if form == "csv":
        click.echo(
            text.for_spreadsheet(rows).to_csv(
                index=False, lineterminator="\n", date_format="%Y-%m-%d"
            ),
            nl=False,
        )
    else:
        click.echo(json.dumps(text.records(rows), indent=1))


class _ProgressHandler(logging.Handler):
    """Shows a record that carries `progress` as a bar, and any other as a line."""

    def __init__(self) -> None:
        super().__init__()
        self.bar: Progress | None = None

    def emit(self, record: logging.LogRecord) -> None:
        done, total = getattr(record, "progress", (None, None))
        if done is None or not sys.stderr.isatty():
            if total != 0:
                click.echo(
                    record.getMessage() + ("" if done is None else f": {done} of {total}"), err=True
                )
            return
        if self.bar is None:
            columns = (
                TextColumn(record.getMessage()),
                BarColumn(),
                MofNCompleteColumn(),
                TimeElapsedColumn(),
            )
            self.bar = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
            self.bar.add_task("", total=total)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], completed=done)
        if done == total:
            self.close()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
        self.bar = None


@contextlib.contextmanager
def progress() -> Iterator[None]:
    """Show the package's log while a block runs."""
    logger, handler = logging.getLogger("fx_pipeline"), _ProgressHandler()
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        handler.close()
