"""Runs four chains of NUTS until they converge: extend first, then retry more safely."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import FitError, TimeLimitError
from fx_pipeline.sampling.diagnostics import (
    CHAINS,
    MAX_TREE_DEPTH,
    SAMPLER_COLUMNS,
    Diagnostics,
    diagnose,
)
from fx_pipeline.sampling.programs import Source, compiled, parameters
from fx_pipeline.settings.models import Fitting

Point = Mapping[str, Any]


@dataclass(frozen=True)
class Target:
    """A posterior to sample. Without `variances` and the rest, Stan's own warm-up is used.

    Attributes:
        keep: the variables to return and to diagnose. Default: all the parameters.
        start: draws a chain's initial values for all the parameters.
        variances: a guess at the unconstrained parameters' variances, latent normals aside.
        latents: how many latent normals follow those parameters.
        adapt_delta: the first attempt's target acceptance rate.
        is_well_guessed: whether the first attempt may take those variances as they are.
    """

    program: str | Source
    data: Mapping[str, Any]
    keep: tuple[str, ...] = ()
    start: Callable[[np.random.Generator], Point] | None = None
    variances: Floats | None = None
    latents: int = 0
    adapt_delta: float = 0.8
    is_well_guessed: bool = False


@dataclass(frozen=True)
class Attempt:
    """Iterations for the metric and for the step size, and the least acceptance rate to aim at."""

    metric: int
    step_size: int
    adapt_delta: float


ATTEMPTS = (Attempt(60, 40, 0), Attempt(150, 75, 0.95), Attempt(500, 150, 0.99))
_PLAIN_WARM_UP = 6
"""Stan's own warm-up gets this many times the iterations of a metric that was guessed at."""


@dataclass(frozen=True)
class _Run:
    """One launch of the chains. Draws and the sampler's columns are (chains, iterations, ...)."""

    draws: dict[str, Floats]
    last: list[Point]
    step_size: list[float]
    inv_metric: Floats | None


