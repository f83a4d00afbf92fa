"""The commands on the default data, beside those of release 0.1.0 from the git history."""

import contextlib
import io
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests.benchmarks.common import show, timed

ROOT, FIRST_RELEASE = Path(__file__).parents[2], "35628e4"


def seconds(code, homes):
    """With the package in that folder, once its models are compiled."""
    with contextlib.chdir(code):
        timed("forecast", "--model", "gp", "--model", "robust", "--home", homes / "compiling")
        steps = {"first run": "run", "run with nothing new": "run", "report": "report"}
        return {
            name: timed(command, "--home", homes / "home")["seconds"]
            for name, command in steps.items()
        }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        old, archive = (
            Path(name),
            subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT),
        )
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(old, filter="data")
        then, now = seconds(old, old / "then"), seconds(ROOT, old / "now")
    for step in then:
        show(step, then=then[step], now=now[step], times_as_fast=then[step] / now[step])
