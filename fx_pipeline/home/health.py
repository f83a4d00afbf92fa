"""What `doctor` looks at. It changes nothing."""

import os
import shutil
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

from fx_pipeline.errors import PipelineError, StoreError, ToolchainError
from fx_pipeline.home import alerts
from fx_pipeline.home.folder import Home
from fx_pipeline.sampling import programs, toolchain
from fx_pipeline.settings.research import BUILT_IN_MODELS
from fx_pipeline.words import counted

OK, LATER, FAULT = "ok", "not yet", "FAULT"
_EXTRAS = {"dask": "distributed", "garch": "arch"}
Finding = tuple[str, str]


def _folder(path: Path) -> Finding:
    existing = next(at for at in (path, *path.parents) if at.exists())
    free = shutil.disk_usage(existing).free / 1e9
    if not os.access(existing, os.W_OK) or free < 0.1:
        raise StoreError(f"{path} is read-only or full. Mend that, or choose another folder.")
    return OK, f"{path} ({free:.0f} GB free)"


def _cmdstan() -> Finding:
    if (tools := toolchain.find()) is None:
        return LATER, "the first forecast installs it from conda-forge (210 MB), or set CMDSTAN"
    tools.activate()
    if not shutil.which(os.environ.get("MAKE", "make")):
        raise ToolchainError("make is not on PATH. Install it, or unset CMDSTAN.")
    tools.try_compiler()
    return OK, f"{tools.version} at {tools.cmdstan}, with {tools.compiler}"


def _program(name: str) -> Finding:
    tools = toolchain.find()
    if tools and programs.is_whole(program := programs.locate(name, tools)):
        return OK, str(program.path)
    return LATER, "compiled on first use, in a minute or two"


def _database(home: Home) -> Finding:
    facts = home.db.facts()
    if "source" not in facts:
        return LATER, "made by the first run"
    return OK, f"format {facts['schema_version']}, {facts['source']} to {facts['last_date']}"


def _check_outbox(home: Home) -> Finding:
    if rejected := alerts.list_rejected(home):
        raise StoreError(
            f"The webhook rejected {counted(len(rejected), 'message')}, in {rejected[0].parent}. "
            "Check schedule.webhook. Then move them up to `outbox` to retry, or delete them."
        )
    return OK, "no rejected messages"


def _extra(name: str) -> Finding:
    return (
        (OK, "installed")
        if find_spec(_EXTRAS[name])
        else (LATER, f'optional: pip install ".[{name}]"')
    )


def examine(home: Home) -> Iterator[tuple[str, str, str]]:
    """Each part, its state, and the details or the remedy."""
    looks: list[tuple[str, Callable[..., Finding], tuple[object, ...]]] = [
        ("cache", lambda: _folder(toolchain.cache_folder()), ()),
        ("CmdStan", _cmdstan, ()),
        *((f"model {name}", _program, (name,)) for name in BUILT_IN_MODELS),
        ("home", _folder, (home.path,)),
        ("settings", lambda: (OK, f"data: {home.settings.data.source}"), ()),
        ("database", _database, (home,)),
        ("alerts", _check_outbox, (home,)),
        *((f"extra {name}", _extra, (name,)) for name in _EXTRAS),
    ]
    for part, look, arguments in looks:
        try:
            yield part, *look(*arguments)
        except PipelineError as error:
            yield part, FAULT, str(error)
