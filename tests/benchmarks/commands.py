"""Runs and times the manual's commands as written, in a new folder, on the default data."""

import contextlib
import tempfile
from pathlib import Path

import fx_pipeline as fx
from fx_pipeline.sampling.programs import compiled
from tests.benchmarks.common import show, timed
from tests.test_docs import blocks, commands

if __name__ == "__main__":
    compiled("gp"), compiled("robust")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("scenario.csv").write_text(blocks("docs/models.md", "csv")[0])
        Path("holdings.csv").write_text(blocks("docs/portfolio.md", "csv")[0])
        Path("exposures.csv").write_text(blocks("docs/hedging.md", "csv")[0])
        first = [["--help"], ["forecast", "--home", "other"], ["forecast", "--home", "other"]]
        pages = [
            c
            for page in ("production", "portfolio", "models", "book", "hedging")
            for c in commands(f"docs/{page}.md")
        ]
        for command in [*first, *pages, ["run"]]:
            if command[0] not in ("ui", "validate"):
                show(" ".join(command), **timed(*command))
        show("report.html", MB=Path("fx-home/report.html").stat().st_size / 1e6)
        show("scored", weeks=len(fx.open_home().table("scores", model="robust")))
