"""`fx-pipeline validate`."""

from typing import Any

import click

from fx_pipeline.cli import options
from fx_pipeline.errors import FitError, SettingsError


@options.command
@options.models
@click.option(
    "--simulations",
    type=click.IntRange(0),
    default=200,
    show_default=True,
    help="For calibration; 0 skips it.",
)
def validate(models: tuple[str, ...], simulations: int, **where: Any) -> None:
    """Check the samplers by simulation, and write HOME/validation.html."""
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.cli.terminal import say
    from fx_pipeline.home.folder import write_whole
    from fx_pipeline.settings.research import BUILT_IN_MODELS
    from fx_pipeline.validation import findings

    with HomeOptions(**where).launcher() as jobs:
        jobs.load()
        home, made = jobs.home, []
        page, planner = home.path / "validation.html", home.forecasts().planner
        if strays := [name for name in models if name not in BUILT_IN_MODELS]:
            raise SettingsError(f"`validate` checks robust and gp, and not {strays[0]}.")
        chosen = models or [name for name in home.settings.models if name in BUILT_IN_MODELS]
        for finding in findings.validate(planner, chosen, simulations):
            made.append(finding)
            write_whole(page, findings.render(made))
            say([f"{finding.outcome}. {finding.text}"])
        say([f"The plots are in {page}"])
        if failed := [finding.title for finding in made if finding.passed is False]:
            raise FitError(f"These checks failed: {'; '.join(failed)}. See the plots.")
