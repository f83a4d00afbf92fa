"""Where segments run: in local processes, or on a Dask cluster."""

import contextlib
import gc
import importlib
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor

import psutil

from fx_pipeline.errors import FitError, SettingsError
from fx_pipeline.settings.operations import Compute

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _start_worker(caller: int, scratch: str) -> None:
    """Keep temporary files in the caller's folder, and clean up if the caller is killed."""
    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller stops us, and our chains with us.
    signal.signal(
        signal.SIGTERM, signal.SIG_DFL
    )  # A chain that inherited "ignore" could not be stopped.

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(caller)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        shutil.rmtree(scratch, ignore_errors=True)  # A chain that starts now finds no data.
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    gc.set_threshold(200_000)  # Collecting among the libraries' million objects is wasted time.
    importlib.import_module("fx_pipeline.backtesting.segment")


@contextlib.contextmanager
def _local(workers: int | None) -> Iterator[tuple[Executor, int]]:
    import loky

    cores = workers or loky.cpu_count()
    with tempfile.TemporaryDirectory(prefix="fx-pipeline-", ignore_cleanup_errors=True) as scratch:
        pool = loky.ProcessPoolExecutor(
            cores, initializer=_start_worker, initargs=(os.getpid(), scratch), env=_ONE_THREAD
        )
        try:
            pool.submit(int)  # They start with their first task.
            yield pool, cores
        finally:
            pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def _dask(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise SettingsError(
            'compute.dask_scheduler needs an extra: in the checkout, pip install ".[dask]"'
        ) from None
    try:
        client = Client(address, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or remove "
            "compute.dask_scheduler."
        ) from None
    with client:
        try:  # A cluster may still be growing, so more segments are queued than it has threads.
            yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 16)
        except KilledWorker as error:
            raise FitError(f"A fit killed one Dask worker after another: {error}") from None


def executor(settings: Compute) -> contextlib.AbstractContextManager[tuple[Executor, int]]:
    """An executor and the cores behind it. Leaving the context stops whatever still runs here."""
    return _dask(settings.dask_scheduler) if settings.dask_scheduler else _local(settings.workers)
