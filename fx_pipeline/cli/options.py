"""The options that commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FILE = click.Path(path_type=Path)
WEEK: dict[str, Any] = {"type": click.DateTime(["%Y-%m-%d"]), "metavar": "YYYY-MM-DD"}

week = click.option("--week", **WEEK, help="The as-of Friday. Default: the latest.")
models = click.option(
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="robust, gp or an experiment. May repeat.",
)
horizons = click.option(
    "--horizon",
    "horizons",
    type=click.IntRange(1, 13),
    multiple=True,
    metavar="WEEKS",
    help="Sum returns over so many weeks, up to 13. May repeat.",
)
refresh = click.option(
    "--refresh", is_flag=True, help="Download the latest data first (ecb and public)."
)
accept_loss = click.option(
    "--accept-loss", is_flag=True, help="Load the files even if they lack values that are stored."
)


def _parse_column(text: str) -> tuple[str, str]:
    field_name, separator, header = text.partition("=")
    if not separator:
        raise ValueError(f"{text!r} is not FIELD=HEADER, such as amount=Notional.")
    return field_name.strip().lower(), header.strip()


def add_layout_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how to read `--holdings`. `function` receives them as `layout`."""

    @click.option(
        "--column",
        "columns",
        type=_parse_column,
        metavar="FIELD=HEADER",
        multiple=True,
        help='The column or constant for a field, such as amount="Market Value". May repeat.',
    )
    @click.option(
        "--ignore-column",
        "ignore_columns",
        metavar="HEADER",
        multiple=True,
        help="A column that does not affect the exposure. May repeat.",
    )
    @click.option("--sheet", "sheets", metavar="NAME", multiple=True, help="May repeat.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="The file's decimal mark.")
    @functools.wraps(function)
    def call_with_layout(columns: Any, **arguments: Any) -> None:
        from fx_pipeline.settings.operations import PositionLayout

        keys = {name: arguments.pop(name) for name in ("ignore_columns", "sheets", "decimal")}
        function(layout=PositionLayout(columns=dict(columns), **keys), **arguments)

    return call_with_layout


def fraction(text: str) -> float:
    """A number such as 0.05, or a percentage such as 5%."""
    return float(text.removesuffix("%")) / 100 if text.endswith("%") else float(text)


def command(function: Callable[..., None]) -> click.Command:
    """A subcommand that takes `--home`, `--config` and `--data`."""
    for option in (
        click.option(
            "--data", metavar="D", help="ecb (default), public, case-study, simulated, or a path."
        ),
        click.option(
            "--config", type=FILE, help="A TOML file of settings, which the home remembers."
        ),
        click.option(
            "--home", type=FILE, help="Where all is kept. Default: FX_PIPELINE_HOME, or ./fx-home."
        ),
    ):
        function = option(function)
    return click.command()(function)
