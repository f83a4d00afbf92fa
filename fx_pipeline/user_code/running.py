"""Imports and runs users' code, and shows its errors with their own traceback."""

import contextlib
import functools
import importlib
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

import cloudpickle

from fx_pipeline.errors import CodeError, FitError, SettingsError, ToolchainError, unknown
from fx_pipeline.user_code.arguments import redact_text
from fx_pipeline.user_code.sources import Reach

_PLUMBING = (str(Path(__file__).parents[1]), contextlib.__file__, "<frozen", importlib.__path__[0])
_imported: dict[str, tuple[Path, bytes]] = {}
"""The users' modules that this process holds, each with its file and that file's content then."""


def _place(frame: FrameType, line: int) -> traceback.FrameSummary:
    """Code that was pickled may have lost its file's name, which its module still has."""
    file = frame.f_code.co_filename
    file = frame.f_globals.get("__file__", file) if file == "<dynamic-code>" else file
    return traceback.FrameSummary(file, line, frame.f_code.co_name)


@contextlib.contextmanager
def guarded(what: str, arguments: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Turn whatever the block raises into a message, with the traceback from the user's code on.

    Args:
        what: names the code in the message.
        arguments: those passed to the code. Their values are removed from the message.
    """
    try:
        yield
    except CodeError, FitError, ToolchainError, MemoryError:
        raise
    except (Exception, SystemExit) as error:
        frames = [*itertools.starmap(_place, traceback.walk_tb(error.__traceback__))]
        own = [*itertools.dropwhile(lambda frame: frame.filename.startswith(_PLUMBING), frames)]
        lines = ["Traceback (most recent call last):\n", *traceback.format_list(own)] if own else []
        text = "".join([*lines, *traceback.format_exception_only(error)])
        raise CodeError(f"{what} failed.\n{redact_text(text.rstrip(), arguments or {})}") from None


def redirect_prints() -> contextlib.AbstractContextManager[object]:
    """Send what users' code prints in this process to stderr. Standard output holds results."""
    return contextlib.redirect_stdout(sys.stderr)


def _forget_changed(files: dict[str, Path]) -> None:
    """Drop the modules from this process if any has been edited, or is another folder's."""
    now = {name: (path, path.read_bytes()) for name, path in files.items()}
    for name in now.keys() & sys.modules.keys() - _imported.keys():
        held = Path(getattr(sys.modules[name], "__file__", None) or "")
        if held.resolve() != files[name].resolve():
            raise SettingsError(f"{files[name]} has the name of another module. Rename it.")
    if any(_imported.get(name, own) != own for name, own in now.items()):
        packages = {name.partition(".")[0] for name in now}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
            _imported.pop(name, None)
    _imported.update(now)


def forget() -> None:
    """Drop all the users' modules from this process, so that none keeps anything from before."""
    while _imported:
        sys.modules.pop(_imported.popitem()[0], None)


def _import(reference: str, folder: str | None) -> Any:
    module, files = reference.partition(":")[0], Reach(reference, folder).files
    if module not in files:
        raise SettingsError(
            f"{reference}: there is no module {module}. Put {module}.py beside the config, or "
            "install its package."
        )
    _forget_changed(files)
    path, writes = [entry for entry in sys.path if entry != folder], sys.dont_write_bytecode
    # Compiled copies are dated to the second, so a quick edit could be missed.
    sys.path[:0], sys.dont_write_bytecode = [folder] if folder else [], True
    try:
        with guarded(f"Importing {files[module]}"), redirect_prints():
            found = importlib.import_module(module)
    finally:  # The folder stays, last, for imports inside functions.
        sys.path[:], sys.dont_write_bytecode = [*path, *([folder] if folder else [])], writes
    for name in files.keys() & sys.modules.keys():  # Workers then need no copy of the files.
        cloudpickle.register_pickle_by_value(sys.modules[name])
    return found


def load(code: str | Callable[..., Any], folder: str | None) -> Any:
    """The function or class that a reference such as `ideas:momentum` names, as it now stands."""
    if not isinstance(code, str):
        return code
    name, _, attribute = code.partition(":")
    is_ours = name.partition(".")[0] == __name__.partition(".")[0]
    module = importlib.import_module(name) if is_ours else _import(code, folder)
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", None) == name]
        raise SettingsError(f"{module.__file__}: {unknown('function', attribute, own)}") from None


def fingerprint(code: str | Callable[..., Any], folder: str | None) -> str:
    """Changes with the code. A function that is handed over in Python counts by its identity."""
    return Reach(code, folder).digest if isinstance(code, str) else f"{id(code)}"