class _Launcher:
    """Launches chains on one target, and reads back only the columns that are wanted."""

    def __init__(self, target: Target, cores: int, folder: Path, seconds: float) -> None:
        import cmdstanpy

        self.target, self.cores, self.folder = target, min(cores, CHAINS), folder
        path = compiled(target.program).path
        self.model = cmdstanpy.CmdStanModel(exe_file=path)
        self.free = () if target.start else parameters(path.with_suffix(".stan"))
        cmdstanpy.write_stan_json(str(folder / "data.json"), target.data)
        self.seconds, self.deadline = seconds, time.monotonic() + seconds

    def __call__(self, rng: np.random.Generator, inits: Sequence[Point], **options: Any) -> _Run:
        seed = int(rng.integers(2**31))
        try:
            with contextlib.suppress(RuntimeError, ValueError):
                return self._launch(seed, inits, options)
            # A chain was killed, perhaps. The same seed gives the same answer.
            return self._launch(seed, inits, options)
        except TimeoutError:
            raise TimeLimitError(
                f"Sampling {self.target.program} reached its time limit of {self.seconds:.0f} s. "
                "Check that the priors are sensible, or raise compute.fit_seconds."
            ) from None
        except (RuntimeError, ValueError) as error:  # The second is for output cut short.
            raise FitError(
                f"Stan stopped while sampling {self.target.program}: {str(error).strip()[:400]}\n"
                "Check the priors, free memory and temporary disk space, then run again."
            ) from error

    def _launch(self, seed: int, inits: Sequence[Point], options: Mapping[str, Any]) -> _Run:
        in_turn = -(-CHAINS // self.cores)  # CmdStanPy's timeout is for each chain.
        with tempfile.TemporaryDirectory(dir=self.folder) as output:
            fit = self.model.sample(
                str(self.folder / "data.json"),
                chains=CHAINS,
                parallel_chains=self.cores,
                seed=seed,
                inits=list(inits) or None,
                output_dir=output,
                sig_figs=10,
                show_progress=False,
                max_treedepth=MAX_TREE_DEPTH,
                timeout=max(self.deadline - time.monotonic(), 0.01) / in_turn,
                **options,
            )
            variables = fit.metadata.stan_vars | fit.metadata.method_vars
            kept = [
                variables[name] for name in (*(self.target.keep or self.free), *SAMPLER_COLUMNS)
            ]
            # fit.draws() would hold thousands of latent columns for every iteration.
            wanted = [i for variable in kept for i in variable.columns()]
            chains, last = [], []
            for path in fit.csv_files:
                lines = [line for line in Path(path).read_text().splitlines() if line[:1] != "#"]
                chains.append(np.loadtxt(lines[1:], delimiter=",", usecols=wanted, ndmin=2))
                row = np.loadtxt(lines[-1:], delimiter=",")
                last.append(
                    {name: variables[name].extract_reshape(row) for name in self.free or inits[0]}
                )
            ends = np.cumsum([variable.num_elts() for variable in kept])[:-1]
            blocks = np.split(np.array(chains), ends, axis=2)
            return _Run(
                draws={
                    variable.name: block.reshape(*block.shape[:2], *variable.dimensions, order="F")
                    for variable, block in zip(kept, blocks, strict=True)
                },
                last=list(last),
                step_size=[] if fit.step_size is None else [float(s) for s in fit.step_size],
                inv_metric=fit.inv_metric,
            )


def _adapted_metric(
    launch: _Launcher, plan: Attempt, rng: np.random.Generator
) -> tuple[Floats, list[Point]]:
    """A diagonal metric from one short window, pooled over the chains, and where they stand.

    The latent normals share one variance: estimating thousands apart would only add noise.
    """
    target = launch.target
    assert target.start is not None and target.variances is not None
    starts = [target.start(rng) for _ in range(CHAINS)]
    guess = np.concatenate([target.variances, np.ones(target.latents)])
    if target.is_well_guessed and plan is ATTEMPTS[0]:
        return guess, starts
    pilot = launch(
        rng,
        starts,
        inv_metric=guess,
        step_size=0.2,
        adapt_delta=max(plan.adapt_delta, 0.8),
        iter_warmup=plan.metric,
        adapt_init_phase=plan.metric // 4,
        adapt_metric_window=plan.metric - plan.metric // 4,
        adapt_step_size=0,
        iter_sampling=1,
    )
    assert pilot.inv_metric is not None
    metric = pilot.inv_metric.mean(axis=0)
    if plan is ATTEMPTS[0] and target.latents:
        metric[-target.latents :] = metric[-target.latents :].mean()
    return metric, pilot.last


def _first_run(
    launch: _Launcher, plan: Attempt, draws: int, rng: np.random.Generator
) -> tuple[_Run, Any]:
    """The warm-up and the first draws, and the metric that any further ones are to use."""
    usual = {
        "adapt_delta": max(plan.adapt_delta, launch.target.adapt_delta),
        "iter_sampling": draws,
    }
    if launch.target.start is None:
        run = launch(rng, [], iter_warmup=_PLAIN_WARM_UP * plan.metric, **usual)
        return run, list(np.asarray(run.inv_metric))
    metric, inits = _adapted_metric(launch, plan, rng)
    # With no first phase and no window, Stan adapts the step size and leaves the metric be.
    run = launch(
        rng,
        inits,
        inv_metric=metric,
        step_size=0.2,
        iter_warmup=plan.step_size,
        adapt_init_phase=0,
        adapt_metric_window=0,
        adapt_step_size=plan.step_size,
        **usual,
    )
    return run, metric


def _attempt(
    launch: _Launcher, plan: Attempt, settings: Fitting, rng: np.random.Generator
) -> tuple[dict[str, Floats], Diagnostics]:
    first, metric = _first_run(launch, plan, settings.draws, rng)
    runs = [first]
    while True:
        joined = {name: np.hstack([run.draws[name] for run in runs]) for name in runs[0].draws}
        sampler = {name: joined.pop(name) for name in SAMPLER_COLUMNS}
        draws = {name: values.reshape(-1, *values.shape[2:]) for name, values in joined.items()}
        diagnostics = diagnose(draws, sampler)
        if not diagnostics.shortfall or diagnostics.diverged or len(runs) > settings.extensions:
            return draws, diagnostics
        runs.append(
            launch(
                rng,
                runs[-1].last,
                inv_metric=metric,
                step_size=runs[0].step_size,
                adapt_engaged=False,
                iter_warmup=0,
                iter_sampling=settings.draws // 2 * len(runs),
            )
        )


def get_ready(program: str | Source) -> None:
    """Load the libraries and compile the program, which are no part of any one fit's time."""
    import arviz_stats.base  # noqa: F401
    import cmdstanpy  # noqa: F401

    compiled(program)


def sample(
    target: Target, settings: Fitting, seed: Sequence[int], cores: int, seconds: float
) -> tuple[dict[str, Floats], Diagnostics]:
    """Draws, chain after chain, and their diagnostics; the last attempt's if none converged.

    All the attempts together may take `seconds`.
    """
    import cmdstanpy

    with tempfile.TemporaryDirectory(prefix="fx-fit-") as folder, cmdstanpy.disable_logging():
        launch = _Launcher(target, cores, Path(folder), seconds)
        for number, plan in enumerate(ATTEMPTS[: settings.attempts]):
            rng = np.random.default_rng([*seed, number])
            draws, diagnostics = _attempt(launch, plan, settings, rng)
            if not diagnostics.shortfall:
                break
    return draws, diagnostics
