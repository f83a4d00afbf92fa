"""Runs users' code in a subprocess, so that a hang, a crash or a `print` affects nothing else."""

import atexit
import collections
import contextlib
import faulthandler
import importlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import IO, Any

import cloudpickle
import psutil

from fx_pipeline.errors import CodeError, CodeTerminatedError, PipelineError

DEFAULT_TIMEOUT = 120
_PICKLE_MARKER = pickle.PROTO
_ENTRY_POINT = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve_requests()"

_idle_processes = collections.deque[subprocess.Popen[bytes]]()
_reply_stream: IO[bytes] | None = None
"""In an isolated process, the pipe to its caller."""


def is_isolated() -> bool:
    """Return whether this process was started by `call_isolated`."""
    return _reply_stream is not None


def restart_timeout(seconds: float | None) -> None:
    """In an isolated process, exit after `seconds` unless called again. None cancels the timeout.

    The watchdog is a C thread, so it also stops code that holds the GIL.
    """
    if _reply_stream is None:
        return
    faulthandler.cancel_dump_traceback_later()
    if seconds is not None:
        faulthandler.dump_traceback_later(seconds, file=_reply_stream, exit=True)


def _execute_request(payload: bytes) -> bytes:
    """Return the pickled `(result, error)` of a pickled call."""
    try:
        function, arguments = pickle.loads(payload)
        return cloudpickle.dumps((function(*arguments), None))
    except (PipelineError, MemoryError) as error:
        return pickle.dumps((None, error))
    except BaseException as error:  # Such as a result that cannot be pickled.
        return pickle.dumps((None, CodeError(repr(error))))
    finally:
        restart_timeout(None)
        sys.stdout.flush()


def serve_requests() -> None:
    """Answer the caller's requests until it closes the pipe. Standard output becomes stderr."""
    global _reply_stream
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller stops this process.
    requests, _reply_stream = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # A forked child must not keep the reply pipe open.
        os.register_at_fork(after_in_child=_reply_stream.close)
    importlib.import_module("fx_pipeline.api")  # This import is no part of any timeout.
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            sys.path[:], directory, environment, payload = pickle.load(requests)
            os.chdir(directory)
            os.environ.clear()
            os.environ.update(environment)
            _reply_stream.write(_execute_request(payload))
            _reply_stream.flush()
    os._exit(0)  # Users' threads must not keep it alive.


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
    process.kill()
    with contextlib.suppress(OSError), process:  # Closes the pipes, and waits.
        pass


@atexit.register
def _stop_idle_processes() -> None:
    while _idle_processes:
        _stop_process(_idle_processes.pop())


def _acquire_process() -> subprocess.Popen[bytes]:
    with contextlib.suppress(IndexError):
        while (process := _idle_processes.pop()).poll() is not None:
            _stop_process(process)
        return process
    command = [sys.executable, "-c", _ENTRY_POINT, *sys.path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _describe_termination(process: subprocess.Popen[bytes], output: bytes) -> str:
    """`output` is the watchdog's stack dump, or empty if the process ended by another cause."""
    if not output:
        code = process.wait()
        cause = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        return f"its process {cause}" + ", perhaps for lack of memory" * (code == -9)
    frames = [line.strip() for line in output.decode(errors="replace").splitlines()[2:]]
    return f"it reached its timeout (compute.fit_seconds) at {next(iter(frames), 'no frame')}"


def call_isolated[T](subject: str, function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)` from a subprocess. `function` sets any `restart_timeout`.

    Args:
        subject: names the code in errors, as in "The model mine".

    Raises:
        CodeTerminatedError: the call timed out, ran out of memory or ended its process.
    """
    request = (sys.path, os.getcwd(), dict(os.environ), cloudpickle.dumps((function, arguments)))
    process: Any = _acquire_process()
    try:
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(request, process.stdin)
            process.stdin.flush()
        if process.stdout.peek(1)[:1] != _PICKLE_MARKER:
            cause = _describe_termination(process, process.stdout.read())
            raise CodeTerminatedError(f"{subject} failed: {cause}.")
        result, error = pickle.load(process.stdout)
        if isinstance(error, MemoryError):
            raise CodeTerminatedError(f"{subject} failed: it ran out of memory.")
    except BaseException:
        _stop_process(process)
        raise
    _idle_processes.append(process)
    if error is not None:
        raise error
    return result
