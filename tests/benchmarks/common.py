"""What the benchmarks share. Run each as `python -m tests.benchmarks.NAME`, on an idle machine."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

_LOCAL = Path(os.environ.get("FX_PIPELINE_SHARED", "../shared")).resolve() / "data"
STUDY, PUBLIC = (
    str(_LOCAL / copy) if (_LOCAL / copy).exists() else source
    for source, copy in (
        ("case-study", "case-study/calculating_factors.rData"),
        ("public", "public/market.csv"),
    )
)
"""Each is downloaded, unless there is a local copy."""
DATED = {"dated": "end"}
"""The `[data]` key for PUBLIC, whose monthly values are dated by the day that they were known."""


def show(name, **figures):
    cells = (
        f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in figures.items()
    )
    print(f"{name}: {', '.join(cells)}", flush=True)


def timed(*arguments):
    """A command's seconds, and the peak memory of all its processes together, in GB."""
    began, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = psutil.Popen([sys.executable, "-m", "fx_pipeline", *map(str, arguments)], **quiet)
    while True:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [command, *command.children(True)]))
        with contextlib.suppress(psutil.TimeoutExpired):
            assert command.wait(0.25) == 0, arguments
            return {"seconds": time.perf_counter() - began, "GB": peak / 1e9}
