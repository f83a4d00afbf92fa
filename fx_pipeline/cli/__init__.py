"""The `fx-pipeline` command. Each subcommand's heavy imports wait until it is run."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

from fx_pipeline.cli import (
    backtest,
    compare,
    doctor,
    explain,
    export,
    forecast,
    init,
    report,
    risk,
    run,
    ui,
    validate,
)
from fx_pipeline.errors import OUT_OF_MEMORY, PipelineError


class _Commands(click.Group):
    """Shows what a user can mend as a message, and not as a traceback."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):  # Not every terminal has every character.
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="replace")
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PipelineError as error:
            raise click.ClickException(str(error)) from None
        except MemoryError:
            raise click.ClickException(OUT_OF_MEMORY) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(
                f"{error}. Check that the disk has room and the folder can be written, then run "
                "again. Finished work is kept."
            ) from None


@click.group(
    cls=_Commands,
    commands=[
        run.run,
        forecast.forecast,
        risk.risk,
        backtest.backtest,
        compare.compare,
        explain.explain,
        report.report,
        validate.validate,
        ui.ui,
        init.init,
        export.export,
        doctor.doctor,
    ],
)
@click.version_option(package_name="fx-pipeline")
def main() -> None:
    """Forecast next week's currency returns, as a full joint distribution."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    # The libraries make a million objects as they load, and collecting among them is wasted time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # The matrices here are small.
        os.environ.setdefault(threads, "1")
