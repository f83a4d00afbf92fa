"""Sends segments to an executor, and hands back each one's results as it finishes."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import dataclass, field, replace

import pandas as pd

from fx_pipeline.backtesting.plan import Plan
from fx_pipeline.backtesting.segment import Segment, SegmentResult, walk
from fx_pipeline.errors import CodeTerminatedError, FitError, PipelineError, TimeLimitError
from fx_pipeline.models import catalogue
from fx_pipeline.models.interface import Posterior

MAX_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True, eq=False)
class Task:
    """Some wanted weeks of one model, and the week at which to fit first.

    Attributes:
        must_refit: whether to ignore a stored posterior.
    """

    plan: Plan
    start: int
    wanted: Sequence[int]
    exact: bool = False
    failures: int = 0
    must_refit: bool = False


@dataclass(frozen=True, eq=False)
class Finished:
    """What one segment gave: rows for the weeks in `done`, and a reason for each in `failed`."""

    task: Task
    done: Sequence[int] = ()
    rows: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    failed: Mapping[int, str] = field(default_factory=dict)
    new_posterior: Posterior | None = None

    @property
    def failures(self) -> pd.DataFrame:
        """The rows of `fit_failures`."""
        plan = self.task.plan
        weeks, reasons = plan.history.weeks[list(self.failed)], list(self.failed.values())
        return pd.DataFrame({"model": plan.model.name, "week": weeks, "reason": reasons})


def tasks(plan: Plan, weeks: Iterable[int], exact: bool = False) -> list[Task]:
    """The weeks, grouped under the grid week from which each must be replayed."""
    groups: dict[int, list[int]] = {}
    for n in sorted(weeks):
        anchor = n if exact else plan.grid[bisect.bisect(plan.grid, n) - 1]
        groups.setdefault(anchor, []).append(n)
    return [Task(plan, anchor, wanted, exact) for anchor, wanted in groups.items()]


def _segment(task: Task, posterior: Posterior | None, cores: int) -> Segment:
    plan = task.plan
    return Segment(
        model=plan.model,
        history=plan.history.cut(task.wanted[-1]),
        # A baseline has nothing to fit, so it starts wherever it is first wanted.
        start=task.start if plan.model.program else task.wanted[0],
        wanted={n: plan.fingerprint(n) for n in task.wanted},
        posterior_key=plan.posterior_key(task.start),
        exact=task.exact,
        posterior=posterior,
        cores=cores,
    )


def _outcome_of(task: Task, result: SegmentResult, is_new: bool) -> tuple[Finished, Task | None]:
    """What the segment finished, and what is left of its task."""
    shortfall = result.posterior.shortfall
    failures = task.failures + 1 if shortfall else 0
    resume = result.resume if failures < MAX_FAILURES_IN_A_ROW else None
    left = [] if resume is None else [n for n in task.wanted if n >= resume]
    reason = (
        f"The fit at {task.plan.history.weeks[task.start]:%Y-%m-%d} did not converge "
        f"({shortfall}). Raise fitting.draws or fitting.extensions, or use fewer factors."
    )
    failed = dict.fromkeys(sorted({*task.wanted} - {*left, *result.weeks}), reason) | {
        **result.failed
    }
    new = result.posterior if is_new and result.posterior.draws else None
    rest = replace(task, start=resume, wanted=left, failures=failures) if resume and left else None
    return Finished(task, result.weeks, result.tables, failed, new), rest


def run(
    work: Sequence[Task],
    executor: Executor,
    cores: int,
    stored: Callable[[str], Posterior | None] = lambda key: None,
) -> Iterator[Finished]:
    """Each segment's results, in no fixed order. One that fails leaves the others to finish.

    Once a model has timed out or ended its process, though, no more of its fits are started.
    """
    running: dict[Future[SegmentResult], tuple[Task, bool]] = {}
    # The baselines go first, and then the latest fits, so that whole weeks finish early.
    waiting = sorted(work, key=lambda s: (not catalogue.is_model(s.plan.model.name), s.start))
    while waiting or running:
        while waiting and len(running) < 2 * cores:
            unfinished = [*waiting, *(task for task, _ in running.values())]
            fits = sum(task.plan.model.program is not None for task in unfinished)
            task = waiting.pop()
            try:
                task.plan.model.require_usable(task.plan.history, task.wanted[-1])
            except PipelineError as error:
                yield Finished(task, failed=dict.fromkeys(task.wanted, str(error)))
                continue
            is_reusable = task.plan.model.program and not task.must_refit
            posterior = stored(task.plan.posterior_key(task.start)) if is_reusable else None
            segment = _segment(task, posterior, -(-cores // max(fits, 1)))
            running[executor.submit(walk, segment)] = task, posterior is None
        for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
            task, is_new = running.pop(future)
            try:
                finished, rest = _outcome_of(task, future.result(), is_new)
            except BrokenExecutor as error:
                tasks_lost = [task, *(other for other, _ in running.values())]
                names = ", ".join(sorted({lost.plan.model.name for lost in tasks_lost}))
                raise FitError(
                    f"A worker process died while fitting {names}, perhaps for lack of memory. "
                    "Finished weeks are kept: run again, with fewer compute.workers if it recurs."
                ) from error
            except PipelineError as error:
                given_up = [task]
                if isinstance(error, TimeLimitError | CodeTerminatedError):
                    given_up += [other for other in waiting if other.plan is task.plan]
                    waiting = [other for other in waiting if other.plan is not task.plan]
                for each in given_up:
                    yield Finished(each, failed=dict.fromkeys(each.wanted, str(error)))
            else:
                waiting += [rest] if rest else []
                yield finished
