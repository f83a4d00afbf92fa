"""`fx-pipeline report`."""

from typing import Any

from fx_pipeline.cli import options


@options.command
def report(**where: Any) -> None:
    """Bring positions up to date, and write HOME/report.html. Samples nothing."""
    from fx_pipeline.cli import terminal
    from fx_pipeline.cli.homes import HomeOptions
    from fx_pipeline.home import notes, standing

    with HomeOptions(**where).launcher() as jobs:
        jobs.load()
        terminal.say(notes.about_outdated(jobs.home.forecasts().fits()))
        jobs.run("write_report")
        terminal.say(jobs.home.db.facts().get(standing.PROBLEMS, []))
        terminal.say([f"The report is {jobs.home.path / 'report.html'}"])
